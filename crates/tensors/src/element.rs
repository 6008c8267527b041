//! The types that a caller's array may have, and their names in each kind of file.

use std::fmt;

use hadal_numerics::{Format, Overflow};
use safetensors::Dtype;

/// The type of an array's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Element {
    /// A format that the chip has too.
    Chip(Format),
    /// `float64`.
    F64,
    /// A truth value in a byte.
    Bool,
    /// NumPy's `V1`: the code of whichever one-byte type is declared.
    Byte,
}

/// Each type with its code in NumPy and in safetensors. For a code that several share, the first is the one read.
const NAMES: [(Element, &str, Option<Dtype>); 20] = {
    use Element::*;
    [
        (Bool, "b1", Some(Dtype::BOOL)),
        (Byte, "V1", None),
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
    ]
};

impl Element {
    /// The size of one element.
    pub fn bytes(self) -> usize {
        match self {
            Self::Chip(format) => format.bytes(),
            Self::F64 => 8,
            Self::Bool | Self::Byte => 1,
        }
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

    /// The value of an element's little-endian bytes.
    #[inline]
    pub(crate) fn value(self, bytes: &[u8]) -> Value {
        let code = bytes.iter().rev().fold(0, |code, &byte| code << 8 | u64::from(byte));
        match self {
            Self::Chip(format) if format.is_integer() => Value::Integer(format.integer(code)),
            Self::Chip(format) => Value::Float(format.decode(code).into()),
            Self::F64 => Value::Float(f64::from_bits(code)),
            Self::Bool => Value::Integer((code != 0).into()),
            Self::Byte => Value::Integer(code.into()),
        }
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Chip(format) => format.name(),
            Self::F64 => "float64",
            Self::Bool => "bool",
            Self::Byte => "V1",
        })
    }
}

/// An element of any type, exactly.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Value {
    Integer(i128),
    Float(f64),
}

impl Value {
    #[inline]
    pub fn float(self) -> f64 {
        match self {
            Self::Integer(integer) => integer as f64,
            Self::Float(float) => float,
        }
    }

    /// The nearest code of a float format, or the exact code of an integer one if it has that.
    #[inline]
    pub fn encode(self, format: Format) -> Option<u64> {
        if !format.is_integer() {
            return Some(format.encode(self.float(), Overflow::Infinity));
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
        match self {
            Self::Integer(integer) => write!(f, "{integer}"),
            Self::Float(float) => write!(f, "{float:?}"),
        }
    }
}
