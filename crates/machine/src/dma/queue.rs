//! The queues: each holds issued transfers, and lands them in order when the scheduler says.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use super::mover::{Mover, Staging};
use super::transfer::Transfer;
use crate::error::Result;
use crate::lowering::Flow;
use crate::observe::{Agent, Blocker, Values};
use crate::state::{Core, Shared, Unit, Watch};
use crate::{Error, Options, Schedule, Site};

pub(crate) struct Queues {
    rings: Vec<VecDeque<(Site, Arc<Transfer>)>>,
    occupied: BTreeSet<usize>,
    /// By queue and semaphore, the signals still to come. Only the lazy schedule needs them.
    owed: HashMap<(usize, u8), usize>,
    in_flight: usize,
    staging: Staging,
}

impl Queues {
    pub fn new(count: usize) -> Self {
        let (occupied, owed, staging) = Default::default();
        Self { rings: vec![VecDeque::new(); count], occupied, owed, in_flight: 0, staging }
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
}

impl Unit<'_, '_> {
    /// Puts a transfer on a queue, once that has room for it.
    pub(super) fn issue(
        &mut self,
        queue: usize,
        build: impl FnOnce(&mut Self) -> Result<Arc<Transfer>>,
    ) -> Result<Flow> {
        if !self.core.queues.has_credit(queue, &self.shared.options) {
            return Ok(Flow::Await(Blocker::Credit(queue)));
        }
        let transfer = build(self)?;
        let queues = &mut self.core.queues;
        queues.rings[queue].push_back((self.site, transfer.clone()));
        queues.tally(queue, &transfer, &self.shared.options, 1);
        if let Some(watch) = &mut self.watch {
            watch.observer.issued(self.site, queue);
        }
        Ok(Flow::Yield)
    }
}

/// Lands the oldest transfer of a queue. `peers` must have any other core whose SBUF it touches.
pub(crate) fn land(
    core: &mut Core,
    peers: &mut [&mut Core],
    shared: &Shared,
    mut watch: Option<&mut Watch>,
    queue: usize,
) -> Result<(), Error> {
    let Some((site, transfer)) = core.queues.rings[queue].pop_front() else { return Ok(()) };
    core.queues.tally(queue, &transfer, &shared.options, -1);
    if let Some(watch) = &mut watch {
        watch.accesses.clear();
        transfer.describe(&mut watch.accesses);
        watch.state.clear();
        (watch.values, watch.transposes) = (Values::default(), transfer.transposes());
    }
    let mut unit = Unit { core, shared, agent: Agent::Queue(queue), site, watch };
    unit.tell(|observer, step, view| observer.before(step, view));

    let overflow = unit.context().overflow();
    let mut mover = Mover { shared, own: &mut unit.core.memory, peers, overflow, values: Values::default() };
    for step in transfer.moves.iter().filter(|_| !shared.dry) {
        mover.run(step, &mut unit.core.queues.staging).map_err(|cause| cause.at(shared.program, site))?;
    }
    let values = mover.values;
    unit.note(values);

    unit.tell(|observer, step, view| observer.after(step, view));
    transfer.signals.iter().for_each(|&(core, update)| unit.signal(core, update));
    unit.pauses(|observer, view| observer.pauses(view));
    Ok(())
}
