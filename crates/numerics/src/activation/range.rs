//! The functions that hold only on a range of inputs, and how Hadal's own tables stay accurate over all of it.

use std::f32::consts::{FRAC_PI_2, PI};
use std::f64::consts::LN_2;
use std::fmt;

use super::catalogue::CATALOGUE;
use super::function::SIGN;

/// The inputs for which AWS documents a function as valid. Beyond them, the chip's results can be far off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValidRange {
    /// Positive inputs between these two powers of two.
    Positive(i32, i32),
    /// Inputs of either sign, with magnitudes between these two powers of two.
    EitherSign(i32, i32),
    /// From -π to π.
    Pi,
    /// From -π/2 to π/2.
    HalfPi,
}

impl ValidRange {
    /// The range of the function with this id, unless every input is valid.
    pub fn of(id: u8) -> Option<Self> {
        CATALOGUE.iter().find(|definition| definition.id == id)?.valid
    }

    /// Whether an input, after its scale and bias, is valid. So are zeros, infinities and NaNs, since a table has
    /// results of their own for them.
    pub fn contains(self, input: f32) -> bool {
        let power = |exponent: i32| f32::from_bits(((127 + exponent) as u32) << 23);
        let is_special = input == 0.0 || !input.is_finite();
        is_special
            || match self {
                Self::Positive(least, most) => (power(least)..=power(most)).contains(&input),
                Self::EitherSign(least, most) => (power(least)..=power(most)).contains(&input.abs()),
                Self::Pi => input.abs() <= PI,
                Self::HalfPi => input.abs() <= FRAC_PI_2,
            }
    }
}

impl fmt::Display for ValidRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Positive(least, most) => write!(f, "2^{least} to 2^{most}"),
            Self::EitherSign(least, most) => write!(f, "2^{least} to 2^{most} in magnitude"),
            Self::Pi => f.write_str("-π to π"),
            Self::HalfPi => f.write_str("-π/2 to π/2"),
        }
    }
}

/// Range reduction: how `f(m * 4^k)` follows from `f(m)`. Far from 1 the coefficients of a cubic overflow or underflow
/// in fp32, so no number of buckets would be accurate there.
#[derive(Clone, Copy, Debug)]
pub(super) enum Reduction {
    /// It is `f(m) * 2^(k * this)`.
    Power(i32),
    /// It is `f(m) + k * ln(4)`.
    Logarithm,
}

impl Reduction {
    /// Inputs from 2 to the negative of this power, up to 2 to this power, have fine buckets and need no reduction.
    pub fn fine_exponents(self) -> i32 {
        match self {
            Self::Power(_) => 24,
            // It spends more of its buckets beside its root.
            Self::Logarithm => 16,
        }
    }

    /// Whether an input is a normal number beyond the fine buckets.
    #[inline(always)]
    pub fn applies_to(self, input: u32) -> bool {
        let (exponent, fine) = (input >> 23 & 0xff, self.fine_exponents() as u32);
        (exponent.wrapping_sub(1) < 254) & (exponent.wrapping_sub(127 - fine) >= 2 * fine)
    }

    /// The result for such an input, from that of `table` for one whose magnitude is from 1 to 4.
    pub fn evaluate(self, input: u32, table: impl FnOnce(u32) -> u32) -> f32 {
        let fours = (((input & !SIGN) >> 23) as i32 - 127) >> 1;
        let reduced = f64::from(f32::from_bits(table(input.wrapping_add_signed(-(fours << 24)))));
        (match self {
            Self::Power(power) => libm::scalbn(reduced, fours * power),
            Self::Logarithm => reduced + f64::from(2 * fours) * LN_2,
        }) as f32
    }
}
