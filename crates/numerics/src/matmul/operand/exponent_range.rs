//! The range of an operand's values, which decides whether fp32 can sum them.

use crate::{LANES, Row};

/// The exponent of fp32's least subnormal.
pub(crate) const FINEST: i32 = -149;

/// The binary places that some values can occupy.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ExponentRange {
    /// Every value is a multiple of 2 to this power.
    pub finest: i32,
    /// The largest exponent.
    pub highest: i32,
}

impl ExponentRange {
    /// The exponent range of zeros.
    pub const EMPTY: Self = Self { finest: 1000, highest: -1000 };
    /// Infinities and NaNs, which no sum of exponents makes safe.
    pub const UNBOUNDED: Self = Self { finest: -10_000, highest: 10_000 };
    /// All finite values of fp16, which cover those of the 8-bit formats.
    pub const NARROW: Self = Self { finest: -24, highest: 15 };

    pub fn contains(self, other: Self) -> bool {
        other.finest >= self.finest && other.highest <= self.highest
    }

    /// Exact for the exponent range of bf16 values.
    pub fn has_subnormals(self) -> bool {
        self.finest <= FINEST
    }

    pub fn union(self, other: Self) -> Self {
        Self { finest: self.finest.min(other.finest), highest: self.highest.max(other.highest) }
    }

    /// The range of the first `lanes` of rows whose values have at most `fraction_bits` after their leading one.
    #[inline(always)]
    pub fn of(rows: &[Row], lanes: usize, fraction_bits: i32) -> Self {
        let (mut least, mut most) = (Row::splat(u32::MAX), Row::ZERO);
        for row in rows {
            for lane in 0..LANES {
                let magnitude = row.0[lane] << 1;
                // Subtracting 1 sends zero to the far end.
                least.0[lane] = least.0[lane].min(magnitude.wrapping_sub(1));
                most.0[lane] = most.0[lane].max(magnitude);
            }
        }
        Self::between(&least, &most, lanes, fraction_bits)
    }

    /// From each lane's extremes of the doubled bits, the least having had 1 subtracted.
    #[inline(always)]
    pub fn between(least: &Row, most: &Row, lanes: usize, fraction_bits: i32) -> Self {
        let (mut smallest, mut largest) = (u32::MAX, 0);
        for lane in 0..LANES {
            let used = u32::from((lane as u32) < lanes as u32).wrapping_neg();
            (smallest, largest) = (smallest.min(least.0[lane] | !used), largest.max(most.0[lane] & used));
        }
        let [lowest, highest] = [smallest.wrapping_add(1), largest].map(|magnitude| (magnitude >> 24) as i32 - 127);
        match (largest, lowest, highest) {
            (0, ..) => Self::EMPTY,
            (.., 128) => Self::UNBOUNDED,
            (_, -127, _) => Self { finest: FINEST, highest },
            _ => Self { finest: lowest - fraction_bits, highest },
        }
    }
}
