//! From a caller's array to the tensor that a program declares.

use std::fmt;

use bytes::Bytes;
use hadal_numerics::Format;
use rayon::prelude::*;

use crate::error::error;
use crate::tensor::{coordinates, elements};
use crate::{Element, Error, Result, Tensor, TensorSpec, fortran};

/// Elements that one thread converts at a time.
const CHUNK: usize = 1 << 16;

/// How the bytes of a caller's array are to be read. They are contiguous.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Layout {
    /// The type of its elements.
    pub element: Element,
    /// Its axes.
    pub shape: Vec<usize>,
    /// Whether each element has its most significant byte first.
    pub big_endian: bool,
    /// Whether the first axis varies fastest.
    pub fortran_order: bool,
}

impl Layout {
    /// Little-endian and in C order.
    pub fn new(element: Element, shape: impl Into<Vec<usize>>) -> Self {
        Self { element, shape: shape.into(), big_endian: false, fortran_order: false }
    }

    /// In C order, with the type that NumPy's `dtype.str` gives, such as `<f4`.
    pub fn numpy(dtype: &str, shape: impl Into<Vec<usize>>) -> Result<Self> {
        let code = dtype.strip_prefix(['<', '>', '|', '=']).unwrap_or(dtype);
        let element = Element::from_numpy(code).ok_or_else(|| match code.chars().next() {
            Some('O') => error!("the array holds pickled Python objects, not numbers"),
            Some('c') => error!("the array holds complex numbers, which no program takes"),
            Some('U' | 'S') => error!("the array holds text, not numbers"),
            _ => error!("the array's type `{dtype}` is not one that Hadal reads"),
        })?;
        Ok(Self { big_endian: dtype.starts_with('>'), ..Self::new(element, shape) })
    }

    /// The size of the elements together, or `usize::MAX` if it is larger.
    pub(crate) fn bytes(&self) -> usize {
        elements(&self.shape).saturating_mul(self.element.bytes())
    }

    /// Refuses an array that cannot stand for `spec`, whatever its values. Otherwise gives the type as which its
    /// little-endian bytes are elements of `spec`.
    pub(crate) fn check(&self, spec: &TensorSpec) -> Result<Element> {
        let (given, wanted) = (elements(&self.shape), spec.elements());
        let declared = Element::Chip(spec.format);
        let as_words = matches!(self.element, Element::Chip(Format::I64 | Format::U64))
            && matches!(spec.format, Format::I32 | Format::U32)
            && given.checked_mul(2) == Some(wanted);
        if !as_words && given != wanted {
            return Err(self.refusal(spec, format_args!("it has {given} elements, not {wanted}")));
        }
        let axes = if as_words { &[&self.shape[..], &[2]].concat() } else { &self.shape };
        if wanted != 0 && !same_arrangement(axes, &spec.shape) {
            return Err(self.refusal(spec, "its elements are arranged differently; is it transposed?"));
        }
        let narrow_float = !spec.format.is_integer() && spec.format.bytes() <= 2;
        match self.element {
            _ if as_words => Ok(declared),
            Element::Byte if spec.format.bytes() == 1 => Ok(declared),
            Element::Byte => Err(self.refusal(spec, "V1 does not say which 8-bit format it holds")),
            Element::Chip(Format::F32) if spec.format == Format::Tf32 => Ok(declared),
            Element::Chip(format) if narrow_float && format.is_integer() && format.bytes() == spec.format.bytes() => {
                let bits = declared.numpy();
                let advice = format_args!("it may hold values or bits; convert it to a float, or view it as {bits}");
                Err(self.refusal(spec, advice))
            }
            element => Ok(element),
        }
    }

    fn refusal(&self, spec: &TensorSpec, why: impl fmt::Display) -> Error {
        error!("`{}` is declared as {spec}, but the array is {self}: {why}", spec.name)
    }
}

/// Prints the type and the shape: `float64[128, 512]`.
impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.element, self.shape)
    }
}

/// Whether one of two shapes of the same size is the other with neighbouring axes merged, axes of length 1 aside.
fn same_arrangement(one: &[usize], other: &[usize]) -> bool {
    let cuts = |shape: &[usize]| Vec::from_iter((0..=shape.len()).map(|axes| elements(&shape[..axes])));
    let (one, other) = (cuts(one), cuts(other));
    one.iter().all(|cut| other.contains(cut)) || other.iter().all(|cut| one.contains(cut))
}

impl Tensor {
    /// The tensor that an array stands for. Bytes that already fit the declaration are kept, not copied.
    ///
    /// Floats round to nearest even. An integer type takes only values that it holds exactly, or 64-bit integers as
    /// pairs of words where it declares twice as many. The shapes may differ by axes of length 1 and by merged axes.
    pub fn from_array(spec: TensorSpec, layout: &Layout, bytes: impl Into<Bytes>) -> Result<Self> {
        let (element, mut bytes) = (layout.check(&spec)?, bytes.into());
        if bytes.len() != layout.bytes() {
            return Err(layout.refusal(&spec, format_args!("it has {} bytes, not {}", bytes.len(), layout.bytes())));
        }
        let width = layout.element.bytes();
        let reordered = layout.fortran_order && layout.shape.iter().filter(|&&axis| axis != 1).count() > 1;
        if reordered || layout.big_endian && width > 1 {
            let mut plain = Self::zeros(TensorSpec::new(&spec.name, Format::U8, [bytes.len()]))?;
            let copy = plain.as_bytes_mut()?;
            if reordered {
                fortran::to_c_order(&layout.shape, width, &bytes, copy);
            } else {
                copy.copy_from_slice(&bytes);
            }
            if layout.big_endian {
                copy.chunks_exact_mut(width).for_each(<[u8]>::reverse);
            }
            bytes = plain.into_bytes();
        }
        if element == Element::Chip(spec.format) {
            return Self::from_bytes(spec, bytes);
        }
        let mut tensor = Self::zeros(spec.clone())?;
        let Some(misfit) = convert(element, &bytes, spec.format, tensor.as_bytes_mut()?) else { return Ok(tensor) };
        let (place, value) = (coordinates(&layout.shape, misfit), element.value(&bytes[misfit * width..][..width]));
        Err(layout.refusal(&spec, format_args!("its element {place:?} is {value}, which {} cannot hold", spec.format)))
    }
}

/// Returns the position of the first element that `format` cannot hold.
fn convert(element: Element, from: &[u8], format: Format, to: &mut [u8]) -> Option<usize> {
    let (wide, narrow) = (element.bytes(), format.bytes());
    let chunks = from.par_chunks(CHUNK * wide).zip(to.par_chunks_mut(CHUNK * narrow));
    chunks.enumerate().find_map_first(|(chunk, (from, to))| {
        for (index, (from, to)) in from.chunks_exact(wide).zip(to.chunks_exact_mut(narrow)).enumerate() {
            let Some(code) = element.value(from).encode(format) else { return Some(chunk * CHUNK + index) };
            to.iter_mut().zip(code.to_le_bytes()).for_each(|(byte, part)| *byte = part);
        }
        None
    })
}
