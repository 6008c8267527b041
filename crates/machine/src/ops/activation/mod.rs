//! The activation engine. On v5, DVE runs the table load and Activate2, with its own accumulator.

pub mod activate;
pub mod state;
