//! A rank's connection to ranks in other threads or processes.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};

use hadal_transport::Transport;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::base::error::{Error, ErrorKind};

/// The most that one rank may tell the others at once, apart from the data of collectives.
const MOST_BYTES: u64 = 1 << 30;

/// A [`Transport`] that several runs can use, one after another or in turns. All ranks must use theirs in the same order.
#[derive(Clone)]
pub struct Link {
    transport: Arc<Mutex<dyn Transport>>,
    rank: usize,
    ranks: usize,
}

impl Link {
    /// Takes a transport over.
    pub fn new(transport: impl Transport + 'static) -> Self {
        Self { rank: transport.rank(), ranks: transport.ranks(), transport: Arc::new(Mutex::new(transport)) }
    }

    /// The number of the rank at this end.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// How many ranks there are.
    pub fn ranks(&self) -> usize {
        self.ranks
    }

    /// Gives every rank's value to every rank, in the order of the ranks. It returns when all have called it.
    pub fn all_gather<T: Serialize + DeserializeOwned>(&self, own: T) -> Result<Vec<T>, Error> {
        self.gather_among(&Vec::from_iter(0..self.ranks), own)
    }

    /// The same among some ranks, of which this is one.
    pub(crate) fn gather_among<T: Serialize + DeserializeOwned>(
        &self,
        members: &[usize],
        own: T,
    ) -> Result<Vec<T>, Error> {
        let (text, peers) =
            (serde_json::to_vec(&own).map_err(garbled)?, || members.iter().filter(|&&it| it != self.rank));
        let trade = |sent: &[u8], buffers: &mut [Vec<u8>]| {
            let mut receives = Vec::from_iter(peers().copied().zip(buffers.iter_mut().map(Vec::as_mut_slice)));
            self.exchange(&Vec::from_iter(peers().map(|&peer| (peer, sent))), &mut receives)
        };
        let mut buffers = Vec::from_iter(peers().map(|_| vec![0; size_of::<u64>()]));
        trade(&(text.len() as u64).to_le_bytes(), &mut buffers)?;
        for buffer in &mut buffers {
            let length = bytemuck::pod_read_unaligned::<u64>(buffer);
            buffer.resize(
                Some(length).filter(|&it| it <= MOST_BYTES).ok_or_else(|| garbled("it is too long"))? as usize,
                0,
            );
        }
        trade(&text, &mut buffers)?;
        let mut all =
            buffers.iter().map(|text| serde_json::from_slice(text)).collect::<Result<Vec<T>, _>>().map_err(garbled)?;
        all.insert(members.iter().take_while(|&&member| member != self.rank).count(), own);
        Ok(all)
    }

    pub(crate) fn exchange(&self, sends: &[(usize, &[u8])], receives: &mut [(usize, &mut [u8])]) -> Result<(), Error> {
        if sends.is_empty() && receives.is_empty() {
            return Ok(());
        }
        self.transport.lock().unwrap_or_else(PoisonError::into_inner).exchange(sends, receives).map_err(|error| {
            let timed_out = error.kind() == io::ErrorKind::TimedOut;
            Error::among_ranks(
                if timed_out { ErrorKind::PeerTimeout } else { ErrorKind::PeerLost },
                error.to_string(),
                vec![],
            )
        })
    }
}

fn garbled(why: impl std::fmt::Display) -> Error {
    Error::among_ranks(ErrorKind::PeerLost, format!("a message between ranks cannot be read: {why}"), Vec::new())
}
