//! The array in transpose mode, where the moving operand only selects rows.

use crate::matmul::kernel::block::pieces;
use crate::matmul::operand::PLANE_ROWS;
use crate::matmul::scratch::{SCRATCH, Workspace};
use crate::matmul::{Columns, Product};
use crate::vector::{Kernel, Vector, dispatch};
use crate::{LANES, Row};

impl Product<'_> {
    /// Stores the bits of the array's row that each moving element selects with its one nonzero
    /// value, or zeros if it has none. Fails with the position of an element that has several.
    pub fn select(&self, columns: &mut [Columns]) -> Result<(), usize> {
        let Self { simd, moving, .. } = *self;
        SCRATCH.with_borrow_mut(|scratch| {
            let (Workspace { planes: [planes, ..], codes, .. }, results) = (&mut scratch.space, &mut scratch.staged[0]);
            for elements in pieces(0..moving.elements(), PLANE_ROWS) {
                let mut selected = [0u128; PLANE_ROWS];
                for quadrant in 0..moving.quadrants() {
                    moving.widen(simd, quadrant, elements.clone(), codes, planes);
                    let used = u32::MAX >> (LANES - moving.lanes(quadrant));
                    let (values, selected) = (&planes[0][..elements.len()], &mut selected);
                    dispatch(simd, Nonzero { values, used, first_row: quadrant * LANES, selected });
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

/// Notes for each element the rows of a quadrant, among those `used`, where its value is not zero.
struct Nonzero<'a> {
    values: &'a [Row],
    used: u32,
    first_row: usize,
    selected: &'a mut [u128; PLANE_ROWS],
}

impl Kernel for Nonzero<'_> {
    #[inline(always)]
    fn run<V: Vector, const PARTS: usize, const TILE: usize, const PACKED_TILE: usize>(self) {
        for (selected, values) in self.selected.iter_mut().zip(self.values) {
            let mut lanes = 0;
            for (part, values) in V::parts::<PARTS>(values).iter().enumerate() {
                lanes |= values.nonzero() << (part * LANES / PARTS);
            }
            *selected |= u128::from(lanes & self.used) << self.first_row;
        }
    }
}
