//! What every transport must do. A test that needs processes starts this program again, to run one ignored test.

#[cfg(unix)]
mod job;
#[cfg(unix)]
mod mpi;

use std::thread;

use hadal_transport::{Threads, Transport};

/// The `index`th piece from one rank to another. Some are empty, and some outgrow any buffer of the system's.
fn piece(from: usize, to: usize, index: usize) -> Vec<u8> {
    let repeats = [1, 0, 5000, 2][(from + 2 * to + index) % 4];
    Vec::from_iter((0..251).map(|at| (at + 7 * from + 3 * to + index) as u8)).repeat(repeats)
}

/// Exchanges three pieces with every peer, twice, and then gathers.
fn all_to_all(transport: &mut impl Transport) {
    let rank = transport.rank();
    for indices in [0..3, 3..6] {
        let peers = (0..transport.ranks()).filter(|&peer| peer != rank);
        let pieces: Vec<_> = indices.flat_map(|index| peers.clone().map(move |peer| (peer, index))).collect();
        let sent: Vec<_> = pieces.iter().map(|&(peer, index)| (peer, piece(rank, peer, index))).collect();
        let due: Vec<_> = pieces.iter().map(|&(peer, index)| (peer, piece(peer, rank, index))).collect();
        let mut got: Vec<_> = due.iter().map(|(peer, piece)| (*peer, vec![0; piece.len()])).collect();
        let sends: Vec<_> = sent.iter().map(|(peer, piece)| (*peer, &piece[..])).collect();
        let mut receives: Vec<_> = got.iter_mut().map(|(peer, buffer)| (*peer, &mut buffer[..])).collect();
        transport.exchange(&sends, &mut receives).unwrap();
        assert!(got == due, "rank {rank} received other bytes than were sent");
    }
    let own = |rank| vec![rank as u8; rank];
    assert_eq!(transport.gather(&own(rank)).unwrap(), Vec::from_iter((0..transport.ranks()).map(own)));
}

#[test]
fn threads_exchange_pieces_in_order() {
    thread::scope(|scope| {
        for mut end in Threads::connect(3) {
            scope.spawn(move || all_to_all(&mut end));
        }
    });
}

#[test]
fn a_thread_that_ended_is_named_while_another_is_silent() {
    let mut ends = Threads::connect(3);
    ends.pop();
    let error = ends[0].exchange(&[], &mut [(1, &mut [0]), (2, &mut [0])]).unwrap_err();
    assert_eq!(error.to_string(), "rank 2 has ended");
}

/// The command line that runs one of this program's ignored tests.
#[cfg(unix)]
fn ignored(test: &str) -> Vec<std::ffi::OsString> {
    let arguments = ["--ignored", "--exact", "--nocapture", test].map(Into::into);
    [std::env::current_exe().unwrap().into()].into_iter().chain(arguments).collect()
}
