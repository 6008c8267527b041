//! The array in transpose mode, where the moving operand only selects rows.

use super::operand::BLOCK;
use super::product::{SCRATCH, pieces};
use super::{Columns, Product};
use crate::{LANES, Row};

impl Product<'_> {
    /// Stores the bits of the array's row that each moving element selects with its one nonzero
    /// value, or zeros if it has none. Fails with the position of an element that has several.
    pub fn select(&self, columns: &mut [Columns]) -> Result<(), usize> {
        let Self { simd, moving, .. } = *self;
        SCRATCH.with_borrow_mut(|scratch| {
            let (planes, results) = (&mut scratch.moving[0], &mut scratch.staged[0]);
            for elements in pieces(0..moving.elements(), BLOCK) {
                let mut selected = [0u128; BLOCK];
                for quadrant in 0..moving.quadrants() {
                    moving.widen(simd, quadrant, elements.clone(), planes);
                    let used = u32::MAX >> (LANES - moving.lanes(quadrant));
                    simd.run(
                        #[inline(always)]
                        || {
                            for (selected, values) in selected.iter_mut().zip(&planes[0][..elements.len()]) {
                                *selected |= u128::from(nonzero(values) & used) << (quadrant * LANES);
                            }
                        },
                    );
                }
                if let Some(element) = selected.iter().position(|rows| rows & rows.wrapping_sub(1) != 0) {
                    return Err(elements.start + element);
                }
                for columns in columns.iter_mut() {
                    for (result, rows) in results[..elements.len()].iter_mut().zip(selected) {
                        let row = self.first_rows * LANES + rows.trailing_zeros() as usize;
                        *result = if rows == 0 { Row::ZERO } else { *self.array.row(row, columns.quadrant) };
                    }
                    columns.store(simd, self.store, &results[..elements.len()], elements.start);
                }
            }
            Ok(())
        })
    }
}

#[inline(always)]
fn nonzero(values: &Row) -> u32 {
    let mut lanes = 0;
    for lane in 0..LANES {
        lanes |= u32::from(values.0[lane] << 1 != 0) << lane;
    }
    lanes
}
