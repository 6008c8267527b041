//! Plain products over all rows of the array, for a host with 16 registers. A tile's chain is so brief there that the
//! work between chains shows, so all four are written out with constant shapes.

use std::hint::black_box;

use super::QUADRANTS;
use super::fast::Tree;
use super::operand::BLOCK;
use super::order::{Chain, chains};
use super::product::Block;
use crate::vector::Vector;
use crate::{LANES, Row};

pub(super) const ROWS: usize = QUADRANTS * LANES;

/// Leaves the block's sums in `tree[0]`.
#[inline(always)]
pub(super) fn sum<V: Vector, const PARTS: usize, const TILE: usize>(block: &Block, tree: &mut Tree) {
    let weights: [_; QUADRANTS] = std::array::from_fn(|quadrant| &block.panels[quadrant].planes[0]);
    for tile in 0..block.elements.div_ceil(TILE).min(BLOCK / TILE) {
        let mut chains = chains(ROWS, false);
        macro_rules! next_chain {
            () => {
                if let Some(chain) = chains.next() {
                    // Seen by the compiler, waiting sums would take registers from the running ones.
                    sum_chain::<V, PARTS, TILE>(
                        block,
                        &chain,
                        weights[chain.quadrant],
                        black_box(&mut *tree),
                        tile * TILE,
                    );
                }
            };
        }
        next_chain!();
        next_chain!();
        next_chain!();
        next_chain!();
    }
}

#[inline(always)]
fn sum_chain<V: Vector, const PARTS: usize, const TILE: usize>(
    block: &Block,
    chain: &Chain,
    weights: &[Row; LANES],
    tree: &mut Tree,
    first: usize,
) {
    block.fetch_ahead(chain, first..first + TILE);
    let moving = &block.moving[chain.quadrant][0][first..][..TILE];
    let mut sums = [[V::zeroed(); PARTS]; TILE];
    add_row::<V, PARTS, TILE, true>(&mut sums, weights, moving, 0);
    for pair in 1..LANES / 2 {
        add_row::<V, PARTS, TILE, false>(&mut sums, weights, moving, 2 * pair - 1);
        add_row::<V, PARTS, TILE, false>(&mut sums, weights, moving, 2 * pair);
    }
    add_row::<V, PARTS, TILE, false>(&mut sums, weights, moving, LANES - 1);
    // Unlike `fast::merge`, this stores each sum as soon as it is complete, while the next is being added.
    for (element, sums) in sums.into_iter().enumerate() {
        for (part, mut sum) in sums.into_iter().enumerate() {
            for waiting in tree[chain.merges.clone()].iter().rev() {
                sum = V::parts::<PARTS>(&waiting[first + element])[part].add(sum);
            }
            // The hardware's chains start from +0, so its root is never -0.
            if chain.quadrant + 1 == QUADRANTS {
                sum = sum.add(V::zeroed());
            }
            bytemuck::cast_mut::<_, [V; PARTS]>(&mut tree[chain.merges.start][first + element])[part] = sum;
        }
    }
}

/// The row that `OPENS` a chain gives its products as they are, which is quicker than adding them to zeros.
#[inline(always)]
fn add_row<V: Vector, const PARTS: usize, const TILE: usize, const OPENS: bool>(
    sums: &mut [[V; PARTS]; TILE],
    weights: &[Row; LANES],
    moving: &[Row],
    row: usize,
) {
    let mut x = [V::zeroed(); TILE];
    for (x, moving) in x.iter_mut().zip(moving) {
        *x = V::splat(moving.floats()[row]);
    }
    for (part, &w) in V::parts::<PARTS>(&weights[row]).iter().enumerate() {
        for (sums, &x) in sums.iter_mut().zip(&x) {
            sums[part] = if OPENS { w.mul(x) } else { w.mul_add(x, sums[part]) };
        }
    }
}
