//! Streams a moving operand through the array and into PSUM, a block at a time.

use std::ops::Range;

use crate::matmul::kernel::block::{BLOCK, Block, GRID_BLOCK, Term, pieces};
use crate::matmul::kernel::summation_tree::Tree;
use crate::matmul::kernel::{f64_fallback, macrokernel, multi_value};
use crate::matmul::operand::exponent_range::ExponentRange;
use crate::matmul::operand::grid::Grid;
use crate::matmul::operand::prefetch::Prefetch;
use crate::matmul::operand::stationary::Panel;
use crate::matmul::operand::widen_grid::GridWidener;
use crate::matmul::operand::{PLANE_ROWS, Planes};
use crate::matmul::psum::output_rows::OutputRows;
use crate::matmul::scratch::{SCRATCH, Scratch};
use crate::matmul::{Cell, Columns, Operand, Product, QUADRANTS, Reading, Store};
use crate::simd::prefetch_rows;
use crate::{Format, Row, Simd};

/// One thread's loop over the blocks of a product, for some quadrants of columns.
pub(crate) struct BlockLoop<'a> {
    multiplier: Multiplier<'a>,
    store: Store,
    staged: &'a mut [[Row; PLANE_ROWS]; QUADRANTS],
}

impl BlockLoop<'_> {
    /// Lends `work` the loop for some quadrants of columns. The `grid` is the moving operand's.
    pub fn with(product: &Product, quadrants: &[usize], grid: Option<Grid>, work: impl FnOnce(&mut BlockLoop)) {
        let Product { simd, array, first_rows, moving, store } = *product;
        let mut columns = [&[][..]; QUADRANTS];
        for (panels, &quadrant) in columns.iter_mut().zip(quadrants) {
            *panels = &array.panels[quadrant][first_rows..][..moving.quadrants()];
        }
        let (columns, panels) = (&columns[..quadrants.len()], || columns.into_iter().flatten());
        let all_fp4 = || moving.format == Format::E2m1 && panels().all(|panel| panel.format == Format::E2m1);
        let term = match moving.cell {
            Cell::Single => Term::Product,
            Cell::Pair { .. } => Term::Pair,
            Cell::Quad { .. } if all_fp4() => Term::ExactQuad,
            Cell::Quad { .. } => Term::Quad,
            Cell::Choice { .. } => Term::Chosen,
        };
        let safe_range = term.safe_range(panels().fold(ExponentRange::EMPTY, |all, it| all.union(it.range)));
        let widener = grid.and_then(|grid| {
            let paired =
                panels().all(|panel| panel.is_paired).then(|| GridWidener::in_pairs(simd, moving, grid, safe_range));
            paired.flatten().or_else(|| GridWidener::new(simd, moving, grid, safe_range))
        });
        SCRATCH.with_borrow_mut(|Scratch { moving: planes, trees, staged }| {
            let multiplier = Multiplier { simd, columns, term, safe_range, moving, widener, planes, trees };
            work(&mut BlockLoop { multiplier, store, staged });
        });
    }

    /// Computes some elements, for which each quadrant's output has the rows.
    pub fn fill(&mut self, elements: Range<usize>, outputs: &mut [OutputRows]) {
        let Multiplier { simd, moving, .. } = self.multiplier;
        for elements in pieces(elements, if self.multiplier.widener.is_some() { GRID_BLOCK } else { BLOCK }) {
            let mut rows = OutputRows::take_each(outputs, elements.len());
            let rows = &mut rows[..outputs.len()];
            if moving.reading == Reading::LowAndHigh {
                self.stage(elements);
                rows.iter_mut().zip(&*self.staged).for_each(|(rows, sums)| rows.put(simd, sums));
            } else {
                self.multiplier.sum(moving.reading, elements, rows);
            }
        }
    }

    /// Computes and stores all elements, in order.
    pub fn store(&mut self, columns: &mut [Columns]) {
        for elements in pieces(0..self.multiplier.moving.elements(), BLOCK) {
            self.stage(elements.clone());
            for (columns, sums) in columns.iter_mut().zip(&*self.staged) {
                columns.store(self.multiplier.simd, self.store, &sums[..elements.len()], elements.start);
            }
        }
    }

    /// Leaves a block's results in the scratch. The two parts of an fp32 meet there, before they meet PSUM.
    fn stage(&mut self, elements: Range<usize>) {
        let Multiplier { moving, columns, .. } = self.multiplier;
        let readings = match moving.reading {
            Reading::LowAndHigh => &[Reading::Low, Reading::High][..],
            _ => std::slice::from_ref(&moving.reading),
        };
        for (part, &reading) in readings.iter().enumerate() {
            let mut outputs =
                self.staged.each_mut().map(|rows| OutputRows { rows: &mut rows[..elements.len()], adds: part > 0 });
            self.multiplier.sum(reading, elements.clone(), &mut outputs[..columns.len()]);
        }
    }
}

/// The two sides of a product, and the space in which they meet.
struct Multiplier<'a> {
    simd: Simd,
    /// For each quadrant of columns, a panel for each of the operand's quadrants.
    columns: &'a [&'a [Panel]],
    term: Term,
    /// The moving values whose products with these weights fp32 can sum without overflow or underflow.
    safe_range: ExponentRange,
    moving: &'a Operand<'a>,
    widener: Option<GridWidener<'a>>,
    planes: &'a mut [Planes; QUADRANTS],
    trees: &'a mut [Tree; QUADRANTS],
}

impl Multiplier<'_> {
    /// Gives a block's elements to the quickest kernel that is right for their values.
    #[inline]
    fn sum(&mut self, reading: Reading, elements: Range<usize>, outputs: &mut [OutputRows]) {
        let is_done = self.widener.as_ref().is_some_and(|widener| {
            let moving =
                macrokernel::Moving::Grid { widener, first: elements.start, space: self.planes[0].as_flattened_mut() };
            macrokernel::sum(self.simd, moving, [self.moving.rows, elements.len()], self.columns, outputs, self.trees)
        });
        if !is_done {
            for elements in pieces(elements, BLOCK) {
                let (count, mut rows) = (outputs.len(), OutputRows::take_each(outputs, elements.len()));
                self.widen_and_sum(&Operand { reading, ..*self.moving }, elements, &mut rows[..count]);
            }
        }
    }

    fn widen_and_sum(&mut self, moving: &Operand, elements: Range<usize>, outputs: &mut [OutputRows]) {
        let Self { simd, columns, term, .. } = *self;
        let mut fits = true;
        for (quadrant, planes) in self.planes[..moving.quadrants()].iter_mut().enumerate() {
            fits &= self.safe_range.contains(moving.widen(simd, quadrant, elements.clone(), planes));
        }
        let next = elements.end..moving.elements().min(elements.end + BLOCK);
        let prefetches = moving.data.map(|it| Prefetch::of(it.memory, it.offsets, next.clone()));
        let block = &Block { term, rows: moving.rows, elements: elements.len(), moving: self.planes, prefetches };
        if fits && term == Term::Product {
            macrokernel::sum(
                simd,
                macrokernel::Moving::Widened(block),
                [block.rows, block.elements],
                columns,
                outputs,
                self.trees,
            );
            return;
        }
        let [tree, ..] = self.trees;
        for (panels, output) in columns.iter().zip(outputs) {
            prefetch_rows(output.rows.as_ptr(), 0..block.elements);
            if fits {
                multi_value::sum(simd, block, panels, tree, output);
            } else {
                f64_fallback::sum(simd, block, panels, &mut tree[0]);
                output.put(simd, &tree[0]);
            }
        }
    }
}
