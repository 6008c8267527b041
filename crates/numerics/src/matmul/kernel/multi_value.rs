//! Register-blocked fp32 kernels for double-row, microscaled and sparse products whose sums can neither overflow nor
//! underflow.

use super::block::{BLOCK, Block, Term};
use super::chain::{Chain, chains};
use super::summation_tree::{Tree, merge};
use crate::Simd;
use crate::matmul::operand::stationary::{Panel, Square};
use crate::matmul::operand::{PLANES, Planes};
use crate::matmul::psum::output_rows::OutputRows;
use crate::vector::{Kernel, Vector, dispatch};

/// Puts a block's sums with one quadrant of columns into its output.
pub(crate) fn sum(simd: Simd, block: &Block, panels: &[Panel], tree: &mut Tree, output: &mut OutputRows) {
    let output = output.take(block.elements);
    match block.term {
        Term::Product => unreachable!("cells of one value go to the macrokernel"),
        Term::Pair => dispatch(simd, Dense::<2, true> { block, panels, tree, output }),
        Term::Quad => dispatch(simd, Dense::<4, true> { block, panels, tree, output }),
        Term::ExactQuad => dispatch(simd, Dense::<4, false> { block, panels, tree, output }),
        Term::Chosen => dispatch(simd, Sparse { simd, block, panels, tree, output }),
    }
}

/// Cells of `VALUES` weights, whose products are summed with or without rounding to 11 bits.
struct Dense<'a, const VALUES: usize, const ROUNDS: bool> {
    block: &'a Block<'a>,
    panels: &'a [Panel],
    tree: &'a mut Tree,
    output: OutputRows<'a>,
}

impl<const VALUES: usize, const ROUNDS: bool> Kernel for Dense<'_, VALUES, ROUNDS> {
    #[inline(always)]
    fn run<V: Vector, const PARTS: usize, const TILE: usize, const PACKED_TILE: usize>(self) {
        let Self { block, panels, tree, mut output } = self;
        for chain in chains(block.rows, VALUES == 4) {
            let (weights, moving) = (&*panels[chain.quadrant].planes, &block.moving[chain.quadrant]);
            // The last tile may run past the elements, into rows that nobody reads.
            for tile in 0..block.elements.div_ceil(PACKED_TILE).min(BLOCK / PACKED_TILE) {
                let first = tile * PACKED_TILE;
                block.prefetches[chain.quadrant].issue(first..first + PACKED_TILE);
                let sums = Self::chain::<V, PARTS, PACKED_TILE>(&chain, weights, moving, first);
                merge(&chain, sums, first, tree, &mut output);
            }
        }
    }
}

impl<const VALUES: usize, const ROUNDS: bool> Dense<'_, VALUES, ROUNDS> {
    #[inline(always)]
    fn chain<V: Vector, const PARTS: usize, const TILE: usize>(
        chain: &Chain,
        weights: &[Square; PLANES],
        moving: &Planes,
        first: usize,
    ) -> [[V; PARTS]; TILE] {
        let mut sums = [[V::zeroed(); PARTS]; TILE];
        for run in chain.runs(VALUES == 4) {
            for lane in run {
                // The shorter side is held in registers while the longer one passes.
                if PARTS < TILE {
                    let mut w = [[V::zeroed(); VALUES]; PARTS];
                    for (part, w) in w.iter_mut().enumerate() {
                        *w = Self::weights::<V, PARTS>(weights, lane, part);
                    }
                    for (element, sums) in sums.iter_mut().enumerate() {
                        let x = Self::broadcast(moving, first + element, lane);
                        for (sum, w) in sums.iter_mut().zip(&w) {
                            *sum = Self::add_term(*sum, w, &x);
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
                            sums[part] = Self::add_term(sums[part], &w, x);
                        }
                    }
                }
            }
        }
        sums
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
    fn add_term<V: Vector>(sum: V, w: &[V], x: &[V]) -> V {
        match (VALUES, ROUNDS) {
            (2, _) => sum.add(round_11(pair(w, x))),
            (_, true) => sum.add(round_11(round_11(pair(w, x)).add(round_11(pair(&w[2..], &x[2..]))))),
            (_, false) => sum.add(w[3].mul_add(x[3], w[2].mul_add(x[2], pair(w, x)))),
        }
    }
}

/// Rounding this to 24 bits on the way to 11 does no harm, as each product has at most 11.
#[inline(always)]
fn pair<V: Vector>(w: &[V], x: &[V]) -> V {
    w[1].mul_add(x[1], w[0].mul(x[0]))
}

/// Veltkamp's split, which rounds ties to even.
#[inline(always)]
fn round_11<V: Vector>(value: V) -> V {
    let shifted = value.mul(V::splat(8193.0));
    shifted.sub(shifted.sub(value))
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
                for ((weights, tags), choices) in panel.planes[0].iter().zip(&*panel.tags).zip(&choices[..chain.terms])
                {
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
