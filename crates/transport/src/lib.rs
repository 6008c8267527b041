//! Moves bytes between the threads or processes that hold a program's ranks.
//!
//! A transport never computes, so a collective gives the same bits over each of them. There are three:
//!
//! - [`Threads`] joins threads that one caller starts.
//! - A [`Session`] joins ranks that find each other on one host by a name, in any mix of threads and processes.
//! - [`Mpi`] joins the processes that an MPI launcher started, on any number of hosts.

#[cfg(unix)]
mod job;
#[cfg(unix)]
mod mpi;
mod threads;

use std::io;

#[cfg(unix)]
pub use job::{Member, Session};
#[cfg(unix)]
pub use mpi::Mpi;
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

    /// Gives every rank's `own` bytes, in the order of the ranks. All ranks call it, and their lengths may differ.
    ///
    /// # Errors
    ///
    /// As for [`exchange`](Self::exchange).
    fn gather(&mut self, own: &[u8]) -> io::Result<Vec<Vec<u8>>> {
        let mut lengths = vec![(own.len() as u64).to_le_bytes().to_vec(); self.ranks()];
        share(self, &mut lengths)?;
        let length = |bytes: Vec<u8>| u64::from_le_bytes(bytes.try_into().expect("eight bytes")) as usize;
        let mut all: Vec<_> = lengths.into_iter().map(|bytes| vec![0; length(bytes)]).collect();
        all[self.rank()].copy_from_slice(own);
        share(self, &mut all).map(|()| all)
    }
}

impl<T: Transport + ?Sized> Transport for Box<T> {
    fn rank(&self) -> usize {
        (**self).rank()
    }

    fn ranks(&self) -> usize {
        (**self).ranks()
    }

    fn exchange(&mut self, sends: &[(usize, &[u8])], receives: &mut [(usize, &mut [u8])]) -> io::Result<()> {
        (**self).exchange(sends, receives)
    }
}

/// Sends this rank's one of `pieces` to all the others, and fills theirs.
fn share(transport: &mut (impl Transport + ?Sized), pieces: &mut [Vec<u8>]) -> io::Result<()> {
    let mut receives: Vec<_> = pieces.iter_mut().map(Vec::as_mut_slice).enumerate().collect();
    let (_, own) = receives.remove(transport.rank());
    let sends: Vec<_> = receives.iter().map(|&(peer, _)| (peer, &*own)).collect();
    transport.exchange(&sends, &mut receives)
}

/// Copies a piece that has arrived to where it is wanted.
fn deliver(from: usize, piece: &[u8], buffer: &mut [u8]) -> io::Result<()> {
    if piece.len() != buffer.len() {
        let message = format!("rank {from} sent {} bytes where {} were due", piece.len(), buffer.len());
        return Err(io::Error::new(io::ErrorKind::InvalidData, message));
    }
    buffer.copy_from_slice(piece);
    Ok(())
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
