//! Tests of the command line, each in a folder of its own that has a link to the examples.
#![cfg(unix)]

mod debug;
mod docs;
mod files;
mod inspect;
mod mpi;
mod profile;
mod ranks;
mod release;
mod run;
mod tiles;
mod verdicts;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

fn root() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))
}

struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        std::os::unix::fs::symlink(root().join("examples"), folder.path("examples")).unwrap();
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// The exit status of a line of the shell, and all that it prints.
    fn shell(&self, line: &str) -> (i32, String) {
        let script = format!("hadal() {{ \"$HADAL\" \"$@\"; }}; exec 2>&1; {line}");
        let mut command = Command::new("sh");
        let output = command
            .args(["-c", &script])
            .env("HADAL", env!("CARGO_BIN_EXE_hadal"))
            .env_remove("HADAL_UNWRITTEN")
            .current_dir(&self.0)
            .output()
            .unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
    }

    /// Demands an exit status, and some texts among what is printed.
    #[track_caller]
    fn gives(&self, line: &str, status: i32, texts: &[&str]) {
        let (actual, printed) = self.shell(line);
        assert!(
            actual == status && texts.iter().all(|text| printed.contains(text)),
            "{line}: exit {actual}\n{printed}"
        );
    }

    #[track_caller]
    fn json(&self, line: &str) -> serde_json::Value {
        let (_, printed) = self.shell(&format!("{line} --json 2>/dev/null"));
        serde_json::from_str(&printed).unwrap()
    }
}
