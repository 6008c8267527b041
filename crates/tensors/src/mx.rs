//! The types of microscaling (MX) tensors. To the chip they are plain words and bytes, so none is a `Format`.

use hadal_numerics::Format;

use crate::Element;

/// The type of an MX tensor. In an `x4` type each element is four values, the first in its lowest bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum MxType {
    E4m3FnX4,
    E5m2X4,
    E2m1X4,
    /// A scale: the byte `b` stands for 2^(`b` - 127), and 255 for NaN.
    E8m0,
}

impl MxType {
    /// Every type.
    pub const ALL: [Self; 4] = [Self::E4m3FnX4, Self::E5m2X4, Self::E2m1X4, Self::E8m0];

    /// Its name in NKI and in a NEFF.
    pub const fn name(self) -> &'static str {
        match self {
            Self::E4m3FnX4 => "float8_e4m3fn_x4",
            Self::E5m2X4 => "float8_e5m2_x4",
            Self::E2m1X4 => "float4_e2m1fn_x4",
            Self::E8m0 => "float8_e8m0fnu",
        }
    }

    /// The type with this [`name`](Self::name).
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|it| it.name() == name)
    }

    /// The unsigned integer that holds one element.
    pub const fn storage(self) -> Format {
        match self {
            Self::E4m3FnX4 | Self::E5m2X4 => Format::U32,
            Self::E2m1X4 => Format::U16,
            Self::E8m0 => Format::U8,
        }
    }

    /// The type of its values, and how many an element holds.
    pub(crate) const fn values(self) -> (Element, usize) {
        match self {
            Self::E4m3FnX4 => (Element::Chip(Format::E4m3Fn), 4),
            Self::E5m2X4 => (Element::Chip(Format::E5m2), 4),
            Self::E2m1X4 => (Element::Chip(Format::E2m1), 4),
            Self::E8m0 => (Element::Mx(self), 1),
        }
    }
}

const SCALE_BIAS: i32 = 127;

pub(crate) fn decode_scale(code: u8) -> f64 {
    if code == u8::MAX { f64::NAN } else { f64::from_bits(((i32::from(code) - SCALE_BIAS + 1023) as u64) << 52) }
}

/// Only a power of two in range has a code: rounding a scale would change every value of its block.
pub(crate) fn encode_scale(value: f64) -> Option<u8> {
    let code = u8::try_from((value.to_bits() >> 52) as i32 - 1023 + SCALE_BIAS).ok();
    if value.is_nan() { Some(u8::MAX) } else { code.filter(|&code| decode_scale(code) == value) }
}

/// From two 4-bit codes in each byte to one.
pub(crate) fn split_nibbles(packed: &[u8]) -> Vec<u8> {
    packed.iter().flat_map(|byte| [byte & 0xf, byte >> 4]).collect()
}

pub(crate) fn join_nibbles(codes: &[u8]) -> Vec<u8> {
    codes.as_chunks().0.iter().map(|[low, high]| low & 0xf | high << 4).collect()
}
