//! Mapped files, which another process may change while they are in use.

use std::fs::{self, File, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::SystemTime;

use bytes::Bytes;
use memmap2::Mmap;

use crate::signals::Shield;
use crate::target::{Identity, identity};

/// Files below this size are read, which is quicker than mapping them.
const MAPPED_FROM: u64 = 64 << 10;

/// What a file was like when it was mapped.
#[derive(Clone, Debug)]
pub(crate) struct Watch {
    path: PathBuf,
    identity: Option<Identity>,
    stamp: Stamp,
    /// Set when a read has met the end of a file that was cut short.
    faulted: Arc<AtomicBool>,
}

type Stamp = (u64, Option<SystemTime>, [i64; 2]);

fn stamp(file: &Metadata) -> Stamp {
    // A copying tool can put the time of modification back, but not this one.
    #[cfg(unix)]
    let changed = [std::os::unix::fs::MetadataExt::ctime(file), std::os::unix::fs::MetadataExt::ctime_nsec(file)];
    #[cfg(not(unix))]
    let changed = [0; 2];
    (file.len(), file.modified().ok(), changed)
}

impl Watch {
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A file that was removed, or replaced by a rename, lives on unchanged in its mapping.
    pub fn has_changed(&self) -> bool {
        let is_rewritten = || fs::metadata(&self.path).is_ok_and(|now| stamp(&now) != self.stamp);
        self.faulted.load(Relaxed) || identity(&self.path) == self.identity && is_rewritten()
    }
}

struct Mapping {
    /// Declared first, so that it goes before the pages do.
    _shield: Shield,
    pages: Mmap,
}

impl AsRef<[u8]> for Mapping {
    fn as_ref(&self) -> &[u8] {
        &self.pages
    }
}

pub(crate) fn open(path: &Path) -> io::Result<(Bytes, Option<Watch>)> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(io::Error::other("this is not a regular file"));
    }
    if metadata.len() < MAPPED_FROM {
        return Ok((fs::read(path)?.into(), None));
    }
    let watch = Watch { path: path.into(), identity: identity(path), stamp: stamp(&metadata), faulted: Arc::default() };
    #[allow(unsafe_code)]
    // SAFETY: the mapping is only read. No system can keep other processes from writing the file, so the watch tells
    // the caller to discard its results if one has, and the shield keeps the pages readable if the file shrinks.
    let pages = unsafe { Mmap::map(&File::open(path)?) }?;
    let mapping = Mapping { _shield: Shield::over(&pages, watch.faulted.clone()), pages };
    Ok((Bytes::from_owner(mapping), Some(watch)))
}
