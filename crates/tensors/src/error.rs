//! Why a tensor cannot be read, made or written.

use std::fmt::Display;
use std::path::Path;

/// A fault of the input or of the host, never of a program. The message names the file and the tensor.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// The result of an operation on tensors.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn new(message: impl Display) -> Self {
        Self(hadal_files::one_line(&message.to_string()))
    }

    /// Names the file or folder that was being read or written.
    pub(crate) fn at(path: &Path, cause: impl Display) -> Self {
        Self::new(format_args!("{}: {cause}", path.display()))
    }
}

impl From<hadal_files::Error> for Error {
    fn from(error: hadal_files::Error) -> Self {
        Self::new(error)
    }
}

macro_rules! error {
    ($($format:tt)*) => { $crate::Error::new(format_args!($($format)*)) };
}

pub(crate) use error;
