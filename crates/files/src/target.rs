//! A path that may be written, and where it really leads.

use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use crate::{Batch, Error, Result, Writer};

/// The longest name of a file on common file systems.
pub const NAME_BYTES: usize = 255;
/// Linux follows this many links in a row.
const MOST_LINKS: usize = 40;
/// Names of files that are open already, which the shell may have opened to append to.
const DESCRIPTORS: [&str; 4] = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"];

/// A file that [`Files`](crate::Files) has allowed to be written.
#[derive(Clone, Debug)]
pub struct Target {
    /// As the user gave it.
    pub(crate) path: PathBuf,
    /// Absolute, and without links.
    pub(crate) place: PathBuf,
    /// A pipe or a device, which cannot be replaced.
    pub(crate) is_stream: bool,
}

impl Target {
    /// The path as it was claimed.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Writes this file alone. If that fails, an earlier file stays as it was.
    pub fn write(&self, fill: impl FnOnce(&mut Writer) -> io::Result<()>) -> Result {
        let mut batch = Batch::new();
        batch.write(self, fill)?;
        batch.commit()
    }

    pub(crate) fn named(path: &Path) -> Result<Self> {
        let is_special = fs::metadata(path).is_ok_and(|earlier| !earlier.is_file() && !earlier.is_dir());
        if is_special || DESCRIPTORS.iter().any(|name| path.starts_with(name)) {
            return Ok(Self { path: path.into(), place: path.into(), is_stream: true });
        }
        if path.to_string_lossy().ends_with(std::path::is_separator) {
            return Err(Error::at(path, "this is a folder, where a file is needed"));
        }
        Self::file(path.into(), resolve(path).map_err(|cause| Error::at(path, cause))?)
    }

    pub(crate) fn file(path: PathBuf, place: PathBuf) -> Result<Self> {
        let folder = existing_folder(&place);
        if !folder.is_dir() {
            return Err(Error::at(folder, "this is a file, where a folder is needed"));
        }
        if place.iter().any(|name| name.len() > NAME_BYTES) {
            return Err(Error::at(&path, format_args!("a file's name is limited to {NAME_BYTES} bytes")));
        }
        match fs::symlink_metadata(&place).map(|earlier| earlier.file_type()) {
            Ok(kind) if kind.is_dir() => Err(Error::at(&path, "this is a folder, where a file is needed")),
            Ok(kind) if !kind.is_file() && !kind.is_symlink() => Err(Error::at(&path, "this is not a regular file")),
            _ => Ok(Self { path, place, is_stream: false }),
        }
    }
}

/// The nearest of the folders above a place that exists.
pub(crate) fn existing_folder(place: &Path) -> &Path {
    place.ancestors().skip(1).find(|folder| folder.exists()).unwrap_or(place)
}

/// Where a path leads, whether or not its end exists.
pub(crate) fn resolve(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MOST_LINKS {
        let (mut place, mut rest) = (PathBuf::new(), path.components());
        let link = rest.by_ref().find_map(|part| {
            if part == Component::ParentDir {
                _ = place.pop()
            } else {
                place.push(part)
            }
            fs::read_link(&place).ok()
        });
        let Some(link) = link else { return Ok(place) };
        path = place.with_file_name(link).join(rest);
    }
    Err(io::Error::other("its links lead in a circle"))
}

/// What all the names of one file have in common.
#[cfg(unix)]
pub(crate) type Identity = (u64, u64);
#[cfg(not(unix))]
pub(crate) type Identity = PathBuf;

/// `None` for what is not a regular file.
pub(crate) fn identity(path: &Path) -> Option<Identity> {
    let file = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    #[cfg(unix)]
    return Some((std::os::unix::fs::MetadataExt::dev(&file), std::os::unix::fs::MetadataExt::ino(&file)));
    #[cfg(not(unix))]
    return path.canonicalize().ok().filter(|_| file.is_file());
}
