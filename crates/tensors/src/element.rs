//! The types that a caller's array may have, and their names in each kind of file.

use std::borrow::Cow;
use std::fmt;

use hadal_numerics::{Format, Overflow};
use safetensors::Dtype;

use crate::{MxType, mx};

/// The type of an array's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Element {
    /// A format that the chip has too.
    Chip(Format),
    /// Packed values or a scale of an MX tensor.
    Mx(MxType),
    /// `float64`.
    F64,
    /// A truth value in a byte.
    Bool,
    /// The `F4` of safetensors: e2m1, two to a byte.
    F4,
    /// NumPy's `V1`, `V2` or `V4`: this many bytes, of the declared type. Otherwise `V2` is bfloat16.
    Raw(usize),
    /// `<V1`, as which NumPy saves every one-byte type of `ml_dtypes` but e5m2.
    Unnamed,
}

/// Each type with its code in NumPy and in safetensors. For a code that several share, the first is the one read.
const NAMES: [(Element, &str, Option<Dtype>); 27] = {
    use Element::*;
    [
        (Bool, "b1", Some(Dtype::BOOL)),
        (Raw(1), "V1", None),
        (Raw(2), "V2", None),
        (Raw(4), "V4", None),
        (F4, "V1", Some(Dtype::F4)),
        (F64, "f8", Some(Dtype::F64)),
        (Chip(Format::F32), "f4", Some(Dtype::F32)),
        (Chip(Format::Tf32), "f4", Some(Dtype::F32)),
        (Chip(Format::F16), "f2", Some(Dtype::F16)),
        (Chip(Format::Bf16), "V2", Some(Dtype::BF16)),
        (Chip(Format::E5m2), "V1", Some(Dtype::F8_E5M2)),
        (Chip(Format::E4m3Fn), "V1", Some(Dtype::F8_E4M3)),
        (Chip(Format::E4m3), "V1", None),
        (Chip(Format::E3m4), "V1", None),
        (Chip(Format::E2m1), "V1", None),
        (Chip(Format::U8), "u1", Some(Dtype::U8)),
        (Chip(Format::I8), "i1", Some(Dtype::I8)),
        (Chip(Format::U16), "u2", Some(Dtype::U16)),
        (Chip(Format::I16), "i2", Some(Dtype::I16)),
        (Chip(Format::U32), "u4", Some(Dtype::U32)),
        (Chip(Format::I32), "i4", Some(Dtype::I32)),
        (Chip(Format::U64), "u8", Some(Dtype::U64)),
        (Chip(Format::I64), "i8", Some(Dtype::I64)),
        (Mx(MxType::E8m0), "V1", Some(Dtype::F8_E8M0)),
        (Mx(MxType::E4m3FnX4), "u4", None),
        (Mx(MxType::E5m2X4), "u4", None),
        (Mx(MxType::E2m1X4), "u2", None),
    ]
};

impl Element {
    /// The type that has this name in NumPy, `ml_dtypes`, NKI or a NEFF, among those that a program can declare.
    pub fn from_name(name: &str) -> Option<Self> {
        Format::from_name(name).map(Self::Chip).or_else(|| MxType::from_name(name).map(Self::Mx))
    }

    /// The bytes that one element takes on its own.
    pub fn bytes(self) -> usize {
        match self {
            Self::Chip(format) => format.bytes(),
            Self::Mx(mx) => mx.storage().bytes(),
            Self::Raw(bytes) => bytes,
            Self::F64 => 8,
            Self::Bool | Self::F4 | Self::Unnamed => 1,
        }
    }

    /// The room that one element takes in an array.
    pub(crate) fn bits(self) -> usize {
        if self == Self::F4 { 4 } else { 8 * self.bytes() }
    }

    pub(crate) fn is_integer(self) -> bool {
        matches!(self, Self::Chip(format) if format.is_integer())
    }

    /// The type of its values, and how many an element holds.
    pub(crate) fn values(self) -> (Self, usize) {
        match self {
            Self::Mx(mx) => mx.values(),
            Self::F4 => (Self::Chip(Format::E2m1), 1),
            _ => (self, 1),
        }
    }

    /// An array's [values](Self::values), each in whole bytes.
    pub(crate) fn unpack(self, bytes: &[u8]) -> Cow<'_, [u8]> {
        if matches!(self, Self::F4 | Self::Mx(MxType::E2m1X4)) { mx::split_nibbles(bytes).into() } else { bytes.into() }
    }

    /// From a kind and a size, such as `f4`.
    pub(crate) fn from_numpy(code: &str) -> Option<Self> {
        if code == "f1" {
            return Some(Self::Chip(Format::E5m2));
        }
        NAMES.iter().find(|names| names.1 == code).map(|names| names.0)
    }

    pub(crate) fn numpy(self) -> &'static str {
        NAMES.iter().find(|names| names.0 == self).map_or("V1", |names| names.1)
    }

    pub(crate) fn from_safetensors(dtype: Dtype) -> Option<Self> {
        NAMES.iter().find(|names| names.2 == Some(dtype)).map(|names| names.0)
    }

    pub(crate) fn safetensors(self) -> Option<Dtype> {
        NAMES.iter().find(|names| names.0 == self)?.2
    }

    /// The value at a position among [unpacked](Self::unpack) little-endian elements.
    #[inline]
    pub(crate) fn value(self, bytes: &[u8], position: usize) -> Value {
        let bytes = &bytes[position * self.bytes()..][..self.bytes()];
        let code = bytes.iter().rev().fold(0, |code, &byte| code << 8 | u64::from(byte));
        match self {
            Self::Chip(format) if format.is_integer() => Value::Integer(format.integer(code)),
            Self::Chip(format) => Value::Float(format.decode(code).into()),
            Self::Mx(MxType::E8m0) => Value::Float(mx::decode_scale(code as u8)),
            Self::F64 => Value::Float(f64::from_bits(code)),
            Self::Bool => Value::Integer((code != 0).into()),
            Self::Mx(_) | Self::F4 | Self::Raw(_) | Self::Unnamed => Value::Integer(code.into()),
        }
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Chip(format) => format.name(),
            Self::Mx(mx) => mx.name(),
            Self::F64 => "float64",
            Self::Bool => "bool",
            Self::F4 => "F4",
            Self::Raw(_) | Self::Unnamed => self.numpy(),
        })
    }
}

/// An element of any type, exactly.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Value {
    Integer(i128),
    Float(f64),
}

/// Halfway from e2m1's largest value to the next that it would have. It has no infinity to show an overflow by.
const E2M1_OVERFLOW: f64 = 7.0;

impl Value {
    #[inline]
    pub fn float(self) -> f64 {
        match self {
            Self::Integer(integer) => integer as f64,
            Self::Float(float) => float,
        }
    }

    /// The nearest code of a float type, or the exact code of any other; `None` if the type cannot hold the value.
    #[inline]
    pub fn encode(self, element: Element) -> Option<u64> {
        let (Element::Chip(format), float) = (element, self.float()) else {
            return mx::encode_scale(self.float()).map(u64::from);
        };
        if !format.is_integer() {
            let code = format.encode(float, Overflow::Infinity);
            let fits = match format.decode(code) {
                _ if format == Format::E2m1 => float.abs() < E2M1_OVERFLOW,
                held => held.is_finite() == float.is_finite() && held.is_nan() == float.is_nan(),
            };
            return fits.then_some(code);
        }
        let integer = match self {
            Self::Integer(integer) => integer,
            Self::Float(float) => (float.fract() == 0.0).then_some(float as i128)?,
        };
        (format.integer(integer as u64) == integer).then_some(integer as u64)
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Integer(integer) => write!(f, "{integer}"),
            // A value that came as an fp32 has the shorter digits of one.
            Self::Float(float) if f64::from(float as f32) == float => write!(f, "{:?}", float as f32),
            Self::Float(float) => write!(f, "{float:?}"),
        }
    }
}
