//! Streams a moving operand through the array and into PSUM, a step at a time.

use std::ops::Range;

use super::ahead::Ahead;
use super::array::Panel;
use super::feed::Feed;
use super::grid::Grid;
use super::operand::{BLOCK, Planes};
use super::scratch::{SCRATCH, Scratch};
use super::sink::Sink;
use super::span::Span;
use super::step::{FED_STEP, STEP, Step, Term, pieces};
use super::tree::Tree;
use super::{Cell, Columns, Operand, Product, QUADRANTS, Reading, Store, packed, plain, wide};
use crate::simd::prefetch_rows;
use crate::{Format, Row, Simd};

/// One thread's way through some quadrants of columns.
pub(super) struct Stream<'a> {
    multiplier: Multiplier<'a>,
    store: Store,
    staged: &'a mut [[Row; BLOCK]; QUADRANTS],
}

impl Stream<'_> {
    /// Lends `work` a stream through some quadrants of columns. The `grid` is the moving operand's.
    pub fn with(product: &Product, quadrants: &[usize], grid: Option<Grid>, work: impl FnOnce(&mut Stream)) {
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
        let room = term.room(panels().fold(Span::EMPTY, |all, it| all.union(it.span)));
        let feed = grid.and_then(|grid| {
            let paired = panels().all(|panel| panel.is_paired).then(|| Feed::in_pairs(simd, moving, grid, room));
            paired.flatten().or_else(|| Feed::new(simd, moving, grid, room))
        });
        SCRATCH.with_borrow_mut(|Scratch { moving: planes, trees, staged }| {
            let multiplier = Multiplier { simd, columns, term, room, moving, feed, planes, trees };
            work(&mut Stream { multiplier, store, staged });
        });
    }

    /// Computes some elements, for which each quadrant's sink has the rows.
    pub fn fill(&mut self, elements: Range<usize>, sinks: &mut [Sink]) {
        let Multiplier { simd, moving, .. } = self.multiplier;
        for elements in pieces(elements, if self.multiplier.feed.is_some() { FED_STEP } else { STEP }) {
            let mut rows = Sink::take_each(sinks, elements.len());
            let rows = &mut rows[..sinks.len()];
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
        for elements in pieces(0..self.multiplier.moving.elements(), STEP) {
            self.stage(elements.clone());
            for (columns, sums) in columns.iter_mut().zip(&*self.staged) {
                columns.store(self.multiplier.simd, self.store, &sums[..elements.len()], elements.start);
            }
        }
    }

    /// Leaves a step's results in the scratch. The two parts of an fp32 meet there, before they meet PSUM.
    fn stage(&mut self, elements: Range<usize>) {
        let Multiplier { moving, columns, .. } = self.multiplier;
        let readings = match moving.reading {
            Reading::LowAndHigh => &[Reading::Low, Reading::High][..],
            _ => std::slice::from_ref(&moving.reading),
        };
        for (part, &reading) in readings.iter().enumerate() {
            let mut sinks =
                self.staged.each_mut().map(|rows| Sink { rows: &mut rows[..elements.len()], adds: part > 0 });
            self.multiplier.sum(reading, elements.clone(), &mut sinks[..columns.len()]);
        }
    }
}

/// The two sides of a product, and the space in which they meet.
struct Multiplier<'a> {
    simd: Simd,
    /// For each quadrant of columns, a panel for each of the operand's quadrants.
    columns: &'a [&'a [Panel]],
    term: Term,
    /// The moving values that these weights leave fp32 room for.
    room: Span,
    moving: &'a Operand<'a>,
    feed: Option<Feed<'a>>,
    planes: &'a mut [Planes; QUADRANTS],
    trees: &'a mut [Tree; QUADRANTS],
}

impl Multiplier<'_> {
    /// Gives a step's elements to the quickest kernel that is right for their values.
    #[inline]
    fn sum(&mut self, reading: Reading, elements: Range<usize>, sinks: &mut [Sink]) {
        let is_done = self.feed.as_ref().is_some_and(|feed| {
            let moving = plain::Moving::Fed { feed, first: elements.start, space: self.planes[0].as_flattened_mut() };
            plain::sum(self.simd, moving, [self.moving.rows, elements.len()], self.columns, sinks, self.trees)
        });
        if !is_done {
            for elements in pieces(elements, STEP) {
                let (count, mut rows) = (sinks.len(), Sink::take_each(sinks, elements.len()));
                self.widen_and_sum(&Operand { reading, ..*self.moving }, elements, &mut rows[..count]);
            }
        }
    }

    fn widen_and_sum(&mut self, moving: &Operand, elements: Range<usize>, sinks: &mut [Sink]) {
        let Self { simd, columns, term, .. } = *self;
        let mut fits = true;
        for (quadrant, planes) in self.planes[..moving.quadrants()].iter_mut().enumerate() {
            fits &= self.room.contains(moving.widen(simd, quadrant, elements.clone(), planes));
        }
        let next = elements.end..moving.elements().min(elements.end + STEP);
        let following = moving.data.map(|it| Ahead::of(it.memory, it.offsets, next.clone()));
        let step = &Step { term, rows: moving.rows, elements: elements.len(), moving: self.planes, following };
        if fits && term == Term::Product {
            plain::sum(simd, plain::Moving::Widened(step), [step.rows, step.elements], columns, sinks, self.trees);
            return;
        }
        let [tree, ..] = self.trees;
        for (panels, sink) in columns.iter().zip(sinks) {
            prefetch_rows(sink.rows.as_ptr(), 0..step.elements);
            if fits {
                packed::sum(simd, step, panels, tree, sink);
            } else {
                wide::sum(simd, step, panels, &mut tree[0]);
                sink.put(simd, &tree[0]);
            }
        }
    }
}
