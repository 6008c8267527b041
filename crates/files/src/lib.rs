//! Writes files whole or not at all, and never over one that was read. Hadal writes nothing in any other way.
//!
//! [`Files`] knows what a command reads, and gives a [`Target`] for each path that it may write. A [`Batch`] writes
//! any number of targets under temporary names, and renames them once all are complete.
//!
//! ```
//! use std::io::Write;
//!
//! # let folder = tempfile::tempdir()?;
//! # let (source, page) = (folder.path().join("model.neff"), folder.path().join("model.html"));
//! # std::fs::write(&source, "")?;
//! let mut files = hadal_files::Files::reading([&source]);
//! assert!(files.claim(&source).is_err());
//! files.claim(&page)?.write(|file| file.write_all(b"<html>"))?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod batch;
mod files;
mod mapping;
#[cfg_attr(not(unix), path = "no_signals.rs")]
mod signals;
mod target;

use std::fmt::Display;
use std::path::Path;

pub use batch::{Batch, Writer};
pub use files::Files;
pub use target::{NAME_BYTES, Target};

/// Why a file cannot be read or written. The message starts with its path.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// The result of an operation on files.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

impl Error {
    fn at(path: &Path, cause: impl Display) -> Self {
        Self(format!("{}: {cause}", one_line(&path.to_string_lossy())))
    }
}

/// A name or a path with each control character spelled out, so that it cannot add a line to a report.
pub fn one_line(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() { line.extend(character.escape_default()) } else { line.push(character) }
    }
    line
}
