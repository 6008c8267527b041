//! A core's instructions, before they have an order and semaphores.

use std::ops::Range;

use hadal_isa::{Engine, Op};

use crate::record::StorageId;

/// Something whose steps complete in order, and that counts them in a semaphore of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Agent {
    Engine(Engine),
    /// The queue of the transfers that an engine generates.
    Generated(Engine),
    /// The queue of the static blocks that an engine triggers.
    Static(Engine),
    /// The other core's transfers into this one's SBUF.
    Inbox,
    /// The stream of collectives.
    Collectives,
}

impl Agent {
    pub const COUNT: usize = 17;
    /// The runtime keeps the semaphores below this one.
    const FIRST_SEMAPHORE: u8 = 3;
    /// The first semaphore that is no agent's.
    pub const NEXT_SEMAPHORE: u8 = Self::FIRST_SEMAPHORE + Self::COUNT as u8;

    pub fn all() -> impl Iterator<Item = Self> {
        [Self::Engine, Self::Generated, Self::Static]
            .into_iter()
            .flat_map(|kind| Engine::ALL.map(kind))
            .chain([Self::Inbox, Self::Collectives])
    }

    pub fn index(self) -> usize {
        match self {
            Self::Engine(engine) => engine as usize,
            Self::Generated(engine) => 5 + engine as usize,
            Self::Static(engine) => 10 + engine as usize,
            Self::Inbox => 15,
            Self::Collectives => 16,
        }
    }

    pub fn semaphore(self) -> u8 {
        Self::FIRST_SEMAPHORE + self.index() as u8
    }

    /// What a step adds to the semaphore: a transfer adds one for each DMA engine.
    pub fn increment(self) -> u32 {
        if matches!(self, Self::Engine(_) | Self::Collectives) { 1 } else { 16 }
    }

    pub fn name(self) -> String {
        let (engine, what) = match self {
            Self::Engine(engine) => (engine, "done"),
            Self::Generated(engine) => (engine, "dma"),
            Self::Static(engine) => (engine, "blocks"),
            Self::Inbox => return "received".into(),
            Self::Collectives => return "collectives".into(),
        };
        format!("{}_{what}", engine.name().to_lowercase())
    }
}

/// The semaphore of the barrier between the cores.
pub(crate) const CORE_BARRIER: u8 = Agent::NEXT_SEMAPHORE;

/// Memory that a barrier stands for, though its own footprint has none.
#[derive(Clone, Debug)]
pub(crate) struct Guard {
    pub memory: Guarded,
    /// It counts as a write of that memory, and not as a read.
    pub writes: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Guarded {
    /// A whole tensor in HBM.
    Tensor(StorageId),
    /// Bytes of some partitions of SBUF.
    Sbuf(Range<i64>, u128),
}

/// One instruction.
#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub engine: Engine,
    pub op: Op,
    /// Who completes it: its engine, or the queue of the transfer that it starts.
    pub agent: Agent,
    /// The position of the call that it belongs to.
    pub call: u32,
    /// It follows the step before it at once, on the same engine. Such a run of steps is a *bundle*.
    pub joins: bool,
    pub guards: Box<[Guard]>,
}

impl Step {
    /// Whether it only holds operands of the step before it.
    pub fn is_extension(&self) -> bool {
        matches!(self.op, Op::Extension(_) | Op::CollectiveExtension(_))
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Code {
    pub steps: Vec<Step>,
    /// The stretches of steps without a branch or a label. The steps between them run loops, and stay where they are.
    pub regions: Vec<Range<usize>>,
}
