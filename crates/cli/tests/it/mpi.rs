//! `run --mpi`. Those tests that need `mpirun` are ignored unless asked for, as `.ci/run` does.

use crate::Folder;

const SUM: &str = include_str!("../../../../examples/all_reduce.hasm");

/// A job that hangs ends with the status 124.
fn mpirun(arguments: &str) -> String {
    format!("timeout 120 mpirun {}", arguments.replace("hadal run", "\"$HADAL\" run --mpi"))
}

impl Folder {
    /// Demands that a job fails by itself, with some texts among what it prints, and saves no `out{rank}`.
    #[track_caller]
    fn ends(&self, arguments: &str, texts: &[&str]) {
        let (status, printed) = self.shell(&mpirun(arguments));
        let has_saved = (0..3).any(|rank| self.path(&format!("out{rank}")).exists());
        let is_told = !printed.is_empty() && texts.iter().all(|text| printed.contains(text));
        assert!(status != 0 && status != 124 && is_told && !has_saved, "{arguments}: exit {status}\n{printed}");
    }
}

fn with_sum() -> Folder {
    let folder = Folder::new();
    folder.write("sum.hasm", SUM);
    folder
}

#[test]
fn without_a_launcher_it_says_so() {
    with_sum().gives("hadal run sum.hasm --mpi", 2, &["mpirun -n N"]);
    with_sum().gives("HADAL_MPI_LIBRARY=./none.so \"$HADAL\" run sum.hasm --mpi", 2, &["none.so", "HADAL_MPI_LIBRARY"]);
}

#[test]
#[ignore = "needs mpirun"]
fn mpirun_gives_the_bits_of_one_process() {
    let folder = Folder::new();
    for rank in 0..3 {
        // It has several chunks, which do not divide evenly among the ranks.
        let large = SUM.replace("N = 1024", "N = 200 * 1024").replace("[{4*N}]", "[4096,200]");
        folder.write(&format!("p{rank}.hasm"), large.replace("ramp(0, 1)", &format!("random({rank}, -1, 1)")));
    }
    folder.gives("hadal run p{rank}.hasm --ranks 3 -o here{rank}", 0, &[]);
    let (status, printed) = folder.shell(&mpirun("-n 3 hadal run p{rank}.hasm -o there{rank}"));
    assert!(status == 0 && printed.matches("ranks 0 to 2").count() == 1, "{printed}");
    (0..3).for_each(|rank| assert!(folder.read(&format!("there{rank}/y.npy")) == folder.read("here0/y.npy")));
}

#[test]
#[ignore = "needs mpirun"]
fn mpirun_reports_findings_with_both_sides() {
    let folder = Folder::new();
    folder.write("p0.hasm", SUM);
    folder.write("p1.hasm", SUM.replace("op=add", "op=max"));
    folder.gives(&mpirun("-n 2 hadal run p{rank}.hasm"), 1, &["operator", "p0.hasm:", "p1.hasm:"]);
    folder.write("p1.hasm", SUM.replace("wait=reduced>=1", ""));
    folder.ends("-n 2 hadal run p{rank}.hasm -o out{rank}", &["race", "rank 1"]);
}

#[test]
#[ignore = "needs mpirun"]
fn mpirun_ends_when_one_process_cannot_start() {
    let (folder, good) = (with_sum(), "-n 2 hadal run sum.hasm -o out{rank} : -n 1");
    folder.ends(&format!("{good} hadal run missing.hasm -o out{{rank}}"), &["missing.hasm"]);
    folder.ends(&format!("{good} hadal run sum.hasm -o sum.hasm/{{rank}}"), &["rank 2: "]);
    folder.ends(&format!("{good} hadal run sum.hasm --no-such-flag"), &["--no-such-flag"]);
    folder.ends(&format!("{good} env HADAL_MPI_LIBRARY=./none.so hadal run sum.hasm"), &["none.so"]);
}

#[test]
#[ignore = "needs mpirun"]
fn mpirun_ends_when_one_process_dies() {
    let folder = with_sum();
    // A process opens its program once it has joined, so the writer of this pipe learns when that is.
    folder.write("die.sh", "mkfifo pipe.hasm; (exec 3>pipe.hasm; touch killed; kill -9 $$) & exec \"$@\"");
    folder.ends("-n 2 hadal run sum.hasm -o out{rank} : -n 1 sh die.sh hadal run pipe.hasm", &[]);
    assert!(folder.path("killed").exists());
}
