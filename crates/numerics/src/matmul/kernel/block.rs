//! What the kernels are given: a few moving elements at a time.

use std::ops::Range;

use crate::matmul::operand::Planes;
use crate::matmul::operand::exponent_range::{ExponentRange, FINEST};
use crate::matmul::operand::prefetch::Prefetch;
use crate::matmul::operand::stationary::Square;
use crate::matmul::{QUAD, QUADRANTS};
use crate::transpose::transpose;
use crate::{LANES, Row, Simd};

/// Elements that are widened and then multiplied: a multiple of every kernel's tile, and so few that they are written
/// and read in the first-level cache.
pub(crate) const BLOCK: usize = 24;
/// The same where the macrokernel widens a grid itself, and so holds only one quadrant at a time.
pub(crate) const GRID_BLOCK: usize = 2 * BLOCK;

/// What one row of the array contributes to a chain.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Term {
    /// One exact product.
    Product,
    /// Two products, whose sum is rounded to 11 bits.
    Pair,
    /// Two such pairs, whose sum is rounded likewise.
    Quad,
    /// A quad of fp4 products, which are too short for that rounding to change them.
    ExactQuad,
    /// One product, with the moving value that the cell's tag chooses.
    Chosen,
}

impl Term {
    /// The moving values with which fp32 can hold every value on the way to the root, without overflow or lost bits.
    pub fn safe_range(self, weights: ExponentRange) -> ExponentRange {
        let (finest, highest) = match self {
            Self::Product | Self::Chosen => (FINEST, 118),
            // Rounding to 11 bits multiplies by 2^13 + 1, and is kept clear of subnormals.
            Self::Pair | Self::Quad | Self::ExactQuad => (-126, 108),
        };
        ExponentRange { finest: finest - weights.finest, highest: highest - weights.highest }
    }
}

/// Widened elements, at most [`BLOCK`] of them.
pub(crate) struct Block<'a> {
    pub term: Term,
    pub rows: usize,
    pub elements: usize,
    /// By the operand's quadrant.
    pub moving: &'a [Planes; QUADRANTS],
    /// The next block's elements, likewise. Each tile asks for a few, which spreads the requests over the whole time.
    pub prefetches: [Prefetch; QUADRANTS],
}

impl Block<'_> {
    /// For each row of a quadrant, the 16 values of one element that its tags can choose.
    pub fn choices(&self, simd: Simd, element: usize) -> Square {
        let offered: [Row; QUADRANTS * QUAD] = std::array::from_fn(|tag| self.moving[tag / QUAD][tag % QUAD][element]);
        let mut choices = [Row::ZERO; LANES];
        transpose(simd, &offered, &mut choices);
        choices
    }
}

/// Consecutive ranges of at most `length`.
pub(crate) fn pieces(all: Range<usize>, length: usize) -> impl Iterator<Item = Range<usize>> {
    all.clone().step_by(length).map(move |start| start..all.end.min(start + length))
}
