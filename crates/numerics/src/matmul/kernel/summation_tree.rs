//! The balanced tree in which the chains' sums meet.

use super::block::GRID_BLOCK;
use super::chain::{Chain, TREE_DEPTH};
use crate::Row;
use crate::matmul::psum::output_rows::OutputRows;
use crate::vector::Vector;

/// The partial sums of a block that wait for a partner.
pub(crate) type Tree = [[Row; GRID_BLOCK]; TREE_DEPTH];

/// Adds the sums that wait for those of the elements from `first` on. The result stays in the tree or, at its root,
/// goes to the output.
#[inline(always)]
pub(crate) fn merge<V: Vector, const PARTS: usize, const LENGTH: usize>(
    chain: &Chain,
    mut sums: [[V; PARTS]; LENGTH],
    first: usize,
    tree: &mut Tree,
    output: &mut OutputRows,
) {
    for place in chain.merges.clone().rev() {
        for (sums, waiting) in sums.iter_mut().zip(&tree[place][first..][..LENGTH]) {
            for (sum, waiting) in sums.iter_mut().zip(V::parts::<PARTS>(waiting)) {
                *sum = waiting.add(*sum);
            }
        }
    }
    if chain.is_root {
        output.put_tile(first, sums);
    } else {
        for (sums, row) in sums.into_iter().zip(&mut tree[chain.merges.start][first..][..LENGTH]) {
            *row = bytemuck::cast(sums);
        }
    }
}
