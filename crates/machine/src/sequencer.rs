//! The one sequencer that every engine has: wait, dispatch, update.

use hadal_isa::{Engine, UpdateMode, Wait, WaitMode};

use crate::Stop;
use crate::control::{Shapes, sprint};
use crate::error::Result;
use crate::lowering::{Flow, INSTRUCTION_WORK, Kernel, Lowering, Purpose, Slot};
use crate::memory::PARTITIONS;
use crate::observe::{Blocker, Values};
use crate::state::{Core, Shared, Unit};
use crate::sync::{aftermath, resolve_update, resolve_wait};

pub(crate) const REGISTERS: usize = 64;
/// The work of lowering an instruction again, for the values of its registers.
const LATE_WORK: u64 = 63 * INSTRUCTION_WORK;

/// A register for every value of a byte, so that no access needs a check. Lowering admits only those that exist.
pub(crate) type Registers = [u32; 256];

pub(crate) struct Sequencer {
    pub position: usize,
    pub registers: Registers,
    /// How often the body of the present instruction has returned [`Flow::Await`].
    pub phase: u32,
    pub shapes: Shapes,
    pub halted: bool,
    pub strongly_ordered: bool,
    /// The breakpoint bit of the present instruction has had its stop.
    pub past_breakpoint: bool,
    /// For each instruction, whether it has ever retired.
    pub executed: Vec<bool>,
    awaiting: Option<Blocker>,
    /// An observer has already paused before the present instruction.
    resumed: bool,
}

impl Sequencer {
    pub fn new(instructions: usize) -> Self {
        Self {
            position: 0,
            registers: [0; 256],
            phase: 0,
            shapes: Shapes::new(),
            halted: false,
            strongly_ordered: false,
            past_breakpoint: false,
            executed: vec![false; instructions],
            awaiting: None,
            resumed: false,
        }
    }

    /// What must clear before the body of `slot` runs.
    #[inline]
    fn condition(&self, slot: &Slot) -> Option<Blocker> {
        let own = || resolve_wait(slot.events.wait(), &self.registers);
        self.awaiting.or_else(|| (slot.events.wait_mode != WaitMode::NONE).then(|| Blocker::Wait(own())))
    }
}

impl Core {
    #[inline]
    fn has_cleared(&self, shared: &Shared, blocker: Blocker) -> bool {
        match blocker {
            Blocker::Wait(wait) => self.sync.holds(wait),
            Blocker::Credit(queue) => self.queues.has_credit(queue, &shared.options),
        }
    }

    #[inline]
    fn slot<'p>(&self, shared: &Shared<'p>, engine: Engine) -> Option<&'p Slot> {
        let sequencer = self.sequencer(engine);
        shared.program.slots(self.index, engine).get(sequencer.position).filter(|_| !sequencer.halted)
    }

    pub fn has_finished(&self, shared: &Shared, engine: Engine) -> bool {
        self.slot(shared, engine).is_none()
    }

    #[inline]
    pub fn blocker(&self, shared: &Shared, engine: Engine) -> Option<Blocker> {
        let condition = self.sequencer(engine).condition(self.slot(shared, engine)?);
        condition.filter(|&blocker| !self.has_cleared(shared, blocker))
    }

    #[inline]
    pub fn is_ready(&self, shared: &Shared, engine: Engine) -> bool {
        !self.has_finished(shared, engine) && self.blocker(shared, engine).is_none()
    }
}

impl Unit<'_, '_> {
    /// Runs the engine until the core's work reaches `until`. Returns whether the turn is over, which it is not if
    /// a breakpoint or the observer has only paused it.
    pub fn run_engine(&mut self, until: u64) -> Result<bool> {
        let slots = self.shared.program.slots(self.site.core, self.site.engine);
        while self.core.work < until && !self.sequencer().halted {
            if self.watch.is_none() && self.sprint(until) {
                continue;
            }
            self.site.index = self.sequencer().position;
            let Some(slot) = slots.get(self.site.index) else { break };
            let condition = self.sequencer().condition(slot);
            if condition.is_some_and(|blocker| !self.core.has_cleared(self.shared, blocker)) {
                break;
            }
            if slot.breakpoint && !std::mem::replace(&mut self.sequencer().past_breakpoint, true) {
                self.core.stop = Some(Stop::InstructionBreak(self.site));
                return Ok(false);
            }
            if self.watch.is_some() && self.breaks() {
                return Ok(false);
            }
            if let Some(Blocker::Wait(wait)) = condition {
                self.pass(wait);
            }
            let flow = if slot.late || self.watch.is_some() || self.shared.dry {
                self.execute_slowly(slot)?
            } else {
                self.execute(slot)?
            };
            self.retire(slot, flow)?;
            if self.pauses(|observer, view| observer.pauses(view)) || flow == Flow::Yield {
                return Ok(flow == Flow::Yield);
            }
        }
        Ok(true)
    }

    /// Runs the scalar instructions that come next, within the turn and the budget. Returns whether there were any.
    #[inline]
    fn sprint(&mut self, until: u64) -> bool {
        let scalars = self.shared.program.scalars(self.site.core, self.site.engine);
        if !matches!(scalars.get(self.sequencer().position), Some(Some(_))) {
            return false;
        }
        let end = until.min(self.shared.options.budget.saturating_mul(INSTRUCTION_WORK));
        let most = end.saturating_sub(self.core.work).div_ceil(INSTRUCTION_WORK);
        let sequencer = self.sequencer();
        let (position, done) =
            sprint(scalars, &mut sequencer.executed, &mut sequencer.registers, sequencer.position, most);
        (sequencer.position, sequencer.past_breakpoint, sequencer.resumed) = (position, false, false);
        self.core.work += done * INSTRUCTION_WORK;
        done > 0
    }

    fn breaks(&mut self) -> bool {
        let (site, sequencer) = (self.site, self.sequencer());
        let is_new = sequencer.phase == 0 && !sequencer.resumed;
        let breaks = is_new && self.pauses(|observer, view| observer.breaks_at(site, view));
        self.sequencer().resumed = breaks;
        breaks
    }

    /// Tells the observer of a wait that holds, and makes the update that some waits bring with them.
    #[inline]
    pub fn pass(&mut self, wait: Wait) {
        if let Some(watch) = self.watch.as_mut().filter(|_| wait.mode != WaitMode::NONE) {
            watch.observer.passed(self.site, wait);
        }
        if let Some(update) = aftermath(wait) {
            self.signal(self.site.core, update);
        }
    }

    #[inline]
    fn prepare_memory(&mut self, slot: &Slot) {
        self.shared.program.spans(self.site, slot).iter().for_each(|&span| self.core.memory.prepare(span));
    }

    #[inline]
    fn execute(&mut self, slot: &Slot) -> Result<Flow> {
        self.prepare_memory(slot);
        self.core.work += slot.work;
        if let Kernel::Lanewise { lanes: PARTITIONS, .. } = slot.kernel {
            self.put_off(slot);
            return Ok(Flow::Next);
        }
        self.core.catch_up(self.shared);
        slot.kernel.run(self, slot.work)
    }

    /// Executes an instruction whose operands have to be looked at again: for their registers, or for an observer.
    #[inline(never)]
    fn execute_slowly(&mut self, slot: &Slot) -> Result<Flow> {
        self.core.catch_up(self.shared);
        let (mut fresh, mut work, mut deferred) = (None, slot.work, Vec::new());
        let mut footprint = std::mem::take(&mut self.core.footprint);
        footprint.clear();
        if slot.late || slot.has_operands && self.watch.is_some() {
            let purpose = Purpose::Run(&self.core.sequencer(self.site.engine).registers);
            let mut cx = Lowering::new(self.shared.program, self.site, purpose, &mut footprint);
            (fresh, work, deferred) = (Some(cx.lower().1?), cx.work, cx.deferred);
        }
        if slot.late {
            footprint.accesses.iter().for_each(|access| self.core.memory.prepare_whole(access));
        }
        if let Some(watch) = &mut self.watch {
            std::mem::swap(&mut watch.accesses, &mut footprint.accesses);
            std::mem::swap(&mut watch.state, &mut footprint.state);
            (watch.values, watch.drains) = (Values::default(), slot.drains);
        }
        self.core.footprint = footprint;
        if !self.shared.dry {
            deferred.iter().try_for_each(|(tile, usage)| self.check_indices(tile, *usage))?;
        }
        self.core.work += work + if slot.late { LATE_WORK } else { 0 };
        self.tell(|observer, step, view| observer.before(step, view));
        self.prepare_memory(slot);
        let kernel = fresh.as_ref().unwrap_or(&slot.kernel);
        let flow = if self.shared.dry && slot.computes { Flow::Next } else { kernel.run(self, work)? };
        self.tell(|observer, step, view| observer.after(step, view));
        Ok(flow)
    }

    #[inline]
    fn retire(&mut self, slot: &Slot, flow: Flow) -> Result<()> {
        let next = match flow {
            Flow::Next | Flow::Yield => self.site.index + 1,
            Flow::Jump(target) => {
                let budget = self.shared.options.budget;
                let endless = target as usize <= self.site.index && self.core.work / INSTRUCTION_WORK > budget;
                ensure!(!endless, Budget, "a loop is still running after {budget} instructions; --budget raises that");
                target as usize
            }
            Flow::Await(blocker) => {
                let sequencer = self.sequencer();
                (sequencer.phase, sequencer.awaiting) = (sequencer.phase + 1, Some(blocker));
                return Ok(());
            }
        };
        let sequencer = self.sequencer();
        sequencer.executed[sequencer.position] = true;
        (sequencer.position, sequencer.phase, sequencer.awaiting) = (next, 0, None);
        (sequencer.past_breakpoint, sequencer.resumed) = (false, false);
        if slot.events.update_mode != UpdateMode::NONE {
            let update = resolve_update(slot.events.update(), &sequencer.registers);
            self.signal(self.site.core, update);
        }
        Ok(())
    }
}
