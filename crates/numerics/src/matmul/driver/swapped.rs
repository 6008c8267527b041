//! Products with a few columns of weights, which would leave most SIMD lanes idle. The two operands change sides, as
//! every term and the order of their sum stay the same, and the results are transposed back.

use std::cell::RefCell;

use super::blocking::BlockLoop;
use crate::matmul::kernel::block::pieces;
use crate::matmul::operand::narrow::NARROW;
use crate::matmul::psum::output_rows::OutputRows;
use crate::matmul::{Array, Columns, Product, QUADRANTS};
use crate::transpose::transpose;
use crate::{LANES, Row};

/// The moving elements that stand at one time: few enough that most of them stay in the first-level cache.
const STANDING: usize = 2 * LANES;

thread_local! {
    static ARRAY: RefCell<Array> = RefCell::default();
}

impl Product<'_> {
    /// Computes and stores all results of one quadrant of columns, if that is quicker this way. Returns whether it is.
    pub(super) fn run_swapped(&self, columns: &mut [Columns]) -> bool {
        let (Self { simd, moving, .. }, [columns]) = (*self, columns) else { return false };
        let weights = self.array.narrow_weights(self.first_rows, moving.rows, columns.quadrant);
        let pays = || moving.elements() >= LANES && !moving.looks_like_identity(simd);
        let Some(weights) = weights.filter(|_| moving.can_change_sides() && pays()) else { return false };
        let (mut sums, mut results) = ([[Row::ZERO; NARROW]; STANDING / LANES], [Row::ZERO; LANES]);
        ARRAY.with_borrow_mut(|array| {
            for elements in pieces(0..moving.elements(), STANDING) {
                array.load(simd, &moving.some(elements.clone()), 0, 0);
                let (strips, count) = (elements.len().div_ceil(LANES), weights.elements());
                let mut outputs = sums.each_mut().map(|rows| OutputRows { rows: &mut rows[..count], adds: false });
                let quadrants: [_; QUADRANTS] = std::array::from_fn(|quadrant| quadrant);
                let swapped = Product { array, first_rows: 0, moving: &weights, ..*self };
                BlockLoop::with(&swapped, &quadrants[..strips], None, |it| it.fill(0..count, &mut outputs[..strips]));
                for (sums, elements) in sums.iter().zip(pieces(elements, LANES)) {
                    // The transposition is quicker in whole blocks of 8.
                    transpose(simd, &sums[..count.next_multiple_of(8)], &mut results);
                    columns.store(simd, self.store, &results[..elements.len()], elements.start);
                }
            }
        });
        true
    }
}
