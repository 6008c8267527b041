//! The observer of a check. It logs what orders the agents, and which pairs of accesses need an order.

use std::collections::HashMap;
use std::ops::Range;

use hadal_isa::Op;
use hadal_machine::observe::{Agent, Memory, Observer, Step, Update, Use, View, Wait};
use hadal_machine::{Engine, Program, Site};

use super::finding::Stretch;
use super::ledger::{Ledger, Touch, Witness};
use crate::session::MOST_EVENTS;

/// The earlier instructions that an engine may still be working on. AWS's compiler waits for a result that is this
/// near, and leaves the wait out from one further on.
const IN_FLIGHT: u32 = 7;

#[derive(Clone, Copy)]
pub(super) enum Act {
    /// The agent has passed a wait.
    Pass(Wait),
    /// It has touched memory, or landed a transfer.
    Step,
    /// It has waited for its own instructions to complete.
    Drain,
    /// It has put a transfer on the queue that is this agent.
    Issue(u32),
    /// An early update comes before its instruction's writes.
    Signal { core: u8, update: Update, is_early: bool },
}

#[derive(Clone, Copy)]
pub(super) struct Event {
    pub agent: u32,
    pub site: Site,
    pub act: Act,
}

/// Two accesses to the same bytes, of which one is a write.
pub(super) struct Conflict {
    pub earlier: Touch,
    pub later: Touch,
    pub at: Stretch,
}

/// The bytes that one operand was the first to read, before anything wrote them.
pub(super) struct FirstRead {
    event: u32,
    pub site: Site,
    pub memory: Memory,
    pub pieces: Vec<(u128, Range<u64>)>,
}

pub(super) struct History<'p> {
    pub program: &'p Program,
    /// Each with its core, in the order of their first events.
    pub agents: Vec<(usize, Agent)>,
    pub events: Vec<Event>,
    /// In the order of their later accesses.
    pub conflicts: Vec<Conflict>,
    pub ledger: Ledger<'p>,
    first_reads: Vec<FirstRead>,
    ids: HashMap<(usize, Agent), u32>,
    /// For each agent, the latest access of each other that is among the conflicts. Agents work in order, so an order
    /// with that one is an order with all before it.
    latest: Vec<Vec<u32>>,
    /// By core, the instructions that each engine has executed.
    turns: Vec<[u32; 5]>,
}

impl Touch {
    /// A step's reads complete before its writes.
    pub fn time(self) -> u32 {
        2 * self.event + 1 + u32::from(self.writes)
    }
}

impl<'p> History<'p> {
    pub fn new(program: &'p Program) -> Self {
        let (agents, events, conflicts, first_reads, ids, latest) = Default::default();
        let turns = vec![[0; 5]; program.cores()];
        Self { program, agents, events, conflicts, ledger: Ledger::new(program), first_reads, ids, latest, turns }
    }

    pub fn into_first_reads(self) -> Vec<FirstRead> {
        self.first_reads
    }

    /// Whether a step read some of these bytes before anything wrote them.
    pub fn read_unwritten(&self, event: u32, at: &Stretch) -> bool {
        let later = &self.first_reads[self.first_reads.partition_point(|read| read.event < event)..];
        let own = later.iter().take_while(|read| read.event == event).filter(|read| read.memory == at.memory);
        let mut pieces = own.flat_map(|read| &read.pieces);
        pieces.any(|(lanes, bytes)| {
            lanes & at.partitions != 0 && bytes.start < at.bytes.end && at.bytes.start < bytes.end
        })
    }

    fn id(&mut self, core: usize, agent: Agent) -> u32 {
        *self.ids.entry((core, agent)).or_insert_with(|| {
            self.agents.push((core, agent));
            self.latest.push(Vec::new());
            self.agents.len() as u32 - 1
        })
    }

    fn log(&mut self, agent: Agent, site: Site, act: Act) -> u32 {
        let agent = self.id(site.core, agent);
        self.events.push(Event { agent, site, act });
        agent
    }

    /// Whether a sequencer's instruction is one after which nothing of its engine is still in flight.
    fn drains(&self, step: &Step) -> bool {
        use Op::*;
        let op = self.program.instruction(step.site).map(|it| it.op);
        matches!(
            op,
            Some(Drain(_) | EngineBarrier(_) | FunctionReturn(_) | Load(_) | Store(_) | TensorLoad(_) | TensorStore(_))
                | Some(Write(_) | PollSem(_) | RangeCheck(_))
        )
    }
}

/// What one operand of a step finds.
struct Finder<'a> {
    touch: Touch,
    agent: Agent,
    /// Where the step's own conflicts start.
    first: usize,
    conflicts: &'a mut Vec<Conflict>,
    latest: &'a mut Vec<u32>,
    untouched: Option<Vec<(u128, Range<u64>)>>,
}

impl Witness for Finder<'_> {
    fn conflict(&mut self, earlier: Touch, at: Stretch) {
        if earlier.agent == self.touch.agent && !needs_a_wait_for_itself(self.agent, earlier, self.touch) {
            return;
        }
        self.latest.resize(self.latest.len().max(earlier.agent as usize + 1), 0);
        let conflict = Conflict { earlier, later: self.touch, at };
        let own = self.conflicts[self.first..].iter_mut().find(|own| own.earlier.agent == earlier.agent);
        let latest = &mut self.latest[earlier.agent as usize];
        match own {
            Some(own) if (own.earlier, own.later, own.at.memory) == (earlier, self.touch, conflict.at.memory) => {
                let (old, new) = (&mut own.at, conflict.at);
                old.partitions |= new.partitions;
                old.bytes = old.bytes.start.min(new.bytes.start)..old.bytes.end.max(new.bytes.end);
            }
            _ if earlier.time() <= *latest => {}
            Some(own) => *own = conflict,
            None => self.conflicts.push(conflict),
        }
        *latest = earlier.time().max(*latest);
    }

    fn untouched(&mut self, partitions: u128, bytes: Range<u64>) {
        let Some(pieces) = &mut self.untouched else { return };
        match pieces.last_mut() {
            Some((lanes, last)) if (*lanes, last.end) == (partitions, bytes.start) => last.end = bytes.end,
            _ => pieces.push((partitions, bytes)),
        }
    }
}

/// An engine's pipeline keeps its reads in order, and its writes, and reads before it writes. So only a read of a
/// result of its own can come too early, and only while that is in flight. A queue is in order altogether.
fn needs_a_wait_for_itself(agent: Agent, earlier: Touch, later: Touch) -> bool {
    let is_in_flight = later.turn.wrapping_sub(earlier.turn) <= IN_FLIGHT;
    matches!(agent, Agent::Engine(Engine::Act | Engine::Dve | Engine::Pool))
        && is_in_flight
        && earlier.writes
        && !later.writes
}

impl Observer for History<'_> {
    fn passed(&mut self, site: Site, wait: Wait) {
        self.log(Agent::Engine(site.engine), site, Act::Pass(wait));
    }

    fn issued(&mut self, site: Site, queue: usize) {
        let queue = self.id(site.core, Agent::Queue(queue));
        self.log(Agent::Engine(site.engine), site, Act::Issue(queue));
    }

    fn after(&mut self, step: &Step, view: &View) {
        let is_engine = matches!(step.agent, Agent::Engine(_));
        let turn = &mut self.turns[step.site.core][step.site.engine as usize];
        *turn = turn.wrapping_add(is_engine.into());
        let turn = *turn;
        if !is_engine || !step.accesses.is_empty() {
            let (event, first) = (self.events.len() as u32, self.conflicts.len());
            let agent = self.log(step.agent, step.site, Act::Step);
            // An instruction reads before it writes, whatever the order of its operands.
            let (now, last) =
                (step.accesses.iter(), step.accesses.iter().filter(|it| is_engine && it.usage != Use::Read));
            for access in now.filter(|it| !is_engine || it.usage == Use::Read).chain(last) {
                let touch = Touch { event, turn, agent, writes: access.usage != Use::Read };
                let (conflicts, latest) = (&mut self.conflicts, &mut self.latest[agent as usize]);
                let untouched = (access.usage != Use::Write).then(Vec::new);
                let mut finder = Finder { touch, agent: step.agent, first, conflicts, latest, untouched };
                self.ledger.enter(access.region, touch, &mut finder);
                let pieces = finder.untouched.filter(|pieces| !pieces.is_empty());
                self.first_reads.extend(pieces.map(|pieces| FirstRead {
                    event,
                    site: step.site,
                    memory: access.region.memory,
                    pieces,
                }));
            }
        }
        if is_engine && (view.is_strongly_ordered(step.site.engine) || self.drains(step)) {
            self.log(step.agent, step.site, Act::Drain);
        }
    }

    fn signalled(&mut self, agent: Agent, site: Site, core: usize, update: Update) {
        let mode = self.program.instruction(site).map(|it| it.events.update_mode).unwrap_or_default();
        let follows_its_step = self.events.last().is_some_and(|it| it.site == site && matches!(it.act, Act::Step));
        let is_early = follows_its_step && matches!(agent, Agent::Engine(_)) && mode != mode.on_completion();
        self.log(agent, site, Act::Signal { core: core as u8, update, is_early });
    }

    fn pauses(&mut self, _: &View) -> bool {
        self.events.len() > MOST_EVENTS
    }
}
