//! A run as tasks, each with its work, its price and the tasks that it waits for.

use std::ops::Range;

use hadal_machine::observe::Agent;
use hadal_machine::{Engine, Program, Site};

use super::costs::{Basis, Costs};
use super::price::{Price, Pricer};
use super::work::Work;

/// An executed instruction, or a transfer. Tasks are numbered so that each comes after all that it waits for.
pub struct Task {
    /// For a transfer, that of the instruction which issues it.
    pub site: Site,
    pub track: usize,
    pub work: Work,
    /// The weakest basis of the costs in its price.
    pub basis: Basis,
    /// The transfer that an instruction issues, or the instruction that has issued a transfer.
    pub partner: Option<u32>,
    /// It waits for its engine's pipeline.
    pub(super) drains: bool,
    /// The semaphore that a transfer raises, and to what value.
    pub(super) raises: Option<(u8, u32)>,
    pub(super) id: u32,
}

/// An engine or a DMA queue.
pub struct Track {
    pub core: usize,
    pub agent: Agent,
    pub tasks: Vec<u32>,
}

/// One rank's run.
pub struct Plan<'p> {
    pub program: &'p Program,
    pub costs: Costs,
    pub tasks: Vec<Task>,
    /// Each core's engines, and then the queues in use.
    pub tracks: Vec<Track>,
    /// By task.
    pub(super) prices: Vec<Price>,
    /// By task, its part of `awaited`.
    pub(super) awaits: Vec<Range<u32>>,
    pub(super) awaited: Vec<u32>,
}

impl Task {
    pub fn is_instruction(&self) -> bool {
        !matches!(self.work, Work::Transfer(_))
    }
}

impl Track {
    pub fn name(&self, program: &Program) -> String {
        match self.agent {
            Agent::Engine(engine) => engine.name().into(),
            Agent::Queue(queue) => format!("DMA {}", program.queues(self.core)[queue]),
        }
    }
}

pub(super) fn track_of(site: Site) -> usize {
    site.core * Engine::ALL.len() + site.engine as usize
}

impl<'p> Plan<'p> {
    pub(super) fn new(program: &'p Program) -> Self {
        let engines = |core| Engine::ALL.map(|it| Track { core, agent: Agent::Engine(it), tasks: Vec::new() });
        Self {
            program,
            costs: Costs::of(program.generation()),
            tasks: Vec::new(),
            tracks: (0..program.cores()).flat_map(engines).collect(),
            prices: Vec::new(),
            awaits: Vec::new(),
            awaited: Vec::new(),
        }
    }

    /// Prices every task with the plan's costs.
    pub(super) fn price(&mut self) {
        self.prices.clear();
        self.prices.extend(self.tasks.iter_mut().map(|task| {
            let mut pricer = Pricer::new(&self.costs);
            let price = pricer.price(&task.work);
            task.basis = pricer.basis;
            price
        }));
    }

    /// The tasks whose updates of semaphores a task waits for.
    pub fn awaits(&self, task: &Task) -> &[u32] {
        let own = &self.awaits[task.id as usize];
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
