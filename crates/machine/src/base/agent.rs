//! Those who act in a core, and what they wait for.

use hadal_isa::{Engine, Wait};

/// Something in a core that acts on its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Agent {
    /// An engine's sequencer.
    Engine(Engine),
    /// The DMA queue at this position of [`Program::queues`](crate::Program::queues).
    Queue(usize),
}

/// What holds an engine back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Blocker {
    /// A semaphore or an event. A register operand has been replaced by its value.
    Wait(Wait),
    /// The full descriptor ring of this queue.
    Credit(usize),
}
