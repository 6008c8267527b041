//! Binary floating-point formats narrower than fp32, each described by its widths and its special values.

use crate::subnormal::power_of_two;
use crate::{CANONICAL_NAN, Overflow};

const FRACTION: u32 = f32::MANTISSA_DIGITS - 1;
const BIAS: u32 = 127;
const INFINITY: u32 = 0x7f80_0000;

/// Codes are magnitudes: the sign bit is left out.
#[derive(Clone, Copy)]
pub(crate) struct Minifloat {
    exponent_bits: u32,
    fraction_bits: u32,
    largest: u32,
    has_infinity: bool,
    nan: Option<u32>,
}

impl Minifloat {
    pub const BF16: Self = Self::ieee(8, 7);
    pub const F16: Self = Self::ieee(5, 10);
    /// In the top 20 bits of an fp32.
    pub const TF32: Self = Self::ieee(8, 11);
    pub const E5M2: Self = Self::ieee(5, 2);
    pub const E4M3: Self = Self::ieee(4, 3);
    pub const E3M4: Self = Self::ieee(3, 4);
    pub const E4M3_FN: Self = Self { largest: 0x7e, has_infinity: false, nan: Some(0x7f), ..Self::E4M3 };
    pub const E2M1: Self = Self { largest: 7, has_infinity: false, nan: None, ..Self::ieee(2, 1) };

    const fn ieee(exponent_bits: u32, fraction_bits: u32) -> Self {
        let infinity = ((1 << exponent_bits) - 1) << fraction_bits;
        let nan = Some(infinity | 1 << (fraction_bits - 1));
        Self { exponent_bits, fraction_bits, largest: infinity - 1, has_infinity: true, nan }
    }

    #[inline(always)]
    fn sign_bit(self) -> u32 {
        self.exponent_bits + self.fraction_bits
    }

    #[inline(always)]
    fn bias(self) -> u32 {
        (1 << (self.exponent_bits - 1)) - 1
    }

    #[inline(always)]
    fn overflow_code(self, overflow: Overflow) -> u32 {
        // The code after the largest is infinity, or NaN where there is none.
        self.largest + u32::from(overflow == Overflow::Infinity && self.nan.is_some())
    }

    /// The value of a code, by the format's definition.
    pub fn decode(self, code: u32) -> f32 {
        let magnitude = code & ((1 << self.sign_bit()) - 1);
        let (exponent, fraction) = (magnitude >> self.fraction_bits, magnitude & ((1 << self.fraction_bits) - 1));
        let value = if magnitude <= self.largest {
            let significand = fraction | u32::from(exponent != 0) << self.fraction_bits;
            let scale = exponent.max(1) as i32 - (self.bias() + self.fraction_bits) as i32;
            ((f64::from(significand) * power_of_two(scale)) as f32).to_bits()
        } else if self.has_infinity && fraction == 0 {
            INFINITY
        } else {
            CANONICAL_NAN
        };
        f32::from_bits(value | (code >> self.sign_bit() & 1) << 31)
    }

    /// The code of `value`, by the format's definition. `round` takes a magnitude, in units of the last place, to a
    /// whole number of them.
    pub fn encode(self, value: f64, overflow: Overflow, round: impl FnOnce(f64) -> f64) -> u32 {
        if value.is_nan() {
            return self.nan.unwrap_or(0);
        }
        let lowest = 1 - self.bias() as i32;
        let exponent = ((value.abs().to_bits() >> 52) as i32 - 1023).clamp(lowest, self.bias() as i32 + 2);
        let units = round(value.abs() * power_of_two(self.fraction_bits as i32 - exponent)) as u32;
        let magnitude = units.saturating_add(((exponent - lowest) as u32) << self.fraction_bits);
        magnitude.min(self.overflow_code(overflow)) | u32::from(value.is_sign_negative()) << self.sign_bit()
    }

    /// [`Self::decode`] without branches, to fp32 bits. Needs fewer exponent bits than fp32 has.
    #[inline(always)]
    pub fn widen(self, code: u32) -> u32 {
        let magnitude = code & ((1 << self.sign_bit()) - 1);
        let normal = (magnitude << (FRACTION - self.fraction_bits)) + ((BIAS - self.bias()) << FRACTION);
        let last_place = f32::from_bits((BIAS + 1 - self.bias() - self.fraction_bits) << FRACTION);
        let subnormal = (magnitude as i32 as f32 * last_place).to_bits();
        let special = if self.has_infinity && magnitude == self.largest + 1 { INFINITY } else { CANONICAL_NAN };
        let finite = if (magnitude as i32) < 1 << self.fraction_bits { subnormal } else { normal };
        (if magnitude as i32 > self.largest as i32 { special } else { finite }) | (code >> self.sign_bit()) << 31
    }

    /// [`Self::widen`] of an 8-bit code in the top byte of a word, in half the operations. It is right only if the
    /// second result, which grows with the magnitude, is not [special](Self::is_special).
    #[inline(always)]
    pub fn widen_finite(self, word: u32) -> (u32, u32) {
        let magnitude = word >> (8 - self.exponent_bits) & 0x7f << (FRACTION - self.fraction_bits);
        let normal = f32::from_bits(magnitude + ((BIAS - self.bias()) << FRACTION));
        // Below the smallest normal number the line is twice as steep, and so the lower of the two.
        let subnormal = normal + normal - f32::from_bits((BIAS + 1 - self.bias()) << FRACTION);
        ((if subnormal < normal { subnormal } else { normal }).to_bits() | word & 1 << 31, magnitude)
    }

    #[inline(always)]
    pub fn is_special(self, magnitude: u32) -> bool {
        magnitude >> (FRACTION - self.fraction_bits) > self.largest
    }

    /// An 8-bit format as part of fp16: how far its exponent lies below the top of fp16's, the factor from that
    /// fp16 value to its own, and the fp16 code of its largest value.
    #[inline(always)]
    pub fn within_half(self) -> (u32, f32, u16) {
        let largest = self.largest << (Self::F16.fraction_bits - self.fraction_bits);
        (Self::F16.exponent_bits - self.exponent_bits, (1 << (Self::F16.bias() - self.bias())) as f32, largest as u16)
    }

    /// The exponents of its least value and of its largest.
    #[inline(always)]
    pub fn exponents(self) -> [i32; 2] {
        [1 - self.fraction_bits as i32, (self.largest >> self.fraction_bits) as i32].map(|it| it - self.bias() as i32)
    }

    /// [`Self::encode`] to nearest even without branches, from fp32 bits.
    #[inline(always)]
    pub fn narrow(self, bits: u32, overflow: Overflow) -> u32 {
        let (magnitude, dropped, rebias) = (bits & !(1 << 31), FRACTION - self.fraction_bits, BIAS - self.bias());
        let rounded = magnitude + (1 << (dropped - 1)) - 1 + (magnitude >> dropped & 1);
        let mut code = (rounded >> dropped).wrapping_sub(rebias << self.fraction_bits);
        if rebias != 0 {
            // Adding a number whose last place is the format's smallest makes the host round to a subnormal.
            let magic = (rebias + dropped + 1) << FRACTION;
            let subnormal = (f32::from_bits(magnitude) + f32::from_bits(magic)).to_bits().wrapping_sub(magic);
            let is_subnormal = (magnitude as i32) < ((rebias + 1) << FRACTION) as i32;
            code = (if is_subnormal { subnormal } else { code }).min(self.overflow_code(overflow));
        }
        let signed = code | bits >> 31 << self.sign_bit();
        if magnitude as i32 > INFINITY as i32 { self.nan.unwrap_or(0) } else { signed }
    }
}
