//! What the kernels are given: a few moving elements at a time.

use std::ops::Range;

use crate::matmul::operand::Planes;
use crate::matmul::operand::exponent_range::ExponentRange;
use crate::matmul::operand::prefetch::Prefetch;
use crate::matmul::operand::stationary::Square;
use crate::matmul::{QUAD, QUADRANTS};
use crate::subnormal::{HIGHEST, LOWEST};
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
    /// The largest sum of two operands' exponents with which nothing overflows on the way to the root.
    fn highest(self) -> i32 {
        match self {
            Self::Product | Self::Chosen => 118,
            // Rounding to 11 bits multiplies by 2^13.
            Self::Pair | Self::Quad | Self::ExactQuad => 108,
        }
    }

    /// The moving values with which every value on the way to the root is a normal fp32.
    pub fn safe_range(self, weights: ExponentRange) -> ExponentRange {
        ExponentRange::new(LOWEST - weights.finest.min(0), self.highest() - weights.highest)
    }

    /// The least and the largest exponent of a factor that does the same for these `moving` values, whose products are
    /// multiples of `2^finest` and have exponents that add up to at most `highest`.
    pub fn exponents(self, finest: i32, highest: i32, moving: ExponentRange) -> Option<[i32; 2]> {
        let (least, most) =
            (LOWEST - finest.min(moving.finest), (self.highest() - highest).min(HIGHEST - moving.highest));
        (least <= most).then_some([least, most])
    }
}

/// Widened elements, at most [`BLOCK`] of them.
#[derive(Clone, Copy)]
pub(crate) struct Block<'a> {
    pub term: Term,
    pub rows: usize,
    pub elements: usize,
    /// By the operand's quadrant.
    pub moving: &'a [Planes],
    /// Whether either side may have an infinity or a NaN.
    pub has_specials: bool,
    /// For each quadrant, whether its plane of excess factors counts.
    pub has_excess: [bool; QUADRANTS],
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
