//! A transfer, ready to land: what it moves and what it signals.

use hadal_isa::{Update, UpdateMode};

use super::collective::Participation;
use super::side::{Side, Store};
use crate::base::footprint::TransferFootprint;
use crate::base::region::{Access, Use};

/// The work of a transfer besides its data.
const OVERHEAD: u64 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fold {
    /// With each source's scale, in one rounding.
    Add,
    Multiply,
    Max,
    Min,
}

#[derive(Debug)]
pub(crate) struct Arithmetic {
    pub fold: Fold,
    pub initial: Option<f32>,
    pub sources: Box<[(Side, f32)]>,
    pub to: Side,
}

/// One descriptor's worth of data. Both sides have the same number of elements, which is not zero.
#[derive(Debug)]
pub(crate) enum Move {
    Copy {
        from: Side,
        to: Side,
    },
    /// The source is a stream of tiles, row by row, and the destination takes each column by column.
    Transpose {
        from: Side,
        to: Side,
        tile: TransposeTile,
    },
    Arithmetic(Box<Arithmetic>),
    /// Small copies, whose sources are all read before any destination is written.
    Simultaneous(Box<[(Side, Side)]>),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct TransposeTile {
    pub rows: usize,
    pub columns: usize,
    pub element_bytes: usize,
}

impl Move {
    pub fn each_side(&self, mut visit: impl FnMut(&Side, Use)) {
        let to = match self {
            Self::Copy { from, to } | Self::Transpose { from, to, .. } => {
                visit(from, Use::Read);
                to
            }
            Self::Arithmetic(arithmetic) => {
                arithmetic.sources.iter().for_each(|(source, _)| visit(source, Use::Read));
                &arithmetic.to
            }
            Self::Simultaneous(copies) => {
                copies.iter().for_each(|(from, _)| visit(from, Use::Read));
                return copies.iter().for_each(|(_, to)| visit(to, Use::Write));
            }
        };
        visit(to, Use::Write);
    }
}

#[derive(Debug)]
pub(crate) struct Transfer {
    pub moves: Vec<Move>,
    /// Each with the core that it goes to.
    pub signals: Vec<(usize, Update)>,
    pub work: u64,
    /// It reaches into another core's SBUF or another rank, so it lands while they stand still.
    pub needs_peer: bool,
    /// A collective has no moves. The world carries it out.
    pub collective: Option<Box<Participation>>,
}

impl Transfer {
    pub fn new(core: usize, moves: Vec<Move>, signals: Vec<(usize, Update)>) -> Self {
        let (mut work, mut needs_peer) = (OVERHEAD, false);
        for step in &moves {
            step.each_side(|side, _| {
                work += side.work();
                needs_peer |= matches!(side.store, Store::Sbuf { core: owner } if owner != core);
            });
        }
        Self { moves, signals, work, needs_peer, collective: None }
    }

    pub fn of_collective(participation: Participation, signals: Vec<(usize, Update)>) -> Self {
        Self { moves: Vec::new(), signals, work: OVERHEAD, needs_peer: true, collective: Some(Box::new(participation)) }
    }

    pub fn transposes(&self) -> bool {
        self.moves.iter().any(|step| matches!(step, Move::Transpose { .. }))
    }

    pub fn keeps_order(&self) -> bool {
        let keeps = |step: &Move| matches!(step, Move::Copy { from, to } if from.is_in_order() && to.is_in_order());
        self.collective.is_none() && self.moves.iter().all(keeps)
    }

    pub fn footprint(&self, queue: usize, is_static: bool) -> TransferFootprint {
        let mut accesses = Vec::new();
        self.describe(&mut accesses);
        let (updates, transposes) = (self.signals.clone(), self.transposes());
        TransferFootprint { queue, accesses, updates, is_static, transposes, collective: None }
    }

    /// Lists each descriptor's sources, and then its destination.
    pub fn describe(&self, accesses: &mut Vec<Access>) {
        self.collective.iter().for_each(|participation| participation.describe(accesses));
        self.moves
            .iter()
            .for_each(|step| step.each_side(|side, usage| side.describe(usage, &mut |access| accesses.push(access))));
    }
}

pub(crate) fn raise(semaphore: u8, amount: u32) -> Update {
    Update { mode: UpdateMode::ADD, index: semaphore, value: amount }
}
