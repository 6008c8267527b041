use serde_json::json;

use crate::Folder;

pub const COPY: &str = ".target trn2
    .input x f32[2, 3] = ramp(1, 1)
    .output y f32[2, 3]
    .engine sp
    dma dst=y[24] src=x[24] semaphore=s16
    nop wait=s16>=16";

pub fn npy(kind: &str, shape: &str, data: impl IntoIterator<Item = u8>) -> Vec<u8> {
    let header = format!("{:<117}\n", format!("{{'descr': '{kind}', 'fortran_order': False, 'shape': {shape}, }}"));
    b"\x93NUMPY\x01\x00\x76\x00".iter().copied().chain(header.bytes()).chain(data).collect()
}

pub fn floats(shape: &str, values: [f32; 6]) -> Vec<u8> {
    npy("<f4", shape, values.into_iter().flat_map(f32::to_le_bytes))
}

pub fn with_copy() -> Folder {
    let folder = Folder::new();
    folder.write("copy.hasm", COPY);
    folder.gives("hadal asm copy.hasm --output copy.neff", 0, &[]);
    folder
}

#[test]
fn outputs_in_each_form_serve_as_inputs_and_expectations() {
    let folder = with_copy();
    folder.write("données 1/x.npy", npy(">f8", "(1, 6)", (1..=6).flat_map(|it| f64::from(it).to_be_bytes())));
    for form in ["out", "out.npz", "out.safetensors"] {
        folder.gives(&format!("hadal run copy.neff --inputs 'données 1' --output {form}"), 0, &["y", "float32[2, 3]"]);
        folder.gives(&format!("hadal run copy.hasm --expect {form}"), 0, &[]);
    }
    folder.gives("hadal run copy.neff --input x=out.npz --expect out", 0, &[]);
}

#[test]
fn a_mismatch_gives_the_largest_error_and_saves_nothing() {
    let folder = with_copy();
    folder.write("want/y.npy", floats("(2, 3)", [1.0, 2.25, 3.0, 4.0, 5.5, 6.0]));
    folder.write("out/y.npy", "earlier");
    folder.gives("hadal run copy.hasm --expect want --output out", 1, &["2 of 6", "nothing was saved"]);
    assert_eq!(folder.read("out/y.npy"), b"earlier");
    let largest = &folder.json("hadal run copy.hasm --expect want")["outputs"][0]["largest"];
    assert_eq!(largest, &json!({"error": 0.5, "index": [1, 1], "actual": 5.0, "expected": 5.5}));
    folder.gives("hadal run copy.hasm --expect want --atol 0.5", 0, &[]);
}

#[test]
fn bad_inputs_get_exit_status_2_and_their_cause() {
    let folder = with_copy();
    folder.write("turned/x.npy", floats("(3, 2)", [0.0; 6]));
    folder.write("empty.neff", "");
    folder.write("pointer.neff", "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n");
    folder.gives("hadal run copy.neff --inputs turned --output out", 2, &["`x`", "[3, 2]", "[2, 3]"]);
    folder.gives("hadal run copy.neff --output out", 2, &["`x`", "is missing"]);
    for command in ["run", "info", "dis", "check", "profile", "debug"] {
        folder.gives(&format!("hadal {command} empty.neff"), 2, &["empty"]);
        folder.gives(&format!("hadal {command} pointer.neff"), 2, &["Git LFS"]);
    }
    assert!(!folder.path("out").exists());
}

#[test]
fn the_exit_status_says_whose_fault_a_stop_is() {
    let folder = Folder::new();
    folder.write("tree/a/hang.hasm", ".target trn2\n.engine sp\nnop wait=s3>=1");
    folder.write("tree/b/gap.hasm", ".target trn2\n.engine pe\npe_reg_write");
    folder.write("tree/c/copy.hasm", COPY);
    folder.write("loop.hasm", ".target trn2\n.engine sp\nagain:\nbranch target=again");
    folder.gives("hadal run tree/a/hang.hasm", 1, &["deadlock", "SP #0", "hang.hasm:3"]);
    folder.gives("hadal run tree/b/gap.hasm", 3, &["not modelled", "PE #0"]);
    folder.gives("hadal run loop.hasm --budget 1000", 1, &["budget"]);
    folder.gives("hadal check tree/a/hang.hasm", 1, &["deadlock"]);
    folder.gives("hadal check tree/b/gap.hasm", 3, &[]);
    folder.gives("hadal info tree", 0, &["hang.hasm", "gap.hasm", "copy.hasm", "pe_reg_write"]);
    folder.gives("hadal run tree --random 0", 1, &["deadlock", "pe_reg_write", "1 output"]);
}

#[test]
fn a_dump_has_the_memory_after_its_instruction() {
    let folder = Folder::new();
    folder.write("fill.hasm", ".target trn2\n.engine dve\nmemset dst=sbuf[4] value=1.5\nmemset dst=sbuf[4] value=2.0");
    folder.gives(
        "hadal run fill.hasm --dump 'sbuf.p5:f32[2,3]@dve:0=early.npy' --dump 'sbuf:f32[2,3]=late.npy'",
        0,
        &[],
    );
    assert!(folder.read("early.npy").ends_with(&1.5f32.to_le_bytes().repeat(6)));
    assert!(folder.read("late.npy").ends_with(&2f32.to_le_bytes().repeat(6)));
}

#[test]
fn a_name_from_a_file_cannot_control_the_terminal() {
    let folder = Folder::new();
    folder.write("odd.hasm", ".target trn2\n.output \"a\u{1b}[2Jb\" f32[1]\n.engine sp\nnop");
    for command in ["run", "info", "dis", "check"] {
        let (_, printed) = folder.shell(&format!("hadal {command} odd.hasm"));
        assert!(printed.contains("[2Jb") && !printed.contains('\u{1b}'), "{command}: {printed}");
    }
}
