//! Shadow memory: who last wrote each byte, and who has read it since. Bytes with the same past share one cell.

use std::ops::Range;

use hadal_machine::Program;
use hadal_machine::observe::{Contents, Memory, Region, Space};

use super::radix::RadixMap;
use super::span::{Span, runs};

/// How many of the cells that an access has just made are tried for its next bytes.
const RECENT: usize = 4;

/// Who made an access, and when.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Stamp {
    /// The position of its step in the trace.
    pub event: u32,
    /// Its position among the instructions that its engine has executed.
    pub turn: u32,
    pub agent: u32,
    pub writes: bool,
}

impl Stamp {
    /// A step's reads complete before its writes.
    pub fn time(self) -> u32 {
        2 * self.event + 1 + u32::from(self.writes)
    }
}

/// The past of one offset, in all partitions. Cell 0 is that of untouched bytes.
#[derive(Default)]
struct Cell {
    /// Each with its partitions.
    stamps: Vec<(u128, Stamp)>,
    /// The partitions that anything has touched, and those that anything has written.
    touched: u128,
    written: u128,
    /// The latest access that has met it, and its place in that access's list.
    met: (u64, u32),
}

/// Is told what an access finds.
pub(super) trait Visitor {
    /// An earlier access that must be ordered before this one.
    fn conflict(&mut self, earlier: Stamp, at: Span);
    /// Bytes that have no contents yet, and the partitions among those in which nothing has even read them.
    fn unwritten(&mut self, at: Span, untouched: u128);
}

impl Visitor for () {
    fn conflict(&mut self, _: Stamp, _: Span) {}
    fn unwritten(&mut self, _: Span, _: u128) {}
}

pub(super) struct ShadowMemory<'p> {
    program: &'p Program,
    /// By memory, the cell of each byte.
    maps: Vec<Option<RadixMap>>,
    /// The reads of buffers that nothing has written so far. Most never are, and then need no map.
    deferred: Vec<Option<Vec<(Region, Stamp)>>>,
    pub deferred_reads: usize,
    cells: Vec<Cell>,
    free: Vec<u32>,
    /// The number of cells at which to look for unused ones.
    sweep_at: usize,
    accesses: u64,
    /// The cells that the present access has met, what each becomes, and where it was.
    met: Vec<(u32, u32, Range<u64>)>,
    draft: Vec<(u128, Stamp)>,
}

/// Whether a memory has contents before the program writes it.
pub(super) fn starts_filled(program: &Program, memory: Memory) -> bool {
    let Memory::Hbm(buffer) = memory else { return false };
    !matches!(program.buffers()[buffer].contents, Contents::Scratch | Contents::Output { input: None, .. })
}

impl<'p> ShadowMemory<'p> {
    pub fn new(program: &'p Program) -> Self {
        let buffers = program.buffers().len();
        Self {
            program,
            maps: (0..memory_count(program)).map(|_| None).collect(),
            deferred: (0..buffers).map(|buffer| starts_filled(program, Memory::Hbm(buffer)).then(Vec::new)).collect(),
            deferred_reads: 0,
            cells: vec![Cell::default()],
            free: Vec::new(),
            sweep_at: 0,
            accesses: 0,
            met: Vec::new(),
            draft: Vec::new(),
        }
    }

    pub fn record(&mut self, region: Region, stamp: Stamp, visitor: &mut impl Visitor) {
        let (memory, lanes) = (region.memory, region.partitions);
        if let Memory::Hbm(buffer) = memory {
            if let Some(reads) = self.deferred[buffer].as_mut().filter(|_| !stamp.writes) {
                self.deferred_reads += 1;
                return reads.push((region, stamp));
            }
            let reads = self.deferred[buffer].take().unwrap_or_default();
            self.deferred_reads -= reads.len();
            reads.into_iter().for_each(|(region, stamp)| self.record(region, stamp, &mut ()));
        }
        self.sweep();
        self.accesses += 1;
        let Self { program, maps, cells, free, accesses, met, draft, .. } = self;
        let is_filled = starts_filled(program, memory);
        let mut change = |old: u32, bytes: Range<u64>| {
            let Cell { touched, written, met: (access, place), .. } = cells[old as usize];
            if lanes & !written != 0 && !is_filled {
                visitor
                    .unwritten(Span { memory, partitions: lanes & !written, bytes: bytes.clone() }, lanes & !touched);
            }
            if access == *accesses {
                let Some((_, new, extent)) = met.get_mut(place as usize) else { return old };
                *extent = extent.start.min(bytes.start)..extent.end.max(bytes.end);
                return *new;
            }
            let left = |&(mask, earlier): &(u128, Stamp)| {
                let is_superseded = stamp.writes || !earlier.writes && earlier.agent == stamp.agent;
                (if is_superseded { mask & !lanes } else { mask }, earlier)
            };
            draft.clear();
            draft.extend(cells[old as usize].stamps.iter().map(left).filter(|(mask, _)| *mask != 0));
            draft.push((lanes, stamp));
            // Pasts that have become the same must share a cell again, or memory would only ever splinter.
            let mut recent = met.iter().rev().take(RECENT).map(|&(_, new, _)| new);
            let new = recent.find(|&new| cells[new as usize].stamps == *draft).unwrap_or_else(|| {
                let new = free.pop().unwrap_or(cells.len() as u32);
                cells.resize_with(cells.len().max(new as usize + 1), Cell::default);
                let cell = &mut cells[new as usize];
                cell.stamps.clone_from(draft);
                (cell.touched, cell.written) = (touched | lanes, if stamp.writes { written | lanes } else { written });
                // An access that comes to the same bytes again leaves them as they are.
                cell.met = (*accesses, u32::MAX);
                new
            });
            cells[old as usize].met = (*accesses, met.len() as u32);
            met.push((old, new, bytes));
            new
        };
        let map = map_of(maps, program, memory);
        runs(region).for_each(|run| map.update(&run, &mut change));
        for (old, _, bytes) in met.drain(..) {
            for &(mask, earlier) in &cells[old as usize].stamps {
                if mask & lanes != 0 && earlier.event != stamp.event && (earlier.writes || stamp.writes) {
                    visitor.conflict(earlier, Span { memory, partitions: mask & lanes, bytes: bytes.clone() });
                }
            }
        }
    }

    /// Goes through a span in rising order, and says of each part whether anything has written it.
    pub fn visit(&mut self, span: &Span, mut visit: impl FnMut(Range<u64>, bool)) {
        if !span.bytes.is_empty() {
            map_of(&mut self.maps, self.program, span.memory).update(&span.bytes, &mut |cell, bytes| {
                visit(bytes, self.cells[cell as usize].written & span.partitions != 0);
                cell
            });
        }
    }

    /// Frees the cells that no byte has, seldom enough that the time is in proportion to the cells made.
    fn sweep(&mut self) {
        if !self.free.is_empty() || self.cells.len() < self.sweep_at {
            return;
        }
        let mut is_used = vec![false; self.cells.len()];
        self.maps.iter().flatten().flat_map(RadixMap::values).for_each(|cell| is_used[cell as usize] = true);
        self.free.extend((1..self.cells.len() as u32).filter(|&cell| !is_used[cell as usize]));
        let slots: usize = self.maps.iter().flatten().map(RadixMap::slots).sum();
        self.sweep_at = 2 * (self.cells.len() - self.free.len()) + slots / 128 + 4096;
    }
}

pub(super) fn memory_count(program: &Program) -> usize {
    program.buffers().len() + 2 * program.cores()
}

/// A memory's position among them all, and its size. The buffers come first, and then each core's SBUF and PSUM.
pub(super) fn memory_slot(program: &Program, memory: Memory) -> (usize, u64) {
    match memory {
        Memory::Hbm(buffer) => (buffer, program.buffers()[buffer].size),
        Memory::OnChip { core, space } => (
            program.buffers().len() + 2 * core + usize::from(space == Space::Psum),
            program.generation().geometry().partition_bytes(space).into(),
        ),
    }
}

fn map_of<'m>(maps: &'m mut [Option<RadixMap>], program: &Program, memory: Memory) -> &'m mut RadixMap {
    let (position, size) = memory_slot(program, memory);
    maps[position].get_or_insert_with(|| RadixMap::new(size))
}
