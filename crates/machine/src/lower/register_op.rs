//! The instructions that touch only registers, as data, and the tight loop that runs a stretch of them.

use hadal_numerics::alu::IntegerOp;

use super::registers::{Destination, Source, read_pair, write_pair};
use crate::base::sizes::Registers;

/// A body that needs nothing but the engine's registers, and cannot fail.
#[derive(Clone, Copy, Debug)]
#[repr(u8)]
pub(crate) enum RegisterOp {
    Nothing,
    Word { op: IntegerOp, dst: Destination, a: Source, b: Source },
    Wide { op: IntegerOp, dst: [Destination; 2], a: [Source; 2], b: [Source; 2] },
    Branch { test: Test, target: u32 },
}

/// A comparison of unsigned words, as a test of whether their difference lies in a range.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Test {
    pub a: Source,
    pub b: Source,
    pub least: i64,
    /// The range may wrap round, which is how it says "not equal".
    pub span: u64,
}

impl Test {
    #[inline(always)]
    pub fn holds(&self, registers: &Registers) -> bool {
        let difference = i64::from(self.a.read(registers)) - i64::from(self.b.read(registers));
        difference.wrapping_sub(self.least) as u64 <= self.span
    }
}

impl RegisterOp {
    /// Returns the target of a branch that is taken.
    #[inline(always)]
    pub fn execute(&self, registers: &mut Registers) -> Option<u32> {
        match *self {
            Self::Nothing => {}
            Self::Word { op, dst, a, b } => {
                dst.write(registers, op.apply(a.read(registers).into(), b.read(registers).into(), 32) as u32);
            }
            Self::Wide { op, dst, a, b } => {
                write_pair(dst, registers, op.apply(read_pair(a, registers), read_pair(b, registers), 64));
            }
            Self::Branch { ref test, target } if test.holds(registers) => return Some(target),
            // Without the hint the next position is computed, and the host cannot run ahead of the comparison.
            Self::Branch { .. } => std::hint::cold_path(),
        }
        None
    }
}

/// Runs up to `most` instructions from `position`, until one needs more than registers. Returns the position then, and how many
/// have run.
#[inline(never)]
pub(crate) fn run_register_ops(
    register_ops: &[Option<RegisterOp>],
    executed: &mut [bool],
    registers: &mut Registers,
    mut position: usize,
    most: u64,
) -> (usize, u64) {
    let executed = &mut executed[..register_ops.len()];
    for done in 0..most {
        let Some(Some(op)) = register_ops.get(position) else { return (position, done) };
        executed[position] = true;
        position = op.execute(registers).map_or(position + 1, |target| target as usize);
    }
    (position, most)
}
