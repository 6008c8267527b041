//! Which of a core's agents acts next.

use hadal_isa::Engine;
use rand_xoshiro::SplitMix64;
use rand_xoshiro::rand_core::{Rng, SeedableRng};

use super::environment::Environment;
use super::landing::land;
use super::turn::Turn;
use super::watch::Watch;
use crate::base::agent::{Agent, Blocker};
use crate::base::error::{Error, Result, Site};
use crate::base::footprint::Footprint;
use crate::base::options::Schedule;
use crate::lower::kernel::INSTRUCTION_WORK;
use crate::state::core::Core;

/// The work of an engine's turn under the eager schedule: short, so that data is consumed while it is in the cache.
const SHORT_TURN: u64 = 1 << 13;

/// The same under the lazy schedule. It is finite because an engine may be polling for what another will do.
const LONG_TURN: u64 = 1 << 26;

/// The descriptors that a schedule may leave in flight, which bounds the memory of an endless loop.
const MOST_IN_FLIGHT: usize = 1 << 17;

/// A core and the state of its schedule, which a pause leaves as it is.
pub(crate) struct Scheduler {
    pub core: Core,
    /// The engine that has the turn, and the core's work at which that ends.
    turn: Option<(Engine, u64)>,
    last: Engine,
    random: SplitMix64,
    /// Working space for its turns.
    footprint: Footprint,
    /// The core's work at which the round ends; `None` once it has.
    pub round_end: Option<u64>,
}

impl Scheduler {
    pub fn new(core: Core, schedule: Schedule) -> Self {
        let seed = if let Schedule::Seeded(seed) = schedule { seed } else { 0 };
        let random = SplitMix64::seed_from_u64(seed ^ (core.index as u64) << 48);
        let last = if schedule == Schedule::Lazy { Engine::Pe } else { Engine::Sp };
        Self { core, turn: None, last, random, footprint: Footprint::default(), round_end: None }
    }

    /// Runs agents until the round's work is done, none is ready, or something stops the machine.
    pub fn run_round(&mut self, run: &Environment, mut watch: Option<&mut Watch>) -> Result<(), Error> {
        while let Some(round_end) = self.round_end.filter(|_| !watch.as_ref().is_some_and(|watch| watch.paused)) {
            if self.core.stop.is_some() || run.shared.external_break.is_raised() {
                break;
            }
            let agent = match self.turn {
                Some((engine, _)) => Some(Agent::Engine(engine)),
                None if self.core.work < round_end => self.choose(run),
                None => None,
            };
            match agent {
                Some(agent) => {
                    let until = self.turn.map_or(0, |(_, until)| until);
                    if self.act(run, watch.as_deref_mut(), agent, until)? {
                        self.turn = None;
                    }
                }
                None => self.round_end = None,
            }
        }
        Ok(())
    }

    fn choose(&mut self, run: &Environment) -> Option<Agent> {
        let (schedule, queues) = (run.shared.options.schedule, &self.core.queues);
        let may_wait = if schedule == Schedule::Eager { 0 } else { MOST_IN_FLIGHT };
        if queues.in_flight() > may_wait
            && let Some(queue) = queues.ready().next()
        {
            return Some(Agent::Queue(queue));
        }
        match schedule {
            Schedule::Eager => self.next_engine(run, 1).map(|engine| self.give_turn(engine, SHORT_TURN)),
            Schedule::Lazy => (self.next_engine(run, Engine::ALL.len() - 1))
                .map(|engine| self.give_turn(engine, LONG_TURN))
                .or_else(|| self.awaited_queue(run).map(Agent::Queue)),
            Schedule::Seeded(_) => self.draw_agent(run),
        }
    }

    fn give_turn(&mut self, engine: Engine, work: u64) -> Agent {
        (self.turn, self.last) = (Some((engine, self.core.work + work)), engine);
        Agent::Engine(engine)
    }

    /// The first engine that is ready, going round from the last one by `stride`.
    fn next_engine(&self, run: &Environment, stride: usize) -> Option<Engine> {
        let count = Engine::ALL.len();
        let mut engines = (1..=count).map(|distance| Engine::ALL[(self.last as usize + distance * stride) % count]);
        engines.find(|&engine| run.is_ready(&self.core, engine))
    }

    /// A queue that holds a transfer which some engine is waiting for.
    fn awaited_queue(&self, run: &Environment) -> Option<usize> {
        let queues = &self.core.queues;
        let mut blockers = Engine::ALL.into_iter().rev().filter_map(|engine| run.blocker(&self.core, engine));
        blockers.find_map(|blocker| {
            queues.ready().find(|&queue| match blocker {
                Blocker::Wait(wait) => queues.will_signal(queue, wait.index),
                Blocker::Credit(full) => queue == full,
            })
        })
    }

    fn draw_agent(&mut self, run: &Environment) -> Option<Agent> {
        let (pick, length) = (self.random.next_u64(), self.random.next_u64());
        let ready = || {
            let engines = Engine::ALL.into_iter().filter(|&engine| run.is_ready(&self.core, engine));
            engines.map(Agent::Engine).chain(self.core.queues.ready().map(Agent::Queue))
        };
        let agent = ready().nth(pick.checked_rem(ready().count() as u64)? as usize)?;
        Some(match agent {
            // From one instruction to a long run ahead of the other engines.
            Agent::Engine(engine) => self.give_turn(engine, INSTRUCTION_WORK << (length % 16)),
            queue => queue,
        })
    }

    /// Lets an engine run until the core's work reaches `until`, or a queue land one transfer. Returns whether the
    /// turn is over.
    pub fn act(
        &mut self,
        run: &Environment,
        watch: Option<&mut Watch>,
        agent: Agent,
        until: u64,
    ) -> Result<bool, Error> {
        match agent {
            Agent::Engine(engine) => {
                let Self { core, footprint, .. } = self;
                let site = Site { core: core.index, engine, index: core.sequencer(engine).position };
                let stream = run.program.stream(site.core, engine);
                let mut turn = Turn { core, footprint, run, stream, site, watch };
                turn.run_until(until).map_err(|cause| run.program.error_at(turn.site, cause))
            }
            Agent::Queue(queue) => land(&mut self.core, run, watch, queue).map(|()| true),
        }
    }
}
