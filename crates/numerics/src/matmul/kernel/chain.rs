//! Which rows each chain sums, and how the chains meet.

use std::ops::Range;

use crate::LANES;
use crate::matmul::SCALE_GROUP;

/// The most partial sums that wait for a partner at one time.
pub(crate) const TREE_DEPTH: usize = 3;

/// A run of sums, and its place in the tree.
pub(crate) struct Chain {
    /// The operand's quadrant that holds its rows.
    pub quadrant: usize,
    /// The number of its terms.
    pub terms: usize,
    first_lane: usize,
    /// The waiting sums that it is added to, last one first. The result waits in the first place.
    pub merges: Range<usize>,
    /// Whether it is the last, whose result is the root of the tree.
    pub is_root: bool,
}

impl Chain {
    /// One of [`chains`].
    #[inline(always)]
    pub const fn new(index: usize, rows: usize, microscaled: bool) -> Self {
        let per_quadrant = 1 + microscaled as usize;
        let (quadrant, is_root) = (index / per_quadrant, index + 1 == rows.div_ceil(LANES) * per_quadrant);
        // A binary counter: a set bit is a waiting subtree, and a carry joins two. Absent chains would add zero.
        let waiting = index.count_ones() as usize;
        let kept = if is_root { 0 } else { waiting - index.trailing_ones() as usize };
        let terms = (LANES - (quadrant * LANES + LANES).saturating_sub(rows)) / per_quadrant;
        Self { quadrant, terms, first_lane: index % per_quadrant * SCALE_GROUP, merges: kept..waiting, is_root }
    }

    /// The lanes of its terms, in runs. A microscaled chain takes every other group of 8 rows, of a whole quadrant.
    #[inline(always)]
    pub fn runs(&self, microscaled: bool) -> impl Iterator<Item = Range<usize>> {
        let (first, length) =
            if microscaled { (self.first_lane & SCALE_GROUP, SCALE_GROUP) } else { (0, self.terms.min(LANES)) };
        (0..1 + usize::from(microscaled)).map(move |run| first + run * LANES / 2..first + run * LANES / 2 + length)
    }
}

/// The chains of a product, in order. The root of the tree ends in place 0.
#[inline(always)]
pub(crate) fn chains(rows: usize, microscaled: bool) -> impl Iterator<Item = Chain> {
    (0..rows.div_ceil(LANES) << usize::from(microscaled)).map(move |index| Chain::new(index, rows, microscaled))
}
