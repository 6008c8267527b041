//! How far a tensor is from what was expected.

use std::fmt;

use rayon::prelude::*;

use crate::element::Value;
use crate::error::error;
use crate::tensor::coordinates;
use crate::{Element, Result, Tensor};

/// Elements that one thread compares at a time.
const CHUNK: usize = 1 << 14;

/// An element differs when its error is above `absolute + relative * |expected|`. The default allows no error.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[allow(missing_docs)]
pub struct Tolerance {
    pub absolute: f64,
    pub relative: f64,
}

/// The outcome of [`Tensor::compare`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Comparison {
    /// The elements compared.
    pub elements: usize,
    /// Those beyond the tolerance.
    pub differing: usize,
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
    /// Whether the worst element differs, and its error.
    worst: (bool, f64),
    position: usize,
}

impl Tally {
    fn then(self, later: Self) -> Self {
        Self { differing: self.differing + later.differing, ..if later.worst > self.worst { later } else { self } }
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

impl Tensor {
    /// Compares values with those of a tensor of the same type and shape. A NaN equals a NaN, and -0 equals 0.
    pub fn compare(&self, expected: &Self, tolerance: Tolerance) -> Result<Comparison> {
        let (spec, other) = (self.spec(), expected.spec());
        if (spec.format, &spec.shape) != (other.format, &other.shape) {
            return Err(error!("`{}` is a {spec}, and cannot be compared with a {other}", spec.name));
        }
        let (element, width) = (Element::Chip(spec.format), spec.format.bytes());
        let values =
            |at: usize| [self, expected].map(|tensor| element.value(&tensor.as_bytes()[at * width..][..width]));
        let judge = |position| {
            let [actual, expected] = values(position);
            let error = distance(actual, expected);
            let differs =
                error.is_infinite() || error > tolerance.absolute + tolerance.relative * expected.float().abs();
            Tally { differing: differs.into(), worst: (differs, error), position }
        };
        let chunks = self.as_bytes().par_chunks(CHUNK * width).zip(expected.as_bytes().par_chunks(CHUNK * width));
        let tally = chunks
            .enumerate()
            .filter(|(_, (actual, expected))| actual != expected)
            .map(|(chunk, (bytes, _))| chunk * CHUNK..chunk * CHUNK + bytes.len() / width)
            .map(|positions| positions.map(judge).fold(Tally::default(), Tally::then))
            .reduce(Tally::default, Tally::then);
        let largest = (tally.worst.1 > 0.0).then(|| {
            let [actual, expected] = values(tally.position).map(Value::float);
            Difference { index: coordinates(&spec.shape, tally.position), actual, expected, error: tally.worst.1 }
        });
        Ok(Comparison { elements: spec.elements(), differing: tally.differing, largest })
    }
}

/// `3 of 65536 elements differ; the largest error is 5.000e-1 at [1, 7]: 2.5, expected 2`
impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(Difference { index, actual, expected, error }) = &self.largest else { return f.write_str("equal") };
        match self.differing {
            0 => f.write_str("within the tolerance")?,
            differing => write!(f, "{differing} of {} elements differ", self.elements)?,
        }
        // Every float of the chip is an fp32, which has the shorter digits; a wide integer may not be one.
        let show = |value: f64| match value as f32 {
            _ if value.fract() == 0.0 && value.abs() < 1e20 => value.to_string(),
            narrow => format!("{narrow:?}"),
        };
        write!(f, "; the largest error is {error:.3e} at {index:?}: {}, expected {}", show(*actual), show(*expected))
    }
}
