//! All that a handler can reach while it runs.

use std::sync::Arc;

use hadal_executor::{Claim, Job, Lease, Workers};
use hadal_isa::{Engine, Update, Wait, WaitMode};
use hadal_numerics::LANES;

use super::group::{Group, Groups};
use super::record::{Event, Record};
use super::tile::Tile;
use crate::base::agent::Blocker;
use crate::base::error::{Result, Site};
use crate::base::lock::lock;
use crate::base::notice::NoticeKind;
use crate::base::region::{Access, Memory, Region, Use};
use crate::base::sizes::Registers;
use crate::base::values::Values;
use crate::image::loaded::CoreImage;
use crate::image::transfer::Transfer;
use crate::state::core::Core;
use crate::state::engines::Engines;
use crate::state::findings::Stamp;
use crate::state::layout::lanes_token;
use crate::state::on_chip::Span;
use crate::state::semaphores::update_after;
use crate::state::sequencer::Sequencer;
use crate::state::shared::Shared;
use crate::state::storage::Storage;

/// What the sequencer does after an instruction's body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flow {
    /// Does the update, and goes on.
    Next,
    /// As `Next`, and lets the scheduler choose again.
    Yield,
    /// Does the update, and goes to this position.
    Jump(u32),
    /// Runs the body again, in its next phase, once this has cleared.
    Await(Blocker),
}

/// What the sequencer must know of a body that it leaves to the executor.
#[derive(Clone, Copy, Default)]
pub(crate) struct Errand<'a> {
    pub work: u64,
    /// What it touches besides the instruction's operands.
    pub claims: &'a [Claim],
    /// See [`Job::is_prelude`].
    pub is_prelude: bool,
    /// See [`Job::can_wait`].
    pub can_wait: bool,
    pub failure: Failure,
    /// It may meet an argument that is out of range.
    pub has_range: bool,
    /// The queue of a transfer.
    pub queue: Option<usize>,
}

impl Errand<'_> {
    pub fn of(work: u64) -> Self {
        Self { work, ..Self::default() }
    }

    /// Tells the executor whose it is: an engine's, or a queue's.
    pub fn stream(&self, site: Site) -> usize {
        self.queue.map_or(site.engine as usize, |queue| Engine::ALL.len() + queue)
    }
}

/// Whether a body can fail, and when that is noticed.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Failure {
    #[default]
    Never,
    /// The sequencer waits for it.
    AtOnce,
    /// It does so only for an observer. Otherwise it goes on until the run next stops, with any number of threads.
    Later,
}

/// An agent's hold on its core and on what the cores share.
pub(crate) struct Unit<'a> {
    pub core: &'a mut Core,
    pub shared: &'a Shared<'a>,
    /// The instruction being executed; for a queue, the one that issued the transfer.
    pub site: Site,
    /// `None` without an observer.
    pub record: Option<&'a mut Record>,
}

impl<'a> Unit<'a> {
    #[inline]
    fn log(&mut self, event: Event) {
        if let Some(record) = &mut self.record {
            record.events.push(event);
        }
    }

    /// Records a wait that holds, and makes the update that some waits bring with them.
    #[inline]
    pub fn pass(&mut self, wait: Wait) {
        if wait.mode != WaitMode::NONE {
            self.log(Event::Passed(wait));
        }
        if let Some(update) = update_after(wait) {
            self.signal(self.site.core, update);
        }
    }

    /// Puts a transfer on a queue, once that has room for it.
    pub fn issue(&mut self, queue: usize, build: impl FnOnce(&mut Self) -> Result<Arc<Transfer>>) -> Result<Flow> {
        if !self.core.queues.has_credit(queue, &self.shared.options) {
            return Ok(Flow::Await(Blocker::Credit(queue)));
        }
        let transfer = build(self)?;
        self.core.queues.push(queue, self.site, transfer, &self.shared.options);
        self.log(Event::Issued(queue));
        Ok(Flow::Yield)
    }

    #[inline]
    pub fn sequencer(&mut self) -> &mut Sequencer {
        self.core.sequencer_mut(self.site.engine)
    }

    #[inline]
    pub fn registers(&mut self) -> &mut Registers {
        &mut self.sequencer().registers
    }

    pub fn core_image(&self) -> &'a CoreImage {
        &self.shared.image.cores[self.site.core]
    }

    /// Makes a resolved update on this core or on another.
    #[inline]
    pub fn signal(&mut self, core: usize, update: Update) {
        if core == self.core.index {
            self.core.apply(self.site, update);
        } else {
            self.core.outbox.push((self.site, core, update));
        }
        self.log(Event::Signalled(core, update));
    }

    /// Records an access that depends on data, and so was not known when the instruction was lowered.
    #[inline]
    pub fn touch(&mut self, access: impl FnOnce() -> Access) {
        if let Some(record) = &mut self.record {
            record.accesses.push(access());
        }
    }

    /// Records what the step has met in its values.
    pub fn note(&mut self, values: Values) {
        self.stamp().report(&self.shared.storage().executor.context().findings, 0, Ok(values));
        if let Some(record) = &mut self.record {
            record.values.include(values);
        }
    }

    /// Cuts the recorded accesses down to what the state of the machine lets the instruction use.
    #[inline]
    pub fn narrow_accesses(&mut self, narrow: impl FnOnce(&mut Vec<Access>)) {
        if let Some(record) = &mut self.record {
            narrow(&mut record.accesses);
            record.accesses.retain(|access| access.region.partitions != 0);
        }
    }

    pub fn report(&mut self, kind: NoticeKind) {
        self.core.notices.add(self.site, kind);
    }

    fn stamp(&mut self) -> Stamp {
        self.core.bodies += 1;
        Stamp { site: self.site, number: self.core.bodies, is_observed: false }
    }

    /// Prepares the memory that a body reaches, has `submit` hand it over, and waits for it if need be.
    #[inline]
    fn delegate(&mut self, errand: Errand, submit: impl FnOnce(&mut Storage, Job, Stamp)) -> Result<()> {
        let wants_values = |record: &&mut Record| errand.has_range || !record.skips_nans;
        let is_observed = self.shared.options.watch_values && self.record.as_ref().is_some_and(wants_values);
        let reports = errand.failure == Failure::AtOnce || errand.failure == Failure::Later && self.record.is_some();
        let (stamp, stream) = (Stamp { is_observed, ..self.stamp() }, errand.stream(self.site));
        let storage = &mut *self.shared.storage();
        let claims = if errand.queue.is_some() {
            errand.claims
        } else {
            self.core.reach.prepare(storage, stream, errand.claims)
        };
        let (Errand { work, is_prelude, can_wait, .. }, is_urgent) = (errand, is_observed || reports);
        submit(storage, Job { claims, work, stream, is_prelude, can_wait, is_urgent }, stamp);
        if !is_urgent {
            return Ok(());
        }
        let mut findings = lock(&storage.executor.context().findings);
        self.record.iter_mut().for_each(|record| record.values.include(findings.take_observed()));
        findings.failure().filter(|(site, _)| reports && *site == self.site).map_or(Ok(()), |(_, cause)| Err(cause))
    }

    /// Has a body run at some time, on some thread. It gives what it has met in its values.
    #[inline]
    pub fn compute(
        &mut self,
        errand: Errand,
        body: impl FnOnce(&Engines, &Workers, Lease) -> Result<Values> + Send + Sync + 'static,
    ) -> Result<()> {
        self.delegate(errand, |storage, job, stamp| {
            storage.executor.submit(job, move |engines, workers, lease| {
                stamp.report(&engines.findings, 0, body(engines, workers, lease));
            });
        })
    }

    /// Likewise for a body that runs for each group of an instruction's lanes.
    #[inline]
    pub fn each_group(
        &mut self,
        lanes: u8,
        errand: Errand,
        body: impl Fn(&mut Group) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        let has_state = self.core.reach.has_lane_state || self.shared.options.stochastic_rounding.is_some();
        let (groups, token) =
            (Groups { site: self.site, lanes, has_state }, lanes_token(self.site.core, self.site.engine));
        self.delegate(Errand { claims: has_state.then_some(token).as_slice(), ..errand }, |storage, job, stamp| {
            storage.executor.submit_sliced(job, usize::from(lanes).div_ceil(LANES), move |engines, group, lease| {
                stamp.report(&engines.findings, group, groups.run(engines, group, lease, &body));
            });
        })
    }

    /// Runs a body on the instruction's operands, for a result that the sequencer needs.
    pub fn at_once<R>(&mut self, body: impl FnOnce(&Engines, Lease) -> R) -> R {
        let storage = &mut *self.shared.storage();
        let claims = self.core.reach.prepare(storage, self.site.engine as usize, &[]);
        storage.executor.now(claims, |engines, _, lease| body(engines, lease))
    }

    /// Checks the indices of an indirect operand before its instruction runs, and records what they reach.
    pub fn check_indices(&mut self, tile: &Tile, usage: Use) -> Result<()> {
        let Some(list) = tile.list else { return Ok(()) };
        let (space, bytes, lanes) = (tile.space, tile.format.bytes() as u32, usize::from(tile.lanes));
        let size = self.shared.image.generation.geometry().partition_bytes(space);
        let entries = self.shared.storage().look(list.window, |quadrants| quadrants.map(<[_]>::to_vec));
        self.core.reach.spans.insert(0, Span::within(tile.window, usage));
        for first in (0..lanes).step_by(list.shared_by.into()) {
            let sharing = usize::from(list.shared_by).min(lanes - first);
            let partitions = ((1 << sharing) - 1) << (usize::from(tile.quadrant) * LANES + first);
            for position in 0..tile.elements() {
                let entries = &entries[usize::from(list.quadrant) + first / LANES];
                let offset = tile.window.start + tile.indexed(list, entries, first % LANES, position);
                let [index, limit] = [offset, size].map(|end| (end - tile.offset) / bytes);
                ensure!(
                    index < limit,
                    OutOfBounds,
                    "index {index}, at position {position}, is not below {limit} in {space}"
                );
                let memory = Memory::OnChip { core: self.site.core, space };
                let region = Region::contiguous(memory, partitions, offset.into(), bytes.into());
                self.touch(|| Access { usage, region, format: tile.format });
            }
        }
        Ok(())
    }
}
