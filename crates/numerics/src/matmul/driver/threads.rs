//! Divides a product among threads. Processors seldom run equally fast, so the division is not fixed in advance.

use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::blocking::BlockLoop;
use crate::matmul::kernel::block::BLOCK;
use crate::matmul::operand::grid::Grid;
use crate::matmul::psum::output_rows::OutputRows;
use crate::matmul::{Columns, Product, QUADRANTS, Store};

/// The columns of a product that some threads start on.
// Aligned so that two threads' claims do not meet in a cache line.
#[repr(align(128))]
pub struct Share<'s, 'a> {
    /// The array's quadrants, and then padding.
    quadrants: [usize; QUADRANTS],
    count: usize,
    /// The threads that start on it.
    owners: usize,
    /// The moving operand's.
    grid: Option<Grid>,
    unclaimed: Mutex<Unclaimed<'s, 'a>>,
}

/// Where the results go that no thread has claimed.
enum Unclaimed<'s, 'a> {
    /// Each element has a row of its own, so any thread may compute it at any time.
    Rows { elements: Range<usize>, outputs: [OutputRows<'s>; QUADRANTS] },
    /// Order matters to the draws of random bits and to results that meet in one element, so the owner does all.
    Ordered(&'s mut [Columns<'a>]),
}

impl<'s, 'a> Share<'s, 'a> {
    /// Of at most four quadrants.
    pub fn new(product: &Product<'s>, columns: &'s mut [Columns<'a>]) -> Self {
        Self::on_grid(product, product.grid(), columns, 1)
    }

    /// Equal shares for this many threads, and their number, which is at most that of the quadrants. The others are empty.
    pub fn divide(product: &Product<'s>, columns: &'s mut [Columns<'a>], threads: usize) -> ([Self; QUADRANTS], usize) {
        let (grid, mut chunks) = (product.grid(), columns.chunks_mut(columns.len().div_ceil(threads)));
        let (count, owners) = (chunks.len(), threads.div_ceil(chunks.len()));
        (std::array::from_fn(|_| Self::on_grid(product, grid, chunks.next().unwrap_or_default(), owners)), count)
    }

    fn on_grid(product: &Product, grid: Option<Grid>, columns: &'s mut [Columns<'a>], owners: usize) -> Self {
        let quadrants = std::array::from_fn(|which| columns.get(which).map_or(0, |it| it.quadrant));
        let (count, elements) = (columns.len(), 0..columns.first().map_or(0, |it| it.offsets.len()));
        let are_direct = product.simd.run(
            #[inline(always)]
            || {
                let mut are_direct = product.store == Store::F32;
                for columns in &*columns {
                    are_direct &= columns.takes_direct_stores();
                }
                are_direct
            },
        );
        let unclaimed = if are_direct {
            let mut outputs = columns.iter_mut().map(Columns::output_rows);
            Unclaimed::Rows { elements, outputs: std::array::from_fn(|_| outputs.next().unwrap_or_default()) }
        } else {
            Unclaimed::Ordered(columns)
        };
        Self { quadrants, count, owners, grid, unclaimed: Mutex::new(unclaimed) }
    }

    fn quadrants(&self) -> &[usize] {
        &self.quadrants[..self.count]
    }

    fn unclaimed(&self) -> MutexGuard<'_, Unclaimed<'s, 'a>> {
        self.unclaimed.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The next elements and their rows. Taking half of a fair part of the rest makes claims few, and the last ones short.
    fn claim(&self) -> Option<(Range<usize>, [OutputRows<'s>; QUADRANTS])> {
        let Unclaimed::Rows { elements, outputs } = &mut *self.unclaimed() else { return None };
        let (first, count) =
            (elements.start, elements.len().min((elements.len() / (2 * self.owners) / BLOCK).max(1) * BLOCK));
        elements.start += count;
        (count > 0).then(|| (first..first + count, OutputRows::take_each(&mut outputs[..self.count], count)))
    }

    fn take_ordered(&self) -> Option<&'s mut [Columns<'a>]> {
        let Unclaimed::Ordered(columns) = &mut *self.unclaimed() else { return None };
        Some(std::mem::take(columns))
    }
}

impl Product<'_> {
    fn grid(&self) -> Option<Grid> {
        self.simd.run(
            #[inline(always)]
            || Grid::of(self.moving),
        )
    }

    /// Computes and stores the results of some quadrants. Each call widens the moving operand anew.
    pub fn run(&self, columns: &mut [Columns]) {
        self.run_shared(&[Share::new(self, columns)], 0);
    }

    /// One thread's part: its `own` share, and then what the others have not yet begun. The product is complete when
    /// a call for each share has returned, and its bits do not depend on who did which elements.
    pub fn run_shared(&self, shares: &[Share], own: usize) {
        if let Some(columns) = shares[own].take_ordered()
            && !self.run_swapped(columns)
        {
            BlockLoop::with(self, shares[own].quadrants(), shares[own].grid, |block_loop| block_loop.store(columns));
        }
        for share in shares[own..].iter().chain(&shares[..own]) {
            let Some(first) = share.claim() else { continue };
            BlockLoop::with(self, share.quadrants(), share.grid, |block_loop| {
                for (elements, mut outputs) in std::iter::once(first).chain(std::iter::from_fn(|| share.claim())) {
                    block_loop.fill(elements, &mut outputs[..share.count]);
                }
            });
        }
    }
}
