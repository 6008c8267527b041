//! Which arrays can stand for the tensor that a program declares, whatever their values.

use std::fmt;

use hadal_numerics::Format;

use crate::error::error;
use crate::tensor::elements;
use crate::{Element, Error, MxType, Result, TensorSpec};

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
        let element = if dtype == "<V1" { Some(Element::Unnamed) } else { Element::from_numpy(code) };
        let element = element.ok_or_else(|| match code.chars().next() {
            Some('O') => error!("the array holds pickled Python objects, not numbers"),
            Some('c') => error!("the array holds complex numbers, which no program takes"),
            Some('U' | 'S') => error!("the array holds text, not numbers"),
            _ => error!("the array's type `{dtype}` is not one that Hadal reads"),
        })?;
        Ok(Self { big_endian: dtype.starts_with('>'), ..Self::new(element, shape) })
    }

    /// The size of the elements together, or `usize::MAX` if it is larger.
    pub(crate) fn bytes(&self) -> usize {
        elements(&self.shape).checked_mul(self.element.bits()).map_or(usize::MAX, |bits| bits.div_ceil(8))
    }

    /// Refuses an array that cannot stand for `spec`. Otherwise gives the type as which its bytes are to be read,
    /// which is that of `spec` if they need no conversion.
    pub(crate) fn check(&self, spec: &TensorSpec) -> Result<Element> {
        let declared = spec.element();
        if has_bits_of(self.element, declared) && self.bytes() == spec.bytes() {
            return self.check_shape(spec, [self.element.bits(), declared.bits()]).map(|()| declared);
        }
        let ((value, given), (declared_value, wanted)) = (self.element.values(), declared.values());
        self.check_shape(spec, [given, wanted])?;
        let is_narrow_float = !declared_value.is_integer() && declared_value.bytes() <= 2;
        match value {
            Element::Raw(2) => Ok(Element::Chip(Format::Bf16)),
            Element::Raw(1) | Element::Unnamed if declared == Element::Mx(MxType::E2m1X4) => Ok(declared_value),
            Element::Unnamed if declared_value == Element::Chip(Format::E5m2) => {
                Err(self
                    .refusal(spec, "it holds another 8-bit format, since NumPy saves e5m2 as f1; save it as float32"))
            }
            Element::Raw(1) | Element::Unnamed => {
                Err(self.refusal(spec, "V1 does not say which 8-bit format it holds; save its values in a named type"))
            }
            Element::Raw(_) => Err(self.refusal(spec, "raw bytes do not say which type they hold")),
            _ if is_narrow_float && value.is_integer() && value.bytes() == declared_value.bytes() => {
                let bits = declared_value.numpy();
                let advice = format_args!("it may hold values or bits; convert it to a float, or view it as {bits}");
                Err(self.refusal(spec, advice))
            }
            _ => Ok(self.element),
        }
    }

    /// `sizes` are those of a given and of a declared element, in any one unit.
    fn check_shape(&self, spec: &TensorSpec, sizes: [usize; 2]) -> Result<()> {
        let unit = sizes[0].min(sizes[1]);
        let split = |shape: &[usize], size: usize| [shape, &[size / unit]].concat();
        let (given, wanted) = (split(&self.shape, sizes[0]), split(&spec.shape, sizes[1]));
        match (elements(&given), elements(&wanted)) {
            (0, 0) => Ok(()),
            (count, needed) if count != needed => {
                Err(self.refusal(spec, format_args!("it has {count} elements, not {needed}")))
            }
            _ if same_arrangement(&given, &wanted) => Ok(()),
            _ => Err(self.refusal(spec, "its elements are arranged differently; is it transposed?")),
        }
    }

    pub(crate) fn refusal(&self, spec: &TensorSpec, why: impl fmt::Display) -> Error {
        error!("`{}` is declared as {spec}, but the array is {self}: {why}", spec.name)
    }
}

/// Prints the type and the shape: `float64[128, 512]`.
impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.element, self.shape)
    }
}

/// Whether an array of one type is the customary way to hold the bits of another, given as many bytes.
fn has_bits_of(given: Element, declared: Element) -> bool {
    use Element::{Chip, F4, Mx, Raw, Unnamed};
    use Format::{E2m1, E3m4, E4m3, E4m3Fn, E5m2, F32, I32, I64, Tf32, U8, U16, U32, U64};
    use MxType::{E2m1X4, E4m3FnX4, E5m2X4, E8m0};
    match (given, declared) {
        _ if given == declared => true,
        (Chip(I64 | U64), Chip(I32 | U32)) | (Chip(F32), Chip(Tf32)) => true,
        (Raw(1) | Unnamed, Chip(E2m1 | E3m4 | E4m3 | E4m3Fn) | Mx(E4m3FnX4 | E8m0)) => true,
        (Raw(1), Chip(E5m2) | Mx(E5m2X4)) | (Chip(E4m3Fn), Mx(E4m3FnX4)) | (Chip(E5m2), Mx(E5m2X4)) => true,
        (F4, Chip(U8 | U16)) | (F4 | Chip(U8), Mx(E2m1X4)) => true,
        (Mx(mx), Chip(format)) => format == mx.storage(),
        (_, Mx(_)) => (given.is_integer() || matches!(given, Raw(_))) && given.bits() == declared.bits(),
        _ => false,
    }
}

/// Whether one of two shapes of the same size is the other with neighbouring axes merged, axes of length 1 aside.
fn same_arrangement(one: &[usize], other: &[usize]) -> bool {
    let cuts = |shape: &[usize]| Vec::from_iter((0..=shape.len()).map(|axes| elements(&shape[..axes])));
    let (one, other) = (cuts(one), cuts(other));
    one.iter().all(|cut| other.contains(cut)) || other.iter().all(|cut| one.contains(cut))
}
