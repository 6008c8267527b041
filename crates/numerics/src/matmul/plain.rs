//! The kernel for plain products, whose sums can neither overflow nor underflow. Nearly all of a program's time is here.

use super::QUADRANTS;
use super::ahead::Ahead;
use super::array::Panel;
use super::feed::Feed;
use super::order::Chain;
use super::sink::Sink;
use super::step::{FED_STEP, Step};
use super::tile::{InPairs, Pace, Singly, Tile};
use super::tree::{Tree, merge};
use crate::simd::prefetch_rows;
use crate::vector::{Kernel, PairedKernel, Pairs, Vector, dispatch, dispatch_paired};
use crate::{LANES, Row, Simd};

const ROWS: usize = QUADRANTS * LANES;

/// Where the kernel gets a step's elements.
pub(super) enum Moving<'a> {
    Widened(&'a Step<'a>),
    /// It widens them itself, from `first` on, one quadrant at a time.
    Fed {
        feed: &'a Feed<'a>,
        first: usize,
        space: &'a mut [Row],
    },
}

/// Puts a step's sums with each quadrant of columns into its sink. Returns `false`, with the sinks as they were, if a
/// feed meets a value that is not for this kernel.
pub(super) fn sum(
    simd: Simd,
    moving: Moving,
    [rows, elements]: [usize; 2],
    columns: &[&[Panel]],
    sinks: &mut [Sink],
    trees: &mut [Tree; QUADRANTS],
) -> bool {
    let mut is_done = false;
    let in_pairs = matches!(moving, Moving::Fed { feed, .. } if feed.in_pairs);
    let kernel = Plain { moving, strips: Strips { rows, elements, columns, sinks, trees }, is_done: &mut is_done };
    if in_pairs {
        dispatch_paired(simd, kernel);
    } else {
        dispatch(simd, kernel);
    }
    is_done
}

struct Plain<'a, 'm, 's> {
    moving: Moving<'m>,
    strips: Strips<'a, 's>,
    is_done: &'a mut bool,
}

impl Kernel for Plain<'_, '_, '_> {
    #[inline(always)]
    fn run<V: Vector, const PARTS: usize, const TILE: usize, const PACKED_TILE: usize>(self) {
        self.chains::<V, Singly, PARTS, TILE, PACKED_TILE>();
    }
}

impl PairedKernel for Plain<'_, '_, '_> {
    #[inline(always)]
    fn run<V: Pairs, const PARTS: usize, const TILE: usize, const PACKED_TILE: usize>(self) {
        self.chains::<V, InPairs, PARTS, TILE, PACKED_TILE>();
    }
}

impl Plain<'_, '_, '_> {
    /// One chain serves the whole step before the next starts, so that its weights stay in the first-level cache.
    #[inline(always)]
    fn chains<V: Vector, P: Pace<V>, const PARTS: usize, const TILE: usize, const PACKED_TILE: usize>(self) {
        let Self { mut moving, mut strips, is_done } = self;
        for quadrant in 0..strips.rows.div_ceil(LANES) {
            let (rows, ahead) = match &mut moving {
                Moving::Widened(step) => (&step.moving[quadrant][0][..], step.following[quadrant]),
                Moving::Fed { feed, first, space } => {
                    if !feed.widen::<V, PARTS>(quadrant, [*first, strips.elements], space) {
                        return;
                    }
                    P::arrange(&mut space[..strips.elements]);
                    (&**space, feed.after(quadrant, [*first, strips.elements]))
                }
            };
            let mut done = 0;
            // With 32 registers, 64 columns by 6 elements need fewer loads than 32 by 12, and are a seventh faster.
            while TILE >= 12 && done + 2 <= strips.sinks.len() {
                strips.chain::<V, P, PARTS, 2, 6, 2>(done, quadrant, rows, ahead);
                done += 2;
            }
            for which in done..strips.sinks.len() {
                strips.chain::<V, P, PARTS, 1, TILE, PACKED_TILE>(which, quadrant, rows, ahead);
            }
        }
        *is_done = true;
    }
}

/// The quadrants of columns that a step goes through.
struct Strips<'a, 's> {
    rows: usize,
    elements: usize,
    columns: &'a [&'a [Panel]],
    sinks: &'a mut [Sink<'s>],
    trees: &'a mut [Tree; QUADRANTS],
}

impl Strips<'_, '_> {
    /// Sums a quadrant of rows in `WIDTH` of them. What whole tiles leave goes in short ones, of which the last may run
    /// past the step.
    #[inline(always)]
    fn chain<V: Vector, P: Pace<V>, const PARTS: usize, const WIDTH: usize, const TILE: usize, const SHORT: usize>(
        &mut self,
        which: usize,
        quadrant: usize,
        moving: &[Row],
        ahead: Ahead,
    ) {
        let (columns, trees) = (&self.columns[which..][..WIDTH], &mut self.trees[which..][..WIDTH]);
        let weights = std::array::from_fn(|strip| P::weights(&columns[strip][quadrant]));
        let sinks = self.sinks[which..].first_chunk_mut::<WIDTH>().expect("each quadrant has a sink");
        let elements = self.elements.next_multiple_of(SHORT).min(FED_STEP);
        macro_rules! tiles {
            ($chain:ident, $elements:expr, $length:expr) => {
                for tile in $elements.start / $length..$elements.end / $length {
                    let first = tile * $length;
                    ahead.fetch(first..first + $length);
                    if $chain.is_root {
                        sinks.iter().for_each(|sink| prefetch_rows(sink.rows.as_ptr(), first..first + $length));
                    }
                    let tile =
                        Tile::<V, PARTS, WIDTH, $length>::of_chain::<P>(weights, &moving[first..][..$length], &$chain);
                    // Not a loop, which the compiler may keep, and then the sums go through memory.
                    merge(&$chain, tile.0[0], first, &mut trees[0], &mut sinks[0]);
                    if WIDTH == 2 {
                        merge(&$chain, tile.0[1], first, &mut trees[1], &mut sinks[1]);
                    }
                }
            };
        }
        // A tile's chain is so brief that the work between chains shows, so the usual shapes are constants.
        macro_rules! usual {
            ($index:literal) => {{
                let chain = const { Chain::new($index, ROWS, false) };
                tiles!(chain, 0..elements, TILE);
            }};
        }
        let chain = Chain::new(quadrant, self.rows, false);
        match (self.rows, quadrant) {
            (ROWS, 0) => usual!(0),
            (ROWS, 1) => usual!(1),
            (ROWS, 2) => usual!(2),
            (ROWS, 3) => usual!(3),
            _ => {
                tiles!(chain, 0..elements, TILE);
            }
        }
        tiles!(chain, elements / TILE * TILE..elements, SHORT);
    }
}
