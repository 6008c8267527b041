//! Products whose operands both have a few *faint* values, such as subnormals, among ordinary ones.
//!
//! No scaling brings all their products into fp32's range. But the product of two faint values may be so much
//! smaller than the last place of every other product that it cannot change a sum which has any of those in it. Then
//! fp32 may let it underflow. Only a result that comes out as nearly zero can be wrong, and is computed again.

use super::block::Block;
use crate::matmul::operand::exponent_range::{ExponentRange, doubled, exponent, extremes};
use crate::matmul::operand::stationary::Panel;
use crate::matmul::operand::widen_fp32::PART_FRACTION_BITS;
use crate::{LANES, LaneMask, Row, Simd};

/// Faint values have less than this exponent.
const FAINT: i32 = -96;
/// The binades from the exponents of two faint values to the least place that absorbs their product: 2 for the
/// significands, 7 for 128 terms, 1 for their rounding as subnormals, and 25 to stay below half of a last place.
const GAP: i32 = 35;

/// An operand's values, divided into the faint ones and the others.
#[derive(Clone, Copy)]
pub(crate) struct Split {
    whole: ExponentRange,
    /// No faint value has a larger exponent.
    faint_highest: i32,
    /// Every other value is a multiple of 2 to this power.
    others_finest: i32,
}

impl Split {
    /// Of the weights in a quadrant of columns, whose range is `whole`.
    pub fn of_weights(simd: Simd, panels: &[Panel], rows: usize, whole: ExponentRange) -> Self {
        let squares = panels.iter().zip((0..).step_by(LANES));
        Self::new(
            simd,
            squares.map(|(panel, first)| (&panel.planes[0][..LANES.min(rows - first)], LANES)),
            whole,
            panels[0].exponent,
        )
    }

    /// Of a block's elements.
    pub fn of_block(simd: Simd, block: &Block, whole: ExponentRange) -> Self {
        let quadrants = block.moving.iter().zip((0..block.rows).step_by(LANES));
        Self::new(simd, quadrants.map(|(planes, first)| (&planes[0][..block.elements], block.rows - first)), whole, 0)
    }

    /// Each of `parts` has some rows, and how many of their lanes count. They hold the values times `2^scaled_by`.
    #[inline(always)]
    fn new<'r>(
        simd: Simd,
        parts: impl Iterator<Item = (&'r [Row], usize)>,
        whole: ExponentRange,
        scaled_by: i32,
    ) -> Self {
        let border = doubled(FAINT + scaled_by);
        let (mut least, mut most) = (u32::MAX, 0);
        simd.run(
            #[inline(always)]
            || {
                // Counted from the border, faint values and zeros wrap round to the far end.
                for (rows, lanes) in parts {
                    let [lower, higher] = extremes(rows.iter(), lanes, [border; 2]);
                    (least, most) = (least.min(lower), most.max(higher));
                }
            },
        );
        let lowest = exponent(least.saturating_add(border));
        let faint_highest = exponent(most.wrapping_add(border).min(border - 1));
        Self { whole, faint_highest, others_finest: whole.finest.max(lowest - PART_FRACTION_BITS) }
    }

    /// The finest place of the products that matter, if those of two faint values do not.
    pub fn finest_with(self, other: Self) -> Option<i32> {
        let finest = (self.others_finest + other.whole.finest).min(other.others_finest + self.whole.finest);
        (self.faint_highest + other.faint_highest + GAP <= finest).then_some(finest)
    }

    /// The same split after the values have been multiplied by `2^exponent`.
    pub fn scaled(self, exponent: i32) -> Self {
        let (faint_highest, others_finest) = (self.faint_highest + exponent, self.others_finest + exponent);
        Self { whole: self.whole.scaled(exponent), faint_highest, others_finest }
    }

    /// The lanes that hold a faint value other than zero.
    #[inline(always)]
    fn faint_lanes(self, row: &Row) -> u32 {
        let limit = doubled(self.faint_highest + 1) - 1;
        LaneMask::from_fn(|lane| (row.0[lane] << 1).wrapping_sub(1) < limit).0
    }
}

/// A bit for each element of which a sum may consist of faint products alone. Any other is zero or at least `2^finest`.
pub(crate) fn in_doubt(
    simd: Simd,
    sums: &[Row],
    finest: i32,
    [weights, moving]: [Split; 2],
    block: &Block,
    panels: &[Panel],
) -> u32 {
    let (limit, mut elements) = (doubled(finest), 0);
    simd.run(
        #[inline(always)]
        || {
            if extremes(sums.iter(), LANES, [0; 2])[0] >= limit {
                return;
            }
            for (element, sums) in sums.iter().enumerate() {
                let mut met = 0;
                for (panel, planes) in panels.iter().zip(block.moving) {
                    let mut rows = moving.faint_lanes(&planes[0][element]);
                    while rows != 0 {
                        met |= weights.faint_lanes(&panel.planes[0][rows.trailing_zeros() as usize]);
                        rows &= rows - 1;
                    }
                }
                elements |= u32::from(met & LaneMask::from_fn(|lane| sums.0[lane] << 1 < limit).0 != 0) << element;
            }
        },
    );
    elements
}
