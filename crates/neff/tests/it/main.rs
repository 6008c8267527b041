//! Tests of the container through its public interface, on files that are built here byte by byte.

mod bad;
mod container;
mod model;
mod properties;

use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use hadal_neff::Archive;
use serde_json::{Value, json};

const HASH: usize = 0xac;

/// A one-core program that copies `x` to `y` with a static block.
fn sample() -> Archive {
    let mut archive = Archive::default();
    let graph = json!({
        "nodes": [
            {"op": "null", "name": "x"},
            {"op": "tvm_op", "name": "main", "attrs": {"kelf": "kelf-0.json"}, "output_names": ["y"]},
        ],
        "node_row_ptr": [0, 1, 2],
        "attrs": {"shape": ["list_shape", [[2, 4], [8]]], "dltype": ["list_str", ["float32", "float32"]]},
        "metadata": {"signatures": {"default": {"inputs": null}}},
    });
    let kelf = json!({"target": "cayman", "graphs": [{"name": "sg00", "definition": "sg00/def.json"}]});
    let definition = json!({
        "sp": "SP.json",
        "sp_instr": "SP.bin",
        "sp_asm_dbg": ["slots.dbg"],
        "sp_dbg": ["backend.dbg"],
        "var": {
            "#comment": "not a variable",
            "SB": {"type": "state-buffer", "var_id": 0},
            "x": {"type": "input", "var_id": 2, "size": 32},
            "y": {"type": "output", "var_id": 1, "size": 32},
        },
        "dma_queue": {"q": {"type": "data", "owner": "sp", "num_queues": 16}},
    });
    let descriptor =
        json!({"from": "x", "from_sizes": [32], "from_steps": [1], "to": "y", "to_sizes": [32], "to_steps": [1]});
    let engine = json!({"dma": [{"id": 0, "queue": "q", "semaphore": 9, "desc": [descriptor]}]});
    let members =
        [("neff.json", graph), ("kelf-0.json", kelf), ("sg00/def.json", definition), ("sg00/SP.json", engine)];
    for (name, value) in members {
        archive.insert(name, value.to_string()).unwrap();
    }
    archive.insert("sg00/SP.bin", vec![7; 128]).unwrap();
    archive
}

fn with(mut archive: Archive, name: &str, bytes: impl Into<hadal_neff::Bytes>) -> Archive {
    archive.insert(name, bytes).unwrap();
    archive
}

fn edited(archive: Archive, name: &str, edit: impl FnOnce(&mut Value)) -> Archive {
    let mut value = serde_json::from_slice(archive.get(name).unwrap()).unwrap();
    edit(&mut value);
    with(archive, name, value.to_string())
}

/// A tar entry whose name, size and kind need not be honest.
fn entry(name: &str, size: u64, kind: tar::EntryType, data: &[u8]) -> Vec<u8> {
    let mut header = tar::Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_size(size);
    header.set_entry_type(kind);
    header.set_cksum();
    let mut bytes = [header.as_bytes(), data].concat();
    bytes.resize(bytes.len().next_multiple_of(512), 0);
    bytes
}

fn tar(archive: &Archive, prefix: &str) -> Vec<u8> {
    let regular = tar::EntryType::Regular;
    archive
        .members()
        .flat_map(|(name, data)| entry(&format!("{prefix}{name}"), data.len() as u64, regular, data))
        .collect()
}

/// A file with no hash. Packaging 2 is compressed, and 1 is not.
fn file(packaging: u64, tar: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(tar).unwrap();
    let payload = if packaging == 2 { encoder.finish().unwrap() } else { tar.to_vec() };
    let mut bytes = [packaging, 1024, payload.len() as u64, 1].map(u64::to_le_bytes).concat();
    bytes.resize(1024, 0);
    [bytes, payload].concat()
}
