//! Operands as they lie in SBUF, and their widening to planes of fp32 values.

pub(super) mod exponent_range;
pub(super) mod grid;
pub(super) mod prefetch;
pub(super) mod quantize;
pub(super) mod stationary;
mod widen_16bit;
mod widen_fp4;
pub(super) mod widen_grid;

use std::ops::Range;

use self::exponent_range::ExponentRange;
use super::{QUAD, QUADRANTS, SCALE_GROUP};
use crate::{Format, LANES, Row, Simd, canonical, convert};

/// The most elements widened at a time: those of a quadrant of columns.
pub(crate) const PLANE_ROWS: usize = LANES;
/// A plane for each value of a cell, and then [`EXCESS`].
pub(crate) const PLANES: usize = QUAD + 1;
/// The plane for the part of an MX scale that would take a value out of fp32's range. The rest is in the values.
pub(crate) const EXCESS: usize = QUAD;
/// The largest scale byte under which every 8-bit float is a finite fp32.
const LARGEST_APPLIED_SCALE: u32 = 127 + 111;
/// The bits of an fp32 that form its low part.
const LOW_BITS: u32 = 0xfff;
const INFINITY: u32 = f32::INFINITY.to_bits();

/// Widened elements of one quadrant: a row for each element, a lane for each partition.
pub(crate) type Planes = [[Row; PLANE_ROWS]; PLANES];

/// Elements in one quadrant of memory, with the conventions of [`convert`].
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs)]
pub struct Elements<'a> {
    pub memory: &'a [Row],
    pub offsets: &'a [u32],
}

/// The values that one partition gives to one cell of the array.
#[derive(Clone, Copy, Debug)]
pub enum Cell<'a> {
    /// One value.
    Single,
    /// Double row: two values.
    Pair {
        /// Bytes from the first to the second.
        stride: i32,
    },
    /// Microscaled: four adjacent values.
    Quad {
        /// For each quadrant, a scale byte for each quad.
        scales: [Elements<'a>; QUADRANTS],
        /// The first of the four lanes that hold a quadrant's scales.
        first_lane: usize,
    },
    /// The moving side of a sparse product: values for the tags to choose from.
    Choice {
        /// How many, at most four.
        count: usize,
        /// Bytes from one to the next.
        stride: i32,
    },
}

/// What the array takes from an element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    /// Its value. Not for fp32, which is wider than the multipliers.
    Value,
    /// An fp32 less its high part.
    Low,
    /// An fp32 with its lowest 12 bits cleared.
    High,
    /// Both parts of a moving fp32, each in a sum of its own.
    LowAndHigh,
    /// An integer less this zero point.
    Less(u8),
    /// Its bits, for a transposition.
    Bits,
}

/// One side of a product.
#[derive(Clone, Copy, Debug)]
pub struct Operand<'a> {
    /// The elements in each quadrant, counted from the operand's first. All that are used have the same number.
    pub data: [Elements<'a>; QUADRANTS],
    /// The partitions read.
    pub rows: usize,
    /// The format of each value.
    pub format: Format,
    /// What is taken from each value.
    pub reading: Reading,
    /// The values that each offset stands for.
    pub cell: Cell<'a>,
}

impl Operand<'_> {
    /// The number of elements in each partition.
    pub fn elements(&self) -> usize {
        self.data[0].offsets.len()
    }

    pub(crate) fn quadrants(&self) -> usize {
        self.rows.div_ceil(LANES)
    }

    /// The partitions read in one of the operand's quadrants.
    pub(crate) fn lanes(&self, quadrant: usize) -> usize {
        (self.rows - quadrant * LANES).min(LANES)
    }

    /// Whether it has whole quadrants of single values that bf16 can hold.
    pub(crate) fn fits_pairs(&self) -> bool {
        use Format::{Bf16, E3m4, E4m3, E4m3Fn, E5m2};
        matches!(
            (self.cell, self.reading, self.format),
            (Cell::Single, Reading::Value, Bf16 | E3m4 | E4m3 | E4m3Fn | E5m2)
        ) && self.rows.is_multiple_of(LANES)
    }

    /// The planes that [`Self::widen`] fills.
    pub(crate) fn planes(&self) -> usize {
        match self.cell {
            Cell::Single => 1,
            Cell::Pair { .. } => 2,
            Cell::Quad { .. } => PLANES,
            Cell::Choice { count, .. } => count,
        }
    }

    /// Fills the first rows of `planes` with at most [`PLANE_ROWS`] elements of one quadrant.
    pub(crate) fn widen(
        &self,
        simd: Simd,
        quadrant: usize,
        elements: Range<usize>,
        planes: &mut Planes,
    ) -> ExponentRange {
        let Elements { memory, offsets } = self.data[quadrant];
        let (offsets, count) = (&offsets[elements.clone()], elements.len());
        if let (Cell::Single, Reading::Value, Format::Bf16 | Format::F16) = (self.cell, self.reading, self.format) {
            let from = Elements { memory, offsets };
            return widen_16bit::widen(simd, self.format, from, &mut planes[0], self.lanes(quadrant));
        }
        let (values, stride) = match self.cell {
            Cell::Single => (1, 0),
            Cell::Pair { stride } => (2, stride),
            Cell::Quad { .. } => (QUAD, 1),
            Cell::Choice { count, stride } => (count, stride),
        };
        if self.format == Format::E2m1 {
            widen_fp4::widen(simd, Elements { memory, offsets }, planes);
        } else {
            self.read(simd, Elements { memory, offsets }, &mut planes[0][..count]);
            for (plane, index) in planes[1..values].iter_mut().zip(1..) {
                let mut moved = [0; PLANE_ROWS];
                for (moved, offset) in moved.iter_mut().zip(offsets) {
                    *moved = offset.wrapping_add_signed(index * stride);
                }
                self.read(simd, Elements { memory, offsets: &moved[..count] }, &mut plane[..count]);
            }
        }
        let fraction_bits = match (self.cell, self.format) {
            (Cell::Quad { scales, first_lane }, _) => {
                let Elements { memory, offsets } = scales[quadrant];
                convert::load_bits(simd, 1, memory, &offsets[elements], &mut planes[EXCESS][..count]);
                if !apply_scales(simd, planes, count, first_lane) {
                    return ExponentRange::UNBOUNDED;
                }
                3
            }
            // A pair is scanned for infinities alone, which the quick way of rounding it would turn into NaNs.
            (Cell::Pair { .. }, _) => 3,
            _ if self.reading == Reading::Bits => return ExponentRange::UNBOUNDED,
            (_, Format::Bf16) => 7,
            (_, Format::F32 | Format::Tf32) => 11,
            _ => return ExponentRange::NARROW,
        };
        let lanes = self.lanes(quadrant);
        planes[..values].iter().fold(ExponentRange::EMPTY, |range, plane| {
            range.union(simd.run(
                #[inline(always)]
                || ExponentRange::of(&plane[..count], lanes, fraction_bits),
            ))
        })
    }

    fn read(&self, simd: Simd, from: Elements, rows: &mut [Row]) {
        let Elements { memory, offsets } = from;
        match (self.reading, self.format) {
            (Reading::Bits, format) => convert::load_bits(simd, format.bytes(), memory, offsets, rows),
            (_, format) => convert::load(simd, format, memory, offsets, rows),
        }
        match self.reading {
            Reading::Low => map(simd, rows, |bits| {
                let low = f32::from_bits(bits) - f32::from_bits(bits & !LOW_BITS);
                if bits & INFINITY == INFINITY { 0 } else { low.to_bits() }
            }),
            Reading::High => map(simd, rows, |bits| canonical(f32::from_bits(bits)) & !LOW_BITS),
            Reading::Less(zero @ 1..) => map(simd, rows, |bits| (f32::from_bits(bits) - f32::from(zero)).to_bits()),
            _ => {}
        }
    }
}

#[inline(always)]
fn map(simd: Simd, rows: &mut [Row], function: impl Fn(u32) -> u32) {
    simd.run(
        #[inline(always)]
        || {
            for word in bytemuck::cast_slice_mut::<Row, u32>(rows) {
                *word = function(*word);
            }
        },
    );
}

/// Multiplies quads by the scale bytes in the [`EXCESS`] plane, and leaves there the factors that did not fit.
/// Returns whether all of those are 1.
fn apply_scales(simd: Simd, planes: &mut Planes, count: usize, first_lane: usize) -> bool {
    let [values @ .., excess] = planes;
    let mut fits = true;
    simd.run(
        #[inline(always)]
        || {
            for (element, excess) in excess[..count].iter_mut().enumerate() {
                let (bytes, mut factors) = (*excess, Row::ZERO);
                for (group, &byte) in bytes.0[first_lane..][..LANES / SCALE_GROUP].iter().enumerate() {
                    let (applied, lanes) = (byte.min(LARGEST_APPLIED_SCALE), group * SCALE_GROUP);
                    // Byte 0 stands for 2^-127, a subnormal.
                    factors.0[lanes..][..SCALE_GROUP].fill((applied << 23).max(1 << 22));
                    let rest = if byte == 0xff { crate::CANONICAL_NAN } else { (127 + byte - applied) << 23 };
                    excess.0[lanes..][..SCALE_GROUP].fill(rest);
                    fits &= byte == applied;
                }
                for plane in values.iter_mut() {
                    for (value, factor) in plane[element].floats_mut().iter_mut().zip(factors.floats()) {
                        *value *= factor;
                    }
                }
            }
        },
    );
    fits
}
