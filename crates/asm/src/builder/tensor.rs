//! The types and sizes of inputs and outputs.

use hadal_neff::Tensor;
use hadal_neff::limits::{AXES, VARIABLE_BYTES};
use hadal_numerics::Format;
use hadal_tensors::MxType;

use super::{Built, ensure};

/// The type of an input's or an output's elements. Either kind converts into it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TensorType {
    /// One of the chip's number formats.
    Plain(Format),
    /// Four values in each element, or an MX scale.
    Mx(MxType),
}

impl From<Format> for TensorType {
    fn from(format: Format) -> Self {
        Self::Plain(format)
    }
}

impl From<MxType> for TensorType {
    fn from(mx: MxType) -> Self {
        Self::Mx(mx)
    }
}

impl TensorType {
    /// The type with this short or NumPy name, given in lower case.
    pub fn named(name: &str) -> Option<Self> {
        crate::format_named(name).map(Self::Plain).or_else(|| MxType::from_name(name).map(Self::Mx))
    }

    /// Its name in a NEFF.
    pub fn name(self) -> &'static str {
        match self {
            Self::Plain(format) => format.name(),
            Self::Mx(mx) => mx.name(),
        }
    }

    /// Its name in assembly.
    pub(crate) fn short_name(self) -> &'static str {
        if let Self::Plain(format) = self { crate::language::number::short_name(format) } else { self.name() }
    }

    /// The format that holds one element.
    pub(crate) fn storage(self) -> Format {
        match self {
            Self::Plain(format) => format,
            Self::Mx(mx) => mx.storage(),
        }
    }

    /// A tensor as a NEFF declares it: plain 4-bit elements come in pairs, as bytes.
    pub(super) fn declared(mut self, name: &str, shape: &[u64], alias: Option<usize>) -> Tensor {
        let mut shape = shape.to_vec();
        if let Some(length) = shape.last_mut().filter(|_| self.storage().bits() == 4) {
            (*length, self) = (*length / 2, Format::U8.into());
        }
        Tensor { name: name.into(), dtype: self.name().into(), shape, alias }
    }
}

/// The bytes of a tensor, if a program can have one of this type and shape.
pub fn tensor_bytes(dtype: impl Into<TensorType>, shape: &[u64]) -> Built<u64> {
    let bits = dtype.into().storage().bits();
    ensure!(!shape.contains(&0), "an axis cannot have length 0");
    let bytes = shape.iter().fold(u64::from(bits), |bits, &length| bits.saturating_mul(length)).div_ceil(8);
    let within = bytes <= VARIABLE_BYTES && shape.len() <= AXES;
    ensure!(within, "a tensor is limited to {AXES} axes and {} GiB", VARIABLE_BYTES >> 30);
    let whole_bytes = bits >= 8 || shape.last().is_some_and(|length| length % 2 == 0);
    ensure!(whole_bytes, "the last axis of a 4-bit tensor must be even");
    Ok(bytes)
}
