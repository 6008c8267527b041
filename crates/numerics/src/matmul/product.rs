//! Streams a moving operand through the array and into PSUM, a block of elements at a time.

use std::cell::RefCell;
use std::ops::Range;

use super::ahead::Ahead;
use super::array::{Panel, Square};
use super::fast::Tree;
use super::operand::{BLOCK, Planes, Span};
use super::order::Chain;
use super::share::Destination;
use super::{Array, Cell, Ledger, Operand, QUAD, QUADRANTS, Reading, Share, Store, fast, wide};
use crate::transpose::transpose;
use crate::{Format, LANES, Row, Simd};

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

/// The work of one kernel call: widened elements against one quadrant of columns.
pub(super) struct Block<'a> {
    pub term: Term,
    pub rows: usize,
    pub elements: usize,
    /// Both by the operand's quadrant.
    pub panels: &'a [Panel],
    pub moving: &'a [Planes; QUADRANTS],
    /// The next block's elements, likewise.
    pub following: &'a [Ahead; QUADRANTS],
    /// Where this block's sums will go.
    pub results: Ahead,
}

impl Block<'_> {
    /// A tile's part in fetching what comes after the block, so that the requests are spread over its whole time.
    #[inline(always)]
    pub fn fetch_ahead(&self, chain: &Chain, tile: Range<usize>) {
        self.following[chain.quadrant].fetch(tile.clone());
        if chain.quadrant == 0 {
            self.results.fetch(tile);
        }
    }

    /// For each row of a quadrant, the 16 values of one element that its tags can choose.
    pub fn choices(&self, simd: Simd, element: usize) -> Square {
        let offered: [Row; QUADRANTS * QUAD] = std::array::from_fn(|tag| self.moving[tag / QUAD][tag % QUAD][element]);
        let mut choices = [Row::ZERO; LANES];
        transpose(simd, &offered, &mut choices);
        choices
    }
}

pub(super) struct Scratch {
    /// One for each part of an fp32.
    pub moving: [Box<[Planes; QUADRANTS]>; 2],
    /// Likewise, and for each of two quadrants of columns.
    trees: [Box<[Tree; 2]>; 2],
}

thread_local! {
    pub(super) static SCRATCH: RefCell<Scratch> = RefCell::new(Scratch {
        moving: std::array::from_fn(|_| bytemuck::zeroed_box()),
        trees: std::array::from_fn(|_| bytemuck::zeroed_box()),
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

/// A block of elements that has been widened.
struct Widened<'a> {
    planes: &'a [Planes; QUADRANTS],
    span: Span,
    elements: usize,
    /// The next block's elements, by quadrant.
    following: &'a [Ahead; QUADRANTS],
}

impl Product<'_> {
    /// Computes and stores blocks of a share until all are claimed.
    pub(super) fn finish(&self, share: &Share) {
        let Self { simd, moving, .. } = *self;
        let readings = match moving.reading {
            Reading::LowAndHigh => &[Reading::Low, Reading::High][..],
            _ => std::slice::from_ref(&moving.reading),
        };
        SCRATCH.with_borrow_mut(|scratch| {
            while let Some(elements) = share.claim(moving.elements()) {
                let mut spans = [Span::EMPTY; 2];
                for ((&reading, planes), span) in readings.iter().zip(&mut scratch.moving).zip(&mut spans) {
                    let part = Operand { reading, ..*moving };
                    for (quadrant, planes) in planes[..moving.quadrants()].iter_mut().enumerate() {
                        *span = span.union(part.widen(simd, quadrant, elements.clone(), planes));
                    }
                }
                let next = elements.end..moving.elements().min(elements.end + BLOCK);
                let following = &moving.data.map(|it| Ahead::of(it.memory, it.offsets, next.clone()));
                let destinations = share.destinations(&elements);
                for (index, pair) in destinations[..share.count()].chunks(2).enumerate() {
                    for (part, trees) in scratch.trees[..readings.len()].iter_mut().enumerate() {
                        let (planes, span) = (&*scratch.moving[part], spans[part]);
                        self.sum(pair, &Widened { planes, span, elements: elements.len(), following }, trees);
                    }
                    for (which, columns) in share.columns()[2 * index..][..pair.len()].iter_mut().enumerate() {
                        let [sums, high] = scratch.trees.each_mut().map(|trees| &mut trees[which][0][..elements.len()]);
                        if readings.len() == 2 {
                            add(simd, sums, high);
                        }
                        columns.store(simd, self.store, sums, elements.start);
                    }
                }
            }
        });
    }

    /// For one or two quadrants of columns.
    fn sum(&self, destinations: &[Destination], widened: &Widened, trees: &mut [Tree; 2]) {
        let Widened { planes: moving, span, elements, following } = *widened;
        let block = |&Destination { quadrant, results }| {
            let panels = &self.array.panels[quadrant][self.first_rows..][..self.moving.quadrants()];
            let all_fp4 =
                || self.moving.format == Format::E2m1 && panels.iter().all(|panel| panel.format == Format::E2m1);
            let term = match self.moving.cell {
                Cell::Single => Term::Product,
                Cell::Pair { .. } => Term::Pair,
                Cell::Quad { .. } if all_fp4() => Term::ExactQuad,
                Cell::Quad { .. } => Term::Quad,
                Cell::Choice { .. } => Term::Chosen,
            };
            let fits = term.fits_fp32(panels.iter().fold(Span::EMPTY, |all, panel| all.union(panel.span)), span);
            (Block { term, rows: self.moving.rows, elements, panels, moving, following, results }, fits)
        };
        match [0, 1].map(|which| destinations.get(which).map(block)) {
            [Some((one, true)), Some((other, true))] if one.term == Term::Product => {
                fast::sum_both(self.simd, [&one, &other], trees)
            }
            blocks => {
                for ((block, fits), tree) in blocks.into_iter().flatten().zip(trees) {
                    if fits { fast::sum(self.simd, &block, tree) } else { wide::sum(self.simd, &block, &mut tree[0]) }
                }
            }
        }
    }

    /// Transpose mode: stores the bits of the array's row that each moving element selects with its one nonzero
    /// value, or zeros if it has none. Fails with the position of an element that has several.
    pub fn select(&self, columns: &mut [Columns]) -> Result<(), usize> {
        let Self { simd, moving, .. } = *self;
        SCRATCH.with_borrow_mut(|scratch| {
            let (planes, results) = (&mut scratch.moving[0][0], &mut scratch.trees[0][0][0]);
            for elements in blocks(moving.elements()) {
                let mut selected = [0u128; BLOCK];
                for quadrant in 0..moving.quadrants() {
                    moving.widen(simd, quadrant, elements.clone(), planes);
                    let used = u32::MAX >> (LANES - moving.lanes(quadrant));
                    simd.run(
                        #[inline(always)]
                        || {
                            for (selected, values) in selected.iter_mut().zip(&planes[0][..elements.len()]) {
                                *selected |= u128::from(nonzero(values) & used) << (quadrant * LANES);
                            }
                        },
                    );
                }
                if let Some(element) = selected.iter().position(|rows| rows & rows.wrapping_sub(1) != 0) {
                    return Err(elements.start + element);
                }
                for columns in columns.iter_mut() {
                    for (result, rows) in results[..elements.len()].iter_mut().zip(selected) {
                        let row = self.first_rows * LANES + rows.trailing_zeros() as usize;
                        *result = if rows == 0 { Row::ZERO } else { *self.array.row(row, columns.quadrant) };
                    }
                    columns.store(simd, self.store, &results[..elements.len()], elements.start);
                }
            }
            Ok(())
        })
    }
}

fn blocks(elements: usize) -> impl Iterator<Item = Range<usize>> {
    (0..elements).step_by(BLOCK).map(move |start| start..elements.min(start + BLOCK))
}

#[inline(always)]
fn nonzero(values: &Row) -> u32 {
    let mut lanes = 0;
    for lane in 0..LANES {
        lanes |= u32::from(values.0[lane] << 1 != 0) << lane;
    }
    lanes
}

fn add(simd: Simd, sums: &mut [Row], others: &[Row]) {
    let (sums, others): (&mut [f32], &[f32]) = (bytemuck::cast_slice_mut(sums), bytemuck::cast_slice(others));
    simd.run(
        #[inline(always)]
        || {
            for (sum, other) in sums.iter_mut().zip(others) {
                *sum += other;
            }
        },
    );
}
