//! A transfer, ready to land: what it moves and what it signals.

use hadal_isa::{Update, UpdateMode};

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
    /// It reaches into another core's SBUF, so it lands while that core stands still.
    pub needs_peer: bool,
}

impl Transfer {
    pub fn new(core: usize, moves: Vec<Move>, signals: Vec<(usize, Update)>) -> Self {
        let (mut work, mut needs_peer) = (OVERHEAD, false);
        for step in &moves {
            step.each_side(|side, _| {
                let Side { store, shape, .. } = side;
                work += shape.bytes() / 128 + shape.bytes() / shape.run / 32 + 1;
                needs_peer |= matches!(store, Store::Sbuf { core: owner } if *owner != core);
            });
        }
        Self { moves, signals, work, needs_peer }
    }

    pub fn transposes(&self) -> bool {
        self.moves.iter().any(|step| matches!(step, Move::Transpose { .. }))
    }

    pub fn keeps_order(&self) -> bool {
        self.moves.iter().all(|step| matches!(step, Move::Copy { from, to } if from.is_in_order() && to.is_in_order()))
    }

    pub fn footprint(&self, queue: usize, is_static: bool) -> TransferFootprint {
        let mut accesses = Vec::new();
        self.describe(&mut accesses);
        TransferFootprint { queue, accesses, updates: self.signals.clone(), is_static, transposes: self.transposes() }
    }

    /// Lists each descriptor's sources, and then its destination.
    pub fn describe(&self, accesses: &mut Vec<Access>) {
        self.moves
            .iter()
            .for_each(|step| step.each_side(|side, usage| side.describe(usage, &mut |access| accesses.push(access))));
    }
}

pub(crate) fn raise(semaphore: u8, amount: u32) -> Update {
    Update { mode: UpdateMode::ADD, index: semaphore, value: amount }
}
