//! What every transport must do.

use std::thread;

use hadal_transport::{Threads, Transport};

/// The `index`th piece from one rank to another. Some are empty, and some outgrow any buffer of the system's.
fn piece(from: usize, to: usize, index: usize) -> Vec<u8> {
    let length = [5, 0, 700_000, 1][(from + 2 * to + index) % 4];
    (0..length).map(|at| (at % 251 + 7 * from + 3 * to + index) as u8).collect()
}

/// Exchanges three pieces with every peer, twice.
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
