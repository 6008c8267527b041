//! Where the processes of a job find each other: sockets in a folder that only their user can enter.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

/// The socket at which later processes reach this one. Dropping it removes the file.
pub struct Door(PathBuf);

impl Drop for Door {
    fn drop(&mut self) {
        // The knock wakes the thread that accepts, which then ends. A file that stays is cleared by the next job.
        let _ = UnixStream::connect(&self.0);
        let _ = fs::remove_file(&self.0);
    }
}

/// Opens this process's door for the job of that name, and connects to the processes that came earlier.
pub fn enter(parent: &Path, name: &str) -> io::Result<(Door, UnixListener, Vec<UnixStream>)> {
    let folder = parent.join(format!("hadal-{}", rustix::process::geteuid().as_raw()));
    enter_folder(&folder, name).map_err(|why| {
        io::Error::other(format!("ranks cannot meet in {}: {why}; TMPDIR chooses another place", folder.display()))
    })
}

fn enter_folder(folder: &Path, name: &str) -> io::Result<(Door, UnixListener, Vec<UnixStream>)> {
    // Processes enter one at a time, so that each pair has exactly one connection.
    let turn = open_private(folder)?;
    turn.lock()?;
    let digest = Sha256::digest(name);
    let prefix = format!("{:016x}-", u64::from_be_bytes(std::array::from_fn(|at| digest[at])));
    let mut earlier = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()) {
            match UnixStream::connect(entry.path()) {
                Ok(stream) => earlier.push(stream),
                // A process that was killed left it, or its owner is removing it just now.
                Err(why) if why.kind() == ErrorKind::ConnectionRefused => _ = fs::remove_file(entry.path()),
                Err(why) if why.kind() == ErrorKind::NotFound => {}
                Err(why) => return Err(why),
            }
        }
    }
    let path = folder.join(format!("{prefix}{}", std::process::id()));
    let listener = UnixListener::bind(&path)?;
    Ok((Door(path), listener, earlier))
}

/// Anyone can make a name in a shared temporary folder, so what is already there is trusted only once it is checked.
fn open_private(folder: &Path) -> io::Result<File> {
    match DirBuilder::new().mode(0o700).create(folder) {
        Err(why) if why.kind() != ErrorKind::AlreadyExists => return Err(why),
        _ => {}
    }
    let found = fs::symlink_metadata(folder)?;
    if !found.is_dir() || found.uid() != rustix::process::geteuid().as_raw() || found.mode() & 0o077 != 0 {
        return Err(io::Error::other("it is not a folder that belongs to this user and is closed to all others"));
    }
    File::open(folder)
}
