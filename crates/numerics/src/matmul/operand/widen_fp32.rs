//! The high and the low part of an fp32, which is wider than the array's multipliers.

use super::exponent_range::ExponentRange;
use crate::matmul::Elements;
use crate::subnormal::{LOWEST, in_f64};
use crate::{Row, Simd, canonical};

/// The bits of an fp32 that form its high part.
pub(super) const HIGH_BITS: u32 = !0xfff;
pub(super) const F32_FRACTION_BITS: i32 = 23;
/// The bits that either part has after its leading one. No other operand has more.
pub(crate) const PART_FRACTION_BITS: i32 = 11;
const INFINITY: u32 = f32::INFINITY.to_bits();

/// Fills the first of `rows` with one part of each element, and gives the exponent range of their first `lanes`.
pub(super) fn widen(simd: Simd, is_low: bool, from: Elements, rows: &mut [Row], lanes: usize) -> ExponentRange {
    let words = from.offsets.iter().map(|&offset| &from.memory[offset as usize / Row::WORD]);
    simd.run(
        #[inline(always)]
        || {
            let fraction_bits = if is_low { F32_FRACTION_BITS } else { PART_FRACTION_BITS };
            let range = ExponentRange::of(words.clone(), lanes, fraction_bits);
            macro_rules! each {
                (|$words:ident| $row:expr) => {
                    for (row, &$words) in rows.iter_mut().zip(words) {
                        *row = $row;
                    }
                };
            }
            if !is_low {
                each!(|words| Row::from_fn(|lane| canonical(words.floats()[lane]) & HIGH_BITS));
            } else if range.finest >= LOWEST && !range.has_specials {
                each!(|words| Row::from_fn(|lane| {
                    (words.floats()[lane] - f32::from_bits(words.0[lane] & HIGH_BITS)).to_bits()
                }));
            } else {
                each!(|words| {
                    let finite = Row::from_fn(|lane| if !words.0[lane] & INFINITY == 0 { 0 } else { words.0[lane] });
                    in_f64(&finite, &Row::from_fn(|lane| finite.0[lane] & HIGH_BITS), |whole, high| whole - high)
                });
            }
            range
        },
    )
}
