//! The container: a header and named members.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::io::Write;
use std::path::Path;

use bytes::Bytes;
use hadal_files::{Files, Target};

use crate::error::{Result, ensure, error};
use crate::header::LFS_POINTER;
use crate::{Header, folder, limits, packed};

/// A NEFF's header and members, not yet interpreted. Cloning shares the members' bytes.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Archive {
    /// The header; all defaults for an unpacked folder that does not keep one.
    pub header: Header,
    members: BTreeMap<String, Bytes>,
    pub(crate) origin: Origin,
}

/// Where an archive's members come from.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// From a file just as AWS's compiler made it: its hash is right, and Hadal has not written it.
    Compiler,
    /// From a file that Hadal has written.
    Hadal,
    /// From a file whose hash is wrong or absent.
    Altered,
    /// From a folder or from memory, where anything may have been changed.
    #[default]
    Unpacked,
}

impl Archive {
    /// Reads a NEFF file, a `wrapped_neff.hlo` or an unpacked folder.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let read = || {
            let metadata = path.metadata()?;
            if metadata.is_dir() {
                return folder::read(path);
            }
            packed::read(&mut File::open(path)?, metadata.is_file().then_some(metadata.len()))
        };
        read().map_err(|error| error.at(path))
    }

    /// Reads the bytes of a NEFF file or of a `wrapped_neff.hlo`.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        packed::read(&mut &*bytes, Some(bytes.len() as u64))
    }

    /// The bytes of a NEFF file. Equal archives give equal bytes.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        packed::encode(self)
    }

    /// Writes a NEFF file. If that fails, an earlier file at `path` stays as it was.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        self.write_to(&Files::default().claim(path)?)
    }

    /// As [`write`](Self::write), for a command that reads files too.
    pub fn write_to(&self, target: &Target) -> Result<()> {
        let bytes = self.to_bytes()?;
        Ok(target.write(|file| file.write_all(&bytes))?)
    }

    /// Writes an unpacked folder, which must be absent or empty, or hold this very archive already.
    pub fn write_folder(&self, path: impl AsRef<Path>) -> Result<()> {
        folder::write(self, path.as_ref())
    }

    /// Where its members come from. Changing one makes it [`Origin::Unpacked`].
    pub fn origin(&self) -> Origin {
        self.origin
    }

    /// Every member, in order of name.
    pub fn members(&self) -> impl ExactSizeIterator<Item = (&str, &Bytes)> {
        self.members.iter().map(|(name, bytes)| (name.as_str(), bytes))
    }

    /// The member with this name.
    pub fn get(&self, name: &str) -> Option<&Bytes> {
        self.members.get(name)
    }

    /// Adds or replaces a member. A name that would lead outside a folder is refused.
    pub fn insert(&mut self, name: &str, bytes: impl Into<Bytes>) -> Result<()> {
        self.members.insert(member_name("", name)?, bytes.into());
        self.origin = Origin::Unpacked;
        Ok(())
    }

    /// Takes a member out.
    pub fn remove(&mut self, name: &str) -> Option<Bytes> {
        self.origin = Origin::Unpacked;
        self.members.remove(name)
    }

    pub(crate) fn require(&self, name: &str) -> Result<&Bytes> {
        let bytes = self.get(name).ok_or_else(|| error!("the member {name} is missing"))?;
        ensure!(!bytes.starts_with(LFS_POINTER), "{name} is a Git LFS pointer; fetch it with `git lfs pull`");
        Ok(bytes)
    }
}

impl fmt::Debug for Archive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Archive").field("header", &self.header).field("members", &self.members.keys()).finish()
    }
}

/// The member that `name` means when it is mentioned in `directory`.
pub(crate) fn member_name(directory: &str, name: &str) -> Result<String> {
    ensure!(name.len() <= limits::NAME_BYTES, "a member's name is over the limit of {} bytes", limits::NAME_BYTES);
    let outside = || error!("the member name {name:?} leads outside the NEFF");
    let has_drive = cfg!(windows) && name.contains(':');
    if name.starts_with('/') || name.contains(['\\', '\0']) || has_drive {
        return Err(outside());
    }
    let mut parts = Vec::new();
    for part in directory.split('/').chain(name.split('/')) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop().ok_or_else(outside)?),
            _ => parts.push(part),
        }
    }
    ensure!(!parts.is_empty(), "a member has no name");
    Ok(parts.join("/"))
}

/// Holds the members that are being read to the limits, before their bytes are.
#[derive(Default)]
pub(crate) struct Allowance {
    members: usize,
    bytes: u64,
}

impl Allowance {
    pub fn admit(&mut self, name: &str, size: u64) -> Result<()> {
        let limit = if name.ends_with(".json") { limits::JSON_BYTES } else { limits::MEMBER_BYTES };
        ensure!(size <= limit, "the member {name} claims {size} bytes, over the limit of {} GiB", limit >> 30);
        self.members += 1;
        self.bytes += size;
        ensure!(self.members <= limits::MEMBERS, "the number of members is over the limit of {}", limits::MEMBERS);
        let total = limits::TOTAL_BYTES;
        ensure!(self.bytes <= total, "the members together are over the limit of {} GiB", total >> 30);
        Ok(())
    }
}
