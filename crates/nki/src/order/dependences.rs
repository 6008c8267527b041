//! Finds which steps must follow which, from the footprints of a draft of the program.

use std::collections::HashMap;
use std::mem::{Discriminant, discriminant};

use hadal_isa::{Engine, Op, Space};
use hadal_machine::observe::{Access, Contents, Footprint, Memory, Region, State, Use};
use hadal_machine::{Program, Site};

use super::hidden::Carrier;
use super::memory::History;
use super::schedule::Timing;
use crate::code::{Agent, Code, Guard, Guarded, Step};
use crate::emit::variables::Variables;
use crate::kernel::{Call, Core, Tiles};
use crate::walk::{Loop, Walk};

/// An operand with more runs than this counts as all the bytes from its first to its last.
const MOST_RUNS: u64 = 16;
const REGISTERS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Need {
    /// The earlier step must be complete.
    Completion,
    /// It reads the result of an earlier step of its own engine, which may still be in the pipeline.
    OwnResult,
    /// Coming later on the same engine is enough.
    Order,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Edge {
    pub to: u32,
    pub from: u32,
    pub need: Need,
}

pub(crate) struct Graph {
    /// Sorted, and with one edge for each pair of steps.
    edges: Vec<Edge>,
    /// For each step, where its edges start.
    starts: Vec<u32>,
    pub timings: Vec<Timing>,
}

impl Graph {
    /// The edges into a step.
    pub fn before(&self, step: usize) -> &[Edge] {
        &self.edges[self.starts[step] as usize..self.starts[step + 1] as usize]
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Hazard {
    ReadAfterWrite,
    WriteAfterRead,
    WriteAfterWrite,
}

/// `draft` holds the steps in the order of the code, and without semaphores.
pub(crate) fn find(
    code: &Code,
    source: &Core,
    tiles: &Tiles,
    core: usize,
    draft: &Program,
    variables: &Variables,
) -> Graph {
    let mut finder = Finder {
        steps: &code.steps,
        core,
        draft,
        edges: Vec::with_capacity(3 * code.steps.len()),
        memories: HashMap::new(),
        marks: History::default(),
        registers: std::iter::repeat_with(Carrier::default).take(5 * REGISTERS).collect(),
        states: HashMap::new(),
        bundle: 0,
    };
    let (mut indices, mut timings, mut meeting) = ([0; 5], Vec::with_capacity(code.steps.len()), None);
    let mut regions = code.regions.iter().peekable();
    for (position, step) in code.steps.iter().enumerate() {
        let (id, index) = (position as u32, &mut indices[step.engine as usize]);
        let site = Site { core, engine: step.engine, index: std::mem::replace(index, *index + 1) };
        let mut footprint = draft.footprint(site);
        timings.push(Timing::of(step, &footprint));
        if !footprint.is_exact {
            narrow(&mut footprint, &source.calls[step.call as usize], tiles, core, draft);
        }
        if regions.peek().is_none_or(|region| position < region.start) {
            continue;
        }
        if !step.joins {
            finder.bundle = id;
        }
        finder.memory(id, &footprint);
        finder.hidden(id, &footprint);
        if let Op::CoreBarrier(_) | Op::TriggerCollective2(_) = step.op {
            // Cores and ranks match these by their order alone, so all keep that of the source.
            finder.edges.extend(meeting.replace(id).map(|from| Edge { to: id, from, need: Need::Order }));
            step.guards.iter().for_each(|guard| finder.guard(id, guard, variables));
        }
        if regions.next_if(|region| position + 1 == region.end).is_some() && position + 1 < code.steps.len() {
            let Finder { registers, states, edges, .. } = &mut finder;
            registers.iter_mut().chain(states.values_mut()).for_each(|carrier| carrier.settle(&mut ordering(edges)));
        }
    }
    let mut edges = finder.edges;
    asked_for(code, source, &mut edges);
    edges.retain(|edge| edge.from != edge.to);
    edges.sort_unstable();
    edges.dedup_by_key(|edge| (edge.to, edge.from));
    let mut starts = vec![0; code.steps.len() + 1];
    edges.iter().for_each(|edge| starts[edge.to as usize + 1] += 1);
    (1..starts.len()).for_each(|step| starts[step] += starts[step - 1]);
    Graph { edges, starts, timings }
}

/// An address from a register could be any, but a call stays within its tiles.
fn narrow(footprint: &mut Footprint, call: &Call, tiles: &Tiles, core: usize, draft: &Program) {
    let is_everything = |access: &Access| match access.region.memory {
        Memory::OnChip { space, .. } => {
            access.region.run == u64::from(draft.generation().geometry().partition_bytes(space))
        }
        Memory::Hbm(_) => false,
    };
    for accesses in footprint.transfer.iter_mut().map(|it| &mut it.accesses).chain([&mut footprint.accesses]) {
        let Some(mut access) = accesses.iter().copied().find(is_everything) else { continue };
        accesses.retain(|access| !is_everything(access));
        call.op.clone().each_view(|view, role| {
            let (tile, usage) = (&tiles[view.storage], if role.writes() { Use::Update } else { Use::Read });
            if let Some((space, address)) = tile.space().zip(tile.address) {
                let memory = Memory::OnChip { core, space };
                (access.usage, access.region) =
                    (usage, Region::contiguous(memory, u128::MAX, address.into(), tile.bytes()));
                accesses.push(access);
            }
        });
    }
}

fn ordering(edges: &mut Vec<Edge>) -> impl FnMut(u32, u32) {
    |from, to| edges.push(Edge { to, from, need: Need::Order })
}

struct Finder<'c> {
    steps: &'c [Step],
    core: usize,
    draft: &'c Program,
    edges: Vec<Edge>,
    memories: HashMap<Memory, History>,
    marks: History,
    /// By engine and number.
    registers: Vec<Carrier>,
    states: HashMap<(Engine, Discriminant<State>), Carrier>,
    bundle: u32,
}

impl Finder<'_> {
    fn memory(&mut self, step: u32, footprint: &Footprint) {
        let moved = footprint.transfer.iter().flat_map(|transfer| &transfer.accesses);
        // A queue keeps its own writes in order, so only an engine can read too early what it updates.
        let read = footprint
            .accesses
            .iter()
            .filter(|it| it.usage != Use::Write)
            .chain(moved.clone().filter(|it| it.usage == Use::Read));
        read.for_each(|Access { region, .. }| self.touch(step, region, false));
        let written = footprint.accesses.iter().chain(moved).filter(|it| it.usage != Use::Read);
        written.for_each(|Access { region, .. }| self.touch(step, region, true));
    }

    fn guard(&mut self, step: u32, guard: &Guard, variables: &Variables) {
        let region = match guard.memory {
            Guarded::Sbuf(ref bytes, partitions) => {
                let memory = Memory::OnChip { core: self.core, space: Space::Sbuf };
                Some(Region::contiguous(memory, partitions, bytes.start as u64, (bytes.end - bytes.start) as u64))
            }
            Guarded::Tensor(storage) => {
                let (owner, name) = variables.owner(self.core, storage);
                self.draft.variable(owner, name)
            }
        };
        region.iter().for_each(|region| self.touch(step, region, guard.writes));
    }

    fn touch(&mut self, to: u32, region: &Region, writes: bool) {
        let can_change = match region.memory {
            Memory::OnChip { core, .. } => core == self.core,
            Memory::Hbm(buffer) => {
                !matches!(self.draft.buffers()[buffer].contents, Contents::Input(_) | Contents::Constant(_))
            }
        };
        if !can_change || region.run == 0 {
            return;
        }
        let (history, steps, edges) = (self.memories.entry(region.memory).or_default(), self.steps, &mut self.edges);
        let mut follow = |from: u32, hazard| {
            let edge = Edge { to, from, need: need(&steps[from as usize], &steps[to as usize], hazard) };
            if edges.last() != Some(&edge) {
                edges.push(edge);
            }
        };
        let mut visit = |bytes| match writes {
            false => history.read(to, bytes, region.partitions, |from| follow(from, Hazard::ReadAfterWrite)),
            true => history.write(to, bytes, region.partitions, |from, wrote| {
                follow(from, if wrote { Hazard::WriteAfterWrite } else { Hazard::WriteAfterRead })
            }),
        };
        let walk = Walk::new(
            region.start as i64,
            region.run,
            region.axes.map(|axis| Loop { step: axis.step, count: axis.count }),
        );
        match walk.run().1.iter().map(|it| it.count).product::<u64>() {
            2..=MOST_RUNS => walk.each_run(&mut visit),
            _ => visit(walk.extent()),
        }
    }

    fn hidden(&mut self, step: u32, footprint: &Footprint) {
        let (engine, bundle, mut order) = (self.steps[step as usize].engine, self.bundle, ordering(&mut self.edges));
        let registers = &mut self.registers[engine as usize * REGISTERS..][..REGISTERS];
        let numbers = |mut mask: u64| {
            std::iter::from_fn(move || (mask != 0).then(|| (mask.trailing_zeros() as usize, mask &= mask - 1).0))
        };
        numbers(footprint.registers_read).for_each(|number| registers[number].read(bundle, &mut order));
        numbers(footprint.registers_written).for_each(|number| registers[number].write(bundle, &mut order));
        for access in &footprint.state {
            match access.state {
                State::Marks { quadrants, start, end } => {
                    self.marks.write(step, start.into()..end.into(), quadrants.into(), |from, _| order(from, step))
                }
                // Any order of the draws is as random as another.
                State::RoundingGenerator | State::PsumGenerators => {}
                state => {
                    let carrier = self.states.entry((engine, discriminant(&state))).or_default();
                    if access.usage != Use::Write {
                        carrier.read(bundle, &mut order);
                    }
                    if access.usage != Use::Read {
                        carrier.write(bundle, &mut order);
                    }
                }
            }
        }
    }
}

fn need(from: &Step, to: &Step, hazard: Hazard) -> Need {
    let is_barrier = |step: &Step| matches!(step.op, Op::CoreBarrier(_));
    match (from.agent == to.agent, to.agent, hazard) {
        // The other core is not behind this engine's pipeline.
        _ if is_barrier(to) && !is_barrier(from) => Need::Completion,
        (true, _, Hazard::WriteAfterWrite) | (true, Agent::Engine(Engine::Pe | Engine::Sp), _) => Need::Order,
        (true, Agent::Engine(_), Hazard::WriteAfterRead) => Need::Order,
        // A sequencer's load does not go down the pipeline at all.
        (true, Agent::Engine(_), _) if !matches!(to.op, Op::TensorLoad(_)) => Need::OwnResult,
        _ => Need::Completion,
    }
}

/// Adds the edges that the kernel asks for with `no_reorder` and `depends_on`.
fn asked_for(code: &Code, source: &Core, edges: &mut Vec<Edge>) {
    if source.no_reorder.is_empty() && source.edges.is_empty() {
        return;
    }
    let mut by_origin = std::collections::BTreeMap::<u32, Vec<u32>>::new();
    for step in code.regions.iter().cloned().flatten().filter(|&step| !code.steps[step].is_extension()) {
        by_origin.entry(source.calls[code.steps[step].call as usize].origin).or_default().push(step as u32);
    }
    for &(start, end) in source.no_reorder.iter().filter(|(start, end)| start < end) {
        let mut steps = Vec::from_iter(by_origin.range(start..end).flat_map(|(_, steps)| steps).copied());
        steps.sort_unstable();
        let mut last = [None; 5];
        for to in steps {
            edges.extend(last[code.steps[to as usize].engine as usize].replace(to).map(|from| Edge {
                to,
                from,
                need: Need::Order,
            }));
        }
    }
    let steps = |origin| by_origin.get(origin).into_iter().flatten().copied();
    for (first, second) in &source.edges {
        edges.extend(
            steps(first).flat_map(|from| steps(second).map(move |to| Edge { to, from, need: Need::Completion })),
        );
    }
}
