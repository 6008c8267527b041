//! The order of summation in integer arithmetic, which shares nothing with the kernels.

/// `significand * 2^exponent` with no limit on the exponent, or an infinity or NaN.
#[derive(Clone, Copy, Debug)]
pub enum Exact {
    Finite(i128, i32),
    Special(f32),
}

use Exact::{Finite, Special};

pub const ZERO: Exact = Finite(0, 0);

impl Exact {
    pub fn of(value: f32) -> Self {
        let (field, fraction) = ((value.to_bits() >> 23 & 0xff) as i32, i128::from(value.to_bits() & 0x7f_ffff));
        let magnitude = if field == 0 { fraction } else { fraction | 1 << 23 };
        if value.is_finite() { Finite(magnitude * value.signum() as i128, field.max(1) - 150) } else { Special(value) }
    }

    /// An E8M0 scale.
    pub fn scale(byte: u8) -> Self {
        if byte == 0xff { Special(f32::NAN) } else { Finite(1, i32::from(byte) - 127) }
    }

    /// All that matters of a value that meets an infinity.
    fn class(self) -> f32 {
        match self {
            Finite(significand, _) => significand.signum() as f32,
            Special(value) => value,
        }
    }

    pub fn times(self, other: Self) -> Self {
        match (self, other) {
            (Finite(a, i), Finite(b, j)) if a * b != 0 => {
                let zeros = (a * b).trailing_zeros();
                Finite((a * b) >> zeros, i + j + zeros as i32)
            }
            (Finite(..), Finite(..)) => ZERO,
            _ => Special(self.class() * other.class()),
        }
    }

    /// The sum of two values of at most `bits` bits, rounded to as many.
    pub fn plus(self, other: Self, bits: u32) -> Self {
        match (self, other) {
            (Finite(0, _), value) | (value, Finite(0, _)) => value,
            (Finite(_, i), Finite(_, j)) if i < j => other.plus(self, bits),
            (Finite(_, i), Finite(_, j)) if i - j > 80 => self,
            (Finite(a, i), Finite(b, j)) => {
                let sum = (a << (i - j)) + b;
                let dropped = (128 - sum.unsigned_abs().leading_zeros()).saturating_sub(bits);
                Finite(shift_to_even(sum, dropped), j + dropped as i32)
            }
            _ => Special(self.class() + other.class()),
        }
    }

    pub fn to_f32(self) -> f32 {
        match self {
            Finite(significand, exponent) => (significand as f64 * 2f64.powi(exponent)) as f32,
            Special(value) => value,
        }
    }
}

fn shift_to_even(value: i128, shift: u32) -> i128 {
    let (floor, twice_rest) = (value >> shift, (value & ((1 << shift) - 1)) * 2);
    floor + i128::from(twice_rest > 1 << shift || twice_rest == 1 << shift && floor & 1 == 1)
}

/// A cell's one, two or four products as a term.
pub fn term(products: &[Exact]) -> Exact {
    match products.split_at(products.len() / 2) {
        ([], [only]) => *only,
        (left, right) => term(left).plus(term(right), 11),
    }
}

/// The sum of up to 128 terms, in row order.
pub fn sum(terms: &[Exact], microscaled: bool) -> f32 {
    let mut level = vec![ZERO; if microscaled { 8 } else { 4 }];
    for (row, &term) in terms.iter().enumerate() {
        let chain = if microscaled { row / 32 * 2 + row / 8 % 2 } else { row / 32 };
        level[chain] = level[chain].plus(term, 24);
    }
    while level.len() > 1 {
        level = level.chunks(2).map(|pair| pair[0].plus(pair[1], 24)).collect();
    }
    level[0].to_f32()
}
