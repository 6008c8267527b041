//! The loops around the microkernel, for cells of one value whose sums can neither overflow nor underflow. Most
//! programs spend nearly all their time here.

use super::block::{Block, GRID_BLOCK};
use super::chain::Chain;
use super::microkernel::{DotBf16, Fma, MultiplyAdd, Tile};
use super::summation_tree::{Tree, merge};
use crate::matmul::operand::prefetch::Prefetch;
use crate::matmul::operand::stationary::Panel;
use crate::matmul::operand::widen_grid::GridWidener;
use crate::matmul::psum::output_rows::OutputRows;
use crate::matmul::{QUADRANTS, Reading};
use crate::simd::prefetch_rows;
use crate::vector::{Kernel, PairedKernel, Pairs, Vector, dispatch, dispatch_paired};
use crate::{LANES, Row, Simd};

const ROWS: usize = QUADRANTS * LANES;
/// Every short tile's length divides this.
const PADDING: usize = 4;

/// Clears the rows after a block's elements that its last tile runs into. A subnormal there would slow the host.
#[inline(always)]
pub(crate) fn pad(rows: &mut [Row], elements: usize) {
    for row in &mut rows[elements..elements.next_multiple_of(PADDING)] {
        *row = Row::ZERO;
    }
}

/// Where the kernel gets a block's elements.
pub(crate) enum Moving<'a> {
    Widened(&'a Block<'a>),
    /// The kernel widens them itself, from `first` on, one quadrant at a time.
    Grid {
        widener: &'a GridWidener<'a>,
        reading: Reading,
        first: usize,
        space: &'a mut [Row],
    },
}

/// Puts a block's sums with each quadrant of columns into its output. Returns `false`, with the outputs as they were, if
/// a grid holds a value outside the safe range.
pub(crate) fn sum(
    simd: Simd,
    moving: Moving,
    [rows, elements]: [usize; 2],
    columns: &[&[Panel]],
    outputs: &mut [OutputRows],
    trees: &mut [Tree; QUADRANTS],
) -> bool {
    let mut is_done = false;
    let in_pairs = matches!(moving, Moving::Grid { widener, .. } if widener.in_pairs);
    let kernel =
        Macrokernel { moving, strips: Strips { rows, elements, columns, outputs, trees }, is_done: &mut is_done };
    if in_pairs {
        dispatch_paired(simd, kernel);
    } else {
        dispatch(simd, kernel);
    }
    is_done
}

struct Macrokernel<'a, 'm, 's> {
    moving: Moving<'m>,
    strips: Strips<'a, 's>,
    is_done: &'a mut bool,
}

impl Kernel for Macrokernel<'_, '_, '_> {
    #[inline(always)]
    fn run<V: Vector, const PARTS: usize, const TILE: usize, const PACKED_TILE: usize>(self) {
        self.chains::<V, Fma, PARTS, TILE, PACKED_TILE>();
    }
}

impl PairedKernel for Macrokernel<'_, '_, '_> {
    #[inline(always)]
    fn run<V: Pairs, const PARTS: usize, const TILE: usize, const PACKED_TILE: usize>(self) {
        self.chains::<V, DotBf16, PARTS, TILE, PACKED_TILE>();
    }
}

impl Macrokernel<'_, '_, '_> {
    /// One chain serves the whole block before the next starts, so that its weights stay in the first-level cache.
    #[inline(always)]
    fn chains<V: Vector, P: MultiplyAdd<V>, const PARTS: usize, const TILE: usize, const PACKED_TILE: usize>(self) {
        let Self { mut moving, mut strips, is_done } = self;
        for quadrant in 0..strips.rows.div_ceil(LANES) {
            let (rows, prefetch) = match &mut moving {
                Moving::Widened(block) => (&block.moving[quadrant][0][..], block.prefetches[quadrant]),
                Moving::Grid { widener, reading, first, space } => {
                    if !widener.widen::<V, PARTS>(*reading, quadrant, [*first, strips.elements], space) {
                        return;
                    }
                    pad(space, strips.elements);
                    P::arrange(&mut space[..strips.elements]);
                    (&**space, widener.after(quadrant, [*first, strips.elements]))
                }
            };
            let mut done = 0;
            // With 32 registers, 64 columns by 6 elements need fewer loads than 32 by 12, and are a seventh faster.
            while TILE >= 12 && done + 2 <= strips.outputs.len() {
                strips.chain::<V, P, PARTS, 2, 6, 2>(done, quadrant, rows, prefetch);
                done += 2;
            }
            for which in done..strips.outputs.len() {
                strips.chain::<V, P, PARTS, 1, TILE, PACKED_TILE>(which, quadrant, rows, prefetch);
            }
        }
        *is_done = true;
    }
}

/// The quadrants of columns that a block goes through.
struct Strips<'a, 's> {
    rows: usize,
    elements: usize,
    columns: &'a [&'a [Panel]],
    outputs: &'a mut [OutputRows<'s>],
    trees: &'a mut [Tree; QUADRANTS],
}

impl Strips<'_, '_> {
    /// Sums a quadrant of rows in `WIDTH` of them. What whole tiles leave goes in short ones, of which the last may run
    /// past the block.
    #[inline(always)]
    fn chain<
        V: Vector,
        P: MultiplyAdd<V>,
        const PARTS: usize,
        const WIDTH: usize,
        const TILE: usize,
        const SHORT: usize,
    >(
        &mut self,
        which: usize,
        quadrant: usize,
        moving: &[Row],
        prefetch: Prefetch,
    ) {
        let (columns, trees) = (&self.columns[which..][..WIDTH], &mut self.trees[which..][..WIDTH]);
        let weights = std::array::from_fn(|strip| P::weights(&columns[strip][quadrant]));
        let outputs = self.outputs[which..].first_chunk_mut::<WIDTH>().expect("each quadrant has a output");
        let elements = self.elements.next_multiple_of(SHORT).min(GRID_BLOCK);
        macro_rules! tiles {
            ($chain:ident, $elements:expr, $length:expr) => {
                for tile in $elements.start / $length..$elements.end / $length {
                    let first = tile * $length;
                    prefetch.issue(first..first + $length);
                    if $chain.is_root {
                        outputs.iter().for_each(|output| prefetch_rows(output.rows.as_ptr(), first..first + $length));
                    }
                    let tile =
                        Tile::<V, PARTS, WIDTH, $length>::of_chain::<P>(weights, &moving[first..][..$length], &$chain);
                    // Not a loop, which the compiler may keep, and then the sums go through memory.
                    merge(&$chain, tile.0[0], first, &mut trees[0], &mut outputs[0]);
                    if WIDTH == 2 {
                        merge(&$chain, tile.0[1], first, &mut trees[1], &mut outputs[1]);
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
