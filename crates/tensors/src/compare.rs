//! How far a tensor is from what was expected.

use std::fmt;

use bytes::Bytes;
use hadal_numerics::Format;

use crate::element::Value;
use crate::error::error;
use crate::tensor::coordinates;
use crate::{Element, Layout, Result, Tensor, TensorSpec, threads};

/// Elements that one thread compares at a time.
const CHUNK: usize = 1 << 16;

/// An element differs when its error is above `absolute + relative * |expected|`. The default allows no error.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[allow(missing_docs)]
pub struct Tolerance {
    pub absolute: f64,
    pub relative: f64,
}

/// The values that a tensor should have, in the type in which they were given. Rounding them to the tensor's type
/// would hide an overflow or an underflow.
#[derive(Clone)]
pub struct Reference {
    spec: TensorSpec,
    element: Element,
    bytes: Bytes,
}

impl Reference {
    /// From an array of a shape and a type that [`Tensor::from_array`] would take.
    pub fn from_array(spec: &TensorSpec, layout: &Layout, bytes: impl Into<Bytes>) -> Result<Self> {
        let (element, bytes) = layout.arrange(spec, bytes.into())?;
        // Raw bytes are how Hadal saves an output, infinities included.
        if layout.element == Element::Unnamed {
            layout.check_codes(spec, element, &bytes)?;
        }
        Ok(Self { spec: spec.clone(), element, bytes })
    }
}

/// The outcome of [`Tensor::compare`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Comparison {
    /// The elements compared.
    pub elements: usize,
    /// Those beyond the tolerance.
    pub differing: usize,
    /// Those that are NaN on both sides.
    pub nans: usize,
    /// The largest error among those, or among all if none differs. `None` if the tensors are equal.
    pub largest: Option<Difference>,
}

/// One element that is not as expected.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Difference {
    /// Its index along each axis.
    pub index: Vec<usize>,
    /// Its value.
    pub actual: f64,
    /// What it should be.
    pub expected: f64,
    /// The absolute error; infinite for a misplaced NaN or infinity.
    pub error: f64,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    differing: usize,
    nans: usize,
    /// Whether the worst element differs, and its error.
    worst: (bool, f64),
    position: usize,
}

impl Tally {
    fn then(self, later: Self) -> Self {
        let (differing, nans) = (self.differing + later.differing, self.nans + later.nans);
        Self { differing, nans, ..if later.worst > self.worst { later } else { self } }
    }
}

fn distance(actual: Value, expected: Value) -> f64 {
    match (actual, expected, actual.float(), expected.float()) {
        (Value::Integer(actual), Value::Integer(expected), ..) => actual.abs_diff(expected) as f64,
        (.., actual, expected) if actual == expected || actual.is_nan() && expected.is_nan() => 0.0,
        (.., actual, expected) if actual.is_finite() && expected.is_finite() => (actual - expected).abs(),
        _ => f64::INFINITY,
    }
}

/// The common types are not decoded, so that equal tensors are compared at the speed of memory.
fn count_nans(element: Element, bytes: &[u8]) -> usize {
    let halves =
        |infinity| bytes.as_chunks().0.iter().filter(|&&it| u16::from_le_bytes(it) & 0x7fff > infinity).count();
    match element {
        Element::Chip(Format::F32) => bytes.as_chunks().0.iter().filter(|&&it| f32::from_le_bytes(it).is_nan()).count(),
        Element::Chip(Format::Bf16) => halves(0x7f80),
        Element::Chip(Format::F16) => halves(0x7c00),
        _ if element.is_integer() => 0,
        _ => (0..bytes.len() / element.bytes()).filter(|&at| element.value(bytes, at).float().is_nan()).count(),
    }
}

impl Tensor {
    /// Compares values with those of a tensor of the same type and shape. A NaN equals a NaN, and -0 equals 0.
    pub fn compare(&self, expected: &Self, tolerance: Tolerance) -> Result<Comparison> {
        self.compare_values(expected.spec(), expected.spec().element(), expected.as_bytes(), tolerance)
    }

    /// As [`compare`](Self::compare), with values of any type.
    pub fn compare_with(&self, expected: &Reference, tolerance: Tolerance) -> Result<Comparison> {
        self.compare_values(&expected.spec, expected.element, &expected.bytes, tolerance)
    }

    fn compare_values(
        &self,
        of: &TensorSpec,
        given: Element,
        bytes: &[u8],
        tolerance: Tolerance,
    ) -> Result<Comparison> {
        let (spec, own) = (self.spec(), self.spec().element());
        if (own, &spec.shape) != (of.element(), &of.shape) {
            return Err(error!("`{}` is a {spec}, and cannot be compared with a {of}", spec.name));
        }
        let sides = [(own, self.as_bytes()), (given, bytes)].map(|(it, bytes)| (it.values().0, it.unpack(bytes)));
        let values = |position| sides.each_ref().map(|(element, bytes)| element.value(bytes, position));
        let judge = |position| {
            let [actual, expected] = values(position);
            let error = distance(actual, expected);
            let differs =
                error.is_infinite() || error > tolerance.absolute + tolerance.relative * expected.float().abs();
            let nans = (actual.float().is_nan() && !differs).into();
            Tally { differing: differs.into(), nans, worst: (differs, error), position }
        };
        let [actual, expected] = sides.each_ref().map(|(element, bytes)| bytes.chunks(CHUNK * element.bytes()));
        let (element, is_same_type) = (sides[0].0, sides[0].0 == sides[1].0);
        let tallies = threads::map(actual.zip(expected), |chunk, (actual, expected)| {
            if is_same_type && actual == expected {
                return Tally { nans: count_nans(element, actual), ..Tally::default() };
            }
            (chunk * CHUNK..).take(actual.len() / element.bytes()).map(judge).fold(Tally::default(), Tally::then)
        });
        let Tally { differing, nans, worst, position } = tallies.into_iter().fold(Tally::default(), Tally::then);
        let largest = (worst.1 > 0.0).then(|| {
            let [actual, expected] = values(position).map(Value::float);
            Difference { index: coordinates(&spec.shape_of_values(), position), actual, expected, error: worst.1 }
        });
        Ok(Comparison { elements: sides[0].1.len() / element.bytes(), differing, nans, largest })
    }
}

/// `3 of 65536 elements differ; the largest error is 5.000e-1 at [1, 7]: 2.5, expected 2`
impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.differing, &self.largest) {
            (_, None) => f.write_str("equal")?,
            (0, _) => f.write_str("within the tolerance")?,
            (differing, _) => write!(f, "{differing} of {} elements differ", self.elements)?,
        }
        if let Some(Difference { index, actual, expected, error }) = &self.largest {
            let [actual, expected] = [*actual, *expected].map(|value| match value {
                _ if value.fract() == 0.0 && value.abs() < 1e20 => value.to_string(),
                _ => Value::Float(value).to_string(),
            });
            write!(f, "; the largest error is {error:.3e} at {index:?}: {actual}, expected {expected}")?;
        }
        match self.nans {
            0 => Ok(()),
            nans => write!(f, "; {nans} of {} elements are NaN on both sides", self.elements),
        }
    }
}
