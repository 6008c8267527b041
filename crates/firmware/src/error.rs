//! Why a library, or a request about one, was refused.

use std::io;
use std::path::PathBuf;

/// A file that cannot be used, or a request that it cannot answer.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be written.
    #[error(transparent)]
    Write(#[from] hadal_files::Error),
    /// A file could not be read.
    #[error("{}: {source}", path.display())]
    #[non_exhaustive]
    Io {
        /// The file.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// A file does not hold firmware.
    #[error("{}: {cause}", path.display())]
    #[non_exhaustive]
    Format {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// A generation, engine, variant or address that does not exist. The message gives the choices.
    #[error("{0}")]
    Choice(String),
}

impl Error {
    pub(crate) fn io(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        |source| Self::Io { path: path.into(), source }
    }
}

/// What is wrong with a container.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Malformed {
    #[error("not an ELF file or an ar archive")]
    NotElf,
    #[error("cut short: the file ends before the end of its {0}")]
    CutShort(&'static str),
    #[error("built for another processor ({0}); the firmware library is for x86-64")]
    Processor(String),
    #[error("damaged or cut short: {0}")]
    Damaged(#[from] object::Error),
    #[error("a thin archive, which names its members but does not hold them")]
    Thin,
    #[error("no firmware getters found; expected libnrtucode_internal.so, libnrtucode.so or libnrtucode.a")]
    NoGetters,
    #[error("its images overlap, and add up to more than {0} bytes")]
    Overlapping(u64),
    #[error("larger than the limit of {0} bytes")]
    TooLarge(u64),
}
