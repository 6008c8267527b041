//! Streams a moving operand through the array and into PSUM, a few elements at a time.

use std::cell::RefCell;
use std::ops::Range;

use super::ahead::Ahead;
use super::array::{Panel, Square};
use super::operand::{BLOCK, Planes, Span, Words};
use super::order::TREE_DEPTH;
use super::sink::Sink;
use super::{Array, Cell, Ledger, Operand, QUAD, QUADRANTS, Reading, Store, packed, plain, wide};
use crate::simd::prefetch_rows;
use crate::transpose::transpose;
use crate::{Format, LANES, Row, Simd};

/// Elements that are widened and then multiplied: a multiple of every kernel's tile, and so few that they are written
/// and read in the first-level cache.
pub(super) const STEP: usize = 24;

/// The partial sums of a step that wait for a partner.
pub(super) type Tree = [[Row; STEP]; TREE_DEPTH];

/// What one row of the array contributes to a chain.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Term {
    /// One exact product.
    Product,
    /// Two products, whose sum is rounded to 11 bits.
    Pair,
    /// Two such pairs, whose sum is rounded likewise.
    Quad,
    /// A quad of fp4 products, which are too short for that rounding to change them.
    ExactQuad,
    /// One product, with the moving value that the cell's tag chooses.
    Chosen,
}

impl Term {
    /// Whether fp32 can hold every value on the way to the root, without overflow or lost bits.
    fn fits_fp32(self, weights: Span, moving: Span) -> bool {
        let (finest, highest) = match self {
            Self::Product | Self::Chosen => (-149, 118),
            // Rounding to 11 bits multiplies by 2^13 + 1, and is kept clear of subnormals.
            Self::Pair | Self::Quad | Self::ExactQuad => (-126, 108),
        };
        weights.finest + moving.finest >= finest && weights.highest + moving.highest <= highest
    }
}

/// Widened elements, at most [`STEP`] of them.
pub(super) struct Step<'a> {
    pub term: Term,
    pub rows: usize,
    pub elements: usize,
    /// By the operand's quadrant.
    pub moving: &'a [Planes; QUADRANTS],
    /// The next step's elements, likewise. Each tile asks for a few, which spreads the requests over the whole time.
    pub following: [Ahead; QUADRANTS],
}

impl Step<'_> {
    /// For each row of a quadrant, the 16 values of one element that its tags can choose.
    pub fn choices(&self, simd: Simd, element: usize) -> Square {
        let offered: [Row; QUADRANTS * QUAD] = std::array::from_fn(|tag| self.moving[tag / QUAD][tag % QUAD][element]);
        let mut choices = [Row::ZERO; LANES];
        transpose(simd, &offered, &mut choices);
        choices
    }
}

pub(super) struct Scratch {
    pub moving: Box<[Planes; QUADRANTS]>,
    /// One for each of two quadrants of columns.
    trees: Box<[Tree; 2]>,
    /// For each quadrant of columns, results that cannot go straight to PSUM.
    pub staged: Box<[[Row; BLOCK]; QUADRANTS]>,
}

thread_local! {
    pub(super) static SCRATCH: RefCell<Scratch> = RefCell::new(Scratch {
        moving: bytemuck::zeroed_box(),
        trees: bytemuck::zeroed_box(),
        staged: bytemuck::zeroed_box(),
    });
}

/// One quadrant of the array's columns and the quadrant of PSUM that it feeds.
pub struct Columns<'a> {
    /// Which quadrant of the array.
    pub quadrant: usize,
    /// How many of its columns are used.
    pub lanes: usize,
    /// The quadrant of PSUM.
    pub memory: &'a mut [Row],
    /// Where in it each result goes.
    pub offsets: &'a [u32],
    /// That quadrant's marks and generators.
    pub ledger: &'a mut Ledger,
}

/// One Matmul. The tile that it uses was loaded with as many values in each cell as the moving operand has, or with
/// one value and a tag for a moving [`Cell::Choice`].
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Product<'a> {
    pub simd: Simd,
    pub array: &'a Array,
    /// The array's quadrant that holds the tile's first row.
    pub first_rows: usize,
    pub moving: &'a Operand<'a>,
    pub store: Store,
}

impl Product<'_> {
    /// Lends `work` a stream through some quadrants of columns. The `words` are the moving operand's.
    pub(super) fn stream(&self, quadrants: &[usize], words: Option<Words>, work: impl FnOnce(&mut Stream)) {
        let Self { simd, moving, store, .. } = *self;
        let mut columns = [&[][..]; QUADRANTS];
        for (panels, &quadrant) in columns.iter_mut().zip(quadrants) {
            *panels = &self.array.panels[quadrant][self.first_rows..][..moving.quadrants()];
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
        let weights = Weights { simd, columns, term, span: panels().fold(Span::EMPTY, |all, it| all.union(it.span)) };
        SCRATCH.with_borrow_mut(|scratch| work(&mut Stream { weights, moving, words, store, scratch }));
    }
}

/// One thread's way through some quadrants of columns.
pub(super) struct Stream<'a> {
    weights: Weights<'a>,
    moving: &'a Operand<'a>,
    words: Option<Words<'a>>,
    store: Store,
    scratch: &'a mut Scratch,
}

impl Stream<'_> {
    /// Computes some elements, for which each quadrant's sink has the rows.
    pub fn fill(&mut self, elements: Range<usize>, sinks: &mut [Sink]) {
        for elements in pieces(elements, STEP) {
            let mut rows: [Sink; QUADRANTS] = Default::default();
            for (rows, sink) in rows.iter_mut().zip(&mut *sinks) {
                *rows = sink.take(elements.len());
            }
            let rows = &mut rows[..sinks.len()];
            if self.moving.reading == Reading::LowAndHigh {
                self.stage(elements);
                rows.iter_mut().zip(&*self.scratch.staged).for_each(|(rows, sums)| rows.put(self.weights.simd, sums));
            } else {
                self.weights.sum(
                    self.moving,
                    self.words,
                    elements,
                    rows,
                    &mut self.scratch.moving,
                    &mut self.scratch.trees,
                );
            }
        }
    }

    /// Computes and stores all elements, in order.
    pub fn store(&mut self, columns: &mut [Columns]) {
        for elements in pieces(0..self.moving.elements(), STEP) {
            self.stage(elements.clone());
            for (columns, sums) in columns.iter_mut().zip(&*self.scratch.staged) {
                columns.store(self.weights.simd, self.store, &sums[..elements.len()], elements.start);
            }
        }
    }

    /// Leaves a step's results in the scratch. The two parts of an fp32 meet there, before they meet PSUM.
    fn stage(&mut self, elements: Range<usize>) {
        let Scratch { moving: planes, trees, staged } = self.scratch;
        let readings = match self.moving.reading {
            Reading::LowAndHigh => &[Reading::Low, Reading::High][..],
            _ => std::slice::from_ref(&self.moving.reading),
        };
        for (part, &reading) in readings.iter().enumerate() {
            let mut sinks = staged.each_mut().map(|rows| Sink { rows: &mut rows[..elements.len()], adds: part > 0 });
            let sinks = &mut sinks[..self.weights.columns.len()];
            self.weights.sum(&Operand { reading, ..*self.moving }, self.words, elements.clone(), sinks, planes, trees);
        }
    }
}

/// What some quadrants of columns hold.
struct Weights<'a> {
    simd: Simd,
    /// For each, a panel for each of the operand's quadrants.
    columns: &'a [&'a [Panel]],
    term: Term,
    span: Span,
}

impl Weights<'_> {
    /// Widens a step's elements, and gives them to the quickest kernel that is right for their values.
    fn sum<'m>(
        &self,
        moving: &Operand<'m>,
        words: Option<Words<'m>>,
        elements: Range<usize>,
        sinks: &mut [Sink],
        planes: &mut [Planes; QUADRANTS],
        trees: &mut [Tree; 2],
    ) {
        let Self { simd, columns, term, .. } = *self;
        let next = elements.end..moving.elements().min(elements.end + STEP);
        let [words, next_words] = [&elements, &next].map(|elements| moving.within(words?, elements));
        let fits = term.fits_fp32(self.span, moving.widen_all(simd, elements.clone(), words, planes));
        let following = match next_words {
            Some(words) => words.map(Ahead::over),
            None => moving.data.map(|it| Ahead::of(it.memory, it.offsets, next.clone())),
        };
        let step = &Step { term, rows: moving.rows, elements: elements.len(), moving: planes, following };
        if fits && term == Term::Product {
            return plain::sum(simd, step, columns, sinks, trees);
        }
        let [tree, _] = trees;
        for (panels, sink) in columns.iter().zip(sinks) {
            prefetch_rows(sink.rows.as_ptr(), 0..step.elements);
            if fits {
                packed::sum(simd, step, panels, tree)
            } else {
                wide::sum(simd, step, panels, &mut tree[0])
            }
            sink.put(simd, &tree[0]);
        }
    }
}

/// Consecutive ranges of at most `length`.
pub(super) fn pieces(all: Range<usize>, length: usize) -> impl Iterator<Item = Range<usize>> {
    all.clone().step_by(length).map(move |start| start..all.end.min(start + length))
}
