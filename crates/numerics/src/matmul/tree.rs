//! Where the sums of a chain go once a kernel has them in its registers.

use super::order::{Chain, TREE_DEPTH};
use super::sink::Sink;
use super::step::FED_STEP;
use crate::Row;
use crate::vector::Vector;

/// The partial sums of a step that wait for a partner.
pub(super) type Tree = [[Row; FED_STEP]; TREE_DEPTH];

/// Adds the sums that wait for those of the elements from `first` on. The result stays in the tree or, at its root,
/// goes to the sink.
#[inline(always)]
pub(super) fn merge<V: Vector, const PARTS: usize, const LENGTH: usize>(
    chain: &Chain,
    mut sums: [[V; PARTS]; LENGTH],
    first: usize,
    tree: &mut Tree,
    sink: &mut Sink,
) {
    for place in chain.merges.clone().rev() {
        for (sums, waiting) in sums.iter_mut().zip(&tree[place][first..][..LENGTH]) {
            for (sum, waiting) in sums.iter_mut().zip(V::parts::<PARTS>(waiting)) {
                *sum = waiting.add(*sum);
            }
        }
    }
    if chain.is_root {
        sink.put_tile(first, sums);
    } else {
        for (sums, row) in sums.into_iter().zip(&mut tree[chain.merges.start][first..][..LENGTH]) {
            *row = bytemuck::cast(sums);
        }
    }
}
