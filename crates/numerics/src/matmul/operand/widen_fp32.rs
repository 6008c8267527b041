//! The high and the low part of an fp32, which is wider than the array's multipliers.

use super::exponent_range::ExponentRange;
use crate::matmul::Elements;
use crate::subnormal::{FINEST, LOWEST};
use crate::{Row, Simd, canonical};

/// The bits of an fp32 that form its high part.
pub(super) const HIGH_BITS: u32 = !0xfff;
pub(super) const F32_FRACTION_BITS: i32 = 23;
/// The bits that either part has after its leading one. No other operand has more.
pub(crate) const PART_FRACTION_BITS: i32 = 11;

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
                each!(|words| Row::from_fn(
                    #[inline(always)]
                    |lane| low_part(words.0[lane])
                ));
            }
            range
        },
    )
}

/// Of any value, and zero for one that is not finite. It uses no subtraction, whose subnormal results slow the host.
#[inline(always)]
fn low_part(bits: u32) -> u32 {
    let (places, field) = ((bits & !HIGH_BITS) as i32, (bits >> F32_FRACTION_BITS & 0xff) as i32);
    // The last place is this many binades above the least subnormal.
    let binades = field.max(1) - 1;
    let normal = (places as f32).to_bits() as i32 + ((binades + FINEST) << F32_FRACTION_BITS);
    let magnitude = if normal >= 1 << F32_FRACTION_BITS { normal } else { places.wrapping_shl(binades as u32) };
    if places == 0 || field == 0xff { 0 } else { magnitude as u32 | bits & 1 << 31 }
}
