//! The queues: each holds issued transfers, and lands them in order when the scheduler says.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use crate::base::error::Site;
use crate::base::options::{Options, Schedule};
use crate::image::transfer::Transfer;

pub(crate) struct Queues {
    rings: Vec<VecDeque<(Site, Arc<Transfer>)>>,
    occupied: BTreeSet<usize>,
    /// By queue and semaphore, the signals still to come. Only the lazy schedule needs them.
    owed: HashMap<(usize, u8), usize>,
    in_flight: usize,
    /// For each queue, the instance that it was last swapped to.
    pub instances: Vec<Option<usize>>,
}

impl Queues {
    pub fn new(count: usize) -> Self {
        let (occupied, owed) = Default::default();
        Self { rings: vec![VecDeque::new(); count], occupied, owed, in_flight: 0, instances: vec![None; count] }
    }

    /// The transfers on all queues, each counted once more for every descriptor.
    pub fn in_flight(&self) -> usize {
        self.in_flight
    }

    pub fn occupied(&self) -> impl Iterator<Item = usize> {
        self.occupied.iter().copied()
    }

    /// The queues whose next transfer can land while other cores run.
    pub fn ready(&self) -> impl Iterator<Item = usize> {
        self.occupied().filter(|&queue| !self.needs_peer(queue))
    }

    pub fn needs_peer(&self, queue: usize) -> bool {
        self.rings[queue].front().is_some_and(|(_, transfer)| transfer.needs_peer)
    }

    /// The oldest transfer of a queue, with the instruction that issued it.
    pub fn head(&self, queue: usize) -> Option<&(Site, Arc<Transfer>)> {
        self.rings.get(queue)?.front()
    }

    /// The queues that hold transfers other than collectives.
    pub fn with_transfers(&self) -> impl Iterator<Item = usize> {
        self.occupied().filter(|&queue| self.head(queue).is_some_and(|(_, transfer)| transfer.collective.is_none()))
    }

    pub fn has_collective(&self) -> bool {
        self.with_transfers().count() < self.occupied.len()
    }

    pub fn will_signal(&self, queue: usize, index: u8) -> bool {
        self.owed.get(&(queue, index)).is_some_and(|&count| count > 0)
    }

    pub fn has_credit(&self, queue: usize, options: &Options) -> bool {
        options.ring_depth.is_none_or(|depth| self.rings[queue].len() < depth.get())
    }

    pub fn sites(&self, queue: usize) -> impl Iterator<Item = Site> {
        self.rings.get(queue).into_iter().flatten().map(|(site, _)| *site)
    }

    /// Counts a transfer in or out.
    fn tally(&mut self, queue: usize, transfer: &Transfer, options: &Options, sign: isize) {
        self.in_flight = self.in_flight.wrapping_add_signed(sign * (1 + transfer.moves.len() as isize));
        if options.schedule == Schedule::Lazy {
            for (_, update) in &transfer.signals {
                let owed = self.owed.entry((queue, update.index)).or_default();
                *owed = owed.wrapping_add_signed(sign);
            }
        }
        match self.rings[queue].is_empty() {
            true => self.occupied.remove(&queue),
            false => self.occupied.insert(queue),
        };
    }

    pub fn push(&mut self, queue: usize, site: Site, transfer: Arc<Transfer>, options: &Options) {
        self.rings[queue].push_back((site, transfer.clone()));
        self.tally(queue, &transfer, options, 1);
    }

    /// Takes the oldest transfer of a queue, with the instruction that issued it.
    pub fn pop(&mut self, queue: usize, options: &Options) -> Option<(Site, Arc<Transfer>)> {
        let (site, transfer) = self.rings[queue].pop_front()?;
        self.tally(queue, &transfer, options, -1);
        Some((site, transfer))
    }
}
