//! Ranks that meet by name.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::{env, fs, thread};

use hadal_transport::{Member, Session, Transport};
use tempfile::tempdir;

use crate::{all_to_all, ignored};

fn with_all(member: &Arc<Member>) -> io::Result<Session> {
    member.session(0, (0..member.ranks()).collect(), |_, _| Ok(()))
}

fn exchange_on_threads(members: &[Arc<Member>]) {
    thread::scope(|scope| {
        for member in members {
            scope.spawn(|| all_to_all(&mut with_all(member).unwrap()));
        }
    });
}

#[test]
#[ignore = "a process of the tests below"]
fn process() {
    let Ok(task) = env::var("TASK") else { return };
    let [work, name, ranks, own @ ..] = &task.split(' ').collect::<Vec<_>>()[..] else { panic!() };
    let join = |rank: &&str| Member::join(&env::temp_dir(), name, rank.parse().unwrap(), ranks.parse().unwrap());
    let members: Vec<_> = own.iter().map(join).map(Result::unwrap).collect();
    eprintln!("joined");
    match *work {
        "exchange" => exchange_on_threads(&members),
        _ => _ = io::stdin().read(&mut [0]),
    }
}

/// Starts a process, and waits until it has joined. Its task is its work, its job, the job's size and its own ranks.
fn start(parent: &Path, task: &str) -> Child {
    let line = ignored("job::process");
    let mut command = Command::new(&line[0]);
    command.args(&line[1..]).env("TMPDIR", parent).env("TASK", task);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    assert_eq!(BufReader::new(child.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap(), "joined");
    child
}

fn kill(mut child: Child) {
    child.kill().and_then(|()| child.wait()).unwrap();
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn threads_and_processes_of_two_jobs_meet_after_a_killed_one() {
    let parent = tempdir().unwrap();
    kill(start(parent.path(), "idle a 4 1"));
    let tasks = ["exchange a 4 3 0", "exchange b 2 1", "exchange a 4 2", "exchange b 2 0", "exchange a 4 1"];
    for mut child in tasks.map(|task| start(parent.path(), task)) {
        assert!(child.wait().unwrap().success());
    }
    assert_eq!(entries(&entries(parent.path())[0]), [] as [PathBuf; 0]);
}

#[test]
fn a_killed_process_is_named_whether_it_came_earlier_or_later() {
    let parent = tempdir().unwrap();
    for name in ["earlier", "later"] {
        let peer = || start(parent.path(), &format!("idle {name} 2 1"));
        let earlier = (name == "earlier").then(peer);
        let member = Member::join(parent.path(), name, 0, 2).unwrap();
        let peer = earlier.unwrap_or_else(peer);
        let mut session = with_all(&member).unwrap();
        kill(peer);
        let error = session.exchange(&[(1, &[0; 1 << 20])], &mut [(1, &mut [0])]).unwrap_err();
        assert_eq!(error.to_string(), "rank 1 has ended");
    }
}

#[test]
fn the_watch_hears_who_is_missing_and_a_session_that_gave_up_spoils_no_later_one() {
    let parent = tempdir().unwrap();
    let join = |rank| Member::join(parent.path(), "job", rank, 3).unwrap();
    let give_up = |missing: &[usize], _| Err(io::Error::other(format!("{missing:?}")));
    let first = join(0);
    assert_eq!(first.session(0, vec![0, 1], give_up).err().unwrap().to_string(), "[1, 2]");
    let members = [first, join(1), join(2)];
    assert_eq!(members[0].session(0, vec![2, 0], give_up).unwrap().gather(b"early").unwrap_err().to_string(), "[2]");
    let late = members[2].session(0, vec![2, 0], give_up).unwrap().gather(b"late");
    assert_eq!(late.unwrap_err().to_string(), "rank 0 has given up");
    exchange_on_threads(&members);
}

#[test]
fn ranks_that_disagree_on_their_numbers_are_refused() {
    let parent = tempdir().unwrap();
    for (name, rank, ranks, refusal) in [("a", 1, 3, "rank 1 joins twice"), ("b", 0, 2, "as one of 3")] {
        let other = start(parent.path(), &format!("idle {name} 3 1"));
        let joined = Member::join(parent.path(), name, rank, ranks);
        let error = joined.and_then(|member| with_all(&member).map(drop)).unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidInput && error.to_string().contains(refusal), "{error}");
        kill(other);
    }
    assert!(Member::join(parent.path(), "c", 2, 2).is_err() && Member::join(parent.path(), "c", 0, 1 << 30).is_err());
}

#[test]
fn only_a_private_folder_is_used() {
    let parent = tempdir().unwrap();
    let join = || Member::join(parent.path(), "../job", 0, 2);
    let member = join().unwrap();
    let folder = entries(parent.path()).remove(0);
    assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    assert!(matches!(&entries(&folder)[..], [door] if door.metadata().unwrap().file_type().is_socket()));
    drop(member);

    let is_refused = || join().is_err_and(|why| why.to_string().contains("closed to all others"));
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o750)).unwrap();
    assert!(is_refused());
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o700)).unwrap();
    let moved = parent.path().join("moved");
    fs::rename(&folder, &moved).and_then(|()| symlink(&moved, &folder)).unwrap();
    assert!(is_refused());
}
