//! The unpacked form: one file for each member.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use hadal_files::{Batch, Files};

use crate::archive::Allowance;
use crate::error::{Result, ensure, error};
use crate::graph::GRAPH;
use crate::{Archive, Error, Header, packed};

/// Keeps what a plain `tar x` loses. A folder need not have it.
const HEADER_FILE: &str = "neff.header";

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
            let bytes = packed::read_member(&mut File::open(&path).map_err(within)?, metadata.len());
            archive.insert(&name, bytes.map_err(|error| error.within(&name))?)?;
        }
    }
    if let Some(header) = archive.remove(HEADER_FILE) {
        archive.header = Header::parse(&header).map_err(|error| error.within(HEADER_FILE))?.0;
    }
    Ok(archive)
}

pub(crate) fn write(archive: &Archive, root: &Path) -> Result<()> {
    if !Files::is_vacant(root) {
        return match read(root) {
            Ok(earlier) if earlier.members().eq(archive.members()) => Ok(()),
            _ => Err(error!("the folder holds other files; remove it first, or name a new or empty one").at(root)),
        };
    }
    let (mut files, mut batch, header) = (Files::default(), Batch::new(), archive.header.encode(0, [0; 16]));
    for (name, bytes) in archive.members().map(|(name, bytes)| (name, &bytes[..])).chain([(HEADER_FILE, &header[..])]) {
        batch.write(&files.claim_in(root, name)?, |file| file.write_all(bytes))?;
    }
    Ok(batch.commit()?)
}
