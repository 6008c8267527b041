//! fp32 arithmetic that stays quick on subnormals.
//!
//! An Intel processor takes some 200 times as long over a multiplication that has a subnormal operand or result. It
//! converts them to and from f64 at full speed, so rows with tiny values are computed in f64, to the same bits.

use std::hint::black_box;

use crate::vector::{Kernel, Vector, dispatch};
use crate::{Row, Simd};

/// The least exponent of a normal fp32.
pub(crate) const LOWEST: i32 = f32::MIN_EXP - 1;
/// The largest exponent of a finite one.
pub(crate) const HIGHEST: i32 = f32::MAX_EXP - 1;
/// The exponent of its least subnormal.
pub(crate) const FINEST: i32 = -149;
/// No product of two values with at least this exponent is subnormal.
const TINY: i32 = LOWEST / 2;
const SIGN: u32 = 1 << 31;

/// Whether some lane of some row is not zero and has less than this exponent, which is a normal one.
#[inline(always)]
fn has_below<V: Vector, const PARTS: usize, const N: usize>(rows: [&Row; N], exponent: i32) -> bool {
    let mut least = V::splat(f32::from_bits(u32::MAX));
    for row in rows {
        for part in V::parts::<PARTS>(row) {
            [least, _] = part.min_max_32bit(least, least);
        }
    }
    least.below((((exponent + HIGHEST) as u32) << 24) - 1) != 0
}

/// Whether a product with one of these rows may meet or yield a subnormal.
#[inline(always)]
pub(crate) fn has_tiny<V: Vector, const PARTS: usize, const N: usize>(rows: [&Row; N]) -> bool {
    has_below::<V, PARTS, N>(rows, TINY)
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

/// Multiplies rows by `2^exponent`, and rounds once.
pub(crate) fn scale(simd: Simd, rows: &mut [Row], exponent: i32) {
    if exponent != 0 {
        dispatch(simd, Scale { rows, exponent });
    }
}

struct Scale<'a> {
    rows: &'a mut [Row],
    exponent: i32,
}

impl Kernel for Scale<'_> {
    #[inline(always)]
    fn run<V: Vector, const PARTS: usize, const TILE: usize, const PACKED_TILE: usize>(self) {
        let Self { rows, exponent } = self;
        let (factor, is_normal) = (power_of_two(exponent), (LOWEST..=HIGHEST).contains(&exponent));
        if (LOWEST - FINEST..=HIGHEST).contains(&exponent) {
            // All results are normal, so a subnormal can be converted as the integer that its bits are.
            let factors = [exponent, exponent + FINEST].map(|it| f32::from_bits(((it + HIGHEST) as u32) << 23));
            for word in bytemuck::cast_slice_mut::<Row, u32>(rows) {
                let magnitude = (*word & !SIGN) as i32;
                let is_subnormal = magnitude < f32::MIN_POSITIVE.to_bits() as i32;
                let value = if is_subnormal { (magnitude as f32).to_bits() | *word & SIGN } else { *word };
                *word = (f32::from_bits(value) * if is_subnormal { factors[1] } else { factors[0] }).to_bits();
            }
            return;
        }
        let narrow = V::splat(factor as f32);
        for row in rows {
            if is_normal && !has_below::<V, PARTS, 1>([row], LOWEST - exponent.min(0)) {
                for part in bytemuck::cast_mut::<_, [V; PARTS]>(row) {
                    *part = part.mul(narrow);
                }
            } else {
                for value in row.floats_mut() {
                    *value = (f64::from(*value) * factor) as f32;
                }
            }
        }
    }
}
