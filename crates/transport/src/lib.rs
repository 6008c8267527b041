//! Moves bytes between the threads or processes that hold a program's ranks.
//!
//! A transport never computes, so a collective gives the same bits over each of them.

mod threads;

use std::io;

pub use threads::Threads;

/// One rank's connection to all the others.
pub trait Transport: Send {
    /// The number of this rank.
    fn rank(&self) -> usize;

    /// How many ranks there are.
    fn ranks(&self) -> usize;

    /// Sends each of `sends` to its peer and fills each of `receives` from its peer, all at once.
    ///
    /// The pieces between two ranks match in order, and both sides know their lengths, which may be 0. A peer is never
    /// the rank itself. A send may wait until its peer asks for it, or may not.
    ///
    /// # Errors
    ///
    /// Fails, and names the peer, if one that is needed has ended. The transport is of no use after that.
    fn exchange(&mut self, sends: &[(usize, &[u8])], receives: &mut [(usize, &mut [u8])]) -> io::Result<()>;
}

/// The error for a peer that is needed and is no longer there.
fn ended(peer: usize) -> io::Error {
    io::Error::new(io::ErrorKind::ConnectionAborted, format!("rank {peer} has ended"))
}

/// Refuses an exchange with the rank itself or with one beyond the world.
fn check_peers(
    transport: &impl Transport,
    sends: &[(usize, &[u8])],
    receives: &[(usize, &mut [u8])],
) -> io::Result<()> {
    let (rank, ranks) = (transport.rank(), transport.ranks());
    let mut peers = sends.iter().map(|piece| piece.0).chain(receives.iter().map(|piece| piece.0));
    match peers.find(|&peer| peer == rank || peer >= ranks) {
        Some(peer) => {
            Err(io::Error::new(io::ErrorKind::InvalidInput, format!("rank {rank} of {ranks} has no peer {peer}")))
        }
        None => Ok(()),
    }
}
