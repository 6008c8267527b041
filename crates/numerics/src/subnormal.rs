//! fp32 arithmetic that stays quick on subnormals.
//!
//! An Intel processor takes some 200 times as long over a multiplication that has a subnormal operand or result. It
//! converts them to and from f64 at full speed, so rows with tiny values are computed in f64, to the same bits.

use std::hint::black_box;

use crate::{Row, Simd};

/// The least exponent of a normal fp32.
pub(crate) const LOWEST: i32 = f32::MIN_EXP - 1;
/// The largest exponent of a finite one.
pub(crate) const HIGHEST: i32 = f32::MAX_EXP - 1;
/// No product of two values with at least this exponent is subnormal.
const TINY: i32 = LOWEST / 2;

/// Whether some lane is not zero and has less than this exponent, which is at least [`LOWEST`].
#[inline(always)]
fn has_below(row: &Row, exponent: i32) -> bool {
    // Doubling drops the sign, and subtracting 1 sends zero to the far end.
    let limit = (((exponent.min(HIGHEST) + HIGHEST) as u32) << 24) - 1;
    let mut any = false;
    for word in row.0 {
        any |= (word << 1).wrapping_sub(1) < limit;
    }
    any
}

/// Whether a product with this row may meet or yield a subnormal.
#[inline(always)]
pub(crate) fn has_tiny(row: &Row) -> bool {
    has_below(row, TINY)
}

/// Applies an addition, a multiplication or a division in f64, which has so many bits that rounding twice does no harm.
#[inline(always)]
pub(crate) fn in_f64(a: &Row, b: &Row, operation: impl Fn(f64, f64) -> f64) -> Row {
    // The compiler knows that too, and would go back to fp32.
    let one = black_box(1.0);
    Row::from_fn(
        #[inline(always)]
        |lane| (operation(f64::from(a.floats()[lane]) * one, b.floats()[lane].into()) as f32).to_bits(),
    )
}

/// `a * b + c`, rounded once.
#[inline(always)]
pub(crate) fn mul_add(a: f32, b: f32, c: f32) -> f32 {
    let (product, addend) = (f64::from(a) * f64::from(b), f64::from(c));
    let sum = product + addend;
    // Knuth's two-sum gives the error. An inexact sum is then rounded to odd, which keeps it off fp32's ties.
    let share = sum - product;
    let error = (product - (sum - share)) + (addend - share);
    let odd = sum.to_bits().wrapping_sub((sum.to_bits() ^ error.to_bits()) >> 63) | 1;
    (if error.abs() > 0.0 { f64::from_bits(odd) } else { sum }) as f32
}

/// `2^exponent`, for one that is normal in f64.
#[inline(always)]
pub(crate) fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// Multiplies a row by `2^exponent`, and rounds once.
#[inline(always)]
pub(crate) fn scale(row: &mut Row, exponent: i32) {
    let factor = power_of_two(exponent);
    if (LOWEST..=HIGHEST).contains(&exponent) && !has_below(row, LOWEST - exponent.min(0)) {
        let factor = factor as f32;
        for value in row.floats_mut() {
            *value *= factor;
        }
    } else {
        for value in row.floats_mut() {
            *value = (f64::from(*value) * factor) as f32;
        }
    }
}

/// The same for each of some rows.
pub(crate) fn scale_rows(simd: Simd, rows: &mut [Row], exponent: i32) {
    if exponent != 0 {
        simd.run(
            #[inline(always)]
            || {
                for row in rows {
                    scale(row, exponent);
                }
            },
        );
    }
}
