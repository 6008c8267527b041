//! Turns bytes into instructions, and instructions into text.

use std::fmt;
use std::sync::LazyLock;

use super::table::{Effect, Field, Op, ROWS, Row};

const COMPARED: [i32; 16] = [-1, 1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 32, 64, 128, 256];

/// The rows that each first byte allows.
static CANDIDATES: LazyLock<[Vec<&Row>; 256]> = LazyLock::new(|| {
    std::array::from_fn(|byte| ROWS.iter().filter(|row| (byte as u32 ^ row.value) & row.mask & 0xff == 0).collect())
});

/// An image of code and the address of its first byte.
#[derive(Clone, Copy)]
pub(crate) struct Code<'a> {
    pub bytes: &'a [u8],
    pub base: u32,
}

impl Code<'_> {
    pub fn offset(self, address: u32) -> Option<usize> {
        Some(address.wrapping_sub(self.base) as usize).filter(|offset| *offset < self.bytes.len())
    }

    pub fn address(self, offset: usize) -> u32 {
        self.base.wrapping_add(offset as u32)
    }

    /// The instruction at `address`, unless its length is illegal or it does not fit the image.
    pub fn decode(self, address: u32) -> Option<Instruction> {
        let bytes = &self.bytes[self.offset(address)?..];
        let length = match bytes[0] & 0xf {
            0..=7 => 3,
            8..=0xd => 2,
            0xe => 16,
            _ => match bytes.get(3)? & 0xf {
                7 | 0xf => return None,
                format if format % 2 == 0 => 8,
                _ => 16,
            },
        };
        let word = bytes.get(..length)?.iter().take(3).rev().fold(0, |word, byte| word << 8 | u32::from(*byte));
        let row = CANDIDATES[usize::from(bytes[0])].iter().find(|row| word & row.mask == row.value)?;
        Some(Instruction { address, length, op: row.op, word })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operand {
    Register(usize),
    Number(i32),
    Address(u32),
    Absent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Instruction {
    pub address: u32,
    pub length: usize,
    pub op: Op,
    word: u32,
}

impl Instruction {
    fn row(self) -> &'static Row {
        &ROWS[self.op as usize]
    }

    pub fn effect(self) -> Effect {
        self.row().effect
    }

    pub fn next(self) -> u32 {
        self.address.wrapping_add(self.length as u32)
    }

    pub fn operands(self) -> [Operand; 4] {
        std::array::from_fn(|index| self.row().fields.get(index).map_or(Operand::Absent, |field| self.read(*field)))
    }

    /// Where a direct branch, jump or call leads.
    pub fn target(self) -> Option<u32> {
        match self.read(*self.row().fields.last()?) {
            Operand::Address(target) if self.effect() != Effect::Write => Some(target),
            _ => None,
        }
    }

    /// The one register that it is known to write.
    pub fn written(self) -> Option<usize> {
        match self.read(*self.row().fields.first()?) {
            Operand::Register(register) if self.effect() == Effect::Write => Some(register),
            _ => None,
        }
    }

    fn read(self, field: Field) -> Operand {
        use Operand::{Address, Number, Register};
        let bits = |low: u32, width: u32| (self.word >> low & ((1 << width) - 1)) as i32;
        let signed = |low: u32, width: u32| (self.word << (32 - low - width)) as i32 >> (32 - width);
        let ahead = |distance: i32| Address(self.address.wrapping_add_signed(4 + distance));
        match field {
            Field::R => Register(bits(12, 4) as usize),
            Field::S => Register(bits(8, 4) as usize),
            Field::T => Register(bits(4, 4) as usize),
            Field::Unsigned(low, width, factor) => Number(bits(low, width) * factor),
            Field::Signed(low, width, factor) => Number(signed(low, width) * factor),
            Field::Nibble(low, added) => Number(bits(low, 4) + added),
            Field::Five(low, top) => Number(bits(top, 1) << 4 | bits(low, 4)),
            Field::LeftShift => Number(32 - (bits(20, 1) << 4 | bits(4, 4))),
            Field::Movi => Number(signed(8, 4) << 8 | bits(16, 8)),
            Field::NarrowMovi => Number(((bits(4, 3) << 4 | bits(12, 4)) + 32) % 128 - 32),
            Field::NarrowAddi => Number(if bits(4, 4) == 0 { -1 } else { bits(4, 4) }),
            Field::ComparedUnsigned if bits(12, 4) < 2 => Number(32768 << bits(12, 4)),
            Field::Compared | Field::ComparedUnsigned => Number(COMPARED[bits(12, 4) as usize]),
            Field::Relative(low) => ahead(signed(low, 24 - low)),
            Field::NarrowForward => ahead(bits(4, 2) << 4 | bits(12, 4)),
            Field::LoopEnd => ahead(bits(16, 8)),
            Field::Callee => Address((self.address & !3).wrapping_add_signed(4 + 4 * signed(6, 18))),
            Field::Literal => {
                Address((self.address.wrapping_add(3) & !3).wrapping_add_signed(4 * (bits(8, 16) - 65536)))
            }
        }
    }
}

impl fmt::Display for Instruction {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.row().mnemonic)?;
        for (operand, separator) in self.operands().into_iter().zip([" ", ", ", ", ", ", "]) {
            match operand {
                Operand::Register(register) => write!(f, "{separator}a{register}")?,
                Operand::Number(flag) if matches!(self.op, Op::Bf | Op::Bt) => write!(f, "{separator}b{flag}")?,
                // As GNU objdump does.
                Operand::Number(number @ -255..=255) => write!(f, "{separator}{number}")?,
                Operand::Number(number) => write!(f, "{separator}{number:#x}")?,
                Operand::Address(address) => write!(f, "{separator}{address:#x}")?,
                Operand::Absent => {}
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn decode(hex: &str, address: u32) -> Option<Instruction> {
        let bytes: Vec<_> =
            (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect();
        Code { bytes: &bytes, base: address }.decode(address)
    }

    #[test]
    fn every_encoding_reads_as_other_disassemblers_read_it() {
        let mut untested: Vec<_> = ROWS.iter().map(|row| row.op).collect();
        for line in include_str!("vectors.txt").lines().filter(|line| !line.starts_with('#')) {
            let [address, hex, text] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
            let instruction = decode(hex, u32::from_str_radix(address, 16).unwrap()).unwrap();
            assert_eq!((instruction.to_string().as_str(), instruction.length), (text, hex.len() / 2), "{line}");
            untested.retain(|op| *op != instruction.op);
        }
        assert_eq!(untested, [Op::Unknown]);
    }

    #[test]
    fn a_bundle_of_illegal_length_or_cut_short_is_nothing() {
        let zeros = "00".repeat(12);
        for hex in [format!("4f000007{zeros}"), format!("4f00001f{zeros}"), format!("4e{zeros}"), "4f00".into()] {
            assert_eq!(decode(&hex, 0), None, "{hex}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_instruction_depends_on_its_own_bytes_alone(bytes: [u8; 20], base: u32) {
            if let Some(instruction) = (Code { bytes: &bytes, base }).decode(base) {
                let length = instruction.length;
                prop_assert_eq!(Code { bytes: &bytes[..length], base }.decode(base), Some(instruction));
                prop_assert_eq!(Code { bytes: &bytes[..length - 1], base }.decode(base), None);
            }
        }

        #[test]
        fn a_target_moves_with_its_instruction(bytes: [u8; 16], base: u32, words: u32) {
            let shift = words.wrapping_mul(4);
            let target = |base| Code { bytes: &bytes, base }.decode(base)?.target();
            prop_assert_eq!(target(base).map(|target| target.wrapping_add(shift)), target(base.wrapping_add(shift)));
        }
    }
}
