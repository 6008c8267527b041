use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

/// Why a NEFF cannot be read or written.
#[derive(Debug, Clone, thiserror::Error)]
pub struct Error {
    path: Option<PathBuf>,
    cause: String,
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn new(cause: impl Display) -> Self {
        Self { path: None, cause: cause.to_string() }
    }

    /// Names the member in which the fault lies.
    pub(crate) fn within(self, member: impl Display) -> Self {
        Self { cause: format!("{member}: {}", self.cause), ..self }
    }

    /// Names the file or folder that was being read or written.
    pub(crate) fn at(self, path: &Path) -> Self {
        Self { path: Some(path.to_owned()), ..self }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::new(error)
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(path) = &self.path {
            write!(f, "{}: ", path.display())?;
        }
        f.write_str(&self.cause)
    }
}

macro_rules! error {
    ($($format:tt)*) => { $crate::Error::new(format_args!($($format)*)) };
}

macro_rules! ensure {
    ($condition:expr, $($format:tt)*) => {
        if !$condition {
            return Err($crate::Error::new(format_args!($($format)*)));
        }
    };
}

pub(crate) use {ensure, error};
