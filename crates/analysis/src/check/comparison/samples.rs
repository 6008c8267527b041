//! The operands of the comparisons that may depend on unwritten memory, in a run in which that holds zeros.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use hadal_machine::observe::{Access, Agent, Meeting, Observer, Step, View};
use hadal_machine::{Program, Site};

use crate::check::operands::{clamped, compared, sources};
use crate::check::taint::Taint;

/// The bytes that are kept for a rank. Of further operands, only a hash is.
const MOST_BYTES: usize = 1 << 26;

/// One execution of a comparison.
pub(super) struct Sample {
    pub tick: u64,
    pub site: Site,
    pub with_clamps: bool,
    pub hash: u64,
    pub operands: Option<Vec<Vec<u8>>>,
}

/// What a step compares.
pub(super) struct Operands {
    pub in_memory: Vec<(Access, Vec<u8>)>,
    in_registers: Vec<u32>,
}

impl Operands {
    /// `None` if the step is no comparison. `with_clamps`, those count too.
    pub fn of(step: &Step, view: &View, with_clamps: bool) -> Option<Self> {
        let op = view.program().instruction(step.site)?.op;
        let which = compared(&op) | if with_clamps { clamped(&op) } else { 0 };
        if which == 0 || !matches!(step.agent, Agent::Engine(_)) {
            return None;
        }
        let own = sources(step).enumerate().filter(|(position, _)| which >> position.min(&7) & 1 != 0);
        let in_memory = own.filter_map(|(_, it)| Some((*it, view.read(&it.region)?))).collect();
        let read = if step.accesses.is_empty() { view.program().footprint(step.site).registers_read } else { 0 };
        let registers = view.registers(step.site.engine).iter().enumerate();
        Some(Self {
            in_memory,
            in_registers: registers.filter(|(it, _)| read >> it & 1 != 0).map(|it| *it.1).collect(),
        })
    }

    pub fn hash(&self) -> u64 {
        let bytes = Vec::from_iter(self.in_memory.iter().map(|(_, bytes)| bytes));
        BuildHasherDefault::<DefaultHasher>::new().hash_one((bytes, &self.in_registers))
    }
}

pub(super) struct Sampler<'p> {
    taint: Taint<'p>,
    with_clamps: bool,
    tick: u64,
    bytes: usize,
    pub samples: Vec<Sample>,
}

impl<'p> Sampler<'p> {
    pub fn new(program: &'p Program, distrusts_peers: bool, with_clamps: bool) -> Self {
        Self { taint: Taint::new(program, distrusts_peers), with_clamps, tick: 0, bytes: 0, samples: Vec::new() }
    }
}

impl Observer for Sampler<'_> {
    fn met(&mut self, site: Site, queue: usize, meeting: &Meeting) {
        self.taint.met(site, queue, meeting);
    }

    fn before(&mut self, step: &Step, view: &View) {
        let with_clamps = self.with_clamps;
        let Some(found) = self.taint.is_read_by(step).then(|| Operands::of(step, view, with_clamps)).flatten() else {
            return;
        };
        let (hash, operands) = (found.hash(), Vec::from_iter(found.in_memory.into_iter().map(|(_, bytes)| bytes)));
        self.bytes += operands.iter().map(Vec::len).sum::<usize>();
        let operands = (self.bytes <= MOST_BYTES).then_some(operands);
        self.samples.push(Sample { tick: self.tick, site: step.site, with_clamps, hash, operands });
    }

    fn after(&mut self, step: &Step, view: &View) {
        self.taint.after(step, view);
    }

    fn pauses(&mut self, _: &View) -> bool {
        self.tick += 1;
        false
    }
}
