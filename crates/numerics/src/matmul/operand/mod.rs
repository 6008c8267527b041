//! Operands as they lie in SBUF, and their widening to planes of fp32 values.

pub(super) mod exponent_range;
pub(super) mod grid;
pub(super) mod narrow;
pub(super) mod prefetch;
pub(super) mod quantize;
pub(super) mod stationary;
mod widen_16bit;
pub(super) mod widen_fp32;
pub(super) mod widen_grid;
mod widen_quads;

use std::ops::Range;

use self::exponent_range::ExponentRange;
use self::widen_quads::Quads;
use super::{QUAD, QUADRANTS};
use crate::{Format, LANES, LaneMask, Row, Simd, convert};

/// The most elements widened at a time: those of a quadrant of columns.
pub(crate) const PLANE_ROWS: usize = LANES;
/// A plane for each value of a cell, and then [`EXCESS`].
pub(crate) const PLANES: usize = QUAD + 1;
/// The plane for the part of an MX scale that would take a value out of fp32's range. The rest is in the values.
/// It counts only where the range is [`ExponentRange::UNBOUNDED`].
pub(crate) const EXCESS: usize = QUAD;

/// Widened elements of one quadrant: a row for each element, a lane for each partition.
pub(crate) type Planes = [[Row; PLANE_ROWS]; PLANES];

/// Elements in one quadrant of memory, with the conventions of [`convert`].
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs)]
pub struct Elements<'a> {
    pub memory: &'a [Row],
    pub offsets: &'a [u32],
}

impl Elements<'_> {
    fn some(self, elements: Range<usize>) -> Self {
        Self { offsets: &self.offsets[elements], ..self }
    }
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
        /// The first of the four lanes that hold a quadrant's scales: 0, 4, 8 or 12.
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

impl<'a> Operand<'a> {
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

    /// The planes that [`Self::widen`] fills with values.
    pub(crate) fn values(&self) -> usize {
        match self.cell {
            Cell::Single => 1,
            Cell::Pair { .. } => 2,
            Cell::Quad { .. } => QUAD,
            Cell::Choice { count, .. } => count,
        }
    }

    /// Some elements of one quadrant, if they are quads.
    fn quads(&self, quadrant: usize, elements: Range<usize>) -> Option<Quads<'_>> {
        let Cell::Quad { scales, first_lane } = self.cell else { return None };
        let [data, scales] = [self.data[quadrant], scales[quadrant]].map(|it| it.some(elements.clone()));
        Some(Quads { format: self.format, data, scales, first_lane })
    }

    /// Whether it would be read in the same way on the other side of a product.
    pub(crate) fn can_change_sides(&self) -> bool {
        matches!((self.cell, self.reading), (Cell::Single | Cell::Quad { .. }, Reading::Value))
    }

    /// Whether its first and its last element each have just one value with any bit set, as in an identity matrix.
    pub(crate) fn looks_like_identity(&self, simd: Simd) -> bool {
        let Some(last) = self.elements().checked_sub(1).filter(|_| matches!(self.cell, Cell::Single)) else {
            return false;
        };
        let has_one = |element: usize| {
            let mut count = 0;
            for (quadrant, Elements { memory, offsets }) in self.data[..self.quadrants()].iter().enumerate() {
                let (offset, used) = (offsets[element] as usize, LaneMask::of(0..self.lanes(quadrant)));
                let bits =
                    u32::MAX >> (8 * Row::WORD.saturating_sub(self.format.bytes())) << (8 * (offset % Row::WORD));
                let words = &memory[offset / Row::WORD];
                count += simd.run(
                    #[inline(always)]
                    || (LaneMask::from_fn(|lane| words.0[lane] & bits != 0).0 & used.0).count_ones(),
                );
                if count > 1 {
                    break;
                }
            }
            count == 1
        };
        has_one(0) && has_one(last)
    }

    /// The operand of some of its elements.
    pub(crate) fn some(&self, elements: Range<usize>) -> Self {
        // Quadrants that are not used may have no elements.
        let some = |all: [Elements<'a>; QUADRANTS]| {
            all.map(|it| Elements { offsets: it.offsets.get(elements.clone()).unwrap_or_default(), ..it })
        };
        let cell = match self.cell {
            Cell::Quad { scales, first_lane } => Cell::Quad { scales: some(scales), first_lane },
            other => other,
        };
        Self { data: some(self.data), cell, ..*self }
    }

    /// Whether it has whole quadrants, with the same offsets in each.
    fn is_uniform(&self) -> bool {
        self.rows.is_multiple_of(LANES) && self.data.iter().all(|it| std::ptr::eq(it.offsets, self.data[0].offsets))
    }

    /// Whether it has single values of 16 bits.
    fn is_16bit(&self) -> bool {
        matches!((self.cell, self.reading, self.format), (Cell::Single, Reading::Value, Format::Bf16 | Format::F16))
    }

    /// Fills the first rows of `planes` with at most [`PLANE_ROWS`] elements of one quadrant.
    pub(crate) fn widen(
        &self,
        simd: Simd,
        quadrant: usize,
        elements: Range<usize>,
        space: &mut Planes,
        planes: &mut Planes,
    ) -> ExponentRange {
        if let Some(quads) = self.quads(quadrant, elements.clone()) {
            return quads.widen(simd, space, planes);
        }
        let (from, lanes) = (self.data[quadrant].some(elements), self.lanes(quadrant));
        if self.is_16bit() {
            return widen_16bit::widen(simd, self.format, from, &mut planes[0], lanes);
        }
        let mut range = self.read(simd, from, &mut planes[0], lanes);
        if let Cell::Pair { stride } | Cell::Choice { stride, .. } = self.cell {
            for (plane, index) in planes[1..self.values()].iter_mut().zip(1..) {
                let mut moved = [0; PLANE_ROWS];
                for (moved, offset) in moved.iter_mut().zip(from.offsets) {
                    *moved = offset.wrapping_add_signed(index * stride);
                }
                let from = Elements { offsets: &moved[..from.offsets.len()], ..from };
                range = range.union(self.read(simd, from, plane, lanes));
            }
        }
        range
    }

    /// Fills the first of `rows` with one value of each element, and gives the range of their first `lanes`.
    fn read(&self, simd: Simd, from: Elements, rows: &mut [Row], lanes: usize) -> ExponentRange {
        let (Elements { memory, offsets }, rows) = (from, &mut rows[..from.offsets.len()]);
        match self.reading {
            Reading::Bits => {
                convert::load_bits(simd, self.format.bytes(), memory, offsets, rows);
                return ExponentRange::UNBOUNDED;
            }
            Reading::Low | Reading::High => {
                return widen_fp32::widen(simd, self.reading == Reading::Low, from, rows, lanes);
            }
            _ => convert::load(simd, self.format, memory, offsets, rows),
        }
        simd.run(
            #[inline(always)]
            || match (self.reading, self.cell, self.format) {
                (Reading::Less(zero @ 1..), ..) => {
                    for value in bytemuck::cast_slice_mut::<Row, f32>(rows) {
                        *value -= f32::from(zero);
                    }
                    ExponentRange::NARROW
                }
                // A pair is scanned for infinities alone, which the quick way of rounding it would turn into NaNs.
                (_, Cell::Pair { .. }, _) | (.., Format::Bf16) => {
                    ExponentRange::of(rows.iter(), lanes, widen_16bit::BF16_FRACTION_BITS)
                }
                // Only a transpose takes these whole, and it sums nothing.
                (.., Format::F32 | Format::Tf32) => ExponentRange::UNBOUNDED,
                _ => ExponentRange::NARROW,
            },
        )
    }
}
