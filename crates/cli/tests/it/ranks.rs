//! `--ranks`, and `{rank}` in paths.

use crate::Folder;

const SUM: &str = "hadal run examples/all_reduce.hasm";

/// Saves `x = value` as `name/x.npy`, and the same as the output `y`.
fn constant(folder: &Folder, name: &str, value: u32) {
    let copy = |to: &str| format!(".output {to} f32[1024]\ndma dst={to}[4096] src=c[4096] semaphore=s16\n");
    folder.write(
        "c.hasm",
        format!(
            ".target trn2\n.constant c f32[1024] = {value}\n.engine sp\n{}{}nop wait=s16>=32",
            copy("x"),
            copy("y")
        ),
    );
    folder.gives(&format!("hadal run c.hasm --output {name}"), 0, &[]);
}

#[test]
fn each_rank_has_its_own_files_or_shares_one() {
    let folder = Folder::new();
    [("in0", 1), ("in1", 2), ("in2", 3), ("six", 6)]
        .into_iter()
        .for_each(|(name, value)| constant(&folder, name, value));
    folder.gives(&format!("{SUM} --ranks 3 -i in{{rank}} --expect six -o r{{rank}}/out"), 0, &["ranks 0 to 2, each:"]);
    (0..3).for_each(|rank| assert_eq!(folder.read(&format!("r{rank}/out/y.npy")), folder.read("six/y.npy")));
    folder.gives(&format!("{SUM} --ranks 3 --input x=in1/x.npy --expect six"), 0, &[]);
    folder.gives(&format!("{SUM} --ranks 2 -i in2 --dump mine:f32[1024]=mine{{rank}}.npy"), 0, &[]);
    assert_eq!(folder.read("mine1.npy"), folder.read("in2/x.npy"));
    assert_eq!(folder.json(&format!("{SUM} --ranks 2"))["outputs"][1]["rank"], 1);
    folder.gives(&format!("{SUM} --ranks 4 -i in{{rank}}"), 2, &["rank 3: ", "in3"]);
}

#[test]
fn no_rank_saves_unless_all_can() {
    let folder = Folder::new();
    [("one", 1), ("e0", 2), ("e1", 3)].into_iter().for_each(|(name, value)| constant(&folder, name, value));
    folder.gives(&format!("{SUM} --ranks 2 -o out"), 2, &["put {rank} in the path"]);
    folder.gives(
        &format!("{SUM} --ranks 2 -i one --expect e{{rank}} -o out{{rank}}"),
        1,
        &["rank 1: `y`", "nothing was saved"],
    );
    assert!(!folder.path("out").exists() && !folder.path("out0").exists());
}

#[test]
fn ranks_may_have_different_programs_and_are_as_many_as_the_groups_name() {
    let (folder, text) = (Folder::new(), include_str!("../../../../examples/all_reduce.hasm"));
    let text = text.replace(".groups []", ".groups [[0, 1]]");
    folder.write("p0.hasm", &text);
    folder.write("p1.hasm", text.replace("op=add", "op=max"));
    folder.gives("hadal run p0.hasm", 0, &["ranks 0 to 1"]);
    folder.gives("hadal run p0.hasm --ranks 1", 2, &["needs 2 ranks"]);
    folder.gives("hadal run p{rank}.hasm", 1, &["operator", "p0.hasm:", "p1.hasm:"]);
    ["0", "1025"].into_iter().for_each(|count| folder.gives(&format!("{SUM} --ranks {count}"), 2, &["1 to 1024"]));
}
