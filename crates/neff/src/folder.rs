//! The unpacked form: one file for each member.

use std::fs::{self, File};
use std::path::Path;

use bytes::Bytes;
use memmap2::Mmap;

use crate::archive::Allowance;
use crate::error::{Result, ensure};
use crate::graph::GRAPH;
use crate::{Archive, Error, Header};

/// Keeps what a plain `tar x` loses. A folder need not have it.
const HEADER_FILE: &str = "neff.header";
const MAPPED_FROM_BYTES: u64 = 1 << 20;

pub(crate) fn read(root: &Path) -> Result<Archive> {
    ensure!(root.join(GRAPH).exists(), "the folder is not an unpacked NEFF: {GRAPH} is missing");
    let root = root.canonicalize()?;
    let mut archive = Archive::default();
    let mut allowance = Allowance::default();
    let mut pending = vec![String::new()];
    while let Some(directory) = pending.pop() {
        for entry in fs::read_dir(root.join(&directory))? {
            let entry = entry?;
            let leaf = entry.file_name().to_string_lossy().into_owned();
            // Version control, editors and file managers leave these.
            if leaf.starts_with('.') {
                continue;
            }
            let name = format!("{directory}{leaf}");
            if entry.file_type()?.is_dir() {
                allowance.admit(&name, 0)?;
                pending.push(name + "/");
                continue;
            }
            let within = |error| Error::new(error).within(&name);
            let path = entry.path().canonicalize().map_err(within)?;
            ensure!(path.starts_with(&root), "{name} is a link that leads outside the folder");
            let metadata = path.metadata().map_err(within)?;
            ensure!(metadata.is_file(), "{name} is not a regular file");
            allowance.admit(&name, metadata.len())?;
            archive.insert(&name, contents(&path, metadata.len()).map_err(within)?)?;
        }
    }
    if let Some(header) = archive.remove(HEADER_FILE) {
        archive.header = Header::parse(&header).map_err(|error| error.within(HEADER_FILE))?.0;
    }
    Ok(archive)
}

#[allow(unsafe_code)]
fn contents(path: &Path, size: u64) -> std::io::Result<Bytes> {
    if size < MAPPED_FROM_BYTES {
        return Ok(fs::read(path)?.into());
    }
    // SAFETY: the mapping is only read. As with any mapped input, the file must not change while it is in use.
    Ok(Bytes::from_owner(unsafe { Mmap::map(&File::open(path)?) }?))
}

pub(crate) fn write(archive: &Archive, root: &Path) -> Result<()> {
    let existed = root.exists();
    if existed && fs::read_dir(root)?.next().is_some() {
        let unchanged = read(root).is_ok_and(|earlier| earlier.members().eq(archive.members()));
        ensure!(unchanged, "the folder holds other files; remove it first, or name a new or empty one");
        return Ok(());
    }
    fs::create_dir_all(root)?;
    let written = fill(archive, root);
    if written.is_err() && !existed {
        let _ = fs::remove_dir(root);
    }
    written
}

/// Stages the files first, so that a failure leaves `root` empty.
fn fill(archive: &Archive, root: &Path) -> Result<()> {
    let staged = tempfile::tempdir_in(root)?;
    let header = archive.header.encode(0, [0; 16]);
    for (name, bytes) in archive.members().map(|(name, bytes)| (name, &bytes[..])).chain([(HEADER_FILE, &header[..])]) {
        let path = staged.path().join(name);
        // A new file each time: two names can meet on a file system that ignores letter case.
        fs::create_dir_all(path.parent().unwrap_or(root))
            .and_then(|()| std::io::Write::write_all(&mut File::create_new(&path)?, bytes))
            .map_err(|error| Error::new(error).within(name))?;
    }
    for entry in fs::read_dir(staged.path())?.collect::<Result<Vec<_>, _>>()? {
        fs::rename(entry.path(), root.join(entry.file_name()))?;
    }
    Ok(())
}
