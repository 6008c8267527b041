//! Ranks that cannot go on end with a message about both sides, and never hang.

use hadal_machine::{ErrorKind, Link, Options, Program, World};
use hadal_transport::Threads;

use super::failure;
use crate::assembled;

/// Its instructions start on line 7.
fn rank(groups: &str, instructions: &str) -> Program {
    let head = ".target trn2\n.temporary a f32[8]\n.temporary b f32[8]\n.groups";
    assembled(&format!("{head} {groups}\n.groups [[1, 2], [0]]\n.engine pool\n{}", instructions.replace("; ", "\n")))
}

fn reduce(trigger: &str, extension: &str) -> String {
    format!("trigger_collective2 kind=all_reduce {trigger}; collective_extension {extension}; ")
}

fn sum() -> String {
    reduce("op=add src=a[4] dtype=f32 update=s8+1", "dst=b[4]")
}

/// `lines` has the rank and the source line of each instruction that must be named.
fn assert_verdict(programs: &[&Program], kind: ErrorKind, words: &str, lines: &[(usize, u32)]) {
    let error = failure(programs);
    let line = |&(rank, site): &(usize, _)| (rank, programs[rank].source_line(site).unwrap().line);
    assert_eq!((error.kind(), &error.parties().iter().map(line).collect::<Vec<_>>()[..]), (kind, lines), "{error}");
    assert!(error.to_string().contains(words), "{error}");
    for &(rank, site) in error.parties() {
        assert!(error.to_string().contains(&format!("rank {rank} {}", programs[rank].describe(site))), "{error}");
    }
}

#[test]
fn ranks_that_differ_are_told_in_what() {
    let gather = "trigger_collective2 kind=all_gather src=a[2] dtype=f32; collective_extension dst=b[6]; ";
    let differences = [
        ("kind", "[]", gather.into()),
        ("order", "[]", gather.to_owned() + &sum()),
        ("type", "[]", reduce("op=add src=a[4] dtype=i32", "dst=b[4]")),
        ("operator", "[]", reduce("op=max src=a[4] dtype=f32", "dst=b[4]")),
        ("size", "[]", reduce("op=add src=a[5] dtype=f32", "dst=b[5]")),
        ("memory", "[]", reduce("op=add src=sbuf[4] dtype=f32", "dst=sbuf[4]")),
        ("members", "[[0, 2]]", sum()),
        ("members", "[[2, 1, 0]]", sum()),
    ];
    let usual = rank("[]", &sum());
    for (what, groups, instructions) in differences {
        let programs = [&usual, &usual, &rank(groups, &instructions)];
        assert_verdict(&programs, ErrorKind::Mismatch, &format!("in the {what} of"), &[(0, 7), (2, 7)]);
    }
}

#[test]
fn a_rank_that_never_arrives_is_named() {
    let (once, twice) = (rank("[]", &sum()), rank("[]", &sum().repeat(2)));
    assert_verdict(&[&twice, &once, &twice], ErrorKind::Absent, "its last collective", &[(0, 9), (1, 7)]);
    let skips = rank("[]", &format!("gid_load dst=r1; branch condition=eq left=r1 imm=2 target=end; {}end:", sum()));
    assert_verdict(&[&skips; 3], ErrorKind::Absent, "without reaching", &[(0, 9), (2, 9)]);
    assert_verdict(&[&once, &rank("[]", "nop"), &once], ErrorKind::Absent, "has no collective", &[(0, 7)]);
    let stuck = rank("[]", &format!("nop wait=s9>=1; {}", sum()));
    assert_verdict(&[&once, &once, &stuck], ErrorKind::Deadlock, "rank 2 never arrives", &[(0, 7), (2, 7)]);
}

#[test]
fn a_cycle_of_waits_names_each_rank_in_it() {
    let on = |stream, wait| {
        reduce(&format!("op=add src=a[4] dtype=f32 {wait} update=s8+1"), &format!("dst=b[4] stream={stream}"))
    };
    let [one, other] = [0, 1].map(|first| rank("[[0, 1], [2]]", &(on(first, "") + &on(1 - first, "wait=s8>=1"))));
    assert_verdict(&[&one, &other, &one], ErrorKind::Deadlock, "cycle", &[(0, 7), (0, 9), (1, 7), (1, 9)]);
    let [one, other] = [1, 0].map(|peer| {
        rank(
            "[]",
            &format!("send_receive peer={peer} variable=a size=4; send_receive send peer={peer} variable=b size=4"),
        )
    });
    assert_verdict(&[&one, &other, &rank("[]", "nop")], ErrorKind::Deadlock, "cycle", &[(0, 7), (1, 7)]);
}

#[test]
fn a_send_must_fit_a_receive() {
    let (send, idle) = (rank("[]", "send_receive send peer=1 variable=a size=8"), rank("[]", "nop"));
    let receive = rank("[]", "send_receive peer=0 variable=a size=4");
    assert_verdict(&[&send, &receive, &idle], ErrorKind::Mismatch, "size", &[(0, 7), (1, 7)]);
    assert_verdict(&[&send, &idle, &idle], ErrorKind::Absent, "without receiving", &[(0, 7)]);
    assert_verdict(&[&idle, &receive, &idle], ErrorKind::Absent, "rank 0 has finished", &[(1, 7)]);
}

#[test]
fn the_cores_of_a_rank_must_agree() {
    let cores = |second: &str| {
        let first = sum().replace("; ", "\n");
        let second = second.replace("; ", "\n");
        assembled(&format!(
            ".target trn2\n.temporary a f32[8]\n.temporary b f32[8]\n.core 0\n.engine pool\n{first}.core 1\n.engine pool\n{second}"
        ))
    };
    let other = cores(&reduce("op=min src=a[4] dtype=f32", "dst=b[4]"));
    assert_verdict(&[&other; 2], ErrorKind::Mismatch, "two cores", &[(0, 6), (0, 10)]);
    assert_verdict(&[&cores(&sum().repeat(2)); 2], ErrorKind::Deadlock, "the other core has not", &[(0, 12)]);
}

#[test]
fn a_fault_on_one_rank_ends_all() {
    let (usual, faulty) = (rank("[]", &sum()), rank("[]", "load data=r1 address=a+32"));
    let error = failure(&[&usual, &faulty, &usual]);
    assert_eq!((error.kind(), error.rank()), (ErrorKind::OutOfBounds, Some(1)));
    assert!(error.to_string().contains("at rank 1 core 0 POOL #0"), "{error}");
    assert!(failure(&[&usual; 2]).to_string().contains("needs 3 ranks"));
}

#[test]
fn a_rank_that_goes_away_is_an_error() {
    let link = Link::new(Threads::connect(3).remove(0));
    let error = World::join(&rank("[]", &sum()), Vec::new(), &link, &Options::default()).err().unwrap();
    assert_eq!(error.kind(), ErrorKind::PeerLost);
}
