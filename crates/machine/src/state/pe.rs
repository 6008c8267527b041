//! What the tensor engine keeps from one instruction to the next.

use std::ops::Range;

use hadal_numerics::matmul::{Array, PsumState, QUADRANTS};
use hadal_numerics::{Format, LANES, Row, Simd};

use crate::base::footprint::State;
use crate::base::options::Fill;

/// Rows or columns of the array.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Band {
    /// The first quadrant.
    pub first: usize,
    /// The rows or columns used.
    pub count: u8,
}

impl Band {
    pub fn quadrants(self) -> Range<usize> {
        self.first..self.first + usize::from(self.count).div_ceil(LANES)
    }

    /// A bit for each of its quadrants.
    pub fn mask(self) -> u8 {
        self.quadrants().fold(0, |mask, quadrant| mask | 1 << quadrant)
    }
}

/// A tile of the array.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct ArrayTile {
    pub rows: Band,
    pub columns: Band,
}

impl ArrayTile {
    pub fn weights(self) -> State {
        State::Weights { rows: self.rows.mask(), columns: self.columns.mask() }
    }

    pub fn covers(self, row: usize, column: usize) -> bool {
        let within = |band: Band, at: usize| (0..band.count.into()).contains(&at.wrapping_sub(band.first * LANES));
        within(self.rows, row) && within(self.columns, column)
    }
}

/// How many values a partition gives to each cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Packing {
    Plain,
    DoubleRow,
    Microscaled,
}

/// The bytes of a partition that have marks.
const PSUM_BYTES: usize = 0x4000;

/// What a load has put into a tile of the array.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Loaded {
    pub place: ArrayTile,
    pub format: Format,
    pub packing: Packing,
    pub transposes: bool,
    /// Known only if values are watched.
    pub has_nan: bool,
}

/// The sparsity tags in the array.
#[derive(Clone, Copy)]
pub(crate) struct Tags {
    pub place: ArrayTile,
    /// The values that each partition must offer, for every tag to name one.
    pub choices: usize,
}

/// What a core keeps from one of these instructions to the next.
pub(crate) struct PeState {
    pub array: Array,
    /// By quadrant of rows, then of columns.
    pub loaded: [[Option<Loaded>; QUADRANTS]; QUADRANTS],
    pub tags: Option<Tags>,
    pub has_conversion_table: bool,
    pub psum_states: [PsumState; QUADRANTS],
    /// If values are watched, a bit for each bank of PSUM in which the open group has computed a NaN.
    pub banks_with_nans: u8,
    /// Working space for the offsets of the source, its scales and the destination.
    pub offsets: [Vec<u32>; 3],
}

impl PeState {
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

    pub fn set_tags(&mut self, simd: Simd, place: ArrayTile, tags: [Vec<Row>; QUADRANTS], forced: u32) {
        let mut highest = 0;
        for (quadrant, mut tags) in place.rows.quadrants().zip(tags) {
            for tag in tags.iter_mut().flat_map(|row| &mut row.0) {
                *tag |= forced;
                highest = highest.max(*tag % 4);
            }
            self.array.load_tags(simd, quadrant, &tags);
        }
        self.tags = Some(Tags { place, choices: highest as usize + 1 });
    }
}
