//! The array in transpose mode, where the moving operand only selects rows.

use crate::matmul::kernel::block::pieces;
use crate::matmul::kernel::selection::Selection;
use crate::matmul::operand::PLANE_ROWS;
use crate::matmul::scratch::{SCRATCH, Workspace};
use crate::matmul::{Columns, Product};
use crate::{LANES, Row};

impl Product<'_> {
    /// Stores the bits of the array's row that each moving element selects with its one nonzero
    /// value, or zeros if it has none. Fails with the position of an element that has several.
    pub fn select(&self, columns: &mut [Columns]) -> Result<(), usize> {
        let Self { simd, moving, .. } = *self;
        SCRATCH.with_borrow_mut(|scratch| {
            let (Workspace { planes: [planes, ..], codes, .. }, results) = (&mut scratch.space, &mut scratch.staged[0]);
            for elements in pieces(0..moving.elements(), PLANE_ROWS) {
                let mut selection = Selection::default();
                for quadrant in 0..moving.quadrants() {
                    moving.widen(simd, quadrant, elements.clone(), codes, planes);
                    selection.add(simd, quadrant, &planes[0][..elements.len()], moving.lanes(quadrant));
                }
                if let Some(element) = selection.first_ambiguous() {
                    return Err(elements.start + element);
                }
                for columns in columns.iter_mut() {
                    for (element, result) in results[..elements.len()].iter_mut().enumerate() {
                        let weights = |row| *self.array.row(self.first_rows * LANES + row, columns.quadrant);
                        *result = selection.row(element).map_or(Row::ZERO, weights);
                    }
                    columns.store(simd, self.store, &results[..elements.len()], elements.start);
                }
            }
            Ok(())
        })
    }
}
