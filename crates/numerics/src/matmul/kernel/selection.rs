//! Moving elements with at most one value that is not zero. Compilers transpose by streaming an identity matrix, whose
//! elements each select one row of the array.
//!
//! The other terms of such an element are zeros as long as the weights are finite. Adding those changes a product only
//! if it is -0, so the sum is that product plus 0.

use super::block::Block;
use crate::matmul::operand::PLANE_ROWS;
use crate::matmul::operand::exponent_range::{exponent, extremes};
use crate::matmul::operand::stationary::Panel;
use crate::matmul::psum::output_rows::OutputRows;
use crate::subnormal::HIGHEST;
use crate::vector::{Kernel, Vector, dispatch};
use crate::{LANES, Row, Simd};

/// For each of some elements, a bit for each row in which its value is not zero.
#[derive(Default)]
pub(crate) struct Selection([u128; PLANE_ROWS]);

impl Selection {
    /// Notes the widened elements of one of the operand's quadrants, of which so many `lanes` count.
    pub fn add(&mut self, simd: Simd, quadrant: usize, values: &[Row], lanes: usize) {
        let (used, first_row) = (u32::MAX >> (LANES - lanes), quadrant * LANES);
        dispatch(simd, Nonzero { values, used, first_row, selection: self });
    }

    /// The first element that has several values.
    pub fn first_ambiguous(&self) -> Option<usize> {
        self.0.iter().position(|rows| rows & rows.wrapping_sub(1) != 0)
    }

    /// The row of an element's first value, if it has one.
    #[inline(always)]
    pub fn row(&self, element: usize) -> Option<usize> {
        (self.0[element] != 0).then(|| self.0[element].trailing_zeros() as usize)
    }
}

/// Whether the weights in the first `rows` are all finite.
pub(crate) fn are_finite(simd: Simd, columns: &[&[Panel]], rows: usize) -> bool {
    let mut most = 0;
    simd.run(
        #[inline(always)]
        || {
            for panels in columns {
                for (panel, first) in panels.iter().zip((0..rows).step_by(LANES)) {
                    most = extremes(panel.planes[0][..LANES.min(rows - first)].iter(), LANES, [0; 2])[1].max(most);
                }
            }
        },
    );
    exponent(most) <= HIGHEST
}

/// Puts a block's sums with finite weights into each quadrant's output, for products that can neither overflow nor
/// underflow. Returns `false`, with the outputs as they were, if an element has several values.
pub(crate) fn sum(simd: Simd, block: &Block, columns: &[&[Panel]], outputs: &mut [OutputRows]) -> bool {
    let mut selection = Selection::default();
    for (quadrant, planes) in block.moving[..block.rows.div_ceil(LANES)].iter().enumerate() {
        selection.add(simd, quadrant, &planes[0][..block.elements], LANES.min(block.rows - quadrant * LANES));
    }
    let selects = selection.first_ambiguous().is_none();
    if selects {
        dispatch(simd, Products { block, selection: &selection, columns, outputs });
    }
    selects
}

struct Nonzero<'a> {
    values: &'a [Row],
    used: u32,
    first_row: usize,
    selection: &'a mut Selection,
}

impl Kernel for Nonzero<'_> {
    #[inline(always)]
    fn run<V: Vector, const PARTS: usize, const TILE: usize, const PACKED_TILE: usize>(self) {
        for (selected, values) in self.selection.0.iter_mut().zip(self.values) {
            let mut lanes = 0;
            for (part, values) in V::parts::<PARTS>(values).iter().enumerate() {
                lanes |= values.nonzero() << (part * LANES / PARTS);
            }
            *selected |= u128::from(lanes & self.used) << self.first_row;
        }
    }
}

struct Products<'a, 's> {
    block: &'a Block<'a>,
    selection: &'a Selection,
    columns: &'a [&'a [Panel]],
    outputs: &'a mut [OutputRows<'s>],
}

impl Kernel for Products<'_, '_> {
    #[inline(always)]
    fn run<V: Vector, const PARTS: usize, const TILE: usize, const PACKED_TILE: usize>(self) {
        for (panels, output) in self.columns.iter().zip(self.outputs) {
            for element in 0..self.block.elements {
                let mut sums = [V::zeroed(); PARTS];
                if let Some(row) = self.selection.row(element) {
                    let (quadrant, lane) = (row / LANES, row % LANES);
                    let value = V::splat(self.block.moving[quadrant][0][element].floats()[lane]);
                    for (sum, weights) in sums.iter_mut().zip(V::parts::<PARTS>(&panels[quadrant].planes[0][lane])) {
                        *sum = weights.mul_add(value, *sum);
                    }
                }
                output.put_tile(element, [sums]);
            }
        }
    }
}
