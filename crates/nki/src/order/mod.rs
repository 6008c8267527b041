//! Puts each engine's instructions in order, and makes the engines wait for each other.

pub(crate) mod dependences;
mod hidden;
mod memory;
pub(crate) mod schedule;
pub(crate) mod semaphores;
pub(crate) mod tables;
