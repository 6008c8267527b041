//! The range of an operand's values, which decides whether fp32 can sum them.

use crate::subnormal::{FINEST, HIGHEST, LOWEST};
use crate::{LANES, Row};

/// One step of the exponent in an fp32's doubled bits, which have lost their sign.
const BINADE: u32 = 1 << 24;

/// The binary places that some finite values can occupy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ExponentRange {
    /// Every value is a multiple of 2 to this power.
    pub finest: i32,
    /// The largest exponent.
    pub highest: i32,
    /// Whether there may be infinities or NaNs besides.
    pub has_specials: bool,
}

impl ExponentRange {
    /// The exponent range of zeros.
    pub const EMPTY: Self = Self::new(1000, -1000);
    /// Values that fp32 cannot hold, which no sum of exponents makes safe.
    pub const UNBOUNDED: Self = Self { has_specials: true, ..Self::new(-10_000, 10_000) };
    /// All values of fp16, which cover those of the 8-bit formats.
    pub const NARROW: Self = Self { has_specials: true, ..Self::new(-24, 15) };
    /// Values that fp32 holds, none of them as a subnormal.
    pub const NORMAL: Self = Self::new(LOWEST, HIGHEST);

    pub const fn new(finest: i32, highest: i32) -> Self {
        Self { finest, highest, has_specials: false }
    }

    pub fn contains(self, other: Self) -> bool {
        other.finest >= self.finest && other.highest <= self.highest
    }

    pub fn union(self, other: Self) -> Self {
        let has_specials = self.has_specials | other.has_specials;
        Self { finest: self.finest.min(other.finest), highest: self.highest.max(other.highest), has_specials }
    }

    /// The range of the same values times `2^exponent`.
    pub fn scaled(self, exponent: i32) -> Self {
        Self { finest: self.finest + exponent, highest: self.highest + exponent, ..self }
    }

    /// The range of the first `lanes` of rows whose values have at most `fraction_bits` after their leading one.
    #[inline(always)]
    pub fn of<'r>(rows: impl Iterator<Item = &'r Row> + Clone, lanes: usize, fraction_bits: i32) -> Self {
        let [least, most] = extremes(rows.clone(), lanes, [1, 0]);
        if exponent(most) <= HIGHEST {
            return Self { has_specials: false, ..Self::between(least, most + BINADE, fraction_bits) };
        }
        let [_, most] = extremes(rows, lanes, [1, BINADE.wrapping_neg()]);
        Self::between(least, most, fraction_bits)
    }

    /// From the extremes of the doubled bits. The least has had 1 subtracted, which sends zero to the far end. The
    /// largest has had a binade added, which wraps infinities and NaNs round to below zero.
    #[inline(always)]
    pub fn between(least: u32, most: u32, fraction_bits: i32) -> Self {
        let finite = match (most.saturating_sub(BINADE), exponent(least.wrapping_add(1))) {
            (0, _) => Self::EMPTY,
            (most, lowest) if lowest < LOWEST => Self::new(FINEST, exponent(most)),
            (most, lowest) => Self::new((lowest - fraction_bits).max(FINEST), exponent(most)),
        };
        Self { has_specials: true, ..finite }
    }
}

/// The exponent in doubled bits. Subnormals have one less than any normal value.
#[inline(always)]
pub(crate) fn exponent(doubled: u32) -> i32 {
    (doubled / BINADE) as i32 - HIGHEST
}

/// The doubled bits of `2^exponent`, or of the nearest power of two that is normal.
#[inline(always)]
pub(crate) fn doubled(exponent: i32) -> u32 {
    (exponent.clamp(LOWEST, HIGHEST) + HIGHEST) as u32 * BINADE
}

/// The least and the largest of the doubled bits in the first `lanes`, each less its own offset and wrapping round.
#[inline(always)]
pub(crate) fn extremes<'r>(rows: impl Iterator<Item = &'r Row>, lanes: usize, offsets: [u32; 2]) -> [u32; 2] {
    let (mut least, mut most) = (Row::splat(u32::MAX), Row::ZERO);
    for row in rows {
        for lane in 0..LANES {
            least.0[lane] = least.0[lane].min((row.0[lane] << 1).wrapping_sub(offsets[0]));
            most.0[lane] = most.0[lane].max((row.0[lane] << 1).wrapping_sub(offsets[1]));
        }
    }
    across_lanes(&least, &most, lanes)
}

/// The least of the first `lanes` of one row, and the largest of another's.
#[inline(always)]
pub(crate) fn across_lanes(least: &Row, most: &Row, lanes: usize) -> [u32; 2] {
    let (mut smallest, mut largest) = (u32::MAX, 0);
    for lane in 0..LANES {
        let used = u32::from((lane as u32) < lanes as u32).wrapping_neg();
        (smallest, largest) = (smallest.min(least.0[lane] | !used), largest.max(most.0[lane] & used));
    }
    [smallest, largest]
}
