//! The observer of a profile. It turns a run into tasks, each with its price and the tasks that it waits for.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;

use hadal_isa::{Fp32Mode, Op, Timing, UpdateMode, WaitMode};
use hadal_machine::observe::{Agent, Observer, Overlap, Step, Update, View, Wait};
use hadal_machine::{Engine, Program, Site};

use super::costs::{Basis, Costs};
use super::occupancy::Occupancy;
use super::price::{Passage, Price, Pricer, Product, timing};

/// An executed instruction, or a transfer.
pub(super) struct Task {
    pub site: Site,
    pub track: usize,
    pub work: Work,
    pub basis: Basis,
    /// Its part of [`Plan::awaited`].
    pub awaits: Range<u32>,
}

#[derive(Clone, Copy)]
pub(super) enum Work {
    /// With the task of the transfer that it issues, if any. `drains` says that it waits for the engine's pipeline.
    Instruction { price: Price, issues: Option<u32>, drains: bool },
    /// With the task that has issued it, and the semaphore that it raises and to what value.
    Transfer { passage: Passage, issuer: u32, raises: Option<(u8, u32)> },
}

/// An engine or a DMA queue.
pub(super) struct Track {
    pub core: usize,
    pub agent: Agent,
    pub tasks: Vec<u32>,
    /// The transfers that have not landed yet.
    pending: VecDeque<u32>,
    /// The task in progress, and whether it has made an update.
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

pub(super) struct Plan<'p> {
    pub program: &'p Program,
    pub costs: Costs,
    pub tasks: Vec<Task>,
    /// Each core's engines, and then the queues in use.
    pub tracks: Vec<Track>,
    pub awaited: Vec<u32>,
    pub operations: f64,
    /// The cycles that PE would take for them with every cell in use.
    pub ideal_cycles: f64,
    pub occupancy: Occupancy,
    /// It pauses the run once it has more tasks than this.
    pub most_tasks: usize,
    queues: HashMap<(usize, usize), usize>,
    /// By core, for semaphores and then for events.
    rises: Vec<Rises>,
    /// By core: whether PE holds the low part of fp32 weights, and whether a static transpose has run.
    holds_low_part: Vec<bool>,
    has_transposed: Vec<bool>,
}

impl Track {
    fn new(core: usize, agent: Agent) -> Self {
        Self { core, agent, tasks: Vec::new(), pending: VecDeque::new(), present: (0, false) }
    }

    pub fn name(&self, program: &Program) -> String {
        match self.agent {
            Agent::Engine(engine) => engine.name().into(),
            Agent::Queue(queue) => format!("DMA {}", program.queues(self.core)[queue]),
        }
    }
}

fn track_of(site: Site) -> usize {
    site.core * Engine::ALL.len() + site.engine as usize
}

impl<'p> Plan<'p> {
    pub fn new(program: &'p Program, most_tasks: usize) -> Self {
        let cores = program.cores();
        Self {
            program,
            costs: Costs::of(program.generation()),
            tasks: Vec::new(),
            tracks: (0..cores).flat_map(|core| Engine::ALL.map(|it| Track::new(core, Agent::Engine(it)))).collect(),
            awaited: Vec::new(),
            operations: 0.0,
            ideal_cycles: 0.0,
            occupancy: Occupancy::new(program),
            most_tasks,
            queues: HashMap::new(),
            rises: std::iter::repeat_with(Rises::default).take(512 * cores).collect(),
            holds_low_part: vec![false; cores],
            has_transposed: vec![false; cores],
        }
    }

    pub fn awaits(&self, task: &Task) -> &[u32] {
        &self.awaited[task.awaits.start as usize..task.awaits.end as usize]
    }

    fn add(&mut self, site: Site, track: usize, work: Work) -> u32 {
        let (id, end) = (self.tasks.len() as u32, self.awaited.len() as u32);
        self.tasks.push(Task { site, track, work, basis: Basis::Measured, awaits: end..end });
        self.tracks[track].tasks.push(id);
        id
    }

    fn begin(&mut self, site: Site, price: Price) {
        let track = track_of(site);
        self.tracks[track].present =
            (self.add(site, track, Work::Instruction { price, issues: None, drains: false }), false);
    }

    fn track(&mut self, agent: Agent, site: Site) -> usize {
        let Agent::Queue(queue) = agent else { return track_of(site) };
        *self.queues.entry((site.core, queue)).or_insert_with(|| {
            self.tracks.push(Track::new(site.core, agent));
            self.tracks.len() - 1
        })
    }

    fn price_transfer(&mut self, step: &Step) {
        let (track, core) = (self.track(step.agent, step.site), step.site.core);
        let Some(id) = self.tracks[track].pending.pop_front() else { return };
        self.tracks[track].present = (id, false);
        let is_static = self.program.instruction(step.site).is_some_and(|it| timing(&it.op) == Timing::Trigger);
        let mut pricer = Pricer::new(&self.costs);
        let mut priced = pricer.transfer(step.site.engine, is_static, step.accesses);
        if is_static && step.transposes && !std::mem::replace(&mut self.has_transposed[core], true) {
            priced.first += self.costs.first_transpose.0;
        }
        if let Task { work: Work::Transfer { passage, .. }, basis, .. } = &mut self.tasks[id as usize] {
            (*passage, *basis) = (priced, pricer.basis);
        }
    }
}

impl Observer for Plan<'_> {
    /// This is the one call that comes exactly once for each instruction.
    fn breaks_at(&mut self, site: Site, _: &View) -> bool {
        self.begin(site, Price::FREE);
        false
    }

    fn passed(&mut self, site: Site, wait: Wait) {
        // A barrier waits for what answers its own update, so what follows that is a task of its own.
        if self.tracks[track_of(site)].present.1 {
            self.begin(site, Price::FREE);
        }
        let id = self.tracks[track_of(site)].present.0 as usize;
        let (earlier, start) = (self.tasks[id].awaits.clone(), self.awaited.len() as u32);
        self.awaited.extend_from_within(earlier.start as usize..earlier.end as usize);
        let rises =
            &self.rises[site.core * 512 + usize::from(wait.mode > WaitMode::GE) * 256 + usize::from(wait.index)];
        self.awaited.extend(rises.reset);
        if matches!(wait.mode, WaitMode::GE | WaitMode::GT | WaitMode::EQ) {
            // Where several agents raise one semaphore, the wait is taken to need those that came first in this run.
            let least = u64::from(wait.value) + u64::from(wait.mode == WaitMode::GT);
            let needed =
                |(_, rises): &(_, Vec<(u32, u64)>)| Some(rises[..rises.partition_point(|it| it.1 < least)].last()?.0);
            self.awaited.extend(rises.sources.iter().filter_map(needed));
        }
        self.tasks[id].awaits = start..self.awaited.len() as u32;
    }

    fn issued(&mut self, site: Site, queue: usize) {
        let (track, issuer) = (self.track(Agent::Queue(queue), site), self.tracks[track_of(site)].present.0);
        let id = self.add(site, track, Work::Transfer { passage: Passage::default(), issuer, raises: None });
        self.tracks[track].pending.push_back(id);
        if let Work::Instruction { issues, .. } = &mut self.tasks[issuer as usize].work {
            *issues = Some(id);
        }
    }

    fn before(&mut self, step: &Step, _: &View) {
        self.occupancy.enter(step.accesses);
        let (Agent::Engine(engine), core) = (step.agent, step.site.core) else { return self.price_transfer(step) };
        let Some(op) = self.program.instruction(step.site).map(|it| it.op) else { return };
        if let Op::Ldweights(load) = op {
            self.holds_low_part[core] = load.fp32_mode == Fp32Mode::LOW;
        }
        if let Some(product) = Product::of(&op, step.accesses).filter(|product| product.operations > 0.0) {
            self.ideal_cycles += product.cycles * product.cells;
            // The two passes of an fp32 product count once.
            self.operations +=
                if self.holds_low_part[core] && matches!(op, Op::Matmul(_)) { 0.0 } else { product.operations };
        }
        let mut pricer = Pricer::new(&self.costs);
        let priced = pricer.instruction(engine, &op, step.accesses);
        let task = &mut self.tasks[self.tracks[track_of(step.site)].present.0 as usize];
        if let Work::Instruction { price, drains, .. } = &mut task.work {
            (*price, task.basis) = (priced, pricer.basis);
            *drains = step.overlap == Overlap::Drains;
        }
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
        if let Work::Transfer { raises, .. } = &mut self.tasks[*id as usize].work {
            raises.get_or_insert((update.index, rises.value as u32));
        }
    }

    fn pauses(&mut self, _: &View) -> bool {
        self.tasks.len() > self.most_tasks
    }
}
