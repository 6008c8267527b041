//! A run as tasks, each with its work, its price and the tasks that it waits for.

use std::num::NonZeroU32;
use std::ops::Range;

use foldhash::HashMap;
use hadal_machine::observe::Agent;
use hadal_machine::{Engine, Program, Site};

use super::costs::{Basis, Costs, TABLE};
use super::pricer::{Quote, quote};
use super::work::{Descriptors, Issue, Work};

/// An executed instruction, a transfer or a collective. Tasks are numbered so that each comes after all that it waits for.
pub struct Task {
    /// For a transfer, that of the instruction which issues it.
    pub site: Site,
    pub track: usize,
    pub work: Work,
    /// The weakest basis of the costs in its price.
    pub basis: Basis,
    /// The transfer that an instruction issues, or the instruction that has issued a transfer.
    pub partner: Option<u32>,
    /// The semaphore that a transfer raises, and to what value.
    pub(super) raises: Option<(u8, u32)>,
    pub(super) id: u32,
}

/// What a simulation needs of a task.
#[derive(Clone)]
pub(super) struct Node {
    /// Its position among the distinct prices.
    pub price: u32,
    pub track: u32,
    /// Its part of [`Plan::awaited`].
    pub awaits: Range<u32>,
    pub issues: Option<NonZeroU32>,
    /// It waits for its engine's pipeline.
    pub drains: bool,
}

/// A task's part in a collective.
#[derive(Clone, Copy)]
pub(super) struct Part {
    /// The same on all members.
    pub meeting: u64,
    /// The collective cannot start without it. A send does not wait for its receive.
    pub is_awaited: bool,
}

/// An engine, a DMA queue or a stream of collectives.
pub struct Track {
    pub core: usize,
    pub agent: Agent,
    pub tasks: Vec<u32>,
    /// Its tasks are collectives.
    pub is_stream: bool,
}

/// One rank's run.
pub struct Plan<'p> {
    pub program: &'p Program,
    pub rank: usize,
    /// Of the whole run, real or imagined.
    pub ranks: usize,
    pub costs: Costs,
    pub tasks: Vec<Task>,
    /// Each core's engines, and then the queues in use.
    pub tracks: Vec<Track>,
    /// By task.
    pub(super) nodes: Vec<Node>,
    pub(super) awaited: Vec<u32>,
    /// Each work that a task does, once, and its price.
    pub(super) works: Vec<Work>,
    pub(super) quotes: Vec<Quote>,
    /// The transfers whose descriptors POOL makes.
    pub(super) software_transfers: usize,
    /// By task.
    pub(super) parts: HashMap<u32, Part>,
}

impl Task {
    pub fn is_instruction(&self) -> bool {
        !matches!(self.work, Work::Transfer(_) | Work::Collective(_))
    }
}

impl Track {
    pub fn name(&self, program: &Program) -> String {
        match self.agent {
            Agent::Engine(engine) => engine.name().into(),
            Agent::Queue(queue) if self.is_stream => program.queues(self.core)[queue].clone(),
            Agent::Queue(queue) => format!("DMA {}", program.queues(self.core)[queue]),
        }
    }
}

pub(super) fn track_of(site: Site) -> usize {
    site.core * Engine::ALL.len() + site.engine as usize
}

impl<'p> Plan<'p> {
    pub(super) fn new(program: &'p Program, rank: usize, ranks: usize) -> Self {
        let engines =
            |core| Engine::ALL.map(|it| Track { core, agent: Agent::Engine(it), tasks: Vec::new(), is_stream: false });
        Self {
            program,
            rank,
            ranks,
            costs: Costs::new(TABLE, program.generation()),
            tasks: Vec::new(),
            tracks: (0..program.cores()).flat_map(engines).collect(),
            nodes: Vec::new(),
            awaited: Vec::new(),
            works: Vec::new(),
            quotes: Vec::new(),
            software_transfers: 0,
            parts: HashMap::default(),
        }
    }

    /// Prices every task with the plan's costs.
    pub(super) fn priced(mut self) -> Self {
        let mut positions = HashMap::default();
        for (task, node) in self.tasks.iter_mut().zip(&mut self.nodes) {
            node.price = *positions.entry(task.work).or_insert_with(|| {
                self.works.push(task.work);
                self.quotes.push(quote(&self.costs, &task.work));
                self.works.len() as u32 - 1
            });
            task.basis = self.quotes[node.price as usize].basis;
            self.software_transfers +=
                usize::from(matches!(task.work, Work::Issue(Issue { descriptors: Descriptors::Software, .. })));
        }
        self
    }

    /// How many of the tracks are engines.
    #[inline]
    pub(super) fn engines(&self) -> usize {
        self.program.cores() * Engine::ALL.len()
    }

    pub(super) fn is_throttled(&self) -> bool {
        self.costs.throttle_window.0 > 0.0 && self.works.iter().any(|work| matches!(work, Work::Product(_)))
    }

    /// The tasks whose updates of semaphores a task waits for.
    pub fn awaits(&self, task: &Task) -> &[u32] {
        let own = &self.nodes[task.id as usize].awaits;
        &self.awaited[own.start as usize..own.end as usize]
    }

    pub fn agent(&self, task: u32) -> Agent {
        self.tracks[self.tasks[task as usize].track].agent
    }

    /// PE's multiplications and additions, and the cycles that they would take with every cell in use.
    pub fn arithmetic(&self) -> (f64, f64) {
        self.tasks.iter().fold((0.0, 0.0), |(operations, cycles), task| match task.work {
            Work::Product(it) if !it.transposes => (operations + it.operations(), cycles + it.cycles() * it.cells()),
            _ => (operations, cycles),
        })
    }
}
