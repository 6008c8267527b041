//! The constants that address registers hold along one path.

use super::Operand::{Number, Register};
use super::{Effect, Instruction, Op, Operand};

#[derive(Clone, Copy, Default)]
enum Known {
    #[default]
    Nothing,
    /// After one `const16`.
    LowHalf(u32),
    Whole(u32),
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Constants([Known; 16]);

impl Constants {
    pub fn value(&self, operand: Operand) -> Option<u32> {
        match operand {
            Register(register) => match self.0[register] {
                Known::Whole(value) => Some(value),
                _ => None,
            },
            Number(number) => Some(number as u32),
            Operand::Address(address) => Some(address),
            Operand::Absent => None,
        }
    }

    /// Where a branch, jump or call leads, be it direct or through a register that holds a constant.
    pub fn target(&self, instruction: Instruction) -> Option<u32> {
        match instruction.effect() {
            Effect::Jump | Effect::Call => self.value(instruction.operands()[0]),
            _ => instruction.target(),
        }
    }

    pub fn step(&mut self, instruction: Instruction) {
        if matches!(instruction.effect(), Effect::Opaque | Effect::Call) {
            *self = Self::default();
        }
        let Some(written) = instruction.written() else { return };
        self.0[written] = match (instruction.op, instruction.operands()) {
            (Op::Movi | Op::MoviN, [_, Number(value), ..]) => Known::Whole(value as u32),
            (Op::MovN, [_, Register(source), ..]) => self.0[source],
            (Op::Const16, [_, Number(half), ..]) => match self.0[written] {
                Known::Nothing => Known::LowHalf(half as u32),
                Known::LowHalf(old) | Known::Whole(old) => Known::Whole(old << 16 | half as u32),
            },
            _ => Known::Nothing,
        };
    }
}
