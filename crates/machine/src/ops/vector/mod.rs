//! The instructions of the vector and Pool engines, and those that the activation engine shares with them.

pub mod accumulate;
pub mod arithmetic;
pub mod batch_norm;
pub mod compress;
pub mod copy;
pub mod elementwise;
pub mod gather;
pub mod operands;
pub mod positions;
pub mod ramp;
pub mod random;
pub mod reduce;
pub mod search;
pub mod select;
pub mod shuffle;
pub mod wide;
