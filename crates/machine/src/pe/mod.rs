//! The tensor engine.

mod load;
mod multiply;
mod operands;
mod seed;

use hadal_isa::Op;
use hadal_numerics::Format;
use hadal_numerics::matmul::{Array, PsumState, QUADRANTS};

use self::operands::{Offsets, Packing, Place};
use crate::Fill;
use crate::error::Result;
use crate::lowering::{Kernel, Lowering};

/// The bytes of a partition that have marks.
const PSUM_BYTES: usize = 0x4000;

/// What a load has put into a tile of the array.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Loaded {
    place: Place,
    format: Format,
    packing: Packing,
    transposes: bool,
    /// Known only if values are watched.
    has_nan: bool,
}

/// The sparsity tags in the array.
#[derive(Clone, Copy)]
struct Tags {
    place: Place,
    /// The values that each partition must offer, for every tag to name one.
    choices: usize,
}

/// What a core keeps from one of these instructions to the next.
pub(crate) struct State {
    array: Array,
    /// By quadrant of rows, then of columns.
    loaded: [[Option<Loaded>; QUADRANTS]; QUADRANTS],
    tags: Option<Tags>,
    has_conversion_table: bool,
    pub psum_states: [PsumState; QUADRANTS],
    /// If values are watched, a bit for each bank of PSUM in which the open group has computed a NaN.
    banks_with_nans: u8,
    /// Working space for the source, its scales and the destination.
    offsets: [Offsets; 3],
}

impl State {
    pub fn new(seed: u64, core: usize, fill: Fill) -> Self {
        // Streams that the other engines' generators do not reach.
        let mut psum_states: [_; QUADRANTS] =
            std::array::from_fn(|quadrant| PsumState::new(seed, ((1 << 16) + core * QUADRANTS + quadrant) as u32));
        psum_states.iter_mut().for_each(|psum_state| psum_state.mark(0..PSUM_BYTES, fill != Fill::ZEROS));
        let (array, loaded, offsets) = Default::default();
        Self { array, loaded, tags: None, has_conversion_table: false, psum_states, offsets, banks_with_nans: 0 }
    }

    /// The first weight of a cell, if a load has filled it.
    pub fn weight(&self, row: usize, column: usize) -> Option<f32> {
        let Loaded { place, format, transposes, .. } = (*self.loaded.get(row / 32)?.get(column / 32)?)?;
        let bits = self.array.weight(row, column);
        place.covers(row, column).then(|| if transposes { format.decode(bits.into()) } else { f32::from_bits(bits) })
    }
}

pub(crate) fn lower(cx: &mut Lowering, op: &Op) -> Option<Result<Kernel>> {
    Some(match op {
        Op::Ldweights(op) => load::weights(cx, op),
        Op::LdweightsMx(op) => load::microscaled(cx, op),
        Op::LdTags(op) => load::tags(cx, op),
        Op::ConvLutLoad(op) => load::conversion_table(cx, op),
        Op::Matmul(op) => multiply::dense(cx, op),
        Op::MatmulMx(op) => multiply::microscaled(cx, op),
        Op::MatmulSparse(op) => multiply::sparse(cx, op),
        Op::PeManageSeed(op) => seed::manage(cx, op),
        Op::PeRegWrite(_) => Err(cause!(Gap, "pe_reg_write: neither its layout nor its registers are public")),
        Op::LdweightsV5(_) => Err(cause!(Gap, "ldweights on v5: how it packs the tile's size is not public")),
        Op::MatmulV5(_) => Err(cause!(Gap, "matmul on v5: where its results go is not public")),
        _ => return None,
    })
}
