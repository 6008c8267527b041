//! A sequencer's registers as operands.

use hadal_isa::Instruction;

use crate::base::error::Result;
use crate::base::sizes::{REGISTERS, Registers};

pub(crate) const PC: [u8; 2] = [128, 129];

/// The chip keeps the address of the present address table here. Hadal keeps the id of a passed one in the first.
pub(crate) const ARGUMENT_TABLE: [u8; 2] = [130, 131];

/// Two numbers that no image can use: one is never written, and the other never read.
const ZERO: u8 = 254;

const SINK: u8 = 255;

/// A word to read. As the sum of a register and a constant it covers registers, immediates and the PC alike.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Source {
    register: u8,
    constant: u32,
}

impl Source {
    pub const ZERO: Self = Self::constant(0);

    pub const fn constant(constant: u32) -> Self {
        Self { register: ZERO, constant }
    }

    pub fn register(register: u8) -> Self {
        Self { register, constant: 0 }
    }

    pub fn constant_pair(value: u64) -> [Self; 2] {
        [value as u32, (value >> 32) as u32].map(Self::constant)
    }

    pub fn plus(self, amount: u32) -> Self {
        Self { constant: self.constant.wrapping_add(amount), ..self }
    }

    #[inline(always)]
    pub fn read(self, registers: &Registers) -> u32 {
        registers[usize::from(self.register)].wrapping_add(self.constant)
    }
}

/// A register to write.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Destination(pub u8);

impl Destination {
    pub const NONE: Self = Self(SINK);

    #[inline(always)]
    pub fn write(self, registers: &mut Registers, value: u32) {
        registers[usize::from(self.0)] = value;
    }
}

#[inline(always)]
pub(crate) fn read_pair([low, high]: [Source; 2], registers: &Registers) -> u64 {
    u64::from(low.read(registers)) | u64::from(high.read(registers)) << 32
}

#[inline(always)]
pub(crate) fn write_pair([low, high]: [Destination; 2], registers: &mut Registers, value: u64) {
    // The low word goes last, so that it is what a pair which names one register twice keeps.
    high.write(registers, (value >> 32) as u32);
    low.write(registers, value as u32);
}

/// The address of a position in a stream, as the PC gives it.
pub(crate) fn address_of(position: usize) -> u64 {
    position as u64 * Instruction::SIZE as u64
}

pub(crate) fn existing(number: u8) -> Result<u8> {
    modelled!(!ARGUMENT_TABLE.contains(&number), "r{number}, which holds the address of a function's argument table");
    require!(usize::from(number) < REGISTERS, "there is no register r{number}");
    Ok(number)
}
