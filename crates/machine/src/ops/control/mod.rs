//! The instructions that every sequencer executes itself.

pub mod alu;
pub mod barrier;
pub mod branch;
pub mod bus;
pub mod float;
pub mod memory;
pub mod registers;
pub mod signals;
