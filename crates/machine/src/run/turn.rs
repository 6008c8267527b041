//! The turn of an engine. Every engine has the same sequencer: it waits, dispatches and updates.

use hadal_isa::{Overlap, UpdateMode};

use super::environment::Environment;
use super::stream::{Operation, Slot, Stream};
use super::view::View;
use super::watch::{Actor, Watch};
use crate::base::agent::{Agent, Blocker};
use crate::base::error::{Result, Site};
use crate::base::footprint::Footprint;
use crate::base::stop::Stop;
use crate::datapath::unit::{Flow, Unit};
use crate::lower::kernel::INSTRUCTION_WORK;
use crate::lower::lowering::{Lowering, Purpose};
use crate::lower::register_op::run_register_ops;
use crate::ops::dispatch::lower;
use crate::state::core::Core;
use crate::state::lanes::uses_lane_state;
use crate::state::on_chip::Span;
use crate::state::semaphores::resolve_update;
use crate::state::sequencer::Sequencer;

/// The work of lowering an instruction again, for the values of its registers.
const LATE_WORK: u64 = 63 * INSTRUCTION_WORK;

pub(crate) struct Turn<'a, 'o> {
    pub core: &'a mut Core,
    /// Working space for lowering an instruction again.
    pub footprint: &'a mut Footprint,
    pub run: &'a Environment<'a>,
    pub stream: &'a Stream,
    /// The instruction being executed.
    pub site: Site,
    pub watch: Option<&'a mut Watch<'o>>,
}

impl<'o> Turn<'_, 'o> {
    /// Runs the engine until the core's work reaches `until`. Returns whether the turn is over, which it is not if
    /// a breakpoint or the observer has only paused it.
    pub fn run_until(&mut self, until: u64) -> Result<bool> {
        let (shared, agent) = (&self.run.shared, Agent::Engine(self.site.engine));
        while self.core.work < until && !self.sequencer().halted {
            if self.watch.is_none() && self.run_register_ops(until) {
                continue;
            }
            self.site.index = self.sequencer().position;
            let Some(slot) = self.stream.slots.get(self.site.index) else { break };
            let condition = self.sequencer().condition(slot.events);
            if condition.is_some_and(|blocker| !self.core.has_cleared(&shared.options, blocker)) {
                break;
            }
            if slot.breakpoint && !std::mem::replace(&mut self.sequencer().past_breakpoint, true) {
                self.core.stop = Some(Stop::InstructionBreak(self.site));
                return Ok(false);
            }
            if self.observer_breaks() {
                return Ok(false);
            }
            if let Some(Blocker::Wait(wait)) = condition {
                self.unit().pass(wait);
            }
            let operation = &self.stream.operations[slot.operation as usize];
            let is_plain = !operation.late && self.watch.is_none() && !shared.dry;
            let flow = if is_plain { self.execute(operation)? } else { self.execute_slowly(operation)? };
            self.retire(slot, flow)?;
            let view = View { core: self.core, run: self.run };
            let pauses = self.watch.as_mut().is_some_and(|watch| watch.complete(agent, self.site, &view));
            if pauses || flow == Flow::Yield {
                return Ok(flow == Flow::Yield);
            }
        }
        Ok(true)
    }

    #[inline]
    fn sequencer(&mut self) -> &mut Sequencer {
        self.core.sequencer_mut(self.site.engine)
    }

    #[inline]
    fn unit(&mut self) -> Unit<'_> {
        let record = self.watch.as_mut().map(|watch| &mut watch.record);
        Unit { core: self.core, shared: &self.run.shared, site: self.site, record }
    }

    /// Runs the instructions that come next and need only registers, within the turn and the budget. Returns whether
    /// there were any.
    #[inline]
    fn run_register_ops(&mut self, until: u64) -> bool {
        let ops = &self.stream.register_ops;
        if !matches!(ops.get(self.sequencer().position), Some(Some(_))) {
            return false;
        }
        let end = until.min(self.run.shared.options.budget.saturating_mul(INSTRUCTION_WORK));
        let most = end.saturating_sub(self.core.work).div_ceil(INSTRUCTION_WORK);
        let sequencer = self.sequencer();
        let (position, done) =
            run_register_ops(ops, &mut sequencer.executed, &mut sequencer.registers, sequencer.position, most);
        (sequencer.position, sequencer.past_breakpoint, sequencer.resumed) = (position, false, false);
        self.core.work += done * INSTRUCTION_WORK;
        done > 0
    }

    #[inline]
    fn observer_breaks(&mut self) -> bool {
        let Some(watch) = &mut self.watch else { return false };
        let sequencer = self.core.sequencer(self.site.engine);
        let is_new = sequencer.phase == 0 && !sequencer.resumed;
        let breaks = is_new && watch.observer.breaks_at(self.site, &View { core: self.core, run: self.run });
        watch.paused |= breaks;
        self.sequencer().resumed = breaks;
        breaks
    }

    #[inline]
    fn set_reach(&mut self, operation: &Operation) {
        self.core.reach.set(self.stream.spans_of(operation), operation.has_lane_state);
    }

    #[inline]
    fn execute(&mut self, operation: &Operation) -> Result<Flow> {
        self.set_reach(operation);
        self.core.work += operation.work;
        operation.kernel.run(&mut self.unit(), operation.work)
    }

    /// Executes an instruction whose operands have to be looked at again: for their registers, or for an observer.
    #[inline(never)]
    fn execute_slowly(&mut self, operation: &Operation) -> Result<Flow> {
        let (run, site) = (self.run, self.site);
        self.footprint.clear();
        let (mut fresh, mut work, mut deferred) = (None, operation.work, Vec::new());
        if let Some(receipt) = operation.kept.filter(|_| self.watch.is_some()) {
            self.stream.kept.recall(receipt, site.core, self.footprint);
        } else if operation.late || self.watch.is_some() {
            let purpose = Purpose::Run(&self.core.sequencer(site.engine).registers);
            let mut cx = Lowering::new(run.shared.image, site, purpose, self.footprint);
            (fresh, work, deferred) = (Some(lower(&mut cx).kernel?), cx.work, cx.deferred);
        }
        if operation.late {
            self.core.reach.set(&[], uses_lane_state(&self.footprint.state));
            Span::add_all(&self.footprint.accesses, &mut self.core.reach.spans);
        } else {
            self.set_reach(operation);
        }
        if let Some(watch) = &mut self.watch {
            watch.tell_events(Agent::Engine(site.engine), site);
            std::mem::swap(&mut watch.record.accesses, &mut self.footprint.accesses);
            std::mem::swap(&mut watch.record.state, &mut self.footprint.state);
        }
        if !run.shared.dry {
            deferred.iter().try_for_each(|(tile, usage)| self.unit().check_indices(tile, *usage))?;
        }
        self.core.work += work + if operation.late { LATE_WORK } else { 0 };

        self.tell(operation, Watch::before);
        let kernel = fresh.as_ref().unwrap_or(&operation.kernel);
        let flow =
            if run.shared.dry && operation.computes { Flow::Next } else { kernel.run(&mut self.unit(), work)? };
        self.tell(operation, Watch::after);
        Ok(flow)
    }

    fn tell(&mut self, operation: &Operation, call: impl FnOnce(&mut Watch<'o>, Actor, &View)) {
        if let Some(watch) = &mut self.watch {
            let is_strong = self.core.sequencer(self.site.engine).strongly_ordered;
            let overlap = if is_strong { Overlap::Drains } else { operation.overlap };
            let actor = Actor {
                agent: Agent::Engine(self.site.engine),
                site: self.site,
                overlap,
                transposes: false,
                keeps_order: false,
            };
            call(watch, actor, &View { core: self.core, run: self.run });
        }
    }

    #[inline]
    fn retire(&mut self, slot: &Slot, flow: Flow) -> Result<()> {
        let next = match flow {
            Flow::Next | Flow::Yield => self.site.index + 1,
            Flow::Jump(target) => {
                let budget = self.run.shared.options.budget;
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
            let core = self.site.core;
            self.unit().signal(core, update);
        }
        Ok(())
    }
}
