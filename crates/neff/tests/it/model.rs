//! What the members mean.

use hadal_neff::{DmaOp, Neff, SourceLine, VariableKind, encode_source_lines};
use serde_json::json;

use crate::{edited, sample, with};

#[test]
fn variables_are_ordered_by_id_and_blocks_refer_to_them() {
    let neff = Neff::new(sample()).unwrap();
    let core = &neff.cores[0];
    let kinds = Vec::from_iter(core.variables.iter().map(|variable| variable.kind.clone()));
    assert_eq!(kinds, [VariableKind::StateBuffer, VariableKind::Output(0), VariableKind::Input(0)]);
    let descriptor = &core.streams[4].blocks[0].descriptors[0];
    assert_eq!((&descriptor.op, descriptor.sources()[0].variable, descriptor.to.variable), (&DmaOp::Copy, 2, 1));
}

#[test]
fn a_constant_is_the_data_of_its_npy_file() {
    let constant = json!({"type": "file", "var_id": 3, "size": 2, "file_name": "c.npy"});
    let archive = edited(sample(), "sg00/def.json", |file| file["var"]["c"] = constant);
    let neff = Neff::new(with(archive, "sg00/c.npy", &b"\x93NUMPY\x01\x00\x03\x00{}\nab"[..])).unwrap();
    assert_eq!(neff.cores[0].variables[3].kind, VariableKind::Constant("ab".into()));
}

#[test]
fn a_repeated_output_counts_once_and_can_be_aliased() {
    let neff = Neff::new(edited(sample(), "neff.json", |graph| {
        graph["nodes"][1]["output_names"] = json!(["y", "y"]);
        graph["metadata"]["signatures"]["default"]["inputs"] = json!({"x": {"must_alias": ["y"]}});
    }));
    let Neff { inputs, outputs, .. } = neff.unwrap();
    assert_eq!((outputs.len(), inputs[0].alias, outputs[0].alias), (1, Some(0), Some(0)));
}

#[test]
fn an_unknown_operation_is_kept_by_name() {
    let neff = Neff::new(edited(sample(), "sg00/SP.json", |file| file["dma"][0]["desc"][0]["op"] = "xor".into()));
    let op = &neff.unwrap().cores[0].streams[4].blocks[0].descriptors[0].op;
    assert_eq!(*op, DmaOp::Unknown("the operation \"xor\"".into()));
}

#[test]
fn debug_records_give_lines_only_while_they_match_the_stream() {
    let mut line = SourceLine::new("kernel.py".into(), 300);
    line.kernel = Some("tile".into());
    let [slots, backend] = encode_source_lines([None, Some(&line)], "backend.dbg");
    let archive = with(with(sample(), "sg00/slots.dbg", slots), "sg00/backend.dbg", backend);
    let neff = Neff::new(archive.clone()).unwrap();
    assert_eq!([0, 1, 2].map(|index| neff.source_line(0, 4, index)), [None, Some(&line), None]);
    for stale in [with(archive.clone(), "sg00/SP.bin", vec![0; 192]), with(archive, "sg00/backend.dbg", "\x1a\x7f")] {
        assert_eq!(Neff::new(stale).unwrap().source_line(0, 4, 1), None);
    }
}

const INSTALLED: &str = "/venv/lib/site-packages/nki/language.py";

/// A program whose first instruction is at line 52 of a package, and that record's name.
fn from_a_package(kernel: Option<&str>) -> (hadal_neff::Archive, String) {
    let line = SourceLine { file: INSTALLED.into(), line: 52, kernel: kernel.map(Into::into) };
    let [slots, backend] = encode_source_lines([Some(&line), None], "backend.dbg");
    let name = format!("{line} {}", kernel.unwrap_or_default());
    (with(with(sample(), "sg00/slots.dbg", slots), "sg00/backend.dbg", backend), name)
}

fn first_line(archive: hadal_neff::Archive) -> String {
    Neff::new(archive).unwrap().source_line(0, 4, 0).unwrap().to_string()
}

#[test]
fn a_line_of_nkis_own_gives_way_to_the_users_loop() {
    let (archive, name) = from_a_package(Some("kernel"));
    assert_eq!(first_line(archive.clone()), format!("{INSTALLED}:52"));
    let call = json!({"func": {"line": 39, "file": INSTALLED, "children": [{"inst": {"name": name, "line": 52}}]}});
    let kernel = json!({"line": 3, "file": "mine.py", "children": [{"iter": {"line": 7, "children": [call]}}]});
    let list = json!({"debug_info_files": [{"file_name": "tree.json", "kernel_name": "kernel"}]});
    let archive = with(archive, "tree.json", json!([{"info": [{"func": kernel}]}]).to_string());
    assert_eq!(first_line(with(archive, "kernel_debug_info.json", list.to_string())), "mine.py:7");
}

#[test]
fn a_line_of_a_framework_gives_way_to_the_users_frame() {
    let field = |tag: u8, bytes: &[u8]| [&[tag << 3 | 2, bytes.len() as u8], bytes].concat();
    let attribute = |key: &str, value: &str| field(7, &[field(1, key.as_bytes()), field(2, value.as_bytes())].concat());
    // The record has id 1 and frame 2, which is in the package and has the user's frame 1 as its parent.
    let record = [vec![8, 1, 8 << 3, 2], attribute("source_file", INSTALLED), attribute("source_line", "52")];
    let files = [field(1, b"mine.py"), field(1, INSTALLED.as_bytes())];
    let rest = [field(3, &[8, 1, 24, 9]), field(3, &[8, 2, 24, 52]), field(4, &[8, 1]), field(4, &[8, 2, 16, 1])];
    let archive = with(from_a_package(None).0, "sg00/backend.dbg", field(3, &record.concat()));
    let stacks = field(6, &[files.concat(), rest.concat()].concat());
    assert_eq!(first_line(with(archive, "debug_info/debug_info_stack_frame_index.dbg", stacks)), "mine.py:9");
}
