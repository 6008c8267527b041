//! Which of a core's agents acts next.

use hadal_isa::Engine;

use crate::lowering::INSTRUCTION_WORK;
use crate::observe::{Agent, Blocker};
use crate::state::{Core, Shared, Unit, Watch};
use crate::{Error, Schedule, Site};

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
    random: u64,
    /// The core's work at which the round ends; `None` once it has.
    pub round_end: Option<u64>,
}

impl Scheduler {
    pub fn new(core: Core, schedule: Schedule) -> Self {
        let seed = if let Schedule::Seeded(seed) = schedule { seed } else { 0 };
        let random = seed ^ (core.index as u64) << 48;
        let last = if schedule == Schedule::Lazy { Engine::Pe } else { Engine::Sp };
        Self { core, turn: None, last, random, round_end: None }
    }

    /// Runs agents until the round's work is done, none is ready, or something stops the machine.
    pub fn run_round(&mut self, shared: &Shared, mut watch: Option<&mut Watch>) -> Result<(), Error> {
        while let Some(round_end) = self.round_end.filter(|_| !watch.as_ref().is_some_and(|watch| watch.paused)) {
            if self.core.stop.is_some() || shared.external_break.is_raised() {
                break;
            }
            let agent = match self.turn {
                Some((engine, _)) => Some(Agent::Engine(engine)),
                None if self.core.work < round_end => self.choose(shared),
                None => None,
            };
            match agent {
                Some(agent) => {
                    let until = self.turn.map_or(0, |(_, until)| until);
                    if act(&mut self.core, shared, watch.as_deref_mut(), agent, until)? {
                        self.turn = None;
                    }
                }
                None => self.round_end = None,
            }
        }
        self.core.catch_up(shared);
        Ok(())
    }

    fn choose(&mut self, shared: &Shared) -> Option<Agent> {
        let (schedule, queues) = (shared.options.schedule, &self.core.queues);
        let may_wait = if schedule == Schedule::Eager { 0 } else { MOST_IN_FLIGHT };
        if queues.in_flight() > may_wait
            && let Some(queue) = queues.ready().next()
        {
            return Some(Agent::Queue(queue));
        }
        match schedule {
            Schedule::Eager => self.next_engine(shared, 1).map(|engine| self.give_turn(engine, SHORT_TURN)),
            Schedule::Lazy => (self.next_engine(shared, Engine::ALL.len() - 1))
                .map(|engine| self.give_turn(engine, LONG_TURN))
                .or_else(|| self.awaited_queue(shared).map(Agent::Queue)),
            Schedule::Seeded(_) => self.draw_agent(shared),
        }
    }

    fn give_turn(&mut self, engine: Engine, work: u64) -> Agent {
        (self.turn, self.last) = (Some((engine, self.core.work + work)), engine);
        Agent::Engine(engine)
    }

    /// The first engine that is ready, going round from the last one by `stride`.
    fn next_engine(&self, shared: &Shared, stride: usize) -> Option<Engine> {
        let count = Engine::ALL.len();
        let mut engines = (1..=count).map(|distance| Engine::ALL[(self.last as usize + distance * stride) % count]);
        engines.find(|&engine| self.core.is_ready(shared, engine))
    }

    /// A queue that holds a transfer which some engine is waiting for.
    fn awaited_queue(&self, shared: &Shared) -> Option<usize> {
        let queues = &self.core.queues;
        let mut blockers = Engine::ALL.into_iter().rev().filter_map(|engine| self.core.blocker(shared, engine));
        blockers.find_map(|blocker| {
            queues.ready().find(|&queue| match blocker {
                Blocker::Wait(wait) => queues.will_signal(queue, wait.index),
                Blocker::Credit(full) => queue == full,
            })
        })
    }

    fn draw_agent(&mut self, shared: &Shared) -> Option<Agent> {
        let (pick, length) = (self.draw(), self.draw());
        let ready = || {
            let engines = Engine::ALL.into_iter().filter(|&engine| self.core.is_ready(shared, engine));
            engines.map(Agent::Engine).chain(self.core.queues.ready().map(Agent::Queue))
        };
        let agent = ready().nth(pick.checked_rem(ready().count() as u64)? as usize)?;
        Some(match agent {
            // From one instruction to a long run ahead of the other engines.
            Agent::Engine(engine) => self.give_turn(engine, INSTRUCTION_WORK << (length % 16)),
            queue => queue,
        })
    }

    /// SplitMix64.
    fn draw(&mut self) -> u64 {
        self.random = self.random.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.random ^ self.random >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }
}

/// Lets an engine run until the core's work reaches `until`, or a queue land one transfer. Returns whether the turn
/// is over. An engine may leave a backlog.
pub(crate) fn act(
    core: &mut Core,
    shared: &Shared,
    watch: Option<&mut Watch>,
    agent: Agent,
    until: u64,
) -> Result<bool, Error> {
    match agent {
        Agent::Engine(engine) => {
            let site = Site { core: core.index, engine, index: core.sequencer(engine).position };
            let mut unit = Unit { core, shared, agent, site, watch };
            unit.run_engine(until).map_err(|cause| cause.at(shared.program, unit.site))
        }
        Agent::Queue(queue) => {
            core.catch_up(shared);
            crate::dma::land(core, &mut [], shared, watch, queue).map(|()| true)
        }
    }
}
