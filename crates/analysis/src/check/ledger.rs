//! Who last wrote each byte, and who has read it since. Bytes with the same story share one record of it.

use std::collections::HashMap;
use std::ops::Range;

use hadal_machine::Program;
use hadal_machine::observe::{Contents, Memory, Region};

use super::finding::Stretch;
use super::shadow::{Shadow, runs};

/// How many of the records that an access has just made are tried for its next bytes.
const RECENT: usize = 4;

/// An access, as the ledger remembers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Touch {
    /// The position of its step in the history.
    pub event: u32,
    /// Its position among the instructions that its engine has executed.
    pub turn: u32,
    pub agent: u32,
    pub writes: bool,
}

/// The story of a byte's offset, in all partitions. Record 0 is the empty one.
#[derive(Default)]
struct Record {
    touches: Box<[(u128, Touch)]>,
    /// The partitions that anything has touched.
    seen: u128,
    /// The latest access that has met it, and its place in that access's list.
    met: (u64, u32),
}

/// What an access finds.
pub(super) trait Witness {
    /// An earlier access that must be ordered before this one.
    fn conflict(&mut self, earlier: Touch, at: Stretch);
    /// Bytes that nothing has touched, and that had no contents at the start.
    fn untouched(&mut self, partitions: u128, bytes: Range<u64>);
}

pub(super) struct Ledger<'p> {
    program: &'p Program,
    shadows: HashMap<Memory, Shadow>,
    /// The reads of buffers that nothing has written so far. Most never are, and then need no shadow.
    deferred: Vec<Option<Vec<(Region, Touch)>>>,
    records: Vec<Record>,
    free: Vec<u32>,
    /// The number of records at which to look for unused ones.
    sweep_at: usize,
    accesses: u64,
    /// The records that the present access has met, what each becomes, and where it was.
    met: Vec<(u32, u32, Range<u64>)>,
    draft: Vec<(u128, Touch)>,
}

struct Nobody;

impl Witness for Nobody {
    fn conflict(&mut self, _: Touch, _: Stretch) {}
    fn untouched(&mut self, _: u128, _: Range<u64>) {}
}

fn starts_filled(contents: &Contents) -> bool {
    !matches!(contents, Contents::Scratch | Contents::Output { input: None, .. })
}

impl<'p> Ledger<'p> {
    pub fn new(program: &'p Program) -> Self {
        let deferred = program.buffers().iter().map(|it| starts_filled(&it.contents).then(Vec::new)).collect();
        let (shadows, free, met, draft) = Default::default();
        Self {
            program,
            shadows,
            deferred,
            records: vec![Record::default()],
            free,
            sweep_at: 0,
            accesses: 0,
            met,
            draft,
        }
    }

    pub fn enter(&mut self, region: Region, touch: Touch, witness: &mut impl Witness) {
        let (memory, lanes) = (region.memory, region.partitions);
        let mut is_filled = false;
        if let Memory::Hbm(buffer) = memory {
            if let Some(reads) = self.deferred[buffer].as_mut().filter(|_| !touch.writes) {
                return reads.push((region, touch));
            }
            let reads = self.deferred[buffer].take().unwrap_or_default();
            reads.into_iter().for_each(|(region, touch)| self.enter(region, touch, &mut Nobody));
            is_filled = starts_filled(&self.program.buffers()[buffer].contents);
        }
        self.sweep();
        self.accesses += 1;
        let Self { program, shadows, records, free, accesses, met, draft, .. } = self;
        let shadow = shadows.entry(memory).or_insert_with(|| Shadow::new(size(program, memory)));
        let mut change = |old: u32, bytes: Range<u64>| {
            let Record { seen, met: (access, place), .. } = records[old as usize];
            if lanes & !seen != 0 && !is_filled {
                witness.untouched(lanes & !seen, bytes.clone());
            }
            if access == *accesses {
                let Some((_, new, extent)) = met.get_mut(place as usize) else { return old };
                *extent = extent.start.min(bytes.start)..extent.end.max(bytes.end);
                return *new;
            }
            let left = |&(mask, earlier): &(u128, Touch)| {
                let is_superseded = touch.writes || !earlier.writes && earlier.agent == touch.agent;
                (if is_superseded { mask & !lanes } else { mask }, earlier)
            };
            draft.clear();
            draft.extend(records[old as usize].touches.iter().map(left).filter(|(mask, _)| *mask != 0));
            draft.push((lanes, touch));
            // Stories that have become the same must share a record again, or memory would only ever splinter.
            let mut recent = met.iter().rev().take(RECENT).map(|&(_, new, _)| new);
            let new = recent.find(|&new| records[new as usize].touches[..] == draft[..]).unwrap_or_else(|| {
                let new = free.pop().unwrap_or(records.len() as u32);
                records.resize_with(records.len().max(new as usize + 1), Record::default);
                // An access that comes to the same bytes again leaves them as they are.
                records[new as usize] =
                    Record { touches: draft[..].into(), seen: seen | lanes, met: (*accesses, u32::MAX) };
                new
            });
            records[old as usize].met = (*accesses, met.len() as u32);
            met.push((old, new, bytes));
            new
        };
        runs(region).for_each(|run| shadow.update(&run, &mut change));
        for (old, _, bytes) in met.drain(..) {
            let touches = || records[old as usize].touches.iter().filter(|(mask, _)| mask & lanes != 0);
            for &(mask, earlier) in touches().filter(|(_, it)| it.event != touch.event && (it.writes || touch.writes)) {
                witness.conflict(earlier, Stretch { memory, partitions: mask & lanes, bytes: bytes.clone() });
            }
        }
    }

    /// Shows each stretch of a buffer that nothing has written.
    pub fn unwritten(&mut self, buffer: usize, mut visit: impl FnMut(Range<u64>)) {
        let all = 0..self.program.buffers()[buffer].size;
        match self.shadows.get_mut(&Memory::Hbm(buffer)) {
            _ if all.is_empty() => {}
            None => visit(all),
            Some(shadow) => shadow.update(&all, &mut |record, bytes| {
                if !self.records[record as usize].touches.iter().any(|(_, touch)| touch.writes) {
                    visit(bytes);
                }
                record
            }),
        }
    }

    /// Frees the records that no byte has, seldom enough that the time is in proportion to the records made.
    fn sweep(&mut self) {
        if !self.free.is_empty() || self.records.len() < self.sweep_at {
            return;
        }
        let mut is_used = vec![false; self.records.len()];
        self.shadows.values().flat_map(Shadow::values).for_each(|record| is_used[record as usize] = true);
        self.free.extend((1..self.records.len() as u32).filter(|&record| !is_used[record as usize]));
        let slots: usize = self.shadows.values().map(Shadow::slots).sum();
        self.sweep_at = 2 * (self.records.len() - self.free.len()) + slots / 128 + 4096;
    }
}

fn size(program: &Program, memory: Memory) -> u64 {
    match memory {
        Memory::Hbm(buffer) => program.buffers()[buffer].size,
        Memory::OnChip { space, .. } => program.generation().geometry().partition_bytes(space).into(),
    }
}
