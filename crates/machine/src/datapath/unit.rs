//! All that a handler can reach while it runs.

use std::sync::Arc;

use hadal_isa::{Space, Update, Wait, WaitMode};
use hadal_numerics::LANES;

use super::group::{Group, groups};
use super::record::{Event, Record};
use super::tile::Tile;
use crate::base::agent::Blocker;
use crate::base::error::{Result, Site};
use crate::base::notice::NoticeKind;
use crate::base::region::{Access, Memory, Region, Use};
use crate::base::sizes::Registers;
use crate::base::values::Values;
use crate::image::loaded::CoreImage;
use crate::image::transfer::Transfer;
use crate::state::core::Core;
use crate::state::semaphores::update_after;
use crate::state::sequencer::Sequencer;
use crate::state::shared::Shared;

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
    #[inline]
    pub fn note(&mut self, values: Values) {
        self.core.nans.note(self.site, &values);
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

    /// Runs `body` for each group of an instruction's lanes, on as many threads as `work` is worth.
    pub fn each_group(&mut self, lanes: u8, work: u64, body: &(dyn Fn(&mut Group) -> Result<()> + Sync)) -> Result<()> {
        let mut groups = groups(self.core, self.shared, self.site.engine, lanes);
        let used = &mut groups[..usize::from(lanes).div_ceil(LANES)];
        self.shared.workers.each(work, used, &|group| group.result = body(group));
        let mut values = Values::default();
        let result = groups.into_iter().try_for_each(|mut group| {
            values.include(group.take_values());
            group.result
        });
        self.note(values);
        result
    }

    /// Checks the indices of an indirect operand before its instruction runs, and records what they reach.
    pub fn check_indices(&mut self, tile: &Tile, usage: Use) -> Result<()> {
        let Some(list) = tile.list else { return Ok(()) };
        let (space, bytes, lanes) = (tile.space, tile.format.bytes() as u32, usize::from(tile.lanes));
        let size = self.shared.image.generation.geometry().partition_bytes(space);
        for first in (0..lanes).step_by(list.shared_by.into()) {
            let sharing = usize::from(list.shared_by).min(lanes - first);
            let partitions = ((1 << sharing) - 1) << (usize::from(tile.quadrant) * LANES + first);
            for position in 0..tile.elements() {
                let entries = self.core.memory.quadrant(Space::Sbuf, usize::from(list.quadrant) + first / LANES);
                let offset = tile.indexed(list, entries, first % LANES, position);
                let [index, limit] = [offset, size].map(|end| (end - tile.offset) / bytes);
                ensure!(
                    index < limit,
                    OutOfBounds,
                    "index {index}, at position {position}, is not below {limit} in {space}"
                );
                let memory = Memory::OnChip { core: self.site.core, space };
                let region = Region::contiguous(memory, partitions, offset.into(), bytes.into());
                let access = Access { usage, region, format: tile.format };
                self.core.memory.prepare_whole(&access);
                self.touch(|| access);
            }
        }
        Ok(())
    }
}
