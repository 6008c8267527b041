//! Divides a product among threads. Processors seldom run equally fast, so the division is not fixed in advance.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::ahead::Ahead;
use super::operand::BLOCK;
use super::{Columns, Product, QUADRANTS, Store};

/// The columns of a product that one thread starts on. Their elements are claimed a block at a time.
// Aligned so that two threads' claims do not meet in a cache line.
#[repr(align(128))]
pub struct Share<'s, 'a> {
    count: usize,
    claimed: AtomicUsize,
    columns: Mutex<&'s mut [Columns<'a>]>,
}

/// What the sums of a block need to know of their columns, so that they hold no lock.
#[derive(Clone, Copy)]
pub(super) struct Destination {
    pub quadrant: usize,
    pub results: Ahead,
}

impl<'s, 'a> Share<'s, 'a> {
    /// Of at most four quadrants.
    pub fn new(columns: &'s mut [Columns<'a>]) -> Self {
        Self { count: columns.len(), claimed: AtomicUsize::new(0), columns: Mutex::new(columns) }
    }

    pub(super) fn count(&self) -> usize {
        self.count
    }

    /// One for each of its [`Columns`], and then padding.
    pub(super) fn destinations(&self, elements: &Range<usize>) -> [Destination; QUADRANTS] {
        let mut destinations = [Destination { quadrant: 0, results: Ahead::NOTHING }; QUADRANTS];
        for (destination, it) in destinations.iter_mut().zip(self.columns().iter()) {
            *destination =
                Destination { quadrant: it.quadrant, results: Ahead::of(it.memory, it.offsets, elements.clone()) };
        }
        destinations
    }

    pub(super) fn columns(&self) -> MutexGuard<'_, &'s mut [Columns<'a>]> {
        self.columns.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The next block that no thread has.
    pub(super) fn claim(&self, elements: usize) -> Option<Range<usize>> {
        let start = self.claimed.fetch_add(BLOCK, Relaxed);
        (start < elements).then(|| start..elements.min(start + BLOCK))
    }
}

impl Product<'_> {
    /// Computes and stores the results of some quadrants. Each call widens the moving operand anew.
    pub fn run(&self, columns: &mut [Columns]) {
        self.finish(&Share::new(columns));
    }

    /// One thread's part: its `own` share, and then what the others have not yet begun. The product is complete when
    /// a call for each share has returned, and its bits do not depend on who did which block.
    pub fn run_shared(&self, shares: &[Share], own: usize) {
        self.finish(&shares[own]);
        for share in shares[own + 1..].iter().chain(&shares[..own]) {
            if share.claimed.load(Relaxed) < self.moving.elements() && self.stores_in_any_order(share) {
                self.finish(share);
            }
        }
    }

    /// Order matters to the draws of random bits, and to results that meet in one element.
    fn stores_in_any_order(&self, share: &Share) -> bool {
        let ascends = |offsets: &[u32]| offsets.windows(2).fold(true, |all, pair| all & (pair[0] < pair[1]));
        self.store != Store::StochasticBf16 && share.columns().iter().all(|columns| ascends(columns.offsets))
    }
}
