//! Each kind of bad file is refused with its cause.

use hadal_neff::{Archive, Neff};
use serde_json::json;
use tar::EntryType;

use crate::{edited, entry, file, sample, tar, with};

const LFS_POINTER: &str = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n";

#[track_caller]
fn refused(bytes: &[u8], cause: &str) {
    let message = Neff::from_bytes(bytes).map(drop).expect_err(cause).to_string();
    assert!(message.contains(cause), "{message:?} lacks {cause:?}");
}

#[track_caller]
fn refused_archive(archive: Archive, cause: &str) {
    refused(&archive.to_bytes().unwrap(), cause);
}

#[test]
fn files_that_are_no_neff() {
    refused(b"", "empty");
    refused(LFS_POINTER.as_bytes(), "Git LFS pointer");
    refused(&[b'x'; 5000], "not a NEFF");
    refused(&file(3, &[]), "packaging version 3");
    refused_archive(with(sample(), "sg00/SP.bin", LFS_POINTER), "sg00/SP.bin is a Git LFS pointer");
}

#[test]
fn truncated_and_damaged_files() {
    let whole = file(2, &tar(&sample(), ""));
    (1..whole.len()).step_by(7).for_each(|length| refused(&whole[..length], "truncated"));
    refused(&file(2, &tar(&sample(), "")[..600]), "truncated");
    let mut flipped = whole.clone();
    flipped[whole.len() - 6] ^= 1;
    refused(&flipped, "damaged");
}

#[test]
fn missing_members() {
    for (name, _) in sample().members() {
        let mut archive = sample();
        archive.remove(name);
        refused_archive(archive, &format!("{name} is missing"));
    }
}

#[test]
fn bad_streams() {
    refused_archive(with(sample(), "sg00/SP.bin", vec![0; 65]), "65 bytes, which is not a multiple of 64");
    refused_archive(with(sample(), "sg00/SP.bin", ""), "no instruction streams");
    refused_archive(edited(sample(), "kelf-0.json", |kelf| kelf["graphs"] = json!([])), "no instruction streams");
    refused_archive(edited(sample(), "neff.json", |graph| graph["nodes"][1]["attrs"] = json!({})), "Inf1");
}

#[test]
fn absurdly_nested_json() {
    for name in ["neff.json", "kelf-0.json", "sg00/def.json", "sg00/SP.json"] {
        for opening in ["[", "{\"a\":"] {
            refused_archive(with(sample(), name, opening.repeat(10_000)), &format!("{name}: the JSON is nested"));
        }
    }
}

#[test]
fn claims_of_a_terabyte() {
    let claim = |size, kind| file(2, &entry("big.npy", size, kind, b"data"));
    refused(&claim(1 << 40, EntryType::Regular), "big.npy claims 1099511627776 bytes");
    refused(&claim(1 << 33, EntryType::Regular), "more than the file can hold");
    refused(&file(2, &entry("name", 1 << 40, EntryType::GNULongName, &[b'a'; 1 << 16])), "over the limit");
    let pax = entry("pax", 22, EntryType::XHeader, b"22 size=1099511627776\n");
    refused(&file(2, &[pax, entry("big.npy", 0, EntryType::Regular, b"")].concat()), "claims 1099511627776 bytes");

    let scratch = json!({"type": "virtual", "var_id": 3, "size": 1u64 << 40});
    refused_archive(edited(sample(), "sg00/def.json", |file| file["var"]["s"] = scratch), "variable s: it claims");
    let shape = json!([1u64 << 40, 1u64 << 40]);
    refused_archive(edited(sample(), "neff.json", |file| file["attrs"]["shape"][1][0] = shape), "over the limit");
    let dtype = json!("f".repeat(2000));
    refused_archive(edited(sample(), "neff.json", |file| file["attrs"]["dltype"][1][0] = dtype), "over the limit");
}

#[test]
fn contradictions() {
    let variable = |value| edited(sample(), "sg00/def.json", |file| file["var"]["x"] = value);
    refused_archive(variable(json!({"type": "input", "var_id": 2, "size": 31})), "not that of float32 [2, 4]");
    refused_archive(variable(json!({"type": "input", "var_id": 5, "size": 32})), "without gaps");
    refused_archive(variable(json!({"type": "pointer", "var_id": 2, "referenced_var_id": 3})), "does not exist");
    refused_archive(variable(json!({"type": "remote", "var_id": 2})), "no core owns");
    let descriptor = |key: &str, value| edited(sample(), "sg00/SP.json", |file| file["dma"][0]["desc"][0][key] = value);
    refused_archive(descriptor("to", json!("z")), "the variable z is not declared");
    refused_archive(descriptor("to_sizes", json!([-1])), "negative");
    refused_archive(descriptor("to_steps", json!([1, 1])), "differ in length");
}

#[test]
fn names_never_lead_outside() {
    for name in ["../escape", "/tmp/escape", "a/../../escape", "..\\escape"] {
        refused(&file(2, &entry(name, 0, EntryType::Regular, b"")), "leads outside");
        assert!(sample().insert(name, "").is_err());
        let definition = edited(sample(), "kelf-0.json", |kelf| kelf["graphs"][0]["definition"] = name.into());
        refused_archive(definition, "leads outside");
    }
    refused_archive(edited(sample(), "sg00/def.json", |file| file["sp_instr"] = "../../x".into()), "leads outside");
    for kind in [EntryType::Symlink, EntryType::Link, EntryType::Fifo] {
        refused(&file(2, &entry("link", 0, kind, b"")), "not a regular file");
    }
}

#[cfg(unix)]
#[test]
fn a_link_out_of_a_folder_is_not_followed() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("program");
    sample().write_folder(&folder).unwrap();
    std::fs::rename(folder.join("sg00/SP.bin"), root.path().join("outside")).unwrap();
    std::os::unix::fs::symlink("../../outside", folder.join("sg00/SP.bin")).unwrap();
    assert!(Neff::open(&folder).unwrap_err().to_string().contains("leads outside the folder"));
}
