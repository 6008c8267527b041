//! The commands that report on a program, or on the instruction set.

use serde_json::json;

use crate::Folder;

#[test]
fn an_edited_folder_assembles_and_runs() {
    let folder = Folder::new();
    folder.gives("hadal asm examples/softmax.hasm -o a.neff && hadal run a.neff --random 1 -o want", 0, &[]);
    folder.gives(
        "hadal dis a.neff -o text && hadal asm text -o b.neff && hadal run b.neff --random 1 --expect want",
        0,
        &[],
    );
    assert_eq!(folder.json("hadal dis a.neff"), folder.json("hadal dis b.neff"));
    let stream = String::from_utf8(folder.read("text/sg00/DVE.hasm")).unwrap();
    folder.write("text/sg00/DVE.hasm", stream.replace("op0=multiply", "op0=add"));
    folder.gives("hadal run text --random 1 --expect want", 1, &["differ"]);
}

#[test]
fn info_describes_a_program() {
    let info = Folder::new().json("hadal info examples/two_cores.hasm");
    assert_eq!(
        json!([info["target"], info["cores"], info["instructions"], info["gaps"]]),
        json!(["cayman", 2, 12, []])
    );
    assert_eq!(json!([info["inputs"][0]["name"], info["inputs"][0]["shape"]]), json!(["x", [2, 128, 32]]));
}

#[test]
fn isa_shows_rosters_fields_and_differences() {
    let folder = Folder::new();
    folder.gives("hadal isa TRN2 pe", 0, &["25 opcodes", "ldweights"]);
    folder.gives("hadal isa mariana_plus pe", 0, &["29 opcodes"]);
    folder.gives("hadal isa cayman mariana pe", 0, &["matmul_mx", "conv_lut_load"]);
    folder.gives("hadal isa 0x02", 0, &["matmul", "dst"]);
    folder.gives("hadal isa trn9", 2, &["cayman"]);
}

#[test]
fn a_comparison_gives_the_change() {
    let folder = Folder::new();
    folder.gives("sed 's/N = 64/N = 128/' examples/matmul.hasm >wide.hasm", 0, &[]);
    let report = folder.json("hadal profile wide.hasm --compare examples/matmul.hasm");
    let [own, other, change] = [&report["estimated_ns"], &report["other"]["estimated_ns"], &report["change_ns"]]
        .map(|it| it.as_i64().unwrap());
    assert!(change > 0 && change == own - other);
    folder.gives("hadal profile wide.hasm --trace wide.hasm", 2, &["not a trace"]);
}

#[test]
fn firmware_refuses_what_is_no_library() {
    let folder = Folder::new();
    folder.gives("hadal firmware list examples/matmul.hasm", 2, &["ELF"]);
    folder.gives("hadal firmware inspect examples/matmul.hasm mariana/gpu", 2, &["PE"]);
}
