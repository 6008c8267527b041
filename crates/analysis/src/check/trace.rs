//! The observer of a check. It logs what orders the agents, and which pairs of accesses need an order.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use hadal_machine::observe::{Agent, Contents, Meeting, Memory, Observer, Step, Update, Use, View, Wait};
use hadal_machine::{Engine, Program, Site};

use super::hazards::Hazards;
use super::instrument::Instrument;
use super::operands::scratch;
use super::shadow::{ShadowMemory, Stamp, Visitor};
use super::span::Span;
use super::taint::Taint;
use crate::session::MOST_EVENTS;

/// The earlier instructions that an engine may still be working on. AWS's compiler waits for a result that is this
/// near, and leaves the wait out from one further on.
const IN_FLIGHT: u32 = 7;
/// Towards the limit on a trace's length, a record that holds a range of bytes counts as this many events.
const RANGE_WEIGHT: usize = 4;

#[derive(Clone, Copy)]
pub(super) enum Act {
    /// The agent has passed a wait.
    Pass(Wait),
    /// It has touched memory, or landed a transfer.
    Step { turn: u32 },
    /// It has waited for its own instructions to complete.
    Drain,
    /// It has put a transfer on the queue that is this agent.
    Issue(u32),
    /// Its next step is a collective that this agent, on another core, has just carried out for it.
    Follow(u32),
    /// An early update comes before its instruction's writes. An offer to swap does not wait for earlier ones either.
    Signal { core: u8, update: Update, is_early: bool, is_offer: bool },
}

/// It holds its site in narrow fields, since a trace has millions of them.
#[derive(Clone, Copy)]
pub(super) struct Event {
    pub agent: u32,
    pub act: Act,
    index: u32,
    core: u8,
    engine: Engine,
}

impl Event {
    pub fn site(&self) -> Site {
        Site { core: self.core.into(), engine: self.engine, index: self.index as usize }
    }
}

/// Two accesses to the same bytes, of which one is a write.
pub(super) struct Conflict {
    pub earlier: Stamp,
    pub later: Stamp,
    pub at: Span,
}

/// The bytes that one operand was the first to read, before anything wrote them. A collective's scratch counts as such
/// too, since it is left with garbage.
pub(super) struct FirstRead {
    pub site: Site,
    pub spans: Vec<Span>,
    /// For scratch, the tick of its collective.
    pub clobbered_at: Option<u64>,
}

/// Which conflicts a trace keeps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Keep {
    /// All between cores, and within a core enough to tell whether there is a race. Agents work in order, so an order
    /// with an agent's latest access is an order with all before it.
    Latest,
    /// Enough to tell on which bytes there are races.
    All,
}

pub(super) struct Trace<'p> {
    pub program: &'p Program,
    /// `None` for the only rank.
    pub rank: Option<usize>,
    /// Each with its core, in the order of their first events.
    pub agents: Vec<(usize, Agent)>,
    pub events: Vec<Event>,
    /// In the order of their later accesses.
    pub conflicts: Vec<Conflict>,
    pub shadow: ShadowMemory<'p>,
    pub first_reads: Vec<FirstRead>,
    /// The instructions that read unwritten bytes which another had read before, each with the first such bytes.
    pub repeated_reads: HashMap<Site, Span>,
    /// By queue, its last transfer to an output, and that output's buffer. A run does not end before its collectives.
    pub last_stores: BTreeMap<u32, (Stamp, usize)>,
    pub hazards: Hazards<'p>,
    pub taint: Taint<'p>,
    /// The bytes that all steps have touched, as a measure of what a further run costs.
    pub traffic: u64,
    keep: Keep,
    /// The agents that are streams of collectives.
    pub streams: BTreeSet<u32>,
    /// By core, the number of each engine and then of each queue.
    ids: Vec<Vec<Option<u32>>>,
    /// For each agent, the time of the latest access of each other that is among the conflicts.
    latest: Vec<Vec<u32>>,
    /// By core, the instructions that each engine has executed.
    turns: Vec<[u32; 5]>,
    first_read_spans: usize,
}

/// Whether a step gets an event.
pub(super) fn is_logged(step: &Step) -> bool {
    !step.accesses.is_empty() || matches!(step.agent, Agent::Queue(_))
}

/// Whether two accesses of one agent need a wait. An engine's pipeline keeps its reads in order, and its writes, and
/// reads before it writes. So only a read of a result of its own can come too early, and only while that is in flight.
/// A queue is in order altogether.
pub(super) fn needs_a_wait_for_itself(agent: Agent, earlier: Stamp, later: Stamp) -> bool {
    let is_in_flight = later.turn.wrapping_sub(earlier.turn) <= IN_FLIGHT;
    matches!(agent, Agent::Engine(Engine::Act | Engine::Dve | Engine::Pool))
        && is_in_flight
        && earlier.writes
        && !later.writes
}

impl<'p> Trace<'p> {
    pub fn new(program: &'p Program, rank: Option<usize>, keep: Keep) -> Self {
        Self {
            program,
            rank,
            agents: Vec::new(),
            events: Vec::new(),
            conflicts: Vec::new(),
            shadow: ShadowMemory::new(program),
            first_reads: Vec::new(),
            repeated_reads: HashMap::new(),
            last_stores: BTreeMap::new(),
            hazards: Hazards::new(program),
            taint: Taint::new(program, false),
            traffic: 0,
            keep,
            streams: BTreeSet::new(),
            ids: (0..program.cores()).map(|core| vec![None; Engine::ALL.len() + program.queues(core).len()]).collect(),
            latest: Vec::new(),
            turns: vec![[0; 5]; program.cores()],
            first_read_spans: 0,
        }
    }

    /// Whether it has reached its limit, and the run must go on without it.
    pub fn is_full(&self) -> bool {
        let ranges = self.conflicts.len() + self.shadow.deferred_reads + self.first_read_spans;
        self.events.len() + RANGE_WEIGHT * ranges > MOST_EVENTS
    }

    pub fn site(&self, stamp: Stamp) -> Site {
        self.events[stamp.event as usize].site()
    }

    pub fn agent(&self, stamp: Stamp) -> Agent {
        self.agents[stamp.agent as usize].1
    }

    pub fn is_collective(&self, stamp: Stamp) -> bool {
        self.streams.contains(&stamp.agent)
    }

    /// The maker of an access, in words.
    pub fn name(&self, stamp: Stamp) -> String {
        let maker = match self.agent(stamp) {
            _ if self.is_collective(stamp) => "the collective of ",
            Agent::Queue(_) => "the transfer of ",
            Agent::Engine(_) => "",
        };
        format!("{maker}{}", self.site(stamp))
    }

    fn id(&mut self, core: usize, agent: Agent) -> u32 {
        let position = match agent {
            Agent::Engine(engine) => engine as usize,
            Agent::Queue(queue) => Engine::ALL.len() + queue,
        };
        *self.ids[core][position].get_or_insert_with(|| {
            self.agents.push((core, agent));
            self.latest.push(Vec::new());
            self.agents.len() as u32 - 1
        })
    }

    fn log(&mut self, agent: Agent, site: Site, act: Act) -> u32 {
        let agent = self.id(site.core, agent);
        self.events.push(Event { agent, act, index: site.index as u32, core: site.core as u8, engine: site.engine });
        agent
    }

    /// Adds the unwritten operands of the instruction that has ended the run, of which no observer is told.
    pub fn log_failure(&mut self, site: Site, view: &View) {
        for access in view.operands(site).iter().filter(|it| it.usage == Use::Read) {
            let (hull, mut spans) = (Span::hull(&access.region), Vec::new());
            if matches!(hull.memory, Memory::OnChip { .. }) {
                self.shadow
                    .visit(&hull, |bytes, is_written| spans.extend((!is_written).then_some(Span { bytes, ..hull })));
            }
            self.first_reads.extend((!spans.is_empty()).then_some(FirstRead { site, spans, clobbered_at: None }));
        }
    }

    fn log_accesses(&mut self, step: &Step, turn: u32) {
        let (event, first) = (self.events.len() as u32, self.conflicts.len());
        let agent = self.log(step.agent, step.site, Act::Step { turn });
        if let Some(scratch) = self.streams.contains(&agent).then(|| scratch(self.program, step)).flatten() {
            let spans = vec![Span::hull(&scratch.region)];
            self.first_reads.push(FirstRead { site: step.site, spans, clobbered_at: Some(self.hazards.tick) });
        }
        // An instruction reads before it writes, whatever the order of its operands.
        let is_transfer = matches!(step.agent, Agent::Queue(_));
        let early = step.accesses.iter().filter(|it| is_transfer || it.usage == Use::Read);
        for access in early.chain(step.accesses.iter().filter(|it| !is_transfer && it.usage != Use::Read)) {
            let (region, stamp) = (access.region, Stamp { event, turn, agent, writes: access.usage != Use::Read });
            self.traffic += region.bytes() * u64::from(region.partitions.count_ones());
            let mut search = Search {
                stamp,
                reads: access.usage != Use::Write,
                keep: self.keep,
                agents: &self.agents,
                first,
                conflicts: &mut self.conflicts,
                latest: &mut self.latest[agent as usize],
                untouched: Vec::new(),
                read_again: None,
            };
            self.shadow.record(region, stamp, &mut search);
            if let Some(span) = search.read_again {
                self.repeated_reads.entry(step.site).or_insert(span);
            }
            if !search.untouched.is_empty() {
                self.first_read_spans += search.untouched.len();
                self.first_reads.push(FirstRead { site: step.site, spans: search.untouched, clobbered_at: None });
            }
            if let Memory::Hbm(buffer) = region.memory
                && is_transfer
                && !self.streams.contains(&agent)
                && stamp.writes
                && matches!(self.program.buffers()[buffer].contents, Contents::Output { .. })
            {
                self.last_stores.insert(agent, (stamp, buffer));
            }
        }
    }
}

/// What one operand of a step finds in shadow memory.
struct Search<'a> {
    stamp: Stamp,
    reads: bool,
    keep: Keep,
    agents: &'a [(usize, Agent)],
    /// Where the step's own conflicts start.
    first: usize,
    conflicts: &'a mut Vec<Conflict>,
    latest: &'a mut Vec<u32>,
    untouched: Vec<Span>,
    read_again: Option<Span>,
}

impl Visitor for Search<'_> {
    fn conflict(&mut self, earlier: Stamp, at: Span) {
        let agent = self.agents[earlier.agent as usize].1;
        if earlier.agent == self.stamp.agent && !needs_a_wait_for_itself(agent, earlier, self.stamp) {
            return;
        }
        self.latest.resize(self.latest.len().max(earlier.agent as usize + 1), 0);
        let latest = &mut self.latest[earlier.agent as usize];
        let core = |stamp: Stamp| self.agents[stamp.agent as usize].0;
        let conflict = Conflict { earlier, later: self.stamp, at };
        match self.conflicts[self.first..].iter_mut().rfind(|own| own.earlier.agent == earlier.agent) {
            Some(own) if (own.earlier, own.later, own.at.memory) == (earlier, self.stamp, conflict.at.memory) => {
                own.at.cover(&conflict.at);
            }
            _ if self.keep == Keep::All || core(earlier) != core(self.stamp) => self.conflicts.push(conflict),
            _ if earlier.time() <= *latest => {}
            Some(own) => *own = conflict,
            None => self.conflicts.push(conflict),
        }
        *latest = earlier.time().max(*latest);
    }

    fn unwritten(&mut self, at: Span, untouched: u128) {
        if !self.reads {
            return;
        }
        if at.partitions != untouched {
            self.read_again.get_or_insert_with(|| at.clone()).cover(&at);
        }
        match self.untouched.last_mut() {
            _ if untouched == 0 => {}
            Some(last) if (last.partitions, last.bytes.end) == (untouched, at.bytes.start) => {
                last.bytes.end = at.bytes.end;
            }
            _ => self.untouched.push(Span { partitions: untouched, ..at }),
        }
    }
}

impl Observer for Trace<'_> {
    fn needs_nans(&self) -> bool {
        false
    }

    fn passed(&mut self, site: Site, wait: Wait) {
        self.log(Agent::Engine(site.engine), site, Act::Pass(wait));
    }

    fn before(&mut self, step: &Step, view: &View) {
        self.hazards.before(step, view);
    }

    fn issued(&mut self, site: Site, queue: usize) {
        let queue = self.id(site.core, Agent::Queue(queue));
        self.log(Agent::Engine(site.engine), site, Act::Issue(queue));
    }

    fn met(&mut self, site: Site, queue: usize, meeting: &Meeting) {
        self.taint.met(site, queue, meeting);
        let stream = self.id(site.core, Agent::Queue(queue));
        self.streams.insert(stream);
        if let Some(leader) = meeting.follows {
            let leader = self.id(0, Agent::Queue(leader));
            self.log(Agent::Queue(queue), site, Act::Follow(leader));
        }
    }

    fn after(&mut self, step: &Step, view: &View) {
        self.hazards.after(step, view);
        self.taint.after(step, view);
        let is_engine = matches!(step.agent, Agent::Engine(_));
        let turn = &mut self.turns[step.site.core][step.site.engine as usize];
        *turn = turn.wrapping_add(is_engine.into());
        if is_logged(step) {
            let turn = *turn;
            self.log_accesses(step, turn);
        }
        if is_engine && step.overlap != hadal_isa::Overlap::Pipelined {
            self.log(step.agent, step.site, Act::Drain);
        }
    }

    fn signalled(&mut self, agent: Agent, site: Site, core: usize, update: Update) {
        let follows_its_step =
            self.events.last().is_some_and(|it| it.site() == site && matches!(it.act, Act::Step { .. }));
        let mode = || self.program.instruction(site).map(|it| it.events.update_mode);
        let is_early = follows_its_step
            && matches!(agent, Agent::Engine(_))
            && mode().is_some_and(|mode| mode != mode.on_completion());
        let is_swap =
            || self.program.instruction(site).is_some_and(|it| matches!(it.op, hadal_isa::Op::Sb2sbCollective(_)));
        let is_offer = core != site.core && matches!(agent, Agent::Engine(_)) && is_swap();
        self.log(agent, site, Act::Signal { core: core as u8, update, is_early, is_offer });
    }

    fn pauses(&mut self, view: &View) -> bool {
        self.hazards.pauses(view) | self.is_full()
    }
}

impl Instrument for Trace<'_> {
    fn is_done(&self) -> bool {
        self.is_full()
    }
}
