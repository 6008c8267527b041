//! What a run changes: the memories, the semaphores, and the state of each engine and queue.

pub mod core;
pub mod engines;
pub mod findings;
pub mod generators;
pub mod hbm;
pub mod lanes;
pub mod layout;
pub mod on_chip;
pub mod pe;
pub mod queues;
pub mod scratch;
pub mod semaphores;
pub mod sequencer;
pub mod shared;
pub mod storage;
pub mod unwritten;
pub mod weights;
