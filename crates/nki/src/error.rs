//! Why a kernel cannot be compiled.

use crate::record::LineId;

/// Whose fault it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The kernel asks for what the chip cannot do.
    Kernel,
    /// The kernel uses something that Hadal does not model.
    NotModelled,
    /// The record is not one that the front end makes.
    Record,
}

/// A kernel that cannot be compiled.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    /// Whose fault it is.
    pub kind: ErrorKind,
    /// The user's line, if the fault has one.
    pub line: Option<LineId>,
    /// What is wrong, and what to change.
    pub message: String,
}

pub(crate) type Result<T = ()> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn kernel(line: LineId, message: impl ToString) -> Self {
        Self { kind: ErrorKind::Kernel, line: Some(line), message: message.to_string() }
    }

    pub(crate) fn not_modelled(line: LineId, what: impl std::fmt::Display) -> Self {
        Self { kind: ErrorKind::NotModelled, line: Some(line), message: format!("Hadal does not model {what}") }
    }

    pub(crate) fn record(message: impl ToString) -> Self {
        Self { kind: ErrorKind::Record, line: None, message: message.to_string() }
    }
}
