//! Streams a moving operand through the array and into PSUM, a block at a time.

use std::ops::Range;

use super::multiplier::Multiplier;
use crate::matmul::kernel::block::pieces;
use crate::matmul::operand::grid::Grid;
use crate::matmul::psum::output_rows::OutputRows;
use crate::matmul::scratch::{SCRATCH, Scratch, Sums};
use crate::matmul::{Columns, Product, QUADRANTS, Reading, Store};

/// One thread's loop over the blocks of a product, for some quadrants of columns.
pub(crate) struct BlockLoop<'a> {
    multiplier: Multiplier<'a>,
    store: Store,
    staged: &'a mut [Sums; QUADRANTS],
}

impl BlockLoop<'_> {
    /// Lends `work` the loop for some quadrants of columns. The `grid` is the moving operand's.
    pub fn with(product: &Product, quadrants: &[usize], grid: Option<Grid>, work: impl FnOnce(&mut BlockLoop)) {
        let Product { simd, array, first_rows, moving, store } = *product;
        let mut columns = [&[][..]; QUADRANTS];
        for (panels, &quadrant) in columns.iter_mut().zip(quadrants) {
            *panels = &array.panels[quadrant][first_rows..][..moving.quadrants()];
        }
        SCRATCH.with_borrow_mut(|scratch| {
            let Scratch { space, staged } = &mut **scratch;
            let multiplier = Multiplier::new(simd, &columns[..quadrants.len()], moving, grid, space);
            work(&mut BlockLoop { multiplier, store, staged });
        });
    }

    /// Computes some elements, for which each quadrant's output has the rows.
    pub fn fill(&mut self, elements: Range<usize>, outputs: &mut [OutputRows]) {
        let Multiplier { simd, moving, .. } = self.multiplier;
        for elements in pieces(elements, self.multiplier.block()) {
            let mut rows = OutputRows::take_each(outputs, elements.len());
            let rows = &mut rows[..outputs.len()];
            if moving.reading == Reading::LowAndHigh {
                self.stage(elements);
                rows.iter_mut().zip(&*self.staged).for_each(|(rows, sums)| rows.put(simd, sums));
            } else {
                self.multiplier.sum(moving.reading, elements, rows);
            }
        }
    }

    /// Computes and stores all elements, in order.
    pub fn store(&mut self, columns: &mut [Columns]) {
        for elements in pieces(0..self.multiplier.moving.elements(), self.multiplier.block()) {
            self.stage(elements.clone());
            for (columns, sums) in columns.iter_mut().zip(&*self.staged) {
                columns.store(self.multiplier.simd, self.store, &sums[..elements.len()], elements.start);
            }
        }
    }

    /// Leaves a block's results in the scratch. The two parts of an fp32 meet there, before they meet PSUM.
    fn stage(&mut self, elements: Range<usize>) {
        let Multiplier { moving, columns, .. } = self.multiplier;
        let readings = match moving.reading {
            Reading::LowAndHigh => &[Reading::Low, Reading::High][..],
            _ => std::slice::from_ref(&moving.reading),
        };
        for (part, &reading) in readings.iter().enumerate() {
            let mut outputs = OutputRows::over(self.staged, elements.len(), part > 0);
            self.multiplier.sum(reading, elements.clone(), &mut outputs[..columns.len()]);
        }
    }
}
