//! Number formats, activation tables and SIMD kernels of the Hadal emulator.
//!
//! Kernels work on [`Row`]s, one 32-bit word from each of 32 partitions, so that a SIMD lane is a lane of the chip.
//! Every kernel gives the same bits at every [`Simd`] level.
//!
//! This crate is a part of Hadal's implementation: use `hadal-machine`, whose interface is stable.

pub mod activation;
pub mod alu;
pub mod convert;
mod dither;
mod format;
pub mod matmul;
mod minifloat;
mod row;
mod simd;
mod subnormal;
pub mod transpose;
mod vector;

pub use dither::Dither;
pub use format::{Format, Overflow};
pub use row::{CANONICAL_NAN, LANES, LaneMask, Row, canonical};
pub use simd::Simd;
