//! What is on the disk after a write succeeds, fails or is interrupted.
#![cfg(unix)]

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;

use hadal_files::{Batch, Files, Result};
use tempfile::tempdir;

fn listing(folder: &Path) -> Vec<String> {
    let entries = walkdir::WalkDir::new(folder).min_depth(1).sort_by_file_name().into_iter();
    entries.map(|entry| entry.unwrap().path().strip_prefix(folder).unwrap().display().to_string()).collect()
}

fn save(path: &Path, text: &str) -> Result {
    Files::default().claim(path)?.write(|file| file.write_all(text.as_bytes()))
}

#[test]
fn a_file_that_is_read_is_refused_under_any_name() {
    let root = tempdir().unwrap();
    let path = |name| root.path().join(name);
    fs::create_dir(path("in")).unwrap();
    fs::write(path("in/x"), "precious").unwrap();
    symlink("in/x", path("soft")).unwrap();
    symlink("in", path("door")).unwrap();
    fs::hard_link(path("in/x"), path("hard")).unwrap();
    for read in ["in/x", "in", "soft", "door"] {
        for written in ["in/x", "soft", "hard", "door/x", "absent/../in/./x"] {
            let refusal = Files::reading([path(read)]).claim_with_folders(path(written)).unwrap_err();
            assert!(refusal.to_string().contains("is read as well"), "{read}, {written}: {refusal}");
        }
        assert!(Files::reading([path(read)]).claim_in(&path("door"), "x").is_err());
        assert!(Files::reading([path(read)]).claim_in(&path("door"), "y").is_ok());
    }
}

#[test]
fn two_results_cannot_share_a_place() {
    let root = tempdir().unwrap();
    symlink("a", root.path().join("link")).unwrap();
    for (first, second) in [("a", "a"), ("a", "b/../a"), ("a", "link"), ("a", "a/b"), ("a/b", "a")] {
        let mut files = Files::default();
        files.claim_with_folders(root.path().join(first)).unwrap();
        files.claim_with_folders(root.path().join("a.b")).unwrap();
        assert!(files.claim_with_folders(root.path().join(second)).is_err(), "{first}, {second}");
    }
}

#[test]
fn a_failure_leaves_earlier_files_whole_and_nothing_new() {
    let (root, mut files, mut batch) = (tempdir().unwrap(), Files::default(), Batch::new());
    fs::write(root.path().join("old"), "earlier").unwrap();
    for name in ["old", "new/deep/file"] {
        batch.write(&files.claim_in(root.path(), name).unwrap(), |file| file.write_all(b"later")).unwrap();
    }
    let last = files.claim_in(root.path(), "last").unwrap();
    let failure = batch.write(&last, |_| Err(io::ErrorKind::StorageFull.into())).unwrap_err();
    assert!(failure.to_string().contains("last: "));
    drop(batch);
    assert_eq!(listing(root.path()), ["old"]);
    assert_eq!(fs::read(root.path().join("old")).unwrap(), b"earlier");
}

#[test]
fn modes_and_named_links_are_kept() {
    let root = tempdir().unwrap();
    let [usual, new, link] = ["usual", "new", "link"].map(|name| root.path().join(name));
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    fs::write(&usual, "").unwrap();
    symlink("new", &link).unwrap();
    save(&link, "first").unwrap();
    assert_eq!(mode(&new), mode(&usual));
    for kept in [0o600, 0o666, 0o440] {
        fs::set_permissions(&new, Permissions::from_mode(kept)).unwrap();
        save(&link, "second").unwrap();
        assert_eq!((mode(&new), link.is_symlink()), (kept, true));
    }
    Files::default().claim_in(root.path(), "link").unwrap().write(|file| file.write_all(b"third")).unwrap();
    assert_eq!((fs::read_to_string(&new).unwrap().as_str(), link.is_symlink()), ("second", false));
}

#[test]
fn a_signal_ends_the_process_once_nothing_is_left() {
    const FOLDER: &str = "HADAL_TEST_FOLDER";
    if let Some(folder) = std::env::var_os(FOLDER) {
        let _ = Files::default().claim_in(folder.as_ref(), "new/file").unwrap().write(|file| {
            Command::new("sh").args(["-c", "kill -TERM $PPID"]).status()?;
            // The signal may go to another thread, and so take a moment.
            (0..1000).try_for_each(|_| {
                std::thread::sleep(std::time::Duration::from_millis(10));
                file.write_all(b"more")
            })
        });
        return;
    }
    let (root, mut child) = (tempdir().unwrap(), Command::new(std::env::current_exe().unwrap()));
    let status = child.arg("a_signal_ends").env(FOLDER, root.path()).output().unwrap().status;
    assert_eq!((status.signal(), listing(root.path())), (Some(15), vec![]));
}

#[test]
fn a_mapped_file_that_changes_is_noticed() {
    let root = tempdir().unwrap();
    let path = root.path().join("x");
    let after = |change: &dyn Fn(File)| {
        fs::write(&path, vec![1; 1 << 20]).unwrap();
        let file = File::options().write(true).open(&path).unwrap();
        file.set_modified(std::time::UNIX_EPOCH).unwrap();
        let mut files = Files::default();
        let bytes = files.map(&path).unwrap();
        change(file);
        ([bytes[0], bytes[bytes.len() - 1]], files.unchanged().is_ok())
    };
    assert_eq!(after(&drop), ([1, 1], true));
    assert_eq!(after(&|_| save(&path, "replaced").unwrap()), ([1, 1], true));
    assert_eq!(after(&|mut file| file.write_all(&[2]).unwrap()), ([2, 1], false));
    assert_eq!(after(&|file| file.set_len(0).unwrap()), ([0, 0], false));
}
