//! The transport between threads of one process.

use std::collections::VecDeque;
use std::io;
use std::sync::mpsc::{Receiver, Sender, channel};

use crate::{Transport, check_peers, deliver, ended};

/// A piece and its sender. No piece means that the sender has ended.
type Message = (usize, Option<Vec<u8>>);

/// One rank's end of a transport between threads. Dropping it tells the others that the rank has ended.
#[derive(Debug)]
pub struct Threads {
    rank: usize,
    inbox: Receiver<Message>,
    peers: Vec<Peer>,
}

#[derive(Debug)]
struct Peer {
    inbox: Sender<Message>,
    /// What the peer has sent and this rank has not yet asked for.
    arrived: VecDeque<Vec<u8>>,
    ended: bool,
}

impl Threads {
    /// The ends of `ranks` ranks, in order, to be moved to a thread each.
    pub fn connect(ranks: usize) -> Vec<Self> {
        let (senders, inboxes): (Vec<_>, Vec<_>) = (0..ranks).map(|_| channel()).unzip();
        let peer = |inbox: &Sender<Message>| Peer { inbox: inbox.clone(), arrived: VecDeque::new(), ended: false };
        let end = |(rank, inbox)| Self { rank, inbox, peers: senders.iter().map(peer).collect() };
        inboxes.into_iter().enumerate().map(end).collect()
    }
}

impl Transport for Threads {
    fn rank(&self) -> usize {
        self.rank
    }

    fn ranks(&self) -> usize {
        self.peers.len()
    }

    fn exchange(&mut self, sends: &[(usize, &[u8])], receives: &mut [(usize, &mut [u8])]) -> io::Result<()> {
        check_peers(self, sends, receives)?;
        for &(to, piece) in sends.iter().filter(|(_, piece)| !piece.is_empty()) {
            self.peers[to].inbox.send((self.rank, Some(piece.to_vec()))).map_err(|_| ended(to))?;
        }
        let mut wanted: Vec<_> = receives.iter_mut().filter(|(_, buffer)| !buffer.is_empty()).collect();
        loop {
            let mut missing = Vec::new();
            for receive in wanted {
                let (from, buffer) = &mut *receive;
                match self.peers[*from].arrived.pop_front() {
                    Some(piece) => deliver(*from, &piece, buffer)?,
                    None if self.peers[*from].ended => return Err(ended(*from)),
                    None => missing.push(receive),
                }
            }
            if missing.is_empty() {
                return Ok(());
            }
            wanted = missing;
            match self.inbox.recv().expect("a rank holds a sender to itself") {
                (from, Some(piece)) => self.peers[from].arrived.push_back(piece),
                (from, None) => self.peers[from].ended = true,
            }
        }
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        for peer in &self.peers {
            // A peer that has itself ended needs no notice.
            let _ = peer.inbox.send((self.rank, None));
        }
    }
}
