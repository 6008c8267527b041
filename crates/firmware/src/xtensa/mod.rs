//! A small decoder for little-endian Xtensa, and control flow over it.

mod constants;
mod decode;
mod flow;
mod table;

pub(crate) use constants::Constants;
pub(crate) use decode::{Code, Instruction, Operand};
pub(crate) use flow::{Coverage, Flow};
pub(crate) use table::{Effect, Op};
