//! The files that one command reads and writes.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use walkdir::WalkDir;

use crate::mapping::{self, Watch};
use crate::target::{Identity, identity, resolve};
use crate::{Error, Result, Target};

/// The files that one command reads and writes. Note all that it reads first, and then claim what it writes.
#[derive(Clone, Debug, Default)]
pub struct Files {
    read: HashSet<Identity>,
    mapped: Vec<Watch>,
    claimed: BTreeSet<PathBuf>,
}

impl Files {
    /// Of a command that reads these files or folders.
    pub fn reading(paths: impl IntoIterator<Item: AsRef<Path>>) -> Self {
        let mut files = Self::default();
        paths.into_iter().for_each(|path| files.note(path));
        files
    }

    /// Notes that a file is read, or every file below a folder.
    pub fn note(&mut self, path: impl AsRef<Path>) {
        // Version control and editors keep their own files under hidden names.
        let is_visible = |entry: &walkdir::DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
        let entries = WalkDir::new(path).into_iter().filter_entry(|entry| entry.depth() == 0 || is_visible(entry));
        self.read.extend(entries.flatten().filter_map(|entry| identity(entry.path())));
    }

    /// Notes what another part of the command has read.
    pub fn include(&mut self, other: &Self) {
        self.read.extend(other.read.iter().cloned());
        self.mapped.extend(other.mapped.iter().cloned());
    }

    /// The contents of a file, which is mapped if it is large. Ask whether it is [unchanged](Self::unchanged) before
    /// trusting anything that was computed from it.
    pub fn map(&mut self, path: &Path) -> Result<Bytes> {
        let (bytes, watch) = mapping::open(path).map_err(|cause| Error::at(path, cause))?;
        self.read.extend(identity(path));
        self.mapped.extend(watch);
        Ok(bytes)
    }

    /// Fails if a file has been written or cut short since it was mapped.
    pub fn unchanged(&self) -> Result {
        match self.mapped.iter().find(|watch| watch.has_changed()) {
            Some(watch) => Err(Error::at(watch.path(), "the file changed while it was in use")),
            None => Ok(()),
        }
    }

    /// Reserves a file to write, in a folder that exists. Claim before long work, so that a refusal comes first.
    ///
    /// Nothing is created yet. A link is written through, and a pipe or a device is written to.
    pub fn claim(&mut self, path: impl AsRef<Path>) -> Result<Target> {
        let target = self.claim_with_folders(&path)?;
        match target.place.parent().filter(|folder| !target.is_stream && !folder.is_dir()) {
            Some(_) => Err(Error::at(path.as_ref(), "its folder does not exist")),
            None => Ok(target),
        }
    }

    /// As [`claim`](Self::claim), but missing folders are created along with the file.
    pub fn claim_with_folders(&mut self, path: impl AsRef<Path>) -> Result<Target> {
        self.admit(Target::named(path.as_ref())?)
    }

    /// Reserves a file below a folder that need not exist. The name comes from a file and not from the user, so a link
    /// of that name is replaced, not followed.
    pub fn claim_in(&mut self, folder: &Path, name: &str) -> Result<Target> {
        let place = resolve(folder).map_err(|cause| Error::at(folder, cause))?.join(name);
        self.admit(Target::file(folder.join(name), place)?)
    }

    /// Whether a folder is absent, or holds nothing but what a killed [`Batch`](crate::Batch) has left.
    pub fn is_vacant(folder: &Path) -> bool {
        let is_staged = |entry: fs::DirEntry| entry.file_name().to_string_lossy().starts_with(crate::batch::PREFIX);
        fs::read_dir(folder).map_or(true, |entries| entries.flatten().all(is_staged))
    }

    fn admit(&mut self, target: Target) -> Result<Target> {
        let (refusal, place) = (|cause| Err(Error::at(&target.path, cause)), target.place.as_path());
        if identity(place).is_some_and(|file| self.read.contains(&file)) {
            return refusal("this file is read as well, and would be lost; write to another");
        }
        if target.is_stream {
            return Ok(target);
        }
        let next = self.claimed.range::<Path, _>((Bound::Included(place), Bound::Unbounded)).next();
        if next.is_some_and(|next| next.starts_with(place)) || place.ancestors().any(|it| self.claimed.contains(it)) {
            return refusal("two results would be saved in this place");
        }
        self.claimed.insert(target.place.clone());
        Ok(target)
    }
}
