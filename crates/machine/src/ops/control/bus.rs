//! What a sequencer reaches by address: HBM, its SBUF, and the windows onto semaphores and events.

use std::ops::Range;

use hadal_isa::{AddressForm, DeviceAddress, Space, TableOffset, Update, UpdateMode, Wait, WaitMode};
use hadal_numerics::Format;

use super::barrier::CROSSING_WORK;
use crate::base::error::Result;
use crate::base::region::{Access, Memory, Region, Use};
use crate::datapath::unit::Unit;
use crate::image::loaded::Image;
use crate::image::placement::{Place, Pointer};
use crate::lower::lowering::Lowering;
use crate::lower::registers::{Source, read_pair};

/// The addresses that can only be HBM's. The devices' registers lie below and above.
const HBM: Range<u64> = 1 << 39..1 << 47;

/// The bytes of a core's block of windows, and of one window.
const BLOCK: u64 = 0x2000;

const WINDOW: u64 = 0x400;

const EVENTS: u64 = 0;

const READ: u64 = 0x1000;

const SET: u64 = 0x1400;

const ADD: u64 = 0x1800;

const SUBTRACT: u64 = 0x1c00;

/// An instruction's address. It is resolved when the instruction runs, which is far cheaper than lowering it again.
#[derive(Clone, Copy)]
pub(crate) enum Address {
    Fixed(Origin),
    Absolute([Source; 2]),
    Within(Place, [Source; 2]),
}

/// Where an address leads.
#[derive(Clone, Copy)]
pub(crate) enum Origin {
    Memory(Pointer),
    Block { core: usize, offset: u64 },
}

/// One element, which is known to exist.
#[derive(Clone, Copy)]
pub(crate) enum Cell {
    Hbm { buffer: usize, offset: usize },
    Sbuf { partition: usize, offset: usize },
    Window { core: usize, window: u64, index: u8 },
}

impl Address {
    pub fn of(cx: &mut Lowering, address: DeviceAddress) -> Result<Self> {
        modelled!(!address.uses_shape_register(), "a shape register in an operand");
        let within = |offset, position, cx: &mut Lowering| {
            let variable = cx.table_entry(position)?;
            Ok(Self::Within(cx.variable(variable)?, offset))
        };
        match address.form() {
            AddressForm::Absolute(address) => Origin::of(cx.image, cx.site.core, address).map(Self::Fixed),
            AddressForm::Registers(pair) => cx.readable_pair(pair).map(Self::Absolute),
            AddressForm::Table { position, offset: TableOffset::Register(low) } => {
                within([cx.readable(low)?, Source::ZERO], position, cx)
            }
            AddressForm::Table { position, offset: TableOffset::Registers(pair) } => {
                within(cx.readable_pair(pair)?, position, cx)
            }
            _ => cx.pointer(address).map(Origin::Memory).map(Self::Fixed),
        }
    }

    #[inline]
    pub fn resolve(&self, unit: &mut Unit) -> Result<Origin> {
        match *self {
            Self::Fixed(origin) => Ok(origin),
            Self::Absolute(pair) => Origin::of(unit.shared.image, unit.site.core, read_pair(pair, unit.registers())),
            Self::Within(place, pair) => {
                Ok(Origin::Memory(Pointer { place, offset: read_pair(pair, unit.registers()) }))
            }
        }
    }
}

impl Origin {
    fn of(image: &Image, core: usize, address: u64) -> Result<Self> {
        let generation = image.generation;
        if address < generation.geometry().psum_base.into() || HBM.contains(&address) {
            return image.pointer(core, address).map(Self::Memory);
        }
        let blocks = generation.capabilities().semaphore_blocks;
        modelled!(
            !blocks.is_empty(),
            "the device address {address:#x}: {generation}'s semaphore windows and registers are not public"
        );
        let block = blocks.iter().position(|&base| (base..base + BLOCK).contains(&address));
        let block = block.ok_or_else(|| cause!(Gap, "the device register at {address:#x}"))?;
        // The program may run on any pair of a device's cores.
        let core = block % 2;
        modelled!(
            core < image.cores.len(),
            "the semaphores at {address:#x}, of a core that the program does not run on"
        );
        Ok(Self::Block { core, offset: address - blocks[block] })
    }

    /// The element at a distance from here, as the core `own` can use it.
    #[inline]
    pub fn cell(self, image: &Image, own: usize, distance: i64, format: Format, usage: Use) -> Result<Cell> {
        let size = format.bytes() as u64;
        match self {
            Self::Memory(Pointer { place: Place::Hbm(window), offset }) => {
                let (offset, name) = (offset.wrapping_add_signed(distance), image.name_of(window));
                let (inside, has) = (offset.saturating_add(size) <= window.size, window.size);
                ensure!(inside, OutOfBounds, "{size} bytes at byte {} of `{name}`, which has {has}", offset as i64);
                Ok(Cell::Hbm { buffer: window.buffer, offset: (window.offset + offset) as usize })
            }
            Self::Memory(Pointer { place: Place::Sbuf { core }, offset }) => {
                modelled!(core == own, "a sequencer's access to the other core's SBUF");
                let (geometry, address) = (image.generation.geometry(), offset.wrapping_add_signed(distance));
                let stride = u64::from(geometry.sbuf_stride);
                let (partition, offset) = (address >> stride.trailing_zeros(), address & (stride - 1));
                let inside = partition < geometry.partitions.into() && offset + size <= geometry.sbuf_bytes.into();
                ensure!(inside, OutOfBounds, "SBUF has no {size} bytes at byte {offset} of partition {partition}");
                Ok(Cell::Sbuf { partition: partition as usize, offset: offset as usize })
            }
            Self::Block { core, offset } => {
                let offset = offset.wrapping_add_signed(distance);
                require!(size == 4 && offset % 4 == 0, "semaphores and events take aligned words of 4 bytes");
                let (window, reads) = (offset / WINDOW * WINDOW, usage == Use::Read);
                let is_known = matches!((window, reads), (EVENTS, _) | (READ, true) | (SET | ADD | SUBTRACT, false));
                let access = if reads { "load from" } else { "store to" };
                modelled!(is_known, "a {access} offset {offset:#x} of the semaphore windows");
                modelled!(core == own || !reads, "a load from the other core's semaphores");
                Ok(Cell::Window { core, window, index: (offset % WINDOW / 4) as u8 })
            }
        }
    }
}

impl Cell {
    /// What observers are told, unless it is a semaphore or an event: of those they hear as waits and updates.
    pub fn access(self, core: usize, format: Format, usage: Use) -> Option<Access> {
        self.region(core, format.bytes()).map(|region| Access { usage, region, format })
    }

    fn region(self, core: usize, size: usize) -> Option<Region> {
        let (memory, partition, offset) = match self {
            Self::Hbm { buffer, offset } => (Memory::Hbm(buffer), 0, offset),
            Self::Sbuf { partition, offset } => (Memory::OnChip { core, space: Space::Sbuf }, partition, offset),
            Self::Window { .. } => return None,
        };
        Some(Region::contiguous(memory, 1 << partition, offset as u64, size as u64))
    }

    #[inline]
    pub fn read(self, unit: &mut Unit, size: usize) -> u64 {
        match self {
            Self::Window { window, index, .. } => {
                let sync = &unit.core.semaphores;
                let (mode, value) = match window {
                    EVENTS => (WaitMode::EVENT_SET, sync.events[usize::from(index)].into()),
                    _ => (WaitMode::GE, sync.counts[usize::from(index)]),
                };
                // To have seen a count orders an engine after those who raised it, just as a wait would.
                if value != 0 {
                    unit.pass(Wait { mode, index, value });
                }
                value.into()
            }
            _ => {
                let mut bytes = [0; 8];
                self.region(unit.site.core, size)
                    .inspect(|region| unit.shared.storage().read(region, &mut bytes[..size]));
                u64::from_le_bytes(bytes)
            }
        }
    }

    #[inline]
    pub fn write(self, unit: &mut Unit, size: usize, value: u64) -> Result<()> {
        if let Some(region) = self.region(unit.site.core, size) {
            return unit.shared.storage().write(&region, &value.to_le_bytes()[..size]);
        }
        if let Some((core, update)) = self.update(value) {
            unit.core.work += if core == unit.site.core { 0 } else { CROSSING_WORK };
            unit.signal(core, update);
        }
        Ok(())
    }

    /// What a store does to a semaphore or an event, and on which core.
    pub fn update(self, value: u64) -> Option<(usize, Update)> {
        let Self::Window { core, window, index } = self else { return None };
        let mode = match window {
            SET => UpdateMode::WRITE,
            ADD => UpdateMode::ADD,
            SUBTRACT => UpdateMode::SUBTRACT,
            _ if value & 1 != 0 => UpdateMode::SET_EVENT,
            _ => UpdateMode::CLEAR_EVENT,
        };
        Some((core, Update { mode, index, value: value as u32 }))
    }
}
