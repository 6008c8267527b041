//! The state of a run: what each core owns, what the cores share, and an instruction's hold on both.

use hadal_isa::{Engine, Update};
use hadal_numerics::Simd;

use crate::backlog::Backlog;
use crate::generators::CoreGenerators;
use crate::hbm::Hbm;
use crate::lanes::Lanes;
use crate::lowering::Context;
use crate::memory::OnChip;
use crate::notice::Notices;
use crate::observe::{Access, Agent, Footprint, Observer, StateAccess, Step, Values, View};
use crate::sequencer::{Registers, Sequencer};
use crate::sync::Sync;
use crate::team::Team;
use crate::{BreakHandle, Error, Fill, Nans, NoticeKind, Options, Program, Site, Stop, activation, dma, pe, vector};

/// The work from which huge pages pay for being zeroed.
const HUGE_PAGE_WORK: u64 = 1 << 21;

/// What the cores of a run share.
pub(crate) struct Shared<'p> {
    pub program: &'p Program,
    pub options: Options,
    /// No data is computed or moved.
    pub dry: bool,
    pub hbm: Hbm,
    pub team: Team,
    pub simd: Simd,
    pub external_break: BreakHandle,
}

/// One physical core.
pub(crate) struct Core {
    pub index: usize,
    pub memory: OnChip,
    pub sync: Sync,
    sequencers: [Sequencer; 5],
    pub queues: dma::Queues,
    pub lanes: Lanes,
    pub backlog: Backlog,
    pub pe: pe::State,
    pub vector: vector::State,
    pub activation: activation::State,
    /// Updates for other cores, which get them at the end of the round.
    pub outbox: Vec<(Site, usize, Update)>,
    pub notices: Notices,
    pub nans: Nans,
    /// Working space for lowering an instruction again.
    pub footprint: Footprint,
    /// A stop that the caller has not been told of. The core waits until then.
    pub stop: Option<Stop>,
    /// The work of the instructions executed so far.
    pub work: u64,
}

impl Core {
    pub fn new(program: &Program, index: usize, options: &Options, fill: Fill) -> Result<Self, Error> {
        Ok(Self {
            index,
            memory: OnChip::new(program.generation().geometry(), fill, program.work(index) >= HUGE_PAGE_WORK)?,
            sync: Sync::CLEAR,
            sequencers: Engine::ALL.map(|engine| Sequencer::new(program.instruction_count(index, engine))),
            queues: dma::Queues::new(program.queues(index).len()),
            lanes: Lanes::new(options.stochastic_rounding.unwrap_or(0), index, fill),
            backlog: Backlog::default(),
            pe: pe::State::new(options.stochastic_rounding.unwrap_or(0), index, fill),
            vector: vector::State::default(),
            activation: activation::State::default(),
            outbox: Vec::new(),
            notices: Notices::default(),
            nans: Nans::default(),
            footprint: Footprint::default(),
            stop: None,
            work: 0,
        })
    }

    pub fn generators(&self) -> CoreGenerators {
        let lanes = self.lanes.states().map(|state| (state.dither, state.vector.generator.clone())).collect();
        let psum = self.pe.psum_states.iter().flat_map(|it| it.generators.as_flattened()).copied().collect();
        CoreGenerators { lanes, psum }
    }

    pub fn set_generators(&mut self, CoreGenerators { lanes, psum }: &CoreGenerators) {
        for (state, saved) in self.lanes.states_mut().zip(lanes) {
            (state.dither, state.vector.generator) = saved.clone();
        }
        let own = self.pe.psum_states.iter_mut().flat_map(|it| it.generators.as_flattened_mut());
        own.zip(psum).for_each(|(own, saved)| *own = *saved);
    }

    /// Makes a resolved update that comes from the instruction at `site`.
    #[inline]
    pub fn apply(&mut self, site: Site, update: Update) {
        if self.sync.apply(update) {
            self.notices.add(site, NoticeKind::SemaphoreOverflow(update.index));
        }
    }

    #[inline]
    pub fn sequencer(&self, engine: Engine) -> &Sequencer {
        &self.sequencers[engine as usize]
    }

    #[inline]
    pub fn sequencer_mut(&mut self, engine: Engine) -> &mut Sequencer {
        &mut self.sequencers[engine as usize]
    }
}

/// An observer, with what it is being told and what it has asked for.
pub(crate) struct Watch<'o> {
    pub observer: &'o mut dyn Observer,
    /// Those of the step in progress.
    pub accesses: Vec<Access>,
    pub state: Vec<StateAccess>,
    pub values: Values,
    pub drains: bool,
    pub transposes: bool,
    pub paused: bool,
}

/// All that an agent can reach while it acts.
pub(crate) struct Unit<'a, 'o> {
    pub core: &'a mut Core,
    pub shared: &'a Shared<'a>,
    pub agent: Agent,
    /// The instruction being executed; for a queue, the one that issued the transfer.
    pub site: Site,
    pub watch: Option<&'a mut Watch<'o>>,
}

impl<'a> Unit<'a, '_> {
    #[inline]
    pub fn sequencer(&mut self) -> &mut Sequencer {
        self.core.sequencer_mut(self.site.engine)
    }

    #[inline]
    pub fn registers(&mut self) -> &mut Registers {
        &mut self.sequencer().registers
    }

    pub fn context(&self) -> &'a Context {
        &self.shared.program.contexts[self.site.core]
    }

    /// Makes a resolved update on this core or on another.
    #[inline]
    pub fn signal(&mut self, core: usize, update: Update) {
        if core == self.core.index {
            self.core.apply(self.site, update);
        } else {
            self.core.outbox.push((self.site, core, update));
        }
        if let Some(watch) = &mut self.watch {
            watch.observer.signalled(self.agent, self.site, core, update);
        }
    }

    /// Records an access that depends on data, and so was not known when the instruction was lowered.
    #[inline]
    pub fn touch(&mut self, access: impl FnOnce() -> Access) {
        if let Some(watch) = &mut self.watch {
            watch.accesses.push(access());
        }
    }

    /// Records what the step has met in its values.
    #[inline]
    pub fn note(&mut self, values: Values) {
        self.core.nans.note(self.site, &values);
        if let Some(watch) = &mut self.watch {
            watch.values.include(values);
        }
    }

    /// Cuts the recorded accesses down to what the state of the machine lets the instruction use.
    #[inline]
    pub fn narrow_accesses(&mut self, narrow: impl FnOnce(&mut Vec<Access>)) {
        if let Some(watch) = &mut self.watch {
            narrow(&mut watch.accesses);
            watch.accesses.retain(|access| access.region.partitions != 0);
        }
    }

    /// Calls the observer, if there is one, with the step in progress.
    #[inline]
    pub fn tell(&mut self, call: impl FnOnce(&mut dyn Observer, &Step, &View)) {
        if let Some(watch) = &mut self.watch {
            let transposes = watch.transposes && matches!(self.agent, Agent::Queue(_));
            let drains = matches!(self.agent, Agent::Engine(engine) if watch.drains || self.core.sequencer(engine).strongly_ordered);
            let step = Step {
                drains,
                agent: self.agent,
                site: self.site,
                accesses: &watch.accesses,
                state: &watch.state,
                values: watch.values,
                transposes,
            };
            call(watch.observer, &step, &View { core: self.core, shared: self.shared });
        }
    }

    /// Asks the observer, if there is one, whether to pause.
    #[inline]
    pub fn pauses(&mut self, ask: impl FnOnce(&mut dyn Observer, &View) -> bool) -> bool {
        let Some(watch) = &mut self.watch else { return false };
        watch.paused |= ask(watch.observer, &View { core: self.core, shared: self.shared });
        watch.paused
    }
}
