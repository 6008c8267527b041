//! The one-file form: the header, then a tar archive, usually compressed.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read};

use bytes::Bytes;
use flate2::bufread::GzDecoder;
use flate2::{Compression, write::GzEncoder};
use md5::Md5;
use memmap2::MmapMut;
use sha2::{Digest, Sha256, digest::DynDigest};
use tar::EntryType;

use crate::archive::Allowance;
use crate::error::{Result, ensure, error};
use crate::header::HEADER_BYTES;
use crate::{Archive, Error, HashStatus, Header, Origin, wrapper};

/// No deflate stream expands by more than this factor.
const MAX_EXPANSION: u64 = 1032;
/// What may lie between the data of two members: headers, long names and pax records.
const METADATA_BYTES: u64 = 16 << 10;
/// What may follow the last member inside the gzip stream.
const TRAILER_BYTES: u64 = 1 << 20;
const TAR_RECORD_BYTES: usize = 10_240;
const HUGE_PAGE_BYTES: usize = 2 << 20;
/// The gzip header that Hadal writes, by which its files from before the mark are known. The compiler's names Unix.
const OWN_GZIP_HEADER: &[u8] = &[0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];

/// Reads a file whose `length` is known unless it is a pipe.
pub(crate) fn read(file: &mut dyn Read, length: Option<u64>) -> Result<Archive> {
    let mut file = BufReader::new(file);
    if !wrapper::is_module(file.fill_buf()?) {
        return read_bare(&mut file, length);
    }
    let neff = wrapper::unwrap(file, length)?;
    read_bare(&mut &neff[..], Some(neff.len() as u64))
}

fn read_bare(file: &mut dyn Read, length: Option<u64>) -> Result<Archive> {
    let mut start = Vec::new();
    file.take((HEADER_BYTES + OWN_GZIP_HEADER.len()) as u64).read_to_end(&mut start)?;
    let (header, envelope) = Header::parse(&start)?;
    let file = start[HEADER_BYTES..].chain(file);
    let promised = envelope.payload_bytes;
    let present = length.map_or(promised, |length| length.saturating_sub(HEADER_BYTES as u64));
    ensure!(
        promised <= present,
        "the file is truncated: its header promises {promised} more bytes, and {present} follow"
    );

    let digest: Box<dyn DynDigest> = if envelope.compressed { Box::new(Md5::new()) } else { Box::new(Sha256::new()) };
    let mut payload = BufReader::with_capacity(64 << 10, Hashed { source: file.take(promised), digest });
    let mut archive = if envelope.compressed {
        let mut tar = GzDecoder::new(&mut payload);
        let archive = read_tar(&mut tar, promised.saturating_mul(MAX_EXPANSION))?;
        // The gzip checksum is only verified at the end of the stream.
        let trailer = io::copy(&mut tar.take(TRAILER_BYTES), &mut io::sink()).map_err(damaged)?;
        ensure!(trailer < TRAILER_BYTES, "the archive is damaged: the compressed data goes on long after its end");
        archive
    } else {
        read_tar(&mut payload, promised)?
    };
    io::copy(&mut payload, &mut io::sink())?;
    archive.header = Header { hash: envelope.compare(&payload.into_inner().digest.finalize()), ..header };
    archive.origin = match archive.header.hash {
        _ if envelope.is_marked || start[HEADER_BYTES..] == *OWN_GZIP_HEADER => Origin::Hadal,
        HashStatus::Matches => Origin::Compiler,
        HashStatus::Absent | HashStatus::Differs => Origin::Altered,
    };
    Ok(archive)
}

fn damaged(cause: io::Error) -> Error {
    error!("the archive is damaged or truncated: {cause}")
}

/// Reads members that cannot be longer than `room` together.
fn read_tar(source: &mut dyn Read, mut room: u64) -> Result<Archive> {
    let ration = Cell::new(METADATA_BYTES);
    let mut tar = tar::Archive::new(Rationed { source, ration: &ration });
    let mut archive = Archive::default();
    let mut allowance = Allowance::default();
    for entry in tar.entries().map_err(damaged)? {
        let mut entry = entry.map_err(damaged)?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let size = entry.size();
        allowance.admit(&name, size)?;
        ensure!(size <= room, "the member {name} claims {size} bytes, more than the file can hold");
        room -= size;
        ration.set(METADATA_BYTES);
        match entry.header().entry_type() {
            EntryType::Directory | EntryType::XGlobalHeader => continue,
            EntryType::Regular | EntryType::Continuous if !name.contains("GNUSparseFile.") => {}
            _ => return Err(error!("the member {name} is a link, a device or a sparse file, not a regular file")),
        }
        ration.set(size);
        let bytes = read_member(&mut entry, size).map_err(|error| error.within(&name))?;
        ration.set(METADATA_BYTES);
        archive.insert(&name, bytes)?;
    }
    Ok(archive)
}

/// Into memory of its own, so that nothing changes if the file does.
pub(crate) fn read_member(source: &mut impl Read, size: u64) -> Result<Bytes> {
    let too_large = || error!("there is not enough memory for its {size} bytes");
    let size = usize::try_from(size).map_err(|_| too_large())?;
    if size < HUGE_PAGE_BYTES {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(size).map_err(|_| too_large())?;
        bytes.resize(size, 0);
        source.read_exact(&mut bytes).map_err(damaged)?;
        return Ok(bytes.into());
    }
    // A mapping costs nothing until it is filled, so a size that is a lie costs nothing either.
    let mut bytes = MmapMut::map_anon(size).map_err(|_| too_large())?;
    #[cfg(target_os = "linux")]
    let _ = bytes.advise(memmap2::Advice::HugePage);
    source.read_exact(&mut bytes).map_err(damaged)?;
    Ok(Bytes::from_owner(bytes))
}

struct Hashed<R> {
    source: R,
    digest: Box<dyn DynDigest>,
}

impl<R: Read> Read for Hashed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        self.digest.update(&buffer[..count]);
        Ok(count)
    }
}

/// Stops the tar reader from buffering whatever a long-name or pax header claims.
struct Rationed<'a, R> {
    source: R,
    ration: &'a Cell<u64>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.ration.get() == 0 {
            return Err(io::Error::other(format!("a member's header is over the limit of {METADATA_BYTES} bytes")));
        }
        let count = self.source.by_ref().take(self.ration.get()).read(buffer)?;
        self.ration.set(self.ration.get() - count as u64);
        Ok(count)
    }
}

pub(crate) fn encode(archive: &Archive) -> Result<Vec<u8>> {
    let mut tar = tar::Builder::new(GzEncoder::new(vec![0; HEADER_BYTES], Compression::new(3)));
    for (name, bytes) in archive.members() {
        let mut header = tar::Header::new_ustar();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o644);
        header.set_uid(0);
        header.set_gid(0);
        tar.append_data(&mut header, name, &bytes[..])?;
    }
    let mut file = tar.into_inner()?.finish()?;
    let payload_bytes = (file.len() - HEADER_BYTES).next_multiple_of(TAR_RECORD_BYTES);
    file.resize(HEADER_BYTES + payload_bytes, 0);
    let header = archive.header.encode(payload_bytes as u64, Md5::digest(&file[HEADER_BYTES..]).into());
    file[..HEADER_BYTES].copy_from_slice(&header);
    Ok(file)
}
