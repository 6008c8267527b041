//! The number formats, and their conversions one value at a time.

use std::fmt;

use crate::minifloat::Minifloat;

/// A number format of the chip.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Format {
    U8,
    I8,
    U16,
    I16,
    U32,
    I32,
    U64,
    I64,
    Bf16,
    F16,
    F32,
    /// Stored and read as fp32; written with its lowest 12 bits rounded away.
    Tf32,
    E3m4,
    /// With infinities, and 240 as its largest value.
    E4m3,
    /// The OCP variant: no infinity, and 448 as its largest value.
    E4m3Fn,
    E5m2,
    E2m1,
}

/// What becomes of a value too large for an 8-bit float. Wider floats always overflow to infinity.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Overflow {
    /// Infinity, or NaN in a format without it.
    #[default]
    Infinity,
    /// The largest finite value.
    Saturate,
}

pub(crate) const TF32_SHIFT: u32 = 12;

impl Format {
    /// Every format.
    pub const ALL: [Self; 17] = {
        use Format::*;
        [U8, I8, U16, I16, U32, I32, U64, I64, Bf16, F16, F32, Tf32, E3m4, E4m3, E4m3Fn, E5m2, E2m1]
    };

    /// The width of one value.
    pub const fn bits(self) -> u32 {
        match self {
            Self::E2m1 => 4,
            Self::U8 | Self::I8 | Self::E3m4 | Self::E4m3 | Self::E4m3Fn | Self::E5m2 => 8,
            Self::U16 | Self::I16 | Self::Bf16 | Self::F16 => 16,
            Self::U32 | Self::I32 | Self::F32 | Self::Tf32 => 32,
            Self::U64 | Self::I64 => 64,
        }
    }

    /// The bytes that one value takes on its own.
    pub const fn bytes(self) -> usize {
        self.bits().div_ceil(8) as usize
    }

    /// Whether this is an integer type.
    pub const fn is_integer(self) -> bool {
        self.is_signed_integer() || matches!(self, Self::U8 | Self::U16 | Self::U32 | Self::U64)
    }

    /// Whether this is a two's complement type.
    pub const fn is_signed_integer(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// The name under which NumPy and `ml_dtypes` know the format, where they do.
    pub const fn name(self) -> &'static str {
        match self {
            Self::U8 => "uint8",
            Self::I8 => "int8",
            Self::U16 => "uint16",
            Self::I16 => "int16",
            Self::U32 => "uint32",
            Self::I32 => "int32",
            Self::U64 => "uint64",
            Self::I64 => "int64",
            Self::Bf16 => "bfloat16",
            Self::F16 => "float16",
            Self::F32 => "float32",
            Self::Tf32 => "float32r",
            Self::E3m4 => "float8_e3m4",
            Self::E4m3 => "float8_e4m3",
            Self::E4m3Fn => "float8_e4m3fn",
            Self::E5m2 => "float8_e5m2",
            Self::E2m1 => "float4_e2m1fn",
        }
    }

    /// The format with this [`name`](Self::name), or with this name in a NEFF's JSON.
    pub fn from_name(name: &str) -> Option<Self> {
        match name {
            "float8e3" => Some(Self::E3m4),
            "float8e4" => Some(Self::E4m3),
            "float8e5" => Some(Self::E5m2),
            _ => Self::ALL.into_iter().find(|format| format.name() == name),
        }
    }

    pub(crate) const fn minifloat(self) -> Option<Minifloat> {
        Some(match self {
            Self::Bf16 => Minifloat::BF16,
            Self::F16 => Minifloat::F16,
            Self::Tf32 => Minifloat::TF32,
            Self::E3m4 => Minifloat::E3M4,
            Self::E4m3 => Minifloat::E4M3,
            Self::E4m3Fn => Minifloat::E4M3_FN,
            Self::E5m2 => Minifloat::E5M2,
            Self::E2m1 => Minifloat::E2M1,
            _ => return None,
        })
    }

    /// The integer in the low bits of `code`, extended by this format's signedness.
    pub const fn integer(self, code: u64) -> i128 {
        let unused = 64 - self.bits();
        if self.is_signed_integer() {
            ((code << unused) as i64 >> unused) as i128
        } else {
            (code << unused >> unused) as i128
        }
    }

    /// The value of the low bits of `code`, as an engine sees it: wide integers round to fp32.
    pub fn decode(self, code: u64) -> f32 {
        match (self, self.minifloat()) {
            (Self::F32 | Self::Tf32, _) => f32::from_bits(code as u32),
            (Self::Bf16, _) => f32::from_bits((code as u32) << 16),
            (_, Some(minifloat)) => minifloat.decode(code as u32),
            (_, None) => self.integer(code) as f32,
        }
    }

    /// The code nearest to `value`, ties to even. Integers saturate, and take a NaN as an infinity of its sign.
    pub fn encode(self, value: f64, overflow: Overflow) -> u64 {
        self.encode_rounding(value, overflow, f64::round_ties_even)
    }

    /// As [`encode`](Self::encode), but a narrow float rounds away from zero with a probability equal to the
    /// discarded fraction, given uniformly random `noise`.
    pub fn encode_stochastic(self, value: f32, overflow: Overflow, noise: u32) -> u64 {
        // 24 bits, so that the sum is exact.
        let fraction = f64::from(noise >> 8) / f64::from(1 << 24);
        self.encode_rounding(widen_keeping_sign(value), overflow, |units| (units + fraction).floor())
    }

    /// [`encode`](Self::encode) of an fp32 value, whose bits fp32 itself keeps.
    pub fn encode_f32(self, value: f32, overflow: Overflow) -> u64 {
        if self == Self::F32 { value.to_bits().into() } else { self.encode(widen_keeping_sign(value), overflow) }
    }

    fn encode_rounding(self, value: f64, overflow: Overflow, round: impl FnOnce(f64) -> f64) -> u64 {
        let overflow = if self.bits() > 8 { Overflow::Infinity } else { overflow };
        match (self, self.minifloat()) {
            (Self::F32, _) => crate::canonical(value as f32).into(),
            (Self::Tf32, Some(tf32)) => u64::from(tf32.encode(value, overflow, round)) << TF32_SHIFT,
            (_, Some(minifloat)) => minifloat.encode(value, overflow, round).into(),
            (_, None) => {
                let mask = u64::MAX >> (64 - self.bits());
                let highest = i128::from(mask >> u32::from(self.is_signed_integer()));
                let value = if value.is_nan() { f64::INFINITY.copysign(value) } else { value };
                (value.round_ties_even() as i128).clamp(highest - i128::from(mask), highest) as u64 & mask
            }
        }
    }
}

/// Rust does not promise that a cast keeps the sign of a NaN.
fn widen_keeping_sign(value: f32) -> f64 {
    f64::from(value).copysign(if value.is_sign_negative() { -1.0 } else { 1.0 })
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
