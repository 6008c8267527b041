//! Gives each block of a product to the quickest kernel that is right for its values.

use std::cell::{LazyCell, OnceCell};
use std::ops::Range;

use crate::matmul::kernel::block::{BLOCK, Block, GRID_BLOCK, Term, pieces};
use crate::matmul::kernel::faint::{Split, in_doubt};
use crate::matmul::kernel::macrokernel::{self, Moving, pad};
use crate::matmul::kernel::summation_tree::Tree;
use crate::matmul::kernel::{f64_fallback, multi_value, selection};
use crate::matmul::operand::Planes;
use crate::matmul::operand::exponent_range::ExponentRange;
use crate::matmul::operand::grid::Grid;
use crate::matmul::operand::prefetch::Prefetch;
use crate::matmul::operand::stationary::Panel;
use crate::matmul::operand::widen_grid::GridWidener;
use crate::matmul::psum::output_rows::OutputRows;
use crate::matmul::scratch::{Sums, Workspace};
use crate::matmul::{Cell, Operand, QUADRANTS, Reading};
use crate::simd::prefetch_rows;
use crate::subnormal::scale;
use crate::{Format, Simd};

/// The two sides of a product, and the space in which they meet.
pub(super) struct Multiplier<'a> {
    pub simd: Simd,
    /// For each quadrant of columns, a panel for each of the operand's quadrants.
    pub columns: &'a [&'a [Panel]],
    pub moving: &'a Operand<'a>,
    term: Term,
    /// The range of all those weights, as the panels hold them.
    range: ExponentRange,
    /// Whether some of them have been scaled.
    are_scaled: bool,
    /// For each quadrant of columns. Few products need them.
    splits: [OnceCell<Split>; QUADRANTS],
    /// Whether each block is first tried as a [`selection`].
    selects: bool,
    widener: Option<GridWidener<'a>>,
    space: &'a mut Workspace,
}

/// How fp32 can sum a block's products with one quadrant of columns.
#[derive(Clone, Copy)]
struct Plan {
    /// The least and the largest exponent of a factor for the moving values.
    exponents: [i32; 2],
    /// If the products of faint values are left to underflow, the finest place of the others, and both sides' splits.
    faint: Option<(i32, [Split; 2])>,
}

fn range_of(panels: &[Panel]) -> ExponentRange {
    panels.iter().fold(ExponentRange::EMPTY, |all, it| all.union(it.range))
}

impl<'a> Multiplier<'a> {
    /// The `grid` is the moving operand's.
    pub fn new(
        simd: Simd,
        columns: &'a [&'a [Panel]],
        moving: &'a Operand<'a>,
        grid: Option<Grid>,
        space: &'a mut Workspace,
    ) -> Self {
        let panels = || columns.iter().copied().flatten();
        let all_fp4 = || moving.format == Format::E2m1 && panels().all(|panel| panel.format == Format::E2m1);
        let term = match moving.cell {
            Cell::Single => Term::Product,
            Cell::Pair { .. } => Term::Pair,
            Cell::Quad { .. } if all_fp4() => Term::ExactQuad,
            Cell::Quad { .. } => Term::Quad,
            Cell::Choice { .. } => Term::Chosen,
        };
        let range = columns.iter().fold(ExponentRange::EMPTY, |all, panels| all.union(range_of(panels)));
        let in_pairs = panels().all(|panel| panel.is_paired) && moving.fits_pairs();
        let selects = moving.looks_like_identity(simd) && selection::are_finite(simd, columns, moving.rows);
        let widener = |grid| GridWidener::new(simd, moving, grid, term.safe_range(range), in_pairs);
        let widener = grid.filter(|_| !selects).and_then(widener);
        let are_scaled = columns.iter().any(|panels| panels[0].exponent != 0);
        Self { simd, columns, moving, term, range, are_scaled, splits: Default::default(), selects, widener, space }
    }

    /// The most elements that [`Self::sum`] takes.
    pub fn block(&self) -> usize {
        if self.widener.is_some() { GRID_BLOCK } else { BLOCK }
    }

    /// Puts the sums of some elements into each quadrant's output.
    #[inline]
    pub fn sum(&mut self, reading: Reading, elements: Range<usize>, outputs: &mut [OutputRows]) {
        if self.sum_grid(reading, elements.clone(), outputs) {
            return;
        }
        // Unusual values seldom come alone, and each failed attempt is wasted.
        self.widener = None;
        for elements in pieces(elements, BLOCK) {
            let (count, mut rows) = (outputs.len(), OutputRows::take_each(outputs, elements.len()));
            self.widen_and_sum(&Operand { reading, ..*self.moving }, elements, &mut rows[..count]);
        }
    }

    /// Returns `false`, with the outputs as they were, unless the operand is a grid of values that need no scaling.
    #[inline]
    fn sum_grid(&mut self, reading: Reading, elements: Range<usize>, outputs: &mut [OutputRows]) -> bool {
        let Some(widener) = &self.widener else { return false };
        let (simd, columns, shape) = (self.simd, self.columns, [self.moving.rows, elements.len()]);
        let Workspace { planes, trees, sums, .. } = self.space;
        let moving = Moving::Grid { widener, reading, first: elements.start, space: planes[0].as_flattened_mut() };
        if !self.are_scaled {
            return macrokernel::sum(simd, moving, shape, columns, outputs, trees);
        }
        let rows = &mut OutputRows::over(sums, elements.len(), false)[..columns.len()];
        if !macrokernel::sum(simd, moving, shape, columns, rows, trees) {
            return false;
        }
        for ((panels, sums), output) in columns.iter().zip(sums.iter_mut()).zip(outputs) {
            scale(simd, &mut sums[..elements.len()], -panels[0].exponent);
            output.put(simd, sums);
        }
        true
    }

    fn widen_and_sum(&mut self, moving: &Operand, elements: Range<usize>, outputs: &mut [OutputRows]) {
        let (simd, mut ranges) = (self.simd, [ExponentRange::EMPTY; QUADRANTS]);
        for (quadrant, planes) in self.space.planes[..moving.quadrants()].iter_mut().enumerate() {
            ranges[quadrant] = moving.widen(simd, quadrant, elements.clone(), &mut self.space.codes, planes);
            pad(&mut planes[0], elements.len());
        }
        let next = elements.end..moving.elements().min(elements.end + BLOCK);
        let range = ranges.into_iter().fold(ExponentRange::EMPTY, ExponentRange::union);
        let block = Block {
            term: self.term,
            rows: moving.rows,
            elements: elements.len(),
            moving: &[],
            has_specials: range.has_specials | self.range.has_specials,
            has_excess: ranges.map(|range| range == ExponentRange::UNBOUNDED),
            prefetches: moving.data.map(|it| Prefetch::of(it.memory, it.offsets, next.clone())),
        };
        if !self.are_scaled && self.term.safe_range(self.range).contains(range) {
            let Workspace { planes, trees, .. } = self.space;
            let block = &Block { moving: planes, ..block };
            self.selects = self.selects && selection::sum(simd, block, self.columns, outputs);
            if !self.selects {
                sum_in_fp32(simd, block, self.columns, outputs, trees);
            }
        } else {
            self.scale_and_sum(block, range, outputs);
        }
    }

    /// Scales a widened block, whose values have this `range`, until fp32 can sum it. Quadrants of columns that need
    /// different factors take turns, and those that no factor helps go to f64.
    fn scale_and_sum(&mut self, block: Block, range: ExponentRange, outputs: &mut [OutputRows]) {
        let (simd, count) = (self.simd, self.columns.len());
        let plans = self.plans(&Block { moving: &self.space.planes, ..block }, range);
        let overlap = |[least, most]: [i32; 2], plan: &Option<Plan>| {
            plan.map(|Plan { exponents, .. }| [least.max(exponents[0]), most.min(exponents[1])])
        };
        let common =
            plans[..count].iter().try_fold([i32::MIN, i32::MAX], overlap).filter(|[least, most]| least <= most);
        let (Workspace { planes, trees, sums, .. }, mut applied) = (&mut *self.space, 0);
        for group in pieces(0..count, if common.is_some() { count } else { 1 }) {
            let plan = plans[group.start];
            // The least factor makes the products of faint values underflow to zero, which costs the host no time.
            let exponent = match (common, plan) {
                (Some([least, most]), _) | (None, Some(Plan { exponents: [least, most], .. })) => {
                    if plans.iter().flatten().any(|it| it.faint.is_some()) { least } else { 0.clamp(least, most) }
                }
                (None, None) => applied,
            };
            scale_block(simd, &mut planes[..self.moving.quadrants()], self.moving, block.elements, exponent - applied);
            applied = exponent;
            let block = &Block { moving: planes, ..block };
            if plan.is_some() {
                let rows = &mut OutputRows::over(sums, block.elements, false)[group.clone()];
                sum_in_fp32(simd, block, &self.columns[group.clone()], rows, trees);
            }
            for which in group {
                finish(simd, block, self.columns[which], plans[which], exponent, &mut sums[which]);
                outputs[which].put(simd, &sums[which]);
            }
        }
    }

    /// A plan for each quadrant of columns that has one.
    fn plans(&self, block: &Block, moving: ExponentRange) -> [Option<Plan>; QUADRANTS] {
        let (simd, term) = (self.simd, self.term);
        let moving_split = LazyCell::new(|| Split::of_block(simd, block, moving));
        let plan = |which: usize, panels: &[Panel]| {
            let weights = range_of(panels);
            let exponents = |finest| term.exponents(finest, weights.highest + moving.highest, moving);
            if let Some(exponents) = exponents(weights.finest + moving.finest) {
                return Some(Plan { exponents, faint: None });
            }
            if term != Term::Product {
                return None;
            }
            let split = *self.splits[which].get_or_init(|| Split::of_weights(simd, panels, block.rows, weights));
            let finest = split.finest_with(*moving_split)?;
            Some(Plan { exponents: exponents(finest)?, faint: Some((finest, [split, *moving_split])) })
        };
        let mut plans = [None; QUADRANTS];
        for (which, panels) in self.columns.iter().enumerate() {
            plans[which] = plan(which, panels);
        }
        plans
    }
}

/// For a block whose sums can neither overflow nor underflow.
fn sum_in_fp32(
    simd: Simd,
    block: &Block,
    columns: &[&[Panel]],
    outputs: &mut [OutputRows],
    trees: &mut [Tree; QUADRANTS],
) {
    if block.term == Term::Product {
        macrokernel::sum(simd, Moving::Widened(block), [block.rows, block.elements], columns, outputs, trees);
        return;
    }
    for (panels, output) in columns.iter().zip(outputs) {
        prefetch_rows(output.rows.as_ptr(), 0..block.elements);
        multi_value::sum(simd, block, panels, &mut trees[0], output);
    }
}

fn scale_block(simd: Simd, quadrants: &mut [Planes], moving: &Operand, elements: usize, exponent: i32) {
    for plane in quadrants.iter_mut().flat_map(|planes| &mut planes[..moving.values()]) {
        scale(simd, &mut plane[..elements], exponent);
    }
}

/// Turns the sums of a block that was scaled by `2^exponent` into results, and computes those that fp32 could not.
fn finish(simd: Simd, block: &Block, panels: &[Panel], plan: Option<Plan>, exponent: i32, sums: &mut Sums) {
    let (sums, undone) = (&mut sums[..block.elements], -exponent - panels[0].exponent);
    let mut wrong = match plan {
        Some(Plan { faint: None, .. }) => 0,
        Some(Plan { faint: Some((finest, [weights, moving])), .. }) => {
            in_doubt(simd, sums, finest + exponent, [weights, moving.scaled(exponent)], block, panels)
        }
        None => (1 << block.elements) - 1,
    };
    scale(simd, sums, undone);
    while wrong != 0 {
        let element = wrong.trailing_zeros() as usize;
        sums[element] = f64_fallback::sum(simd, block, panels, element, undone);
        wrong &= wrong - 1;
    }
}
