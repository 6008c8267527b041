//! The fixed parts of flat images: the vectors and trampoline of code, and the header of data.

use serde::Serialize;

use crate::xtensa::{Code, Constants, Effect, Op};

/// The address of a data image.
pub(crate) const DATA_BASE: u32 = 0x8_0000;
const DATA_MAGIC: u32 = 0x6099_cb34;
pub(crate) const DATA_HEADER_BYTES: usize = 0x38;
const TRAP_VECTOR: u32 = 6;
const LONGEST_TRAMPOLINE: usize = 12;

/// How an image of code starts. Vectors are offsets in the image.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Boot {
    pub reset_vector: u32,
    pub trap_vector: Option<u32>,
    pub trap_halts: bool,
    pub trampoline: Vec<String>,
    /// The address that the trampoline jumps to.
    pub entry: Option<u32>,
    pub entry_offset: Option<u32>,
    /// The image's address. It is not recorded, so it is taken to be the 64 KiB boundary below the entry point.
    pub base: u32,
}

impl Boot {
    pub fn read(bytes: &[u8]) -> Option<Self> {
        let code = Code { bytes, base: 0 };
        let (reset_vector, trap_vector) = (vector(code, 0)?, vector(code, TRAP_VECTOR));
        let (mut trampoline, mut entry) = (Vec::new(), None);
        let (mut address, mut constants) = (reset_vector, Constants::default());
        while let Some(instruction) = code.decode(address).filter(|_| trampoline.len() < LONGEST_TRAMPOLINE) {
            trampoline.push(instruction.to_string());
            if matches!(instruction.effect(), Effect::Jump | Effect::Call | Effect::Stop) {
                entry = constants.target(instruction);
                break;
            }
            constants.step(instruction);
            address = instruction.next();
        }
        let base = entry.filter(|entry| code.offset(*entry).is_none()).map_or(0, |entry| entry & !0xffff);
        let trap_halts = trap_vector.and_then(|trap| code.decode(trap)).is_some_and(|first| first.op == Op::Halt);
        let entry_offset = entry.map(|entry| entry - base);
        Some(Self { reset_vector, trap_vector, trap_halts, trampoline, entry, entry_offset, base })
    }
}

fn vector(code: Code, address: u32) -> Option<u32> {
    code.decode(address).filter(|instruction| instruction.op == Op::J)?.target()
}

pub(crate) fn is_code(bytes: &[u8]) -> bool {
    [0, TRAP_VECTOR].into_iter().all(|address| vector(Code { bytes, base: 0 }, address).is_some())
}

/// Where control enters an image: at its start and, if it has vectors, at the trap's.
pub(crate) fn roots(code: Code) -> Vec<u32> {
    let trap = is_code(code.bytes).then(|| code.base.wrapping_add(TRAP_VECTOR));
    [code.base].into_iter().chain(trap).collect()
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct DataHeader {
    pub magic: u32,
    pub magic_matches: bool,
    /// The eight words from offset 0x18.
    pub init_block: Vec<u32>,
}

impl DataHeader {
    pub fn read(data: &[u8]) -> Option<Self> {
        let header: Vec<_> = words(data.get(..DATA_HEADER_BYTES)?).collect();
        Some(Self { magic: header[0], magic_matches: header[0] == DATA_MAGIC, init_block: header[6..].into() })
    }
}

pub(crate) fn words(bytes: &[u8]) -> impl Iterator<Item = u32> {
    bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word))
}
