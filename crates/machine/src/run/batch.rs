//! Lanewise instructions that have retired but are not yet computed. Each quadrant goes through them alone, so a
//! series of them is handed to the threads once, and not once for each.

use hadal_isa::Engine;

use super::environment::Environment;
use crate::base::error::Site;
use crate::base::sizes::PARTITIONS;
use crate::base::values::Nans;
use crate::datapath::group::groups;
use crate::lower::kernel::Kernel;
use crate::state::core::Core;

/// It must be empty whenever anything else can see memory or the state of the lanes.
#[derive(Default)]
pub(crate) struct Batch {
    /// `None` if it is empty.
    engine: Option<Engine>,
    positions: Vec<usize>,
    work: u64,
}

impl Batch {
    /// Adds an instruction that is lanewise and has all lanes. Only then is a group of lanes the same quadrant in
    /// every instruction.
    pub fn push(&mut self, core: &mut Core, run: &Environment, site: Site, work: u64) {
        if self.engine != Some(site.engine) {
            self.flush(core, run);
        }
        (self.engine, self.work) = (Some(site.engine), self.work + work);
        self.positions.push(site.index);
    }

    /// Computes its instructions, which leaves it empty.
    #[inline]
    pub fn flush(&mut self, core: &mut Core, run: &Environment) {
        if let Some(engine) = self.engine.take() {
            self.compute(core, run, engine);
        }
    }

    fn compute(&mut self, core: &mut Core, Environment { program, shared }: &Environment, engine: Engine) {
        let (index, slots) = (core.index, &program.stream(core.index, engine).slots);
        let mut groups = groups(core, shared, engine, PARTITIONS).map(|group| (group, Nans::default()));
        shared.workers.each(std::mem::take(&mut self.work), &mut groups, &|(group, nans)| {
            let all = group.port.mask;
            for &position in &self.positions {
                let Kernel::Lanewise { body, .. } = &slots[position].kernel else { unreachable!("it is in a batch") };
                body(group);
                if shared.options.watch_values {
                    nans.note(Site { core: index, engine, index: position }, &group.take_values());
                }
                // A body may have narrowed it.
                group.port.mask = all;
            }
        });
        groups.map(|(_, nans)| nans).into_iter().for_each(|nans| core.nans.include(nans));
        self.positions.clear();
    }
}
