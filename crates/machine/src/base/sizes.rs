//! The numbers that all generations share.

use hadal_numerics::LANES;

pub(crate) const QUADRANTS: usize = 4;

pub(crate) const PARTITIONS: u8 = (QUADRANTS * LANES) as u8;

pub(crate) const SEMAPHORES: usize = 256;

pub(crate) const REGISTERS: usize = 64;

/// A register for every value of a byte, so that no access needs a check. Lowering admits only those that exist.
pub(crate) type Registers = [u32; 256];
