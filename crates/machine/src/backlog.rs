//! Lanewise instructions that have retired but are not yet computed. Each quadrant goes through them alone, so a
//! series of them is handed to the threads once, and not once for each.

use hadal_isa::Engine;

use crate::lowering::{Kernel, Slot};
use crate::memory::PARTITIONS;
use crate::state::{Core, Shared, Unit};
use crate::{Nans, Site};

/// It must be empty whenever anything else can see memory or the state of the lanes.
#[derive(Default)]
pub(crate) struct Backlog {
    /// `None` if it is empty.
    engine: Option<Engine>,
    positions: Vec<usize>,
    work: u64,
}

impl Unit<'_, '_> {
    /// Puts off the body of the present instruction, which is lanewise and has all lanes. Only then is a group of lanes
    /// the same quadrant in every instruction.
    pub fn put_off(&mut self, slot: &Slot) {
        if self.core.backlog.engine != Some(self.site.engine) {
            self.core.catch_up(self.shared);
        }
        let backlog = &mut self.core.backlog;
        (backlog.engine, backlog.work) = (Some(self.site.engine), backlog.work + slot.work);
        backlog.positions.push(self.site.index);
    }
}

impl Core {
    /// Computes what has been put off.
    #[inline]
    pub fn catch_up(&mut self, shared: &Shared) {
        if let Some(engine) = self.backlog.engine.take() {
            self.compute_backlog(shared, engine);
        }
    }

    fn compute_backlog(&mut self, shared: &Shared, engine: Engine) {
        let Backlog { mut positions, work, .. } = std::mem::take(&mut self.backlog);
        let slots = shared.program.slots(self.index, engine);
        let core = self.index;
        let mut groups = self.groups(shared, engine, PARTITIONS).map(|group| (group, Nans::default()));
        shared.team.each(work, &mut groups, &|(group, nans)| {
            let all = group.port.mask;
            for &position in &positions {
                let Kernel::Lanewise { body, .. } = &slots[position].kernel else { unreachable!("it was put off") };
                body(group);
                if shared.options.watch_values {
                    nans.note(Site { core, engine, index: position }, &group.take_values());
                }
                // A body may have narrowed it.
                group.port.mask = all;
            }
        });
        groups.map(|(_, nans)| nans).into_iter().for_each(|nans| self.nans.include(nans));
        positions.clear();
        self.backlog.positions = positions;
    }
}
