//! A run passes only if the program is right, and on the arrays that the user gave.

use std::io::Write;

use flate2::{Compression, GzBuilder};
use md5::{Digest, Md5};

use crate::Folder;
use crate::run::{COPY, floats, npy, with_copy};

/// Copies `x` to `y`, and never writes `z`.
fn forgetful() -> String {
    COPY.replace(".engine", ".output z f32[2, 3]\n.engine")
}

/// Packs a program as AWS's compiler would: with no mark, with Unix in the gzip header, and with the right hash.
fn as_compiled(folder: &Folder, source: &str) -> Vec<u8> {
    folder.gives(&format!("hadal asm {source} -o own.neff"), 0, &[]);
    let (own, mut gzip) =
        (folder.read("own.neff"), GzBuilder::new().operating_system(3).write(Vec::new(), Compression::fast()));
    std::io::copy(&mut flate2::read::GzDecoder::new(&own[1024..]), &mut gzip).unwrap();
    gzip.flush().unwrap();
    let (mut header, payload) = (own[..1024].to_vec(), gzip.finish().unwrap());
    header[0x10..0x18].copy_from_slice(&(payload.len() as u64).to_le_bytes());
    header[0x28..0xa8].fill(0);
    header[0xac..0xbc].copy_from_slice(&Md5::digest(&payload));
    [header, payload].concat()
}

fn with_race() -> Folder {
    let folder = Folder::new();
    folder.gives("sed 's/wait=multiplied>=1//; /^.expect/d' examples/matmul.hasm >race.hasm", 0, &[]);
    folder
}

#[test]
fn a_finding_fails_a_run_and_nothing_is_saved() {
    let folder = with_race();
    folder.write("forgets.hasm", forgetful());
    folder.write("unwritten.hasm", COPY.replace("src=x[24]", "src=sbuf[24]"));
    for (name, kind) in [("race", "race"), ("forgets", "unwritten-output"), ("unwritten", "uninitialised")] {
        let line = format!("hadal run {name}.hasm --random 0 -o out --dump y=y.npy");
        folder.gives(&line, 1, &[&format!("{kind}: "), "nothing was saved"]);
        assert_eq!(folder.json(&line)["findings"][0]["kind"], kind);
        assert!(!folder.path("out").exists() && !folder.path("y.npy").exists());
        folder.gives(&format!("hadal run {name}.hasm --random 0 --unchecked"), 0, &[]);
    }
    folder.gives("hadal run . --random 0", 1, &["3 programs: 3 fault"]);
    folder.write("zeros.npy", floats("(2, 3)", [0.0; 6]));
    folder.gives("hadal run unwritten.hasm --unchecked --expect zeros.npy", 1, &["6 of 6"]);
    folder.gives("export HADAL_UNWRITTEN=zeros; hadal run unwritten.hasm --expect zeros.npy", 0, &["equal"]);
}

#[test]
fn only_a_file_just_as_the_compiler_made_it_is_trusted() {
    let folder = with_race();
    let compiled = as_compiled(&folder, "race.hasm");
    folder.write("compiled.neff", &compiled);
    folder.gives("hadal run compiled.neff --random 0", 0, &[]);
    let with_hash = |hash: u8| [&compiled[..0xac], &[hash; 16], &compiled[0xbc..]].concat();
    folder.write("wrong.neff", with_hash(1));
    folder.write("unhashed.neff", with_hash(0));
    folder.gives("hadal dis compiled.neff -o text && hadal asm text -o again.neff", 0, &[]);
    folder.gives("mkdir unpacked && tail -c +1025 compiled.neff | tar xz -C unpacked", 0, &[]);
    for edited in ["own.neff", "wrong.neff", "unhashed.neff", "text", "again.neff", "unpacked"] {
        folder.gives(&format!("hadal run {edited} --random 0"), 1, &["race: "]);
    }
}

#[test]
fn a_trusted_program_must_write_each_output() {
    let folder = Folder::new();
    folder.write("forgets.hasm", forgetful());
    folder.write("compiled.neff", as_compiled(&folder, "forgets.hasm"));
    assert_eq!(folder.json("hadal info compiled.neff")["trusted"], true);
    folder.gives("hadal run compiled.neff --random 0", 1, &["unwritten-output", "`z`"]);
    folder.gives("hadal run compiled.neff --random 0 --unchecked", 0, &[]);
    for program in ["compiled.neff", "forgets.hasm"] {
        folder.gives(&format!("export HADAL_UNWRITTEN=zeros; hadal run {program} --random 0"), 0, &[]);
    }
}

#[test]
fn every_command_takes_a_wrapped_neff() {
    fn field(tag: &[u8], value: &[u8]) -> Vec<u8> {
        let length = [0, 7, 14].map(|shift| (value.len() >> shift) as u8 & 0x7f | if shift < 14 { 0x80 } else { 0 });
        [tag, &length, value].concat()
    }
    let folder = with_copy();
    let module = |call: Vec<u8>| [field(&[0x0a], b"name"), field(&[0x1a], &field(&[0x12], &call))].concat();
    let call = [field(&[0xe2, 0x01], b"AwsNeuronNeff"), field(&[0xda, 0x02], &as_compiled(&folder, "copy.hasm"))];
    let wrapped = module(call.concat());
    folder.write("tree/a/wrapped_neff.hlo", &wrapped);
    folder.write("tree/a/graph.hlo", module(field(&[0x0a], b"add")));
    folder.write("cut.hlo", &wrapped[..wrapped.len() - 1]);
    for command in ["run --random 0", "check", "profile", "info", "dis", "asm -o bare.neff", "debug </dev/null"] {
        folder.gives(&format!("hadal {command} tree/a/wrapped_neff.hlo"), 0, &[]);
    }
    assert_eq!(folder.json("hadal info tree/a/wrapped_neff.hlo")["trusted"], true);
    folder.gives("hadal run tree --random 0", 0, &["a/wrapped_neff.hlo", "1 program: 1 ok"]);
    folder.gives("hadal info tree/a/graph.hlo", 2, &["not compiled"]);
    folder.gives("hadal info cut.hlo", 2, &["truncated"]);
}

#[test]
fn an_array_that_matches_nothing_is_named() {
    let folder = Folder::new();
    folder.write(
        "two.hasm",
        COPY.replace(
            ".engine sp",
            ".output z f32[2, 3]\n.engine sp\ndma dst=z[24] src=x[24] semaphore=s17\nnop wait=s17>=16",
        ),
    );
    let values = floats("(2, 3)", [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
    for file in ["upper/X", "want/y", "want/Z", "both/x", "both/y", "both/z", "more/x", "more/step"] {
        folder.write(&format!("{file}.npy"), &values);
    }
    folder.write("none/x.bin", "");
    folder.gives("hadal run two.hasm --inputs upper --random 0", 2, &["`X`", "`x`"]);
    folder.gives("hadal check two.hasm --inputs upper --random 0", 2, &["`X`"]);
    folder.gives("hadal run two.hasm --inputs none --random 0", 2, &["for no input"]);
    folder.gives("hadal run two.hasm --expect want", 2, &["`Z`", "`z`"]);
    folder.gives("hadal run two.hasm --inputs more", 0, &["warning", "`step`"]);
    assert!(!folder.shell("hadal run two.hasm --inputs both --expect both").1.contains("warning"));
}

#[test]
fn a_reference_is_compared_as_it_was_given() {
    let folder = Folder::new();
    folder.write("half.hasm", COPY.replace("f32", "f16").replace("[24]", "[12]"));
    folder.write("inf.npy", npy("<f2", "(2, 3)", [0, 0x7c].repeat(6)));
    for (name, value) in [("big", 7e9), ("tiny", 1e-9), ("nan", f32::NAN)] {
        folder.write(&format!("{name}.npy"), floats("(2, 3)", [value; 6]));
    }
    folder.gives("hadal run half.hasm -i inf.npy --expect big.npy --rtol 1", 1, &["inf, expected 7000000000"]);
    folder.gives("hadal run half.hasm -i tiny.npy --expect tiny.npy", 1, &["0, expected 1e-9"]);
    folder.gives("hadal run half.hasm -i nan.npy --expect nan.npy", 0, &["6 of 6 elements are NaN"]);
    folder.gives("hadal run half.hasm -i big.npy", 2, &["[0, 0] is 7000000000.0", "float16 cannot hold"]);
}

#[test]
fn a_folder_run_checks_each_file_against_its_own_expectations() {
    let folder = Folder::new();
    folder.write("tree/right.hasm", COPY.replace(".engine", ".expect y = x\n.engine"));
    folder.write("tree/wrong.hasm", COPY.replace(".engine", ".expect y = 0\n.engine"));
    folder.gives("hadal run tree --random 0", 1, &["ok       right.hasm", "mismatch wrong.hasm"]);
    folder.write("bare/a.hasm", COPY.replace(" = ramp(1, 1)", "").replace(".engine", ".expect y = 0\n.engine"));
    folder.gives("hadal run bare --random 0", 2, &["cannot be checked", "`x`"]);
}

#[test]
fn a_run_says_what_no_real_program_has_confirmed() {
    let folder = with_copy();
    folder.gives("hadal run examples/sparse_matmul.hasm", 0, &["note: ", "no real program has confirmed"]);
    assert!(folder.json("hadal run examples/sparse_matmul.hasm")["unconfirmed"][0]["what"].is_string());
    assert!(!folder.shell("hadal run copy.hasm").1.contains("confirmed"));
}
