//! Register-blocked fp32 kernels for cells of several values or with tags, whose sums can neither overflow nor underflow.

use super::array::{Panel, Square};
use super::operand::{PLANES, Planes};
use super::order::{Chain, chains};
use super::sink::Sink;
use super::step::{STEP, Step, Term};
use super::tree::{Tree, merge};
use crate::Simd;
use crate::vector::{Kernel, Vector, dispatch};

/// Puts a step's sums with one quadrant of columns into its sink.
pub(super) fn sum(simd: Simd, step: &Step, panels: &[Panel], tree: &mut Tree, sink: &mut Sink) {
    let sink = sink.take(step.elements);
    match step.term {
        Term::Product => unreachable!("plain products have a kernel of their own"),
        Term::Pair => dispatch(simd, Dense::<2, true> { step, panels, tree, sink }),
        Term::Quad => dispatch(simd, Dense::<4, true> { step, panels, tree, sink }),
        Term::ExactQuad => dispatch(simd, Dense::<4, false> { step, panels, tree, sink }),
        Term::Chosen => dispatch(simd, Sparse { simd, step, panels, tree, sink }),
    }
}

/// Cells of `VALUES` weights, whose products are summed with or without rounding to 11 bits.
struct Dense<'a, const VALUES: usize, const ROUNDS: bool> {
    step: &'a Step<'a>,
    panels: &'a [Panel],
    tree: &'a mut Tree,
    sink: Sink<'a>,
}

impl<const VALUES: usize, const ROUNDS: bool> Kernel for Dense<'_, VALUES, ROUNDS> {
    #[inline(always)]
    fn run<V: Vector, const PARTS: usize, const TILE: usize, const PACKED_TILE: usize>(self) {
        let Self { step, panels, tree, mut sink } = self;
        for chain in chains(step.rows, VALUES == 4) {
            let (weights, moving) = (&*panels[chain.quadrant].planes, &step.moving[chain.quadrant]);
            // The last tile may run past the elements, into rows that nobody reads.
            for tile in 0..step.elements.div_ceil(PACKED_TILE).min(STEP / PACKED_TILE) {
                let first = tile * PACKED_TILE;
                step.following[chain.quadrant].fetch(first..first + PACKED_TILE);
                let sums = Self::chain::<V, PARTS, PACKED_TILE>(&chain, weights, moving, first);
                merge(&chain, sums, first, tree, &mut sink);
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
    step: &'a Step<'a>,
    panels: &'a [Panel],
    tree: &'a mut Tree,
    sink: Sink<'a>,
}

impl Kernel for Sparse<'_> {
    #[inline(always)]
    fn run<V: Vector, const PARTS: usize, const TILE: usize, const PACKED_TILE: usize>(self) {
        let Self { simd, step, panels, tree, mut sink } = self;
        for element in 0..step.elements {
            let choices = step.choices(simd, element);
            for chain in chains(step.rows, false) {
                let (panel, mut sums) = (&panels[chain.quadrant], [V::zeroed(); PARTS]);
                for ((weights, tags), choices) in panel.planes[0].iter().zip(&*panel.tags).zip(&choices[..chain.terms])
                {
                    for (part, sum) in sums.iter_mut().enumerate() {
                        let chosen = V::parts::<PARTS>(tags)[part].pick(choices);
                        *sum = V::parts::<PARTS>(weights)[part].mul_add(chosen, *sum);
                    }
                }
                merge(&chain, [sums], element, tree, &mut sink);
            }
        }
    }
}
