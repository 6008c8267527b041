//! The packed and the unpacked form.

use std::fs;

use hadal_neff::{Archive, HashStatus, Neff};
use md5::Md5;
use sha2::{Digest, Sha256};
use tar::EntryType;

use crate::{HASH, entry, file, sample, tar, with};

fn hashed(mut file: Vec<u8>, hash: &[u8]) -> (HashStatus, usize) {
    file[HASH..][..hash.len()].copy_from_slice(hash);
    let neff = Neff::from_bytes(&file).unwrap();
    (neff.header.hash, neff.warnings.len())
}

#[test]
fn both_hash_orders_match_and_a_wrong_hash_only_warns() {
    let packed = file(2, &tar(&sample(), ""));
    let mut digest = Md5::digest(&packed[1024..]).to_vec();
    assert_eq!(hashed(packed.clone(), &[]), (HashStatus::Absent, 0));
    assert_eq!(hashed(packed.clone(), &digest), (HashStatus::Matches, 0));
    digest.chunks_mut(4).for_each(<[u8]>::reverse);
    assert_eq!(hashed(packed.clone(), &digest), (HashStatus::Matches, 0));
    digest[3] ^= 1;
    assert_eq!(hashed(packed, &digest), (HashStatus::Differs, 1));

    let plain = file(1, &tar(&sample(), ""));
    assert_eq!(hashed(plain.clone(), &Sha256::digest(&plain[1024..])), (HashStatus::Matches, 0));
}

#[test]
fn a_written_file_has_the_compilers_envelope() {
    let bytes = sample().to_bytes().unwrap();
    let word = |at: usize| u64::from_le_bytes(bytes[at..][..8].try_into().unwrap());
    assert_eq!([word(0), word(8), word(16)], [2, 1024, 10_240]);
    assert_eq!(bytes[HASH..][..16], Md5::digest(&bytes[1024..])[..]);
}

#[test]
fn directory_entries_and_dot_prefixes_change_nothing() {
    let dressed = [entry("./", 0, EntryType::Directory, b""), tar(&sample(), "./")].concat();
    assert!(Archive::from_bytes(&file(2, &dressed)).unwrap().members().eq(sample().members()));
}

#[test]
fn a_folder_keeps_members_and_header() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("a dossier é");
    let mut archive = with(sample(), "large.bin", vec![3; 3 << 20]);
    (archive.header.features, archive.header.uuid, archive.header.physical_cores) = (1 << 12, [9; 16], 1);
    archive.write_folder(&folder).unwrap();
    assert_eq!(Archive::open(&folder).unwrap(), archive);
    archive.write_folder(&folder).unwrap();
}

#[test]
fn a_folder_with_other_files_is_left_alone() {
    let root = tempfile::tempdir().unwrap();
    fs::write(root.path().join("neff.json"), "mine").unwrap();
    assert!(sample().write_folder(root.path()).unwrap_err().to_string().contains("holds other files"));
    assert_eq!(fs::read_dir(root.path()).unwrap().count(), 1);
    assert_eq!(fs::read(root.path().join("neff.json")).unwrap(), b"mine");
}
