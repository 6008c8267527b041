//! Which rows each chain sums, and how the chains meet.

use std::ops::Range;

use super::SCALE_GROUP;
use crate::LANES;

/// The most partial sums that wait for a partner at one time.
pub(super) const TREE_DEPTH: usize = 3;

/// A run of sums, and its place in the tree.
pub(super) struct Chain {
    /// The operand's quadrant that holds its rows.
    pub quadrant: usize,
    /// The number of its terms.
    pub terms: usize,
    first_lane: usize,
    /// The waiting sums that it is added to, last one first. The result waits in the first place.
    pub merges: Range<usize>,
}

impl Chain {
    /// The lane of a term. A microscaled chain takes every other group of 8 rows.
    #[inline(always)]
    pub fn lane(&self, term: usize, microscaled: bool) -> usize {
        (if microscaled { self.first_lane + term + (term & SCALE_GROUP) } else { term }) % LANES
    }
}

/// The chains of a product, in order. The last one leaves the root of the tree in place 0.
#[inline(always)]
pub(super) fn chains(rows: usize, microscaled: bool) -> impl Iterator<Item = Chain> {
    let per_quadrant = 1 + usize::from(microscaled);
    let count = rows.div_ceil(LANES) * per_quadrant;
    (0..count).map(move |index| {
        // A binary counter: a set bit is a waiting subtree, and a carry joins two. Absent chains would add zero.
        let waiting = index.count_ones() as usize;
        let kept = if index + 1 == count { 0 } else { waiting - index.trailing_ones() as usize };
        let quadrant = index / per_quadrant;
        let terms = (rows - quadrant * LANES).min(LANES) / per_quadrant;
        Chain { quadrant, terms, first_lane: index % per_quadrant * SCALE_GROUP, merges: kept..waiting }
    })
}
