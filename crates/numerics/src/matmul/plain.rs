//! The kernel for plain products, whose sums can neither overflow nor underflow. Nearly all of a program's time is here.

use super::QUADRANTS;
use super::array::Panel;
use super::order::{Chain, chains};
use super::product::{STEP, Step, Tree};
use super::sink::Sink;
use crate::simd::prefetch_rows;
use crate::vector::{Kernel, Vector, dispatch};
use crate::{LANES, Row, Simd};

const ROWS: usize = QUADRANTS * LANES;

/// Puts a step's sums with each quadrant of columns into its sink.
pub(super) fn sum(simd: Simd, step: &Step, columns: &[&[Panel]], sinks: &mut [Sink], trees: &mut [Tree; 2]) {
    dispatch(simd, Plain { step, columns, sinks, trees });
}

struct Plain<'a, 's> {
    step: &'a Step<'a>,
    columns: &'a [&'a [Panel]],
    sinks: &'a mut [Sink<'s>],
    trees: &'a mut [Tree; 2],
}

impl Kernel for Plain<'_, '_> {
    #[inline(always)]
    fn run<V: Vector, const PARTS: usize, const TILE: usize, const PACKED_TILE: usize>(mut self) {
        let mut done = 0;
        // With 32 registers, 64 columns by 6 elements need fewer loads than 32 by 12, and are a seventh faster.
        while TILE >= 12 && done + 2 <= self.sinks.len() {
            self.quadrants::<V, PARTS, 2, 6, 2>(done);
            done += 2;
        }
        for which in done..self.sinks.len() {
            self.quadrants::<V, PARTS, 1, TILE, PACKED_TILE>(which);
        }
    }
}

impl Plain<'_, '_> {
    /// For `WIDTH` quadrants of columns. One chain serves the whole step before the next starts, so that its weights
    /// stay in the first-level cache. What whole tiles leave goes in short ones, of which the last may run past the step.
    #[inline(always)]
    fn quadrants<V: Vector, const PARTS: usize, const WIDTH: usize, const TILE: usize, const SHORT: usize>(
        &mut self,
        which: usize,
    ) {
        let (step, columns, trees) = (self.step, &self.columns[which..][..WIDTH], &mut *self.trees);
        let sinks = self.sinks[which..].first_chunk_mut::<WIDTH>().expect("each quadrant has a sink");
        let mut sinks = sinks.each_mut().map(|sink| sink.take(step.elements));
        macro_rules! tiles {
            ($chain:ident, $elements:expr, $length:expr) => {
                let weights = std::array::from_fn(|strip| &columns[strip][$chain.quadrant].planes[0]);
                let (moving, following) = (&step.moving[$chain.quadrant][0], step.following[$chain.quadrant]);
                for tile in $elements.start / $length..$elements.end / $length {
                    let first = tile * $length;
                    following.fetch(first..first + $length);
                    if $chain.quadrant == 0 {
                        sinks.iter().for_each(|sink| prefetch_rows(sink.rows.as_ptr(), first..first + $length));
                    }
                    Tile::<V, PARTS, WIDTH, $length>::of_chain(weights, &moving[first..][..$length], &$chain)
                        .merge(&$chain, trees, &mut sinks, first);
                }
            };
        }
        if (step.rows, step.elements) == (ROWS, STEP) {
            // A tile's chain is so brief that the work between chains shows, so the usual shapes are constants.
            macro_rules! usual_chains {
                ($($index:literal)*) => {$(
                    let chain = const { Chain::new($index, ROWS, false) };
                    tiles!(chain, 0..STEP, TILE);
                )*};
            }
            usual_chains!(0 1 2 3);
            return;
        }
        let elements = step.elements.next_multiple_of(SHORT).min(STEP);
        for chain in chains(step.rows, false) {
            tiles!(chain, 0..elements, TILE);
            tiles!(chain, elements / TILE * TILE..elements, SHORT);
        }
    }
}

/// Sums in registers: by quadrant of columns, then by element.
struct Tile<V, const PARTS: usize, const WIDTH: usize, const LENGTH: usize>([[[V; PARTS]; LENGTH]; WIDTH]);

impl<V: Vector, const PARTS: usize, const WIDTH: usize, const LENGTH: usize> Tile<V, PARTS, WIDTH, LENGTH> {
    #[inline(always)]
    fn of_chain(weights: [&[Row; LANES]; WIDTH], moving: &[Row], chain: &Chain) -> Self {
        let mut sums = Self([[[V::zeroed(); PARTS]; LENGTH]; WIDTH]);
        // The hardware's chains start from +0, so its root is never -0. One such chain is enough for that.
        if chain.quadrant == 0 {
            sums.add_row::<false>(weights, moving, 0);
        } else {
            sums.add_row::<true>(weights, moving, 0);
        }
        if chain.terms == LANES {
            for pair in 1..LANES / 2 {
                sums.add_row::<false>(weights, moving, 2 * pair - 1);
                sums.add_row::<false>(weights, moving, 2 * pair);
            }
            sums.add_row::<false>(weights, moving, LANES - 1);
        } else {
            for row in 1..chain.terms.min(LANES) {
                sums.add_row::<false>(weights, moving, row);
            }
        }
        sums
    }

    /// The row that `OPENS` a chain gives its products as they are, which is quicker than adding them to zeros.
    #[inline(always)]
    fn add_row<const OPENS: bool>(&mut self, weights: [&[Row; LANES]; WIDTH], moving: &[Row], row: usize) {
        macro_rules! add {
            ($sum:expr, $w:ident, $moving:ident) => {{
                let x = V::splat($moving.floats()[row]);
                $sum = if OPENS { $w.mul(x) } else { $w.mul_add(x, $sum) };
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

    /// Adds the sums that wait for these, and leaves the result in the tree or, at its root, in the sinks.
    #[inline(always)]
    fn merge(mut self, chain: &Chain, trees: &mut [Tree; 2], sinks: &mut [Sink; WIDTH], first: usize) {
        for place in chain.merges.clone().rev() {
            for (sums, tree) in self.0.iter_mut().zip(&*trees) {
                for (sums, waiting) in sums.iter_mut().zip(&tree[place][first..][..LENGTH]) {
                    for (sum, waiting) in sums.iter_mut().zip(V::parts::<PARTS>(waiting)) {
                        *sum = waiting.add(*sum);
                    }
                }
            }
        }
        if chain.is_root {
            for (sums, sink) in self.0.into_iter().zip(sinks) {
                for (element, sums) in sums.into_iter().enumerate() {
                    sink.put_row(first + element, sums);
                }
            }
        } else {
            for (sums, tree) in self.0.into_iter().zip(trees) {
                for (sums, row) in sums.into_iter().zip(&mut tree[chain.merges.start][first..][..LENGTH]) {
                    *row = bytemuck::cast(sums);
                }
            }
        }
    }
}
