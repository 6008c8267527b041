//! Files that appear together or not at all.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::PathBuf;

use tempfile::{NamedTempFile, TempPath};

use crate::signals::{self, Postponement};
use crate::target::{existing_folder, identity};
use crate::{Error, Result, Target};

/// Starts the name of a file that is not complete.
pub(crate) const PREFIX: &str = ".hadal-";
/// The bytes that are written between two looks for Ctrl-C.
const PIECE: usize = 8 << 20;

/// Files that appear together or not at all. Dropping it removes all that it has written.
///
/// A signal that would end the process, such as Ctrl-C's, stops the writing and takes effect after that removal.
#[derive(Default)]
pub struct Batch {
    staged: Vec<(TempPath, Target)>,
    /// Declared last, so that it outlives the temporary files.
    postponement: Option<Postponement>,
}

impl Batch {
    /// An empty one.
    pub fn new() -> Self {
        Self::default()
    }

    /// Writes a file under a temporary name. A pipe or a device, which cannot wait, is written at once.
    pub fn write(&mut self, target: &Target, fill: impl FnOnce(&mut Writer) -> io::Result<()>) -> Result {
        let write = |file| {
            let mut writer = Writer(BufWriter::new(file));
            fill(&mut writer).and_then(|()| writer.flush())
        };
        let written = if target.is_stream {
            File::options().append(true).open(&target.place).and_then(write)
        } else {
            self.postponement.get_or_insert_with(Postponement::begin);
            temporary_for(target).map(NamedTempFile::into_parts).and_then(|(file, temporary)| {
                self.staged.push((temporary, target.clone()));
                write(file)
            })
        };
        written.map_err(|cause| Error::at(&target.path, cause))
    }

    /// Takes over the files of another, which a different thread may have written.
    pub fn append(&mut self, mut other: Self) {
        self.staged.append(&mut other.staged);
        self.postponement = self.postponement.take().or(other.postponement.take());
    }

    /// Creates the folders, and gives each file its own name.
    pub fn commit(mut self) -> Result {
        let mut created = Vec::new();
        let renamed = self.rename(&mut created);
        if renamed.is_err() {
            created.iter().rev().for_each(|path| drop(fs::remove_file(path).or_else(|_| fs::remove_dir(path))));
        }
        renamed
    }

    /// Adds each file or folder that was not there before to `created`.
    fn rename(&mut self, created: &mut Vec<PathBuf>) -> Result {
        for (_, Target { path, place, .. }) in &self.staged {
            signals::check().map_err(|cause| Error::at(path, cause))?;
            let absent = Vec::from_iter(place.ancestors().skip(1).take_while(|folder| !folder.exists()));
            for &folder in absent.iter().rev() {
                fs::create_dir_all(folder).map_err(|cause| Error::at(path, cause))?;
                created.push(folder.into());
            }
        }
        let mut renamed = HashSet::new();
        for (temporary, Target { path, place, .. }) in self.staged.drain(..) {
            let earlier = identity(&place);
            if !place.is_symlink() && earlier.as_ref().is_some_and(|file| renamed.contains(file)) {
                return Err(Error::at(&path, "this file system takes the names of two results for one"));
            }
            temporary.persist(&place).map_err(|failure| Error::at(&path, failure.error))?;
            renamed.extend(identity(&place));
            created.extend(earlier.is_none().then_some(place));
        }
        Ok(())
    }
}

/// An empty file on the target's file system, with the mode of the file that it replaces or else that of any new one.
fn temporary_for(target: &Target) -> io::Result<NamedTempFile> {
    let (mut builder, folder) = (tempfile::Builder::new(), existing_folder(&target.place));
    builder.prefix(PREFIX);
    let Some(earlier) = fs::symlink_metadata(&target.place).ok().filter(fs::Metadata::is_file) else {
        return builder.make_in(folder, |path| File::create_new(path));
    };
    // This one starts private, so that nobody whom the mode excludes can open it in the meantime.
    let file = builder.tempfile_in(folder)?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        // Only root can give a file away, and only a member can give it to a group.
        let _ = fchown(&file, None, Some(earlier.gid())).and_then(|()| fchown(&file, Some(earlier.uid()), None));
    }
    file.as_file().set_permissions(earlier.permissions())?;
    Ok(file)
}

/// A buffered file of a [`Batch`].
pub struct Writer(BufWriter<File>);

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        signals::check()?;
        self.0.write(&bytes[..bytes.len().min(PIECE)])
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl Seek for Writer {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.0.seek(position)
    }
}
