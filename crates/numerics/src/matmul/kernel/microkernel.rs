//! The innermost loop for cells of one value: one chain's sums for a few elements and columns, all in registers.

use super::chain::Chain;
use crate::matmul::operand::stationary::Panel;
use crate::vector::{Pairs, Vector};
use crate::{LANES, Row};

/// How the host adds a chain's products.
pub(crate) trait MultiplyAdd<V> {
    /// The array's rows that one instruction takes.
    const ROWS: usize;
    /// A row of memory for each such instruction.
    fn weights(panel: &Panel) -> &[Row];
    /// Gives widened elements a word for each.
    fn arrange(moving: &mut [Row]);
    /// The start of a chain, whose zero may have either sign.
    fn open(weights: V, moving: V) -> V;
    fn add(weights: V, moving: V, sums: V) -> V;
}

/// By FMAs.
pub(crate) struct Fma;

impl<V: Vector> MultiplyAdd<V> for Fma {
    const ROWS: usize = 1;

    #[inline(always)]
    fn weights(panel: &Panel) -> &[Row] {
        &panel.planes[0]
    }

    #[inline(always)]
    fn arrange(_: &mut [Row]) {}

    /// Quicker than adding the products to zeros.
    #[inline(always)]
    fn open(weights: V, moving: V) -> V {
        weights.mul(moving)
    }

    #[inline(always)]
    fn add(weights: V, moving: V, sums: V) -> V {
        weights.mul_add(moving, sums)
    }
}

/// By the host's bf16 dot product. It rounds after each of its two products, and so keeps the chip's order.
pub(crate) struct DotBf16;

impl<V: Pairs> MultiplyAdd<V> for DotBf16 {
    const ROWS: usize = 2;

    #[inline(always)]
    fn weights(panel: &Panel) -> &[Row] {
        &panel.pairs[..LANES / 2]
    }

    #[inline(always)]
    fn arrange(moving: &mut [Row]) {
        for row in moving {
            bytemuck::cast_slice_mut(&mut row.0)[0] = V::pack(row);
        }
    }

    #[inline(always)]
    fn open(weights: V, moving: V) -> V {
        weights.add_products(moving, V::zeroed())
    }

    #[inline(always)]
    fn add(weights: V, moving: V, sums: V) -> V {
        weights.add_products(moving, sums)
    }
}

/// Sums in registers: by quadrant of columns, then by element.
pub(crate) struct Tile<V, const PARTS: usize, const WIDTH: usize, const LENGTH: usize>(
    pub [[[V; PARTS]; LENGTH]; WIDTH],
);

impl<V: Vector, const PARTS: usize, const WIDTH: usize, const LENGTH: usize> Tile<V, PARTS, WIDTH, LENGTH> {
    #[inline(always)]
    pub fn of_chain<P: MultiplyAdd<V>>(weights: [&[Row]; WIDTH], moving: &[Row], chain: &Chain) -> Self {
        let mut sums = Self([[[V::zeroed(); PARTS]; LENGTH]; WIDTH]);
        // The hardware's chains start from +0, so its root is never -0. One such chain is enough for that.
        if chain.quadrant == 0 {
            sums.add_row::<P, false>(weights, moving, 0);
        } else {
            sums.add_row::<P, true>(weights, moving, 0);
        }
        if chain.terms == LANES {
            for pair in 1..LANES / P::ROWS / 2 {
                sums.add_row::<P, false>(weights, moving, 2 * pair - 1);
                sums.add_row::<P, false>(weights, moving, 2 * pair);
            }
            sums.add_row::<P, false>(weights, moving, LANES / P::ROWS - 1);
        } else {
            for row in 1..chain.terms.min(LANES) / P::ROWS {
                sums.add_row::<P, false>(weights, moving, row);
            }
        }
        sums
    }

    #[inline(always)]
    fn add_row<P: MultiplyAdd<V>, const OPENS: bool>(&mut self, weights: [&[Row]; WIDTH], moving: &[Row], row: usize) {
        macro_rules! add {
            ($sum:expr, $w:ident, $moving:ident) => {{
                let x = V::splat($moving.floats()[row]);
                $sum = if OPENS { P::open(*$w, x) } else { P::add(*$w, x, $sum) };
            }};
        }
        // The shorter side is held in registers while the longer one passes.
        if WIDTH * PARTS < LENGTH {
            for (element, moving) in moving[..LENGTH].iter().enumerate() {
                for (sums, weights) in self.0.iter_mut().zip(&weights) {
                    for (sum, w) in sums[element].iter_mut().zip(V::parts::<PARTS>(&weights[row])) {
                        add!(*sum, w, moving);
                    }
                }
            }
        } else {
            for (sums, weights) in self.0.iter_mut().zip(&weights) {
                for (part, w) in V::parts::<PARTS>(&weights[row]).iter().enumerate() {
                    for (sums, moving) in sums.iter_mut().zip(&moving[..LENGTH]) {
                        add!(sums[part], w, moving);
                    }
                }
            }
        }
    }
}
