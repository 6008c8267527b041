//! Register-blocked fp32 kernels for double-row, microscaled and sparse products whose sums can neither overflow nor
//! underflow.

use std::ops::Range;

use super::block::{BLOCK, Block, Term};
use super::chain::{Chain, chains};
use super::summation_tree::{Tree, merge};
use crate::Simd;
use crate::matmul::operand::stationary::{Panel, Square};
use crate::matmul::operand::{PLANES, Planes};
use crate::matmul::psum::output_rows::OutputRows;
use crate::vector::{Kernel, Vector, dispatch};

/// How a cell's sums are rounded to 11 bits: not at all, in a way that turns infinities into NaNs, or in a longer one.
const EXACT: u8 = 0;
const FINITE: u8 = 1;
const KEEPS_INFINITIES: u8 = 2;

/// Puts a block's sums with one quadrant of columns into its output.
pub(crate) fn sum(simd: Simd, block: &Block, panels: &[Panel], tree: &mut Tree, output: &mut OutputRows) {
    let output = output.take(block.elements);
    match block.term {
        Term::Product => unreachable!("cells of one value go to the macrokernel"),
        Term::Pair if block.has_specials => {
            dispatch(simd, Dense::<2, KEEPS_INFINITIES> { block, panels, tree, output })
        }
        Term::Quad if block.has_specials => {
            dispatch(simd, Dense::<4, KEEPS_INFINITIES> { block, panels, tree, output })
        }
        Term::Pair => dispatch(simd, Dense::<2, FINITE> { block, panels, tree, output }),
        Term::Quad => dispatch(simd, Dense::<4, FINITE> { block, panels, tree, output }),
        Term::ExactQuad => dispatch(simd, Dense::<4, EXACT> { block, panels, tree, output }),
        Term::Chosen => dispatch(simd, Sparse { simd, block, panels, tree, output }),
    }
}

/// Cells of `VALUES` weights.
struct Dense<'a, const VALUES: usize, const ROUNDING: u8> {
    block: &'a Block<'a>,
    panels: &'a [Panel],
    tree: &'a mut Tree,
    output: OutputRows<'a>,
}

impl<const VALUES: usize, const ROUNDING: u8> Kernel for Dense<'_, VALUES, ROUNDING> {
    #[inline(always)]
    fn run<V: Vector, const PARTS: usize, const TILE: usize, const PACKED_TILE: usize>(self) {
        let Self { block, panels, tree, mut output } = self;
        for chain in chains(block.rows, VALUES == 4) {
            let weights: &Planes = panels[chain.quadrant].planes.first_chunk().expect("its cells have several values");
            let moving = &block.moving[chain.quadrant];
            macro_rules! tiles {
                ($elements:expr, $length:expr) => {
                    for tile in $elements.start / $length..$elements.end.min(BLOCK) / $length {
                        let first = tile * $length;
                        block.prefetches[chain.quadrant].issue(first..first + $length);
                        let sums = Self::chain::<V, PARTS, $length>(&chain, weights, moving, first);
                        merge(&chain, sums, first, tree, &mut output);
                    }
                };
            }
            tiles!(0..block.elements, PACKED_TILE);
            if PACKED_TILE > 1 {
                tiles!(block.elements / PACKED_TILE * PACKED_TILE..block.elements, 1);
            }
        }
    }
}

impl<const VALUES: usize, const ROUNDING: u8> Dense<'_, VALUES, ROUNDING> {
    #[inline(always)]
    fn chain<V: Vector, const PARTS: usize, const TILE: usize>(
        chain: &Chain,
        weights: &[Square; PLANES],
        moving: &Planes,
        first: usize,
    ) -> [[V; PARTS]; TILE] {
        let mut sums = [[V::zeroed(); PARTS]; TILE];
        let mut runs = chain.runs(VALUES == 4);
        // The first run has one scale on each side, so all its sums of fp4 products are exact in any order.
        if ROUNDING == EXACT {
            Self::add_rows::<V, PARTS, TILE, true>(&mut sums, runs.next().unwrap_or_default(), weights, moving, first);
        }
        for run in runs {
            Self::add_rows::<V, PARTS, TILE, false>(&mut sums, run, weights, moving, first);
        }
        sums
    }

    #[inline(always)]
    fn add_rows<V: Vector, const PARTS: usize, const TILE: usize, const IN_ANY_ORDER: bool>(
        sums: &mut [[V; PARTS]; TILE],
        rows: Range<usize>,
        weights: &[Square; PLANES],
        moving: &Planes,
        first: usize,
    ) {
        for lane in rows {
            // The shorter side is held in registers while the longer one passes.
            if PARTS < TILE {
                let mut w = [[V::zeroed(); VALUES]; PARTS];
                for (part, w) in w.iter_mut().enumerate() {
                    *w = Self::weights::<V, PARTS>(weights, lane, part);
                }
                for (element, sums) in sums.iter_mut().enumerate() {
                    let x = Self::broadcast(moving, first + element, lane);
                    for (sum, w) in sums.iter_mut().zip(&w) {
                        *sum = Self::add_term::<V, IN_ANY_ORDER>(*sum, w, &x);
                    }
                }
            } else {
                let mut x = [[V::zeroed(); VALUES]; TILE];
                for (element, x) in x.iter_mut().enumerate() {
                    *x = Self::broadcast(moving, first + element, lane);
                }
                for part in 0..PARTS {
                    let w = Self::weights::<V, PARTS>(weights, lane, part);
                    for (sums, x) in sums.iter_mut().zip(&x) {
                        sums[part] = Self::add_term::<V, IN_ANY_ORDER>(sums[part], &w, x);
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn weights<V: Vector, const PARTS: usize>(planes: &[Square; PLANES], row: usize, part: usize) -> [V; VALUES] {
        let mut values = [V::zeroed(); VALUES];
        for (value, plane) in values.iter_mut().zip(planes) {
            *value = V::parts::<PARTS>(&plane[row])[part];
        }
        values
    }

    #[inline(always)]
    fn broadcast<V: Vector>(planes: &Planes, element: usize, row: usize) -> [V; VALUES] {
        let mut values = [V::zeroed(); VALUES];
        for (value, plane) in values.iter_mut().zip(planes) {
            *value = V::splat(plane[element].floats()[row]);
        }
        values
    }

    #[inline(always)]
    fn add_term<V: Vector, const IN_ANY_ORDER: bool>(sum: V, w: &[V], x: &[V]) -> V {
        if VALUES == 2 {
            sum.add(Self::round_11(pair(w, x)))
        } else if ROUNDING != EXACT {
            sum.add(Self::round_11(Self::round_11(pair(w, x)).add(Self::round_11(pair(&w[2..], &x[2..])))))
        } else if IN_ANY_ORDER {
            w[3].mul_add(x[3], w[2].mul_add(x[2], w[1].mul_add(x[1], w[0].mul_add(x[0], sum))))
        } else {
            sum.add(w[3].mul_add(x[3], w[2].mul_add(x[2], pair(w, x))))
        }
    }

    /// `8191 * value` is `8192 * value`, which is exact, less `value` rounded to 11 bits with ties to even.
    #[inline(always)]
    fn round_11<V: Vector>(value: V) -> V {
        let rounded = value.mul(V::splat(-8191.0));
        value.mul_add(V::splat(8192.0), if ROUNDING == KEEPS_INFINITIES { rounded.finite() } else { rounded })
    }
}

/// Rounding this to 24 bits on the way to 11 does no harm, as each product has at most 11.
#[inline(always)]
fn pair<V: Vector>(w: &[V], x: &[V]) -> V {
    w[1].mul_add(x[1], w[0].mul(x[0]))
}

/// Cells whose tags choose their moving values.
struct Sparse<'a> {
    simd: Simd,
    block: &'a Block<'a>,
    panels: &'a [Panel],
    tree: &'a mut Tree,
    output: OutputRows<'a>,
}

impl Kernel for Sparse<'_> {
    #[inline(always)]
    fn run<V: Vector, const PARTS: usize, const TILE: usize, const PACKED_TILE: usize>(self) {
        let Self { simd, block, panels, tree, mut output } = self;
        for element in 0..block.elements {
            let choices = block.choices(simd, element);
            for chain in chains(block.rows, false) {
                let (panel, mut sums) = (&panels[chain.quadrant], [V::zeroed(); PARTS]);
                for ((weights, tags), choices) in panel.planes[0].iter().zip(&panel.tags).zip(&choices[..chain.terms]) {
                    for (part, sum) in sums.iter_mut().enumerate() {
                        let chosen = V::parts::<PARTS>(tags)[part].pick(choices);
                        *sum = V::parts::<PARTS>(weights)[part].mul_add(chosen, *sum);
                    }
                }
                merge(&chain, [sums], element, tree, &mut output);
            }
        }
    }
}
