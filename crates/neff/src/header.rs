//! The 1,024 bytes in front of the archive.

use crate::error::{Error, Result, ensure};

pub(crate) const HEADER_BYTES: usize = 1024;
pub(crate) const LFS_POINTER: &[u8] = b"version https://git-lfs";

const PACKAGING: usize = 0x000;
const HEADER_SIZE: usize = 0x008;
const PAYLOAD_SIZE: usize = 0x010;
const MAJOR: usize = 0x018;
const BUILD: usize = 0x028;
const LOGICAL_CORES: usize = 0x0a8;
const HASH: usize = 0x0ac;
const UUID: usize = 0x0cc;
const NAME: usize = 0x0dc;
const NAME_BYTES: usize = 256;
const CORES_REQUESTED: usize = 0x1dc;
const CORES_PER_NODE: usize = 0x1e0;
const FEATURES: usize = 0x220;
const PHYSICAL_CORES: usize = 0x228;

/// Starts the build string of each file that Hadal writes. AWS's compiler leaves that field empty.
const MARK: &str = "hadal ";

/// What a NEFF's header says about its program.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Header {
    /// An informative name, usually the path that the compiler wrote to.
    pub name: String,
    /// Identifies the compilation. Where it is zero, writing fills in the payload's hash.
    pub uuid: [u8; 16],
    /// Feature bits. They do not list everything that a program needs.
    pub features: u64,
    /// Physical cores in one logical core.
    pub physical_cores: u32,
    /// Whether the payload that was read is the one that was written.
    pub hash: HashStatus,
}

/// How a header's hash compares with the payload.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum HashStatus {
    /// The hash is zero, or the program did not come from a packed file.
    #[default]
    Absent,
    /// It is the payload's, in either of the byte orders that compilers use.
    Matches,
    /// It is not the payload's.
    Differs,
}

/// What the header says about the payload behind it.
pub(crate) struct Envelope {
    pub compressed: bool,
    pub payload_bytes: u64,
    pub is_marked: bool,
    hash: [u8; 32],
}

impl Envelope {
    pub fn compare(&self, digest: &[u8]) -> HashStatus {
        let stored = &self.hash[..digest.len()];
        let words_reversed = digest.chunks(4).flat_map(|word| word.iter().rev());
        if stored == digest || stored.iter().eq(words_reversed) {
            HashStatus::Matches
        } else if self.hash == [0; 32] {
            HashStatus::Absent
        } else {
            HashStatus::Differs
        }
    }
}

fn field<const N: usize>(bytes: &[u8], offset: usize) -> [u8; N] {
    std::array::from_fn(|index| bytes[offset + index])
}

impl Header {
    /// Reads the start of a file, which may be shorter than a header.
    pub(crate) fn parse(bytes: &[u8]) -> Result<(Self, Envelope)> {
        ensure!(!bytes.is_empty(), "the file is empty");
        ensure!(
            !bytes.starts_with(LFS_POINTER),
            "this is a Git LFS pointer, not the NEFF itself; fetch it with `git lfs pull`"
        );
        let length = bytes.len();
        ensure!(
            length >= HEADER_BYTES,
            "the file is truncated or not a NEFF: it has {length} bytes, and the header alone takes {HEADER_BYTES}"
        );
        let word = |offset| u64::from_le_bytes(field(bytes, offset));
        ensure!(word(HEADER_SIZE) == HEADER_BYTES as u64, "not a NEFF: it does not start with a NEFF header");
        match (word(PACKAGING), word(MAJOR)) {
            (1 | 2, ..=2) => {}
            (1 | 2, major) => return Err(Error::unknown_version("format", major)),
            (packaging, _) => return Err(Error::unknown_version("packaging", packaging)),
        }
        let name = bytes[NAME..][..NAME_BYTES].split(|&byte| byte == 0).next().unwrap_or_default();
        let header = Self {
            name: String::from_utf8_lossy(name).into_owned(),
            uuid: field(bytes, UUID),
            features: word(FEATURES),
            physical_cores: u32::from_le_bytes(field(bytes, PHYSICAL_CORES)),
            hash: HashStatus::Absent,
        };
        let (compressed, is_marked) = (word(PACKAGING) == 2, bytes[BUILD..].starts_with(MARK.as_bytes()));
        Ok((header, Envelope { compressed, payload_bytes: word(PAYLOAD_SIZE), is_marked, hash: field(bytes, HASH) }))
    }

    /// The header of a compressed payload.
    pub(crate) fn encode(&self, payload_bytes: u64, md5: [u8; 16]) -> [u8; HEADER_BYTES] {
        let mut bytes = [0; HEADER_BYTES];
        let mut put = |offset: usize, value: &[u8]| bytes[offset..][..value.len()].copy_from_slice(value);
        put(PACKAGING, &[2]);
        put(HEADER_SIZE, &HEADER_BYTES.to_le_bytes());
        put(PAYLOAD_SIZE, &payload_bytes.to_le_bytes());
        put(MAJOR, &[if self.features == 0 { 1 } else { 2 }]);
        put(BUILD, [MARK, env!("CARGO_PKG_VERSION")].concat().as_bytes());
        for count in [LOGICAL_CORES, CORES_REQUESTED, CORES_PER_NODE] {
            put(count, &[1]);
        }
        put(HASH, &md5);
        put(UUID, if self.uuid == [0; 16] { &md5 } else { &self.uuid });
        put(NAME, &self.name.as_bytes()[..self.name.floor_char_boundary(NAME_BYTES - 1)]);
        put(FEATURES, &self.features.to_le_bytes());
        put(PHYSICAL_CORES, &self.physical_cores.max(1).to_le_bytes());
        bytes
    }
}
