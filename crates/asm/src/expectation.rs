//! The results that an assembly file says it gives.

use std::fmt;

use crate::language::number::Number;
use crate::language::values::{Values, element};

/// The expected values of one output, for the inputs that the same file gives.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Expectation {
    /// The output's name.
    pub name: String,
    /// Its index in the program's outputs.
    pub output: usize,
    /// The line of the `.expect` statement.
    pub line: u32,
    /// The absolute and the relative tolerance, unless the bits must be equal.
    pub(crate) tolerance: Option<(f64, f64)>,
    pub(crate) values: Values,
}

/// How a run differs from what its file expects.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Mismatch(String);

impl Expectation {
    /// Compares the bytes of the output with the expected values.
    pub fn check(&self, actual: &[u8]) -> Result<(), Mismatch> {
        let Self { name, values, line, .. } = self;
        if actual.len() != values.bytes.len() {
            return Err(Mismatch(format!("{name} has {} bytes, not {}", actual.len(), values.bytes.len())));
        }
        let codes = |index| [actual, &values.bytes[..]].map(|bytes| element(values.format, bytes, index));
        let mut wrong = (0..values.len()).filter(|&index| !values.is_unchecked(index) && !self.agree(codes(index)));
        let Some(first) = wrong.next() else { return Ok(()) };
        let (mut count, mut worst) = (1, first);
        for index in wrong {
            count += 1;
            if self.error(codes(index)) > self.error(codes(worst)) {
                worst = index;
            }
        }
        let describe = |index| {
            let [actual, expected] =
                codes(index).map(|code| format!("{} ({code:#x})", Number::Element(values.format, code)));
            format!("{name}{:?} is {actual}, expected {expected}", self.coordinates(index))
        };
        let mut report =
            format!("{count} of {} elements of {name} differ from line {line}: {}", values.len(), describe(first));
        if worst != first {
            report += &format!("; the largest error is {:e}, where {}", self.error(codes(worst)), describe(worst));
        }
        Err(Mismatch(report))
    }

    fn floats(&self, codes: [u64; 2]) -> [f64; 2] {
        codes.map(|code| Number::Element(self.values.format, code).float())
    }

    fn error(&self, codes: [u64; 2]) -> f64 {
        let [actual, expected] = self.floats(codes);
        Some((actual - expected).abs()).filter(|error| !error.is_nan()).unwrap_or(f64::INFINITY)
    }

    fn agree(&self, codes: [u64; 2]) -> bool {
        let [actual, expected] = self.floats(codes);
        let within = |(absolute, relative): (f64, f64)| match expected.is_finite() {
            true => (actual - expected).abs() <= absolute + relative * expected.abs(),
            false => actual.is_nan() && expected.is_nan(),
        };
        codes[0] == codes[1] || self.tolerance.is_some_and(within)
    }

    fn coordinates(&self, index: usize) -> Vec<u64> {
        let mut position = index as u64;
        let mut coordinates = self.values.shape.clone();
        for slot in coordinates.iter_mut().rev() {
            (*slot, position) = (position % *slot, position / *slot);
        }
        coordinates
    }
}

/// Why a run ends early.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// The program is at fault; a deadlock counts too.
    Fault,
    /// The program uses something that Hadal does not model.
    Gap,
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Fault => "fault",
            Self::Gap => "gap",
        })
    }
}

/// The early end that a file says its run comes to.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ExpectedStop {
    /// Its kind.
    pub kind: Stop,
    /// Pieces of text that its message must contain.
    pub pieces: Vec<String>,
    /// The line of the `.expect` statement.
    pub line: u32,
}

impl ExpectedStop {
    /// Compares it with the kind and the message of the stop that a run came to, if it came to one.
    pub fn check(&self, actual: Option<(Stop, &str)>) -> Result<(), Mismatch> {
        let Self { kind, pieces, line } = self;
        let Some((actual, message)) = actual else {
            return Err(Mismatch(format!("line {line} expects a {kind}, but the run ended well")));
        };
        if actual != *kind {
            return Err(Mismatch(format!("line {line} expects a {kind}, but the run ended in a {actual}: {message}")));
        }
        match pieces.iter().find(|piece| !message.contains(*piece)) {
            Some(piece) => {
                Err(Mismatch(format!("line {line} expects {piece:?} in the {kind}, which reads: {message}")))
            }
            None => Ok(()),
        }
    }
}
