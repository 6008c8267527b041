//! Files as release 5702244 wrote or read them, from its examples. They stand for what users have stored, and
//! never change.

use crate::run::npy;
use crate::{Folder, root};

fn with_stored_files() -> Folder {
    let folder = Folder::new();
    std::os::unix::fs::symlink(root().join("crates/cli/tests/release-5702244"), folder.path("stored")).unwrap();
    folder
}

#[test]
fn a_neff_opens_with_its_tables_and_lines_and_is_not_trusted() {
    let folder = with_stored_files();
    let rows = |row: [f32; 2]| npy("<f4", "(128, 64)", row.repeat(128 * 32).into_iter().flat_map(f32::to_le_bytes));
    folder.write("x.npy", rows([0.0, 3f32.ln()]));
    folder.write("y.npy", rows([1.0 / 128.0, 3.0 / 128.0]));
    folder.gives("hadal run stored/softmax.neff --inputs x.npy --expect y.npy --rtol 1e-4", 0, &[]);
    folder.gives("hadal dis stored/softmax.neff", 0, &["examples/softmax.hasm:35", "function=exp"]);
    assert_eq!(folder.json("hadal info stored/softmax.neff")["trusted"], false);
}

#[test]
fn an_editable_folder_runs_and_assembles() {
    let folder = with_stored_files();
    folder.gives("tar xzf stored/two_cores.tar.gz && hadal asm two_cores --output again.neff", 0, &[]);
    for program in ["two_cores", "again.neff"] {
        folder.gives(&format!("hadal run {program} --random 1 --expect stored/two_cores.npz"), 0, &["equal"]);
        folder.gives(&format!("hadal dis {program}"), 0, &["examples/two_cores.hasm:21", "core 1"]);
    }
}

#[test]
fn assembly_meets_its_own_expectations() {
    with_stored_files().gives("hadal run stored/two_cores.hasm", 0, &["as the file expects"]);
}
