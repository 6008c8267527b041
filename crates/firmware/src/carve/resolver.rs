//! Names the getters of a stripped library, from the tables that its two exported resolvers read.

use std::cmp::Reverse;

use hadal_isa::Engine::{self, Act, Dve, Pe, Pool, Sp};
use hadal_isa::Generation::{self, Cayman, Mariana, MarianaPlus, Maverick, Sunda};

use super::elf::Memory;
use super::shared::Placed;
use crate::name::Class::{self, Nx, Q7};
use crate::name::{Core, Name, Region, Variant};

/// Consecutive slots of both tables: a generation, its name for key 1, and the core of each slot.
type Slots = (Generation, Variant, &'static [(Class, Engine)]);

const EIGHT: &[(Class, Engine)] =
    &[(Nx, Act), (Nx, Dve), (Nx, Pool), (Nx, Pe), (Nx, Sp), (Nx, Sp), (Q7, Pool), (Q7, Pool)];
const SLOTS: [Slots; 5] = [
    (Sunda, Variant::Release, EIGHT.split_at(7).0),
    (Cayman, Variant::Perf, EIGHT),
    (Mariana, Variant::Perf, EIGHT),
    (MarianaPlus, Variant::Perf, EIGHT),
    (Maverick, Variant::Perf, EIGHT.split_at(1).1),
];
const SLOT_BYTES: u64 = 16;
const DESCRIPTOR_BYTES: u64 = 0x28;
const MOST_DESCRIPTORS: u64 = 64;
/// How much of a function is read when its symbol gives no size, and at most.
const USUAL_CODE: usize = 0x100;
const MOST_CODE: usize = 0x1000;

/// Getters by name; `None` for a pointer that leads to no getter.
type Named = Vec<(Name, Option<Placed>)>;
/// Reads the slot at an address; `None` if it is no slot of this table.
type SlotReader = fn(&Memory, u64, Core, Variant) -> Option<Named>;

pub(super) fn getters(memory: &Memory) -> Named {
    let mut named = best_table(memory, b"nrtucode_get_memory_image", image_slot);
    named.extend(best_table(memory, b"nrtucode_get_hwdecode_table", profiler_slot));
    named
}

/// Of all that a resolver refers to, reads what looks most like its table.
fn best_table(memory: &Memory, resolver: &[u8], read_slot: SlotReader) -> Named {
    let Some(symbol) = memory.functions.iter().find(|symbol| symbol.name == resolver) else { return Vec::new() };
    let size = if symbol.size == 0 { USUAL_CODE } else { symbol.size.min(MOST_CODE as u64) as usize };
    let (own, callees) = references(memory, symbol.address, size);
    let best = |references: Vec<u64>| {
        // A compiler may fold the offset of a slot's second field into the table's address.
        let candidates = references.into_iter().flat_map(|address| [address, address.wrapping_sub(8)]);
        let tables = candidates.map(|address| read_table(memory, address, read_slot)).filter(|(score, _)| *score > 0);
        tables.min_by_key(|(score, _)| Reverse(*score)).map(|(_, named)| named)
    };
    let inherited = || callees.iter().take(16).flat_map(|callee| references(memory, *callee, USUAL_CODE).0).collect();
    best(own).or_else(|| best(inherited())).unwrap_or_default()
}

/// The data that the code at `address` may refer to, and the functions that it may call.
fn references(memory: &Memory, address: u64, size: usize) -> (Vec<u64>, Vec<u64>) {
    let code = &memory.file[memory.rest(address).unwrap_or_default()];
    let code = &code[..size.min(code.len())];
    let (mut data, mut callees) = (Vec::new(), Vec::new());
    for at in 0..code.len() {
        let target = |length: usize, field| {
            address.wrapping_add((at + length) as u64).wrapping_add_signed(i32::from_le_bytes(field).into())
        };
        match code[at..] {
            [0x48 | 0x4c, 0x8d, mode, a, b, c, d, ..] if mode & 0xc7 == 5 => data.push(target(7, [a, b, c, d])),
            [0x48 | 0x4c, 0x8b | 0x03, mode, a, b, c, d, ..] if mode & 0xc7 == 5 => {
                data.push(memory.word(target(7, [a, b, c, d])));
            }
            [0xe8 | 0xe9, a, b, c, d, ..] => callees.push(target(5, [a, b, c, d])),
            _ => {}
        }
    }
    (data, callees)
}

/// The getters of the table at `address`, and by how many its good slots outnumber its malformed ones.
fn read_table(memory: &Memory, address: u64, read_slot: SlotReader) -> (i32, Named) {
    let slots = SLOTS.iter().flat_map(|&(generation, first, cores)| {
        cores.iter().map(move |&(class, engine)| (Core { generation, class, engine }, first))
    });
    let (mut score, mut named) = (0, Vec::new());
    for (index, (core, first)) in (0..).zip(slots) {
        let slot = read_slot(memory, address.wrapping_add(index * SLOT_BYTES), core, first);
        let slot = slot.filter(|getters| getters.is_empty() || getters.iter().any(|(_, placed)| placed.is_some()));
        score += slot.as_ref().map_or(-1, |getters| i32::from(!getters.is_empty()));
        named.extend(slot.into_iter().flatten());
    }
    (score, named)
}

/// A count and a pointer to descriptors, each a key and four getters.
fn image_slot(memory: &Memory, slot: u64, core: Core, first: Variant) -> Option<Named> {
    let (count, descriptors) = (memory.word(slot), memory.word(slot.wrapping_add(8)));
    if count > MOST_DESCRIPTORS {
        return None;
    }
    let mut named = Vec::new();
    for descriptor in (0..count).map(|index| descriptors.wrapping_add(index * DESCRIPTOR_BYTES)) {
        let variant = match memory.word(descriptor) {
            1 => first,
            2 => Variant::Debug,
            3 => Variant::Test,
            17 => Variant::KernelPerf,
            18 => Variant::KernelDebug,
            19 => Variant::KernelTest,
            _ => continue,
        };
        for (field, region) in (1..).zip([Region::Iram, Region::Dram, Region::Sram, Region::Extram]) {
            named.extend(linked(memory, descriptor.wrapping_add(8 * field), Name { core, variant, region }));
        }
    }
    Some(named)
}

/// The getters of a CAM and of its table.
fn profiler_slot(memory: &Memory, slot: u64, core: Core, _: Variant) -> Option<Named> {
    let getter =
        |offset, region| linked(memory, slot.wrapping_add(offset), Name { core, variant: Variant::Prof, region });
    match (getter(0, Region::Cam), getter(8, Region::Table)) {
        (Some(cam), Some(table)) => Some(vec![cam, table]),
        (None, None) => Some(Vec::new()),
        _ => None,
    }
}

/// What the pointer at `address` leads to, unless it is null.
fn linked(memory: &Memory, address: u64, name: Name) -> Option<(Name, Option<Placed>)> {
    let pointer = memory.word(address);
    (pointer != 0).then(|| (name, Placed::at(memory, pointer)))
}
