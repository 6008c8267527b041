//! Register-blocked fp32 kernels, for operands whose sums can neither overflow nor underflow.

use super::array::Square;
use super::narrow;
use super::operand::{BLOCK, PLANES, Planes};
use super::order::{Chain, TREE_DEPTH, chains};
use super::product::{Block, Term};
use crate::vector::{Kernel, Vector, dispatch};
use crate::{LANES, Row, Simd};

/// The partial sums of a block that wait in the tree.
pub(super) type Tree = [[Row; BLOCK]; TREE_DEPTH];

/// Leaves the block's sums in `tree[0]`.
pub(super) fn sum(simd: Simd, block: &Block, tree: &mut Tree) {
    match block.term {
        Term::Product => dispatch(simd, Dense::<1, false> { block, tree }),
        Term::Pair => dispatch(simd, Dense::<2, true> { block, tree }),
        Term::Quad => dispatch(simd, Dense::<4, true> { block, tree }),
        Term::ExactQuad => dispatch(simd, Dense::<4, false> { block, tree }),
        Term::Chosen => dispatch(simd, Sparse { simd, block, tree }),
    }
}

/// As [`sum`], for the plain products of the same elements with two quadrants of columns.
pub(super) fn sum_both(simd: Simd, blocks: [&Block; 2], trees: &mut [Tree; 2]) {
    dispatch(simd, Both { blocks, trees });
}

/// With 32 registers, a tile of 64 columns by 6 elements needs fewer loads than one of 32 by 12, and is a seventh faster.
struct Both<'a> {
    blocks: [&'a Block<'a>; 2],
    trees: &'a mut [Tree; 2],
}

impl Kernel for Both<'_> {
    #[inline(always)]
    fn run<V: Vector, const PARTS: usize, const TILE: usize, const PACKED_TILE: usize>(mut self) {
        const LONG: usize = 6;
        const SHORT: usize = 2;
        if TILE < 2 * LONG {
            for (block, tree) in self.blocks.into_iter().zip(self.trees) {
                Dense::<1, false> { block, tree }.run::<V, PARTS, TILE, PACKED_TILE>();
            }
            return;
        }
        let elements = self.blocks[0].elements.next_multiple_of(SHORT).min(BLOCK);
        for chain in chains(self.blocks[0].rows, false) {
            for tile in 0..elements / LONG {
                self.tile::<V, PARTS, LONG>(&chain, tile * LONG);
            }
            for tile in elements / LONG * LONG / SHORT..elements / SHORT {
                self.tile::<V, PARTS, SHORT>(&chain, tile * SHORT);
            }
        }
    }
}

impl Both<'_> {
    #[inline(always)]
    fn tile<V: Vector, const PARTS: usize, const TILE: usize>(&mut self, chain: &Chain, first: usize) {
        let [one, other] = self.blocks;
        let (left, right) = (&one.panels[chain.quadrant].planes[0], &other.panels[chain.quadrant].planes[0]);
        let (moving, mut sums) = (&one.moving[chain.quadrant][0][first..][..TILE], [[[V::zeroed(); PARTS]; TILE]; 2]);
        for row in 0..chain.terms.min(LANES) {
            let w = [*V::parts::<PARTS>(&left[row]), *V::parts::<PARTS>(&right[row])];
            for (element, moving) in moving.iter().enumerate() {
                let x = V::splat(moving.floats()[row]);
                for (sums, w) in sums.iter_mut().zip(&w) {
                    for (sum, w) in sums[element].iter_mut().zip(w) {
                        *sum = w.mul_add(x, *sum);
                    }
                }
            }
        }
        merge(chain, sums[0], &mut self.trees[0], first);
        merge(chain, sums[1], &mut self.trees[1], first);
    }
}

/// Cells of `VALUES` weights, whose products are summed with or without rounding to 11 bits.
struct Dense<'a, const VALUES: usize, const ROUNDS: bool> {
    block: &'a Block<'a>,
    tree: &'a mut Tree,
}

impl<const VALUES: usize, const ROUNDS: bool> Kernel for Dense<'_, VALUES, ROUNDS> {
    #[inline(always)]
    fn run<V: Vector, const PARTS: usize, const TILE: usize, const PACKED_TILE: usize>(self) {
        if VALUES == 1 && TILE < PARTS && self.block.rows == narrow::ROWS {
            narrow::sum::<V, PARTS, TILE>(self.block, self.tree)
        } else if VALUES == 1 {
            self.tiles::<V, PARTS, TILE, PACKED_TILE>()
        } else {
            self.tiles::<V, PARTS, PACKED_TILE, PACKED_TILE>()
        }
    }
}

impl<const VALUES: usize, const ROUNDS: bool> Dense<'_, VALUES, ROUNDS> {
    /// One chain serves the whole block before the next starts, so that its weights stay in the first-level cache.
    /// What whole tiles leave goes in short ones, of which the last may run past the elements, into rows that nobody reads.
    #[inline(always)]
    fn tiles<V: Vector, const PARTS: usize, const TILE: usize, const SHORT: usize>(self) {
        let Self { block, tree } = self;
        for chain in chains(block.rows, VALUES == 4) {
            let short_tiles = block.elements.div_ceil(SHORT).min(BLOCK / SHORT);
            let tiles = short_tiles * SHORT / TILE;
            for tile in 0..tiles {
                Self::tile::<V, PARTS, TILE>(block, &chain, tree, tile * TILE);
            }
            for tile in tiles * TILE / SHORT..short_tiles {
                Self::tile::<V, PARTS, SHORT>(block, &chain, tree, tile * SHORT);
            }
        }
    }

    #[inline(always)]
    fn tile<V: Vector, const PARTS: usize, const TILE: usize>(
        block: &Block,
        chain: &Chain,
        tree: &mut Tree,
        first: usize,
    ) {
        block.fetch_ahead(chain, first..first + TILE);
        let (weights, moving) = (&*block.panels[chain.quadrant].planes, &block.moving[chain.quadrant]);
        merge(chain, Self::chain::<V, PARTS, TILE>(chain, weights, moving, first), tree, first);
    }

    #[inline(always)]
    fn chain<V: Vector, const PARTS: usize, const TILE: usize>(
        chain: &Chain,
        weights: &[Square; PLANES],
        moving: &Planes,
        first: usize,
    ) -> [[V; PARTS]; TILE] {
        let mut sums = [[V::zeroed(); PARTS]; TILE];
        for term in 0..chain.terms.min(LANES) {
            let lane = chain.lane(term, VALUES == 4);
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
            (1, _) => w[0].mul_add(x[0], sum),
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

#[inline(always)]
fn merge<V: Vector, const PARTS: usize, const TILE: usize>(
    chain: &Chain,
    mut sums: [[V; PARTS]; TILE],
    tree: &mut Tree,
    first: usize,
) {
    for waiting in tree[chain.merges.clone()].iter().rev() {
        for (element, sums) in sums.iter_mut().enumerate() {
            for (sum, &other) in sums.iter_mut().zip(V::parts::<PARTS>(&waiting[first + element])) {
                *sum = other.add(*sum);
            }
        }
    }
    for (element, sums) in sums.into_iter().enumerate() {
        tree[chain.merges.start][first + element] = bytemuck::cast(sums);
    }
}

/// Cells whose tags choose their moving values.
struct Sparse<'a> {
    simd: Simd,
    block: &'a Block<'a>,
    tree: &'a mut Tree,
}

impl Kernel for Sparse<'_> {
    #[inline(always)]
    fn run<V: Vector, const PARTS: usize, const TILE: usize, const PACKED_TILE: usize>(self) {
        let Self { simd, block, tree } = self;
        for element in 0..block.elements {
            let choices = block.choices(simd, element);
            for chain in chains(block.rows, false) {
                let (panel, mut sums) = (&block.panels[chain.quadrant], [V::zeroed(); PARTS]);
                for ((weights, tags), choices) in panel.planes[0].iter().zip(&*panel.tags).zip(&choices[..chain.terms])
                {
                    for (part, sum) in sums.iter_mut().enumerate() {
                        let chosen = V::parts::<PARTS>(tags)[part].pick(choices);
                        *sum = V::parts::<PARTS>(weights)[part].mul_add(chosen, *sum);
                    }
                }
                merge(&chain, [sums], tree, element);
            }
        }
    }
}
