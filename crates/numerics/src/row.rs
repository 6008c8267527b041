//! The unit of storage and of arithmetic: one word from each partition of a quadrant.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

/// Partitions in a quadrant. Operands start on a multiple of this, and PE's chains of sums have this length.
pub const LANES: usize = 32;

/// The one NaN that arithmetic yields. Hosts differ in the sign and payload of theirs.
pub const CANONICAL_NAN: u32 = 0x7fc0_0000;

/// The bits of `value`, with any NaN replaced by [`CANONICAL_NAN`].
#[inline(always)]
pub fn canonical(value: f32) -> u32 {
    if value.is_nan() { CANONICAL_NAN } else { value.to_bits() }
}

/// One 32-bit word for each of 32 lanes: raw memory, an integer, or the bits of an fp32 value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Row(pub [u32; LANES]);

impl Row {
    /// Bytes that a row holds of each lane.
    pub const WORD: usize = 4;
    /// All lanes zero.
    pub const ZERO: Self = Self::splat(0);

    /// The same word in every lane.
    #[inline(always)]
    pub const fn splat(word: u32) -> Self {
        Self([word; LANES])
    }

    /// The row whose lane `i` is `word(i)`.
    #[inline(always)]
    pub fn from_fn(mut word: impl FnMut(usize) -> u32) -> Self {
        // A plain loop, as `array::from_fn` is not always inlined into a kernel.
        let mut row = Self::ZERO;
        for lane in 0..LANES {
            row.0[lane] = word(lane);
        }
        row
    }

    /// The lanes as fp32.
    #[inline(always)]
    pub fn floats(&self) -> &[f32; LANES] {
        bytemuck::cast_ref(&self.0)
    }

    /// The lanes as fp32, to write.
    #[inline(always)]
    pub fn floats_mut(&mut self) -> &mut [f32; LANES] {
        bytemuck::cast_mut(&mut self.0)
    }
}

/// A set of lanes: bit `i` stands for lane `i`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaneMask(pub u32);

impl LaneMask {
    /// Every lane.
    pub const ALL: Self = Self(u32::MAX);

    /// The lanes of a range within `0..32`.
    pub fn of(lanes: Range<usize>) -> Self {
        Self(((1u64 << lanes.end) - (1u64 << lanes.start)) as u32)
    }

    /// The lanes for which `holds` does.
    #[inline(always)]
    pub fn from_fn(holds: impl Fn(usize) -> bool) -> Self {
        Self((0..LANES).fold(0, |mask, lane| mask | u32::from(holds(lane)) << lane))
    }

    /// Copies these lanes of a row, and leaves the others.
    #[inline(always)]
    pub fn merge(self, into: &mut Row, from: &Row) {
        *into = Row::from_fn(|lane| if self.0 >> lane & 1 != 0 { from.0[lane] } else { into.0[lane] });
    }

    /// All ones in the lanes of the set, zero in the others.
    #[inline(always)]
    pub fn row(self) -> Row {
        Row::from_fn(
            #[inline(always)]
            |lane| (self.0 >> lane & 1).wrapping_neg(),
        )
    }
}
