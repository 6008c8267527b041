//! The transport on a real MPI. Those tests that need `mpirun` are ignored unless asked for, as `.ci/run` does.

use std::env;
use std::process::Command;

use hadal_transport::{Mpi, Transport};

use crate::{all_to_all, ignored};

#[test]
#[ignore = "a process of the tests below"]
fn process() {
    let Ok(task) = env::var("TASK") else { return };
    let mut mpi = Mpi::join().unwrap();
    if task == "exchange" {
        all_to_all(&mut mpi);
    } else if task == "leave" {
        if mpi.rank() == 0 {
            mpi.gather(b"unanswered").unwrap();
        }
    } else {
        // Pages of zeros that are only read take no memory.
        let mut piece = vec![0; (1 << 31) + 5];
        if mpi.rank() == 0 {
            piece[1 << 31..].copy_from_slice(b"whole");
            mpi.exchange(&[(1, &piece)], &mut []).unwrap();
        } else {
            mpi.exchange(&[], &mut [(0, &mut piece)]).unwrap();
            assert_eq!(&piece[1 << 31..], b"whole");
        }
    }
    let place = format!("<{} of {}>", mpi.rank(), mpi.ranks());
    eprintln!("{place}");
}

/// Whether the job succeeds, and what it says.
fn launch(ranks: usize, task: &str) -> (bool, String) {
    let mut command = Command::new("mpirun");
    let output = command.args(["-n", &ranks.to_string()]).args(ignored("mpi::process")).env("TASK", task).output();
    let output = output.expect("mpirun is on the path");
    (output.status.success(), String::from_utf8_lossy(&output.stderr).into())
}

fn succeeds(ranks: usize, task: &str) {
    let (has_succeeded, said) = launch(ranks, task);
    assert!(has_succeeded && (0..ranks).all(|rank| said.contains(&format!("<{rank} of {ranks}>"))), "{said}");
}

#[test]
#[ignore = "needs mpirun"]
fn mpirun_processes_exchange_pieces_in_order() {
    succeeds(3, "exchange");
}

#[test]
#[ignore = "needs mpirun"]
fn mpirun_moves_a_piece_of_over_two_gibibytes() {
    succeeds(2, "large");
}

#[test]
#[ignore = "needs mpirun"]
fn mpirun_ends_when_a_rank_that_is_needed_has_left() {
    let (has_succeeded, said) = launch(2, "leave");
    assert!(!has_succeeded && said.contains("error: rank 1 has ended"), "{said}");
}
