//! The flow of data through a run: which tasks made what each task reads. Semaphores cannot tell that, since they
//! also guard buffers and count many tasks at once.

use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::mem::{Discriminant, discriminant};
use std::ops::Range;

use hadal_machine::Format;
use hadal_machine::observe::{Access, Agent, Memory, Region, Space, State, Step, Use};

use super::model::{Witness, Work};

/// A read of more pieces than this joins them, so that no piece is visited often.
const MOST_PIECES: usize = 16;

/// A task that has made what another reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Producer {
    pub task: u32,
    pub gives: Gift,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Gift {
    /// A tile of the very size that is read.
    Tile,
    /// More than is read, or less, or something in HBM.
    Part,
    /// An engine's state, such as weights or activation tables.
    State,
}

/// The bytes of a partition that a task writes.
#[derive(Clone)]
pub(super) struct Written {
    pub core: usize,
    pub space: Space,
    pub partition: u32,
    pub bytes: Range<u32>,
    /// It adds to what was there.
    pub updates: bool,
}

#[derive(Clone, Default)]
pub(super) struct Facts {
    producers: Range<u32>,
    pub written: Option<Written>,
    /// The buffers of HBM that it reads and writes.
    pub from: Option<u32>,
    pub to: Option<u32>,
    /// The shortest run of bytes on its side in HBM.
    pub hbm_run: u64,
    /// The bytes of HBM that lie between the first and the last of each descriptor.
    pub hbm_extent: u64,
    /// Equal for transfers that touch the same bytes of HBM.
    pub place: u64,
    /// It has operands in memory, and all are fp32.
    pub is_fp32: bool,
}

#[derive(Clone, Copy)]
struct Writer {
    task: u32,
    core: u32,
    agent: Agent,
    bytes: u64,
}

/// A range of bytes, and the latest task of each agent whose writes may still be in it.
#[derive(Clone, Default)]
struct Piece {
    end: u64,
    partitions: u128,
    writers: Vec<Writer>,
}

impl Piece {
    fn admit(&mut self, writer: Writer) {
        match self.writers.iter_mut().find(|it| (it.core, it.agent) == (writer.core, writer.agent)) {
            Some(rival) if rival.task < writer.task => *rival = writer,
            Some(_) => {}
            None => self.writers.push(writer),
        }
    }
}

/// One memory, as pieces by their first byte.
#[derive(Default)]
struct Pieces(BTreeMap<u64, Piece>);

impl Pieces {
    fn within(&self, bytes: &Range<u64>) -> impl Iterator<Item = (&u64, &Piece)> {
        self.0.range(..bytes.end).rev().take_while(|(_, piece)| piece.end > bytes.start)
    }

    fn cut(&mut self, at: u64) {
        if let Some((_, piece)) = self.0.range_mut(..at).next_back().filter(|(_, piece)| piece.end > at) {
            let rest = piece.clone();
            piece.end = at;
            self.0.insert(at, rest);
        }
    }

    /// Makes one piece of a range.
    fn join(&mut self, bytes: &Range<u64>) -> &mut Piece {
        if self.0.get(&bytes.start).is_none_or(|piece| piece.end != bytes.end) {
            self.cut(bytes.start);
            self.cut(bytes.end);
            let mut joined = Piece { end: bytes.end, ..Piece::default() };
            for (_, piece) in self.0.extract_if(bytes.clone(), |_, _| true) {
                joined.partitions |= piece.partitions;
                piece.writers.into_iter().for_each(|writer| joined.admit(writer));
            }
            self.0.insert(bytes.start, joined);
        }
        self.0.entry(bytes.start).or_default()
    }
}

#[derive(Default)]
pub(super) struct Flow {
    /// By task.
    facts: Vec<Facts>,
    producers: Vec<Producer>,
    memories: BTreeMap<Memory, Pieces>,
    states: HashMap<(usize, Agent, Discriminant<State>), u32>,
}

fn extent(region: &Region) -> Range<u64> {
    let extent = region.extent();
    extent.start as u64..extent.end as u64
}

/// The bytes that a region takes in one piece, whichever way its loops divide them.
fn run(region: &Region) -> u64 {
    let loops = region.axes.iter().filter(|axis| axis.count > 1);
    let mut run = region.run;
    for axis in loops {
        if axis.step != run as i64 {
            break;
        }
        run *= axis.count;
    }
    run
}

impl Flow {
    /// Makes room for the last tasks, which may have touched nothing.
    pub fn finish(&mut self, tasks: usize) {
        self.facts.resize(tasks, Facts::default());
        self.memories.clear();
    }

    pub fn facts(&self, task: u32) -> &Facts {
        &self.facts[task as usize]
    }

    /// Where writes leave gaps or take a few partitions each, the latest of an agent stands for its earlier ones.
    pub fn producers(&self, task: u32) -> &[Producer] {
        let own = &self.facts(task).producers;
        &self.producers[own.start as usize..own.end as usize]
    }

    /// Those of them that have made its operands in memory.
    pub fn sources(&self, task: u32) -> impl Iterator<Item = u32> + Clone {
        self.producers(task).iter().filter(|it| it.gives != Gift::State).map(|it| it.task)
    }

    fn read(&mut self, region: &Region) {
        let (pieces, bytes) = (self.memories.entry(region.memory).or_default(), extent(region));
        if pieces.within(&bytes).nth(MOST_PIECES).is_some() {
            pieces.join(&bytes);
        }
        let is_on_chip = matches!(region.memory, Memory::OnChip { .. });
        let pieces = pieces.within(&bytes).filter(|(_, piece)| piece.partitions & region.partitions != 0);
        self.producers.extend(pieces.flat_map(|(_, piece)| &piece.writers).map(|writer| Producer {
            task: writer.task,
            gives: if is_on_chip && writer.bytes == region.bytes() { Gift::Tile } else { Gift::Part },
        }));
    }

    fn write(&mut self, task: u32, step: &Step, region: &Region) {
        let (bytes, core) = (extent(region), step.site.core as u32);
        let piece = self.memories.entry(region.memory).or_default().join(&bytes);
        if region.bytes() >= bytes.end - bytes.start && piece.partitions & !region.partitions == 0 {
            piece.writers.clear();
            piece.partitions = 0;
        }
        piece.partitions |= region.partitions;
        piece.admit(Writer { task, core, agent: step.agent, bytes: region.bytes() });
    }

    fn use_state(&mut self, task: u32, step: &Step) {
        // PSUM's marks go with its data.
        for access in step.state.iter().filter(|it| !matches!(it.state, State::Marks { .. })) {
            let key = (step.site.core, step.agent, discriminant(&access.state));
            let writer = match access.usage {
                Use::Read => self.states.get(&key).copied(),
                usage => self.states.insert(key, task).filter(|&it| usage != Use::Write && it != task),
            };
            self.producers.extend(writer.map(|task| Producer { task, gives: Gift::State }));
        }
    }
}

impl Witness for Flow {
    fn see(&mut self, task: u32, _: &Work, step: &Step) {
        let (first, mut place) = (self.producers.len(), DefaultHasher::new());
        let accesses = || step.accesses.iter().filter(|it| it.region.bytes() > 0);
        let is_fp32 = accesses().next().is_some() && accesses().all(|it| it.format == Format::F32);
        let mut facts = Facts { hbm_run: u64::MAX, is_fp32, ..Facts::default() };
        accesses().filter(|it| it.usage != Use::Write).for_each(|it| self.read(&it.region));
        self.use_state(task, step);
        let mut own = self.producers.split_off(first);
        own.sort_unstable_by_key(|it| (it.task, it.gives as u8));
        own.dedup_by_key(|it| it.task);
        self.producers.extend(own.into_iter().filter(|it| it.task != task));
        facts.producers = first as u32..self.producers.len() as u32;

        for &Access { usage, ref region, .. } in accesses() {
            match region.memory {
                Memory::Hbm(buffer) => {
                    *(if usage == Use::Read { &mut facts.from } else { &mut facts.to }) = Some(buffer as u32);
                    facts.hbm_run = facts.hbm_run.min(run(region));
                    facts.hbm_extent += extent(region).end - extent(region).start;
                    region.hash(&mut place);
                }
                Memory::OnChip { core, space } if usage != Use::Read => {
                    let (own, partition) = (extent(region), region.partitions.trailing_zeros());
                    let (bytes, updates) = (own.start as u32..own.end as u32, usage == Use::Update);
                    let all = facts.written.get_or_insert(Written { core, space, partition, bytes, updates });
                    // A transfer's descriptors fill one tile between them.
                    if matches!(step.agent, Agent::Queue(_)) {
                        all.bytes = all.bytes.start.min(own.start as u32)..all.bytes.end.max(own.end as u32);
                    }
                }
                Memory::OnChip { .. } => {}
            }
            if usage != Use::Read {
                self.write(task, step, region);
            }
        }
        facts.place = place.finish();
        if self.facts.len() <= task as usize {
            self.facts.resize(task as usize + 1, Facts::default());
        }
        self.facts[task as usize] = facts;
    }
}
