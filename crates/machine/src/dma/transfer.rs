//! A transfer, ready to land: what it moves and what it signals.

use hadal_isa::{Combine, Update, UpdateMode};

use super::arithmetic::{Arithmetic, Fold};
use super::side::{Operand, Side, Store};
use crate::Program;
use crate::error::Result;
use crate::observe::{Access, TransferFootprint, Use};

/// The work of a transfer besides its data.
const OVERHEAD: u64 = 256;

/// One descriptor's worth of data. Both sides have the same number of elements, which is not zero.
#[derive(Debug)]
pub(super) enum Move {
    Copy {
        from: Side,
        to: Side,
    },
    /// The source is a stream of tiles, row by row, and the destination takes each column by column.
    Transpose {
        from: Side,
        to: Side,
        tile: Tile,
    },
    Arithmetic(Box<Arithmetic>),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Tile {
    pub rows: usize,
    pub columns: usize,
    pub element_bytes: usize,
}

impl Move {
    /// A copy, a cast, or either one combined with what the destination holds. `None` if it moves nothing.
    pub fn new(program: &Program, from: &Operand, to: &Operand, combine: Combine) -> Result<Option<Self>> {
        let fold = match combine {
            Combine::OVERWRITE if from.format == to.format => {
                let sides = equal_sides(program, from, to)?;
                return Ok(sides.map(|(from, to)| Self::Copy { from, to }));
            }
            Combine::OVERWRITE => return Self::arithmetic(program, Fold::Add, None, &[(*from, 1.0)], to),
            Combine::ADD => Fold::Add,
            Combine::MULTIPLY => Fold::Multiply,
            Combine::MAX => Fold::Max,
            Combine::MIN => Fold::Min,
            _ => return Err(cause!(IllegalInstruction, "{combine} is not a way to combine")),
        };
        Self::arithmetic(program, fold, None, &[(*to, 1.0), (*from, 1.0)], to)
    }

    /// The fold of `initial` and of each source times its scale.
    pub fn arithmetic(
        program: &Program,
        fold: Fold,
        initial: Option<f32>,
        sources: &[(Operand, f32)],
        to: &Operand,
    ) -> Result<Option<Self>> {
        let elements = |side: &Operand| {
            let (bytes, format) = (side.bytes(), side.format);
            require!(format.bits() >= 8, "a transfer cannot convert {format}");
            require!(bytes % format.bytes() as u64 == 0, "{bytes} bytes are not whole elements of {format}");
            Result::<u64>::Ok(bytes / format.bytes() as u64)
        };
        let written = elements(to)?;
        for (source, _) in sources {
            let read = elements(source)?;
            require!(read == written, "a transfer reads {read} elements and writes {written}");
        }
        if written == 0 {
            return Ok(None);
        }
        let sources =
            sources.iter().map(|(source, scale)| Ok((source.check(program)?, *scale))).collect::<Result<_>>()?;
        Ok(Some(Self::Arithmetic(Box::new(Arithmetic { fold, initial, sources, to: to.check(program)? }))))
    }

    pub fn transpose(program: &Program, from: &Operand, to: &Operand, tile: Tile) -> Result<Option<Self>> {
        let Tile { rows, columns, element_bytes } = tile;
        require!(program.generation().capabilities().hardware_dma, "{} has no transposing DMA", program.generation());
        modelled!(matches!(element_bytes, 2 | 4), "a transpose of {element_bytes}-byte elements");
        modelled!(rows <= 1 << 12 && columns <= 1 << 8, "a transpose of tiles of {rows} by {columns}");
        let whole_tiles = from.bytes().checked_rem((rows * columns * element_bytes) as u64) == Some(0);
        require!(whole_tiles, "{} bytes are not whole tiles of {rows} by {columns}", from.bytes());
        Ok(equal_sides(program, from, to)?.map(|(from, to)| Self::Transpose { from, to, tile }))
    }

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

fn equal_sides(program: &Program, from: &Operand, to: &Operand) -> Result<Option<(Side, Side)>> {
    let (read, written) = (from.bytes(), to.bytes());
    require!(read == written, "a transfer reads {read} bytes and writes {written}");
    if read == 0 { Ok(None) } else { Ok(Some((from.check(program)?, to.check(program)?))) }
}

#[derive(Debug)]
pub(super) struct Transfer {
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

pub(super) fn raise(semaphore: u8, amount: u32) -> Update {
    Update { mode: UpdateMode::ADD, index: semaphore, value: amount }
}
