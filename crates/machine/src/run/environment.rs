//! A program together with what the cores of its run share.

use hadal_isa::Engine;

use super::program::Program;
use super::stream::Slot;
use crate::base::agent::Blocker;
use crate::state::core::Core;
use crate::state::shared::Shared;

/// All of a run that no single core owns.
pub(crate) struct Environment<'p> {
    pub program: &'p Program,
    pub shared: Shared<'p>,
}

impl<'p> Environment<'p> {
    /// The instruction that an engine executes next.
    #[inline]
    fn slot(&self, core: &Core, engine: Engine) -> Option<&'p Slot> {
        let sequencer = core.sequencer(engine);
        self.program.stream(core.index, engine).slots.get(sequencer.position).filter(|_| !sequencer.halted)
    }

    pub fn has_finished(&self, core: &Core, engine: Engine) -> bool {
        self.slot(core, engine).is_none()
    }

    #[inline]
    pub fn blocker(&self, core: &Core, engine: Engine) -> Option<Blocker> {
        let condition = core.sequencer(engine).condition(self.slot(core, engine)?.events);
        condition.filter(|&blocker| !core.has_cleared(&self.shared.options, blocker))
    }

    #[inline]
    pub fn is_ready(&self, core: &Core, engine: Engine) -> bool {
        !self.has_finished(core, engine) && self.blocker(core, engine).is_none()
    }
}
