//! What the tensor engine keeps from one instruction to the next.

use std::ops::Range;
use std::sync::Arc;

use hadal_numerics::matmul::QUADRANTS;
use hadal_numerics::{Format, LANES, Row};

use super::layout::WEIGHT_TOKENS;
use super::weights::Weights;
use crate::base::footprint::State;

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

    /// A bit for each place where one of its quadrants of rows meets one of columns.
    fn panels(self) -> u16 {
        self.rows.quadrants().fold(0, |all, rows| all | u16::from(self.columns.mask()) << (rows * QUADRANTS))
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

/// What a load has put into a tile of the array.
#[derive(Clone, Copy)]
pub(crate) struct Loaded {
    pub place: ArrayTile,
    pub format: Format,
    pub packing: Packing,
    pub transposes: bool,
}

/// The sparsity tags in the array.
pub(crate) struct Tags {
    pub place: ArrayTile,
    /// The values that each partition must offer, for every tag to name one.
    pub choices: usize,
    /// For each of the tile's quadrants of rows, those of each column.
    pub by_column: [Vec<Row>; QUADRANTS],
}

/// What a core keeps from one of these instructions to the next.
#[derive(Default)]
pub(crate) struct PeState {
    /// The loads that later ones have not wholly replaced, each with the panels that it still has.
    loads: Vec<(u16, Loaded, Weights)>,
    next_token: usize,
    pub tags: Option<Arc<Tags>>,
    pub has_conversion_table: bool,
    /// The work of the last product, which the next is likely to have too.
    pub product_work: u64,
}

impl PeState {
    /// Notes a load, and gives the weights that its body is to fill.
    pub fn load(&mut self, loaded: Loaded) -> Weights {
        let (panels, weights) = (loaded.place.panels(), Weights::new(self.next_token));
        self.next_token = (self.next_token + 1) % WEIGHT_TOKENS;
        self.loads.iter_mut().for_each(|(left, ..)| *left &= !panels);
        self.loads.retain(|(left, ..)| *left != 0);
        self.loads.push((panels, loaded, weights.clone()));
        weights
    }

    pub fn lose_weights(&mut self) {
        self.loads.clear();
    }

    /// The one load that fills all panels of a tile, if there is one.
    pub fn load_of(&self, place: ArrayTile) -> Option<(Loaded, &Weights)> {
        let panels = place.panels();
        self.loads.iter().find(|(left, ..)| left & panels == panels).map(|(_, loaded, weights)| (*loaded, weights))
    }

    /// The first weight of a cell, if a load has filled it. The body of that must have ended.
    pub fn weight(&self, row: usize, column: usize) -> Option<f32> {
        let band = |at: usize| (at / LANES < QUADRANTS).then_some(Band { first: at / LANES, count: 1 });
        let (Loaded { place, format, transposes, .. }, weights) =
            self.load_of(ArrayTile { rows: band(row)?, columns: band(column)? })?;
        let bits = weights.read().array()?.weight(row, column);
        place.covers(row, column).then(|| if transposes { format.decode(bits.into()) } else { f32::from_bits(bits) })
    }

    pub fn set_tags(&mut self, place: ArrayTile, mut by_column: [Vec<Row>; QUADRANTS], forced: u32) {
        let mut highest = 0;
        for tag in by_column.iter_mut().flatten().flat_map(|row| &mut row.0) {
            *tag |= forced;
            highest = highest.max(*tag % 4);
        }
        self.tags = Some(Arc::new(Tags { place, choices: highest as usize + 1, by_column }));
    }
}
