//! The observer that turns a run into a plan.

use std::collections::VecDeque;
use std::num::NonZeroU32;

use foldhash::HashMap;
use hadal_isa::{Fp32Mode, Op, UpdateMode, WaitMode};
use hadal_machine::observe::{Agent, CollectiveKind, Meeting, Observer, Overlap, Step, Update, View, Wait};
use hadal_machine::{Engine, Program, Schedule, Site, World};

use super::costs::Basis;
use super::plan::{Node, Part, Plan, Task, Track, track_of};
use super::work::{Collective, Descriptors, Transfer, Work};
use crate::session::MOST_EVENTS;
use crate::{Analysis, Error};

/// The tasks that loops may add before a profile makes sure that they end.
const LOOP_TASKS: usize = 1 << 20;

/// Sees what a plan does not keep: the memory that each task touches.
pub trait Witness: Send {
    /// Is called in the order of the run, in which a transfer counts when it lands.
    fn see(&mut self, task: u32, work: &Work, step: &Step);
}

impl Witness for () {
    fn see(&mut self, _: u32, _: &Work, _: &Step) {}
}

#[derive(Clone, Default)]
struct Progress {
    /// The transfers that have not landed yet.
    pending: VecDeque<u32>,
    /// The task in progress, and whether it has made an update or issued a transfer.
    present: (u32, bool),
}

/// The updates of a semaphore since it last did anything but rise: each one's task, and the value before it.
#[derive(Default)]
struct Rises {
    value: u64,
    reset: Option<u32>,
    /// By track.
    sources: Vec<(usize, Vec<(u32, u64)>)>,
}

struct Recorder<'p, 'w, W> {
    plan: Plan<'p>,
    witness: &'w mut W,
    /// It pauses the run once it has more tasks than this.
    most_tasks: usize,
    tracks: Vec<Progress>,
    queues: HashMap<(usize, usize), usize>,
    /// By core, for semaphores and then for events.
    rises: Vec<Rises>,
    /// By core: whether PE holds the low part of fp32 weights, and whether a static transpose has run.
    holds_low_part: Vec<bool>,
    has_transposed: Vec<bool>,
}

impl<'p> Plan<'p> {
    /// Runs the ranks of an analysis, each with a witness, and computes nothing unless data can steer a program.
    ///
    /// A single rank has imagined peers. `seat` says which it is and of how many; by default it is the first of as few
    /// as its program allows.
    pub fn record_ranks(
        analysis: &mut Analysis<'p>,
        seat: Option<(usize, usize)>,
        witnesses: &mut [impl Witness],
    ) -> Result<Vec<Self>, Error> {
        // The chip's own order is nearest to this one.
        analysis.options.schedule = Schedule::Eager;
        let mut world = start(analysis, seat)?;
        let plans = world
            .machines()
            .iter()
            .zip(&analysis.ranks)
            .map(|(it, rank)| Plan::new(rank.program, it.rank(), world.ranks()));
        let mut recorders = Vec::from_iter(plans.zip(witnesses).map(|(plan, witness)| Recorder::new(plan, witness)));
        if !analysis.advance(&mut world, &mut observers(&mut recorders))? {
            // A run without an observer keeps no record, and so finds an endless loop in bounded memory.
            let mut unobserved = start(analysis, seat)?;
            analysis.advance(&mut unobserved, &mut [])?;
            let share = MOST_EVENTS / recorders.len();
            recorders.iter_mut().for_each(|recorder| recorder.most_tasks = recorder.most_tasks.max(share));
            if !analysis.advance(&mut world, &mut observers(&mut recorders))? {
                return Err(Error::TooLong);
            }
        }
        Ok(recorders.into_iter().map(|recorder| recorder.plan.priced()).collect())
    }

    /// The same for an analysis of one rank, without a witness.
    pub(super) fn record(analysis: &mut Analysis<'p>) -> Result<Self, Error> {
        let witnesses = &mut vec![(); analysis.ranks.len()];
        Ok(Self::record_ranks(analysis, None, witnesses)?.swap_remove(0))
    }
}

fn observers(recorders: &mut [impl Observer]) -> Vec<&mut dyn Observer> {
    recorders.iter_mut().map(|recorder| recorder as _).collect()
}

fn start<'p>(analysis: &mut Analysis<'p>, seat: Option<(usize, usize)>) -> Result<World<'p>, Error> {
    let programs = Vec::from_iter(analysis.ranks.iter().map(|rank| rank.program));
    let needs_data = programs.iter().any(|program| program.needs_data());
    Ok(match programs[..] {
        [program] => {
            let seat = seat.or(analysis.link.as_ref().map(|link| (link.rank(), link.ranks())));
            let (rank, ranks) = seat.unwrap_or_else(|| (0, fewest_ranks(program)));
            let inputs = needs_data.then(|| analysis.ranks[0].share().1);
            World::alone(program, inputs, rank, ranks, &analysis.options)?
        }
        _ if needs_data => analysis.start()?,
        _ => World::dry(&programs, &analysis.options)?,
    })
}

/// A group of all ranks names none, but the sizes of an all-gather or a reduce-scatter tell how many there are.
fn fewest_ranks(program: &Program) -> usize {
    let collectives = program.collectives().filter_map(|site| program.footprint(site).transfer?.collective);
    let blocks = collectives.filter_map(|collective| match (collective.kind, collective.sizes.first()?) {
        (CollectiveKind::AllGather, sizes) => sizes.destination.checked_div(sizes.source),
        (CollectiveKind::ReduceScatter, sizes) => sizes.source.checked_div(sizes.destination),
        _ => None,
    });
    blocks.fold(program.ranks(), |ranks, blocks| ranks.max(blocks as usize))
}

impl<'p, 'w, W: Witness> Recorder<'p, 'w, W> {
    fn new(mut plan: Plan<'p>, witness: &'w mut W) -> Self {
        let (program, cores) = (plan.program, plan.program.cores());
        let streams = (0..cores).flat_map(|core| Engine::ALL.map(|it| program.instruction_count(core, it)));
        let instructions = streams.sum::<usize>();
        plan.tasks.reserve(instructions + instructions / 4);
        plan.nodes.reserve(plan.tasks.capacity());
        Self {
            witness,
            // Without loops, an instruction makes a task and perhaps a second, for its transfer or its next wait.
            most_tasks: (2 * instructions + LOOP_TASKS / plan.ranks).min(MOST_EVENTS),
            tracks: vec![Progress::default(); plan.tracks.len()],
            queues: HashMap::default(),
            rises: std::iter::repeat_with(Rises::default).take(512 * cores).collect(),
            holds_low_part: vec![false; cores],
            has_transposed: vec![false; cores],
            plan,
        }
    }

    fn add(&mut self, site: Site, track: usize, work: Work) -> u32 {
        let (id, end) = (self.plan.tasks.len() as u32, self.plan.awaited.len() as u32);
        let basis = Basis::Measured;
        self.plan.nodes.push(Node { price: 0, track: track as u32, awaits: end..end, issues: None, drains: false });
        self.plan.tasks.push(Task { site, track, work, basis, partner: None, raises: None, id });
        self.plan.tracks[track].tasks.push(id);
        id
    }

    fn begin(&mut self, site: Site) {
        let track = track_of(site);
        self.tracks[track].present = (self.add(site, track, Work::NOTHING), false);
    }

    fn track(&mut self, agent: Agent, site: Site) -> usize {
        let Agent::Queue(queue) = agent else { return track_of(site) };
        *self.queues.entry((site.core, queue)).or_insert_with(|| {
            self.plan.tracks.push(Track { core: site.core, agent, tasks: Vec::new(), is_stream: false });
            self.tracks.push(Progress::default());
            self.tracks.len() - 1
        })
    }

    fn land(&mut self, step: &Step) {
        let track = self.track(step.agent, step.site);
        let Some(id) = self.tracks[track].pending.pop_front() else { return };
        self.tracks[track].present = (id, false);
        if let work @ Work::Collective(_) = self.plan.tasks[id as usize].work {
            return self.witness.see(id, &work, step);
        }
        let descriptors = match self.plan.tasks[id as usize].partner.map(|it| self.plan.tasks[it as usize].work) {
            Some(Work::Issue(issue)) => issue.descriptors,
            _ => Descriptors::Static,
        };
        let mut transfer = Transfer::of(descriptors, step.accesses, step.transposes);
        if descriptors == Descriptors::Static && step.transposes {
            transfer.is_first_transpose = !std::mem::replace(&mut self.has_transposed[step.site.core], true);
        }
        self.plan.tasks[id as usize].work = Work::Transfer(transfer);
        self.witness.see(id, &Work::Transfer(transfer), step);
    }
}

impl<W: Witness> Observer for Recorder<'_, '_, W> {
    /// This is the one call that comes exactly once for each instruction.
    fn breaks_at(&mut self, site: Site, _: &View) -> bool {
        self.begin(site);
        false
    }

    fn passed(&mut self, site: Site, wait: Wait) {
        // A barrier waits for the answer to its own update, and a swap for its own transfer, so what follows that is a task of its own.
        if self.tracks[track_of(site)].present.1 {
            self.begin(site);
        }
        let id = self.tracks[track_of(site)].present.0 as usize;
        let (earlier, start) = (self.plan.nodes[id].awaits.clone(), self.plan.awaited.len() as u32);
        self.plan.awaited.extend_from_within(earlier.start as usize..earlier.end as usize);
        let rises =
            &self.rises[site.core * 512 + usize::from(wait.mode > WaitMode::GE) * 256 + usize::from(wait.index)];
        self.plan.awaited.extend(rises.reset.filter(|&it| it as usize != id));
        if matches!(wait.mode, WaitMode::GE | WaitMode::GT | WaitMode::EQ) {
            // Where several agents raise one semaphore, the wait is taken to need those that came first in this run.
            let least = u64::from(wait.value) + u64::from(wait.mode == WaitMode::GT);
            let needed =
                |(_, rises): &(_, Vec<(u32, u64)>)| Some(rises[..rises.partition_point(|it| it.1 < least)].last()?.0);
            self.plan.awaited.extend(rises.sources.iter().filter_map(needed).filter(|&it| it as usize != id));
        }
        self.plan.nodes[id].awaits = start..self.plan.awaited.len() as u32;
    }

    fn issued(&mut self, site: Site, queue: usize) {
        // A task has one transfer at most.
        if self.plan.nodes[self.tracks[track_of(site)].present.0 as usize].issues.is_some() {
            self.begin(site);
        }
        let (track, issuer) = (self.track(Agent::Queue(queue), site), self.tracks[track_of(site)].present.0);
        let id = self.add(site, track, Work::Transfer(Transfer::of(Descriptors::Static, &[], false)));
        self.tracks[track].pending.push_back(id);
        self.tracks[track_of(site)].present.1 = true;
        self.plan.tasks[id as usize].partner = Some(issuer);
        self.plan.tasks[issuer as usize].partner = Some(id);
        self.plan.nodes[issuer as usize].issues = NonZeroU32::new(id);
    }

    fn met(&mut self, site: Site, queue: usize, meeting: &Meeting) {
        let track = self.track(Agent::Queue(queue), site);
        let Some(&id) = self.tracks[track].pending.front() else { return };
        self.plan.tracks[track].is_stream = true;
        self.plan.tasks[id as usize].work = Work::Collective(Collective::of(self.plan.program, meeting));
        match meeting.follows.and_then(|queue| self.queues.get(&(0, queue))) {
            Some(&leader) => {
                let start = self.plan.awaited.len() as u32;
                self.plan.awaited.push(self.tracks[leader].present.0);
                self.plan.nodes[id as usize].awaits = start..start + 1;
            }
            None => {
                let is_awaited = meeting.collective.kind != CollectiveKind::Receive;
                self.plan.parts.insert(id, Part { meeting: meeting.id, is_awaited });
            }
        }
    }

    fn before(&mut self, step: &Step, _: &View) {
        let (Agent::Engine(engine), core) = (step.agent, step.site.core) else { return self.land(step) };
        let Some(op) = self.plan.program.instruction(step.site).map(|it| it.op) else { return };
        let (id, mut work) = (self.tracks[track_of(step.site)].present.0, Work::of(engine, &op, step.accesses));
        match (op, &mut work) {
            (Op::Ldweights(load), _) => self.holds_low_part[core] = load.fp32_mode == Fp32Mode::LOW,
            (Op::Matmul(_), Work::Product(product)) => product.is_second_pass = self.holds_low_part[core],
            _ => {}
        }
        self.plan.tasks[id as usize].work = work;
        self.plan.nodes[id as usize].drains = step.overlap == Overlap::Drains;
        self.witness.see(id, &work, step);
    }

    fn signalled(&mut self, agent: Agent, site: Site, core: usize, update: Update) {
        let track = self.track(agent, site);
        let (id, has_updated) = &mut self.tracks[track].present;
        *has_updated = true;
        let is_event = matches!(update.mode, UpdateMode::SET_EVENT | UpdateMode::CLEAR_EVENT);
        let rises = &mut self.rises[core * 512 + usize::from(is_event) * 256 + usize::from(update.index)];
        let (before, amount) = (rises.value, u64::from(update.value));
        rises.value = match update.mode {
            UpdateMode::INCREMENT => before + 1,
            UpdateMode::ADD => before + amount,
            UpdateMode::DECREMENT => before.saturating_sub(1),
            UpdateMode::SUBTRACT => before.saturating_sub(amount),
            _ => amount,
        };
        if !matches!(update.mode, UpdateMode::INCREMENT | UpdateMode::ADD) {
            rises.sources.clear();
            return rises.reset = Some(*id);
        }
        match rises.sources.iter_mut().find(|source| source.0 == track) {
            Some((_, own)) => own.push((*id, before)),
            None => rises.sources.push((track, vec![(*id, before)])),
        }
        if matches!(agent, Agent::Queue(_)) {
            self.plan.tasks[*id as usize].raises.get_or_insert((update.index, rises.value as u32));
        }
    }

    fn pauses(&mut self, _: &View) -> bool {
        self.plan.tasks.len() > self.most_tasks
    }
}
