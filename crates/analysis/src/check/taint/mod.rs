//! Follows unwritten memory through a run, from the footprints alone. A byte is *tainted* if it may depend on such
//! memory. That can be so of a byte that does not, but never the other way round. So a run whose outputs are free of
//! taint needs no further runs with garbage.

mod bytes;
mod flow;
mod masks;
#[cfg(test)]
mod tests;

use hadal_isa::Op;
use hadal_machine::observe::{Access, Agent, Meeting, Memory, Observer, Region, Space, State, Step, Use, View};
use hadal_machine::{Engine, Program, Site};

use self::bytes::{ByteSet, Stretch, append, ones};
pub(super) use self::flow::Flow;
use super::marks::{is_psum, lanes_of};
use super::operands::{compared, elements, result_lanes, results, scratch, sources};
use super::shadow::{memory_count, memory_slot, starts_filled};
use super::span::{Span, runs};

/// What a core holds outside its memories.
struct Core {
    /// By engine, the tainted lanes of its accumulator.
    accumulators: [u128; 5],
    /// By quadrant of rows, the tainted columns of the array.
    weights: [u128; 4],
    /// The bytes of PSUM whose marks are known to be clear, so that the next product replaces them.
    unmarked: ByteSet,
    /// By engine, whether taint has gone where it is not followed. All that the engine then does is tainted.
    is_lost: [bool; 5],
}

pub(super) struct Taint<'p> {
    program: &'p Program,
    /// `None` for a memory that is still as it started.
    memories: Vec<Option<ByteSet>>,
    cores: Vec<Core>,
    /// An instruction that compares has read something tainted.
    is_compared: bool,
    /// Something tainted has been taken as an integer. Those have no NaN, which would survive any arithmetic.
    pub has_integers: bool,
    /// A collective has read something tainted, and so other ranks may have it.
    pub is_sent: bool,
    /// What collectives write counts as tainted.
    distrusts_peers: bool,
    /// The present step is a collective.
    is_meeting: bool,
}

fn whole(region: &Region, lanes: u128) -> Option<Stretch> {
    (lanes != 0).then(|| Stretch { along: 0..region.bytes(), lanes })
}

/// A stretch of one operand's walk, as the elements at the same part of another's.
fn scaled(Stretch { along, lanes }: Stretch, from: &Region, to: &Region) -> Stretch {
    let (bytes, count) = (from.bytes(), elements(to));
    let [first, last] = [along.start / from.run * from.run, along.end.next_multiple_of(from.run)];
    Stretch { along: first * count / bytes * to.run..(last * count).div_ceil(bytes) * to.run, lanes }
}

impl<'p> Taint<'p> {
    pub fn new(program: &'p Program, distrusts_peers: bool) -> Self {
        let core = |core| {
            let memory = Memory::OnChip { core, space: Space::Psum };
            let unmarked = ByteSet::new(memory, memory_slot(program, memory).1, false);
            Core { accumulators: [u128::MAX; 5], weights: [0; 4], unmarked, is_lost: [false; 5] }
        };
        let memories = (0..memory_count(program)).map(|_| None).collect();
        let (cores, [is_compared, has_integers, is_sent, is_meeting]) =
            ((0..program.cores()).map(core).collect(), [false; 4]);
        Self { program, memories, cores, is_compared, has_integers, is_sent, distrusts_peers, is_meeting }
    }

    /// Whether it is certain that no output, no other rank and nothing that steers the program depends on unwritten memory.
    pub fn is_contained(&mut self) -> bool {
        let outputs = self.program.buffers()[..self.program.outputs().len()].iter().enumerate();
        let mut outputs = outputs.map(|(it, buffer)| Region::contiguous(Memory::Hbm(it), 1, 0, buffer.size));
        !self.is_sent && !self.is_lost() && !outputs.any(|region| self.meets(&region))
    }

    /// Whether a comparison, or a clamp of integers, may have read something tainted, in this rank or in one that it has sent to.
    pub fn may_be_compared(&self) -> bool {
        self.is_compared || self.has_integers || self.is_sent || self.is_lost()
    }

    fn is_lost(&self) -> bool {
        self.cores.iter().any(|core| core.is_lost.contains(&true))
    }

    /// Whether a step that is about to happen reads anything tainted from memory, or its engine may hold such a thing.
    pub fn is_read_by(&mut self, step: &Step) -> bool {
        self.cores[step.site.core].is_lost[step.site.engine as usize] || sources(step).any(|it| self.meets(&it.region))
    }

    fn set(&mut self, memory: Memory) -> &mut ByteSet {
        let (slot, size) = memory_slot(self.program, memory);
        self.memories[slot].get_or_insert_with(|| ByteSet::new(memory, size, !starts_filled(self.program, memory)))
    }

    /// Most of what a program reads is inputs and constants, which need no set.
    fn is_pristine(&self, memory: Memory) -> bool {
        self.memories[memory_slot(self.program, memory).0].is_none() && starts_filled(self.program, memory)
    }

    fn meets(&mut self, region: &Region) -> bool {
        !self.is_pristine(region.memory) && self.set(region.memory).meets(region)
    }

    /// Gives a result these tainted stretches, in bytes.
    fn write(&mut self, Access { region, usage, .. }: &Access, stretches: Vec<Stretch>) {
        if *usage == Use::Write && !self.is_pristine(region.memory) {
            self.set(region.memory).remove(region);
        }
        if !stretches.is_empty() {
            self.set(region.memory).insert(region, stretches);
        }
    }

    fn transfer(&mut self, step: &Step) {
        let is_lost = self.cores[step.site.core].is_lost[step.site.engine as usize];
        if step.keeps_order && !is_lost {
            return step.accesses.as_chunks().0.iter().for_each(|[from, to]| self.copy(&from.region, to));
        }
        for descriptor in step.accesses.chunk_by(|one, next| one.usage == Use::Read || next.usage != Use::Read) {
            let (from, to) = descriptor.split_at(descriptor.partition_point(|it| it.usage == Use::Read));
            let is_tainted = is_lost || from.iter().any(|it| self.meets(&it.region));
            let converts = |from: &Access| from.format.is_integer() && to.iter().any(|to| to.format != from.format);
            self.has_integers |= is_tainted && from.iter().any(converts);
            to.iter().for_each(|to| self.write(to, Vec::from_iter(whole(&to.region, if is_tainted { !0 } else { 0 }))));
        }
    }

    fn collective(&mut self, step: &Step) {
        self.is_sent |= self.is_read_by(step);
        let lanes = if self.distrusts_peers { !0 } else { 0 };
        results(step).for_each(|result| self.write(result, Vec::from_iter(whole(&result.region, lanes))));
        scratch(self.program, step).into_iter().for_each(|it| self.write(it, Vec::from_iter(whole(&it.region, !0))));
    }

    /// One descriptor, whose sides may cut the same stream into partitions of other lengths.
    fn copy(&mut self, from: &Region, to: &Access) {
        if !self.meets(from) {
            return self.write(to, Vec::new());
        }
        let (read, length) = (self.set(from.memory).stretches(from), to.region.bytes());
        let [from_lanes, to_lanes] = [from, &to.region].map(|it| it.partitions >> it.partitions.trailing_zeros());
        if from_lanes == to_lanes {
            return self.write(to, read);
        }
        let (to_lanes, mut written) = (Vec::from_iter(ones(to_lanes).flatten()), Vec::new());
        for (lane, first) in ones(from_lanes).flatten().zip((0..).map(|count| count * from.bytes())) {
            for Stretch { along, .. } in read.iter().filter(|it| it.lanes >> lane & 1 != 0) {
                let (start, end) = (first + along.start, first + along.end);
                for turn in start / length..end.div_ceil(length) {
                    let along = start.saturating_sub(turn * length)..(end - turn * length).min(length);
                    append(&mut written, Stretch { along, lanes: 1 << to_lanes[turn as usize] });
                }
            }
        }
        // Partitions mostly have the same stretches, and are then written together.
        if to_lanes.len() > 1 {
            written.sort_by_key(|it| (it.along.start, it.along.end));
            written.dedup_by(|next, last| {
                last.lanes |= if next.along == last.along { next.lanes } else { 0 };
                next.along == last.along
            });
        }
        self.write(to, written);
    }

    /// How a step's tainted sources reach its results. Where that is not known, its engine is lost.
    fn flow(&mut self, step: &Step, view: &View) -> Flow {
        let op = self.program.instruction(step.site).map(|it| it.op);
        self.is_compared |= op.is_some_and(|op| compared(&op) != 0);
        self.has_integers |= !matches!(op, Some(Op::Copy(_)))
            && sources(step).any(|it| it.format.is_integer() && self.meets(&it.region));
        let flow = Flow::of(step, view);
        let is_lost = &mut self.cores[step.site.core].is_lost[step.site.engine as usize];
        *is_lost |= flow.is_none();
        flow.filter(|_| !*is_lost).unwrap_or(Flow::Anywhere)
    }

    fn instruction(&mut self, step: &Step, view: &View) {
        let (core, engine) = (step.site.core, step.site.engine as usize);
        let lanes = result_lanes(step);
        let accumulator = step.state.iter().find(|it| it.state == State::Accumulator).map(|it| it.usage);
        let held = match accumulator {
            Some(Use::Read | Use::Update) => self.cores[core].accumulators[engine] & lanes,
            _ => 0,
        };
        let flow = (held != 0 || self.is_read_by(step)).then(|| self.flow(step, view));
        let mut read = Vec::new();
        for Access { region, .. } in sources(step).filter(|_| flow.is_some_and(|it| it != Flow::Anywhere)) {
            read.extend(self.set(region.memory).stretches(region).into_iter().map(|it| (it, region)));
        }
        let read_lanes =
            if flow == Some(Flow::Anywhere) { !0 } else { read.iter().fold(0, |all, it| all | it.0.lanes) };
        if accumulator.is_some_and(|usage| usage != Use::Read) {
            let own = &mut self.cores[core].accumulators[engine];
            *own = *own & !lanes | held | read_lanes & lanes;
        }
        let weights = if step.site.engine == Engine::Pe { self.array(step, flow, &read) } else { 0 };

        for result @ Access { region, .. } in results(step) {
            let mut stretches =
                Vec::from_iter(whole(region, (weights & region.partitions) >> region.partitions.trailing_zeros()));
            let along = read.iter().map(|(stretch, from)| scaled(stretch.clone(), from, region));
            match flow {
                None => {}
                Some(Flow::Along) => stretches.extend(along),
                Some(Flow::AcrossLanes) => along.for_each(|it| append(&mut stretches, Stretch { lanes: !0, ..it })),
                Some(Flow::InLane | Flow::Columns | Flow::Anywhere) => {
                    stretches.extend(whole(region, read_lanes | held))
                }
            }
            self.write(result, stretches);
        }
    }

    /// Follows what a step of PE does to the weights and to PSUM's marks. Returns the tainted columns that it uses.
    fn array(&mut self, step: &Step, flow: Option<Flow>, read: &[(Stretch, &Region)]) -> u128 {
        let (core, mut used) = (step.site.core, 0);
        for access in step.state {
            match access.state {
                State::Weights { rows, columns } => {
                    let tile = lanes_of(columns);
                    let loaded = match flow {
                        Some(Flow::Columns) => read.iter().fold(0, |all, (Stretch { along, .. }, from)| {
                            let (first, end) = (along.start / from.run, along.end.div_ceil(from.run));
                            all | u128::MAX >> (128 - (end - first)) << (elements(from) - end) << tile.trailing_zeros()
                        }),
                        Some(_) => tile,
                        None => 0,
                    };
                    for (_, held) in (0..).zip(&mut self.cores[core].weights).filter(|(it, _)| rows >> it & 1 != 0) {
                        match access.usage {
                            Use::Write => *held = *held & !tile | loaded,
                            _ => used |= *held,
                        }
                    }
                }
                State::Marks { quadrants, start, end } if access.usage == Use::Write => {
                    // A group that opens by storing clears its marks, and one that opens by adding sets them.
                    let stores = results(step).all(|it| it.usage == Use::Write) && !self.adds_onto(step);
                    self.cores[core].unmarked.put(start.into()..end.into(), lanes_of(quadrants), stores);
                }
                _ => {}
            }
        }
        results(step).filter(|it| is_psum(it.region.memory)).for_each(|it| self.mark(core, &it.region));
        used
    }

    /// A transpose overwrites its results even so.
    fn adds_onto(&self, step: &Step) -> bool {
        matches!(self.program.instruction(step.site).map(|it| it.op), Some(Op::Matmul(op)) if op.onto)
    }

    /// A product replaces the bytes that are not marked, and marks their words.
    fn mark(&mut self, core: usize, region: &Region) {
        if !self.cores[core].unmarked.meets(region) {
            return;
        }
        let mut replaced = Vec::new();
        for run in runs(*region) {
            self.cores[core].unmarked.visit(run, region.partitions, |bytes, partitions| {
                replaced.push(Span { memory: region.memory, partitions, bytes });
            });
        }
        for Span { memory, partitions, bytes } in replaced {
            self.cores[core].unmarked.put(bytes.start / 4 * 4..bytes.end.next_multiple_of(4), partitions, false);
            self.set(memory).put(bytes, partitions, false);
        }
    }
}

impl Observer for Taint<'_> {
    fn met(&mut self, _: Site, _: usize, _: &Meeting) {
        self.is_meeting = true;
    }

    fn after(&mut self, step: &Step, view: &View) {
        match step.agent {
            Agent::Queue(_) if std::mem::take(&mut self.is_meeting) => self.collective(step),
            Agent::Queue(_) => self.transfer(step),
            Agent::Engine(_) if step.accesses.is_empty() => {}
            Agent::Engine(_) => self.instruction(step, view),
        }
    }
}
