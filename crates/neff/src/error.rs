use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use hadal_files::one_line;

/// Why a NEFF cannot be read or written.
#[derive(Debug, Clone, thiserror::Error)]
pub struct Error {
    path: Option<PathBuf>,
    cause: String,
    is_unknown_version: bool,
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn new(cause: impl Display) -> Self {
        Self { path: None, cause: cause.to_string(), is_unknown_version: false }
    }

    pub(crate) fn unknown_version(of: &str, version: u64) -> Self {
        Self { is_unknown_version: true, ..Self::new(format_args!("unknown NEFF {of} version {version}")) }
    }

    /// Whether the file is a NEFF of a version that Hadal does not know.
    pub fn is_unknown_version(&self) -> bool {
        self.is_unknown_version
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

impl From<hadal_files::Error> for Error {
    fn from(error: hadal_files::Error) -> Self {
        Self::new(error)
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(path) = &self.path {
            write!(f, "{}: ", one_line(&path.to_string_lossy()))?;
        }
        f.write_str(&one_line(&self.cause))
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
