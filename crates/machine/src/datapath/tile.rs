//! An engine's operand in SBUF or PSUM, validated: a walk over the free axis of a run of partitions.

use std::ops::Range;

use hadal_executor::Claim;
use hadal_isa::Space;
use hadal_numerics::{Format, LANES, LaneMask, Row};

use super::index_list::IndexList;
use crate::base::region::{Access, Axis, Memory, Region, Use};
use crate::state::layout::Window;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tile {
    pub space: Space,
    pub format: Format,
    /// Elements are moved as raw bits, and not through fp32.
    pub raw: bool,
    /// The quadrant of the first partition.
    pub quadrant: u8,
    pub lanes: u8,
    /// The first element visited, in bytes.
    pub offset: u32,
    /// In bytes, fastest first, as the instruction has them.
    pub steps: [i32; 4],
    pub counts: [u16; 4],
    /// Makes it indirect. Its walk then only counts positions.
    pub list: Option<IndexList>,
    /// Rows that hold all that it can visit. A body gets just these, so a walk counts from their start.
    pub window: Window,
}

impl Tile {
    /// The same operand, moved as raw bits.
    pub fn bits(self) -> Self {
        Self { raw: true, ..self }
    }

    pub fn bits_if(self, raw: bool) -> Self {
        Self { raw, ..self }
    }

    /// The same bytes as 4-byte elements, if its runs are whole words.
    pub fn as_words(&self) -> Option<Self> {
        let (bytes, word) = (self.format.bytes() as i32, Row::WORD as i32);
        let run = i32::from(self.counts[0]) * bytes;
        let outer = (1..4).filter(|&axis| self.counts[axis] > 1).map(|axis| self.steps[axis]);
        let is_whole = self.steps[0] == bytes && outer.chain([run, self.offset as i32]).all(|bytes| bytes % word == 0);
        let mut words = Self { format: Format::U32, raw: true, ..*self };
        (words.steps[0], words.counts[0]) = (word, (run / word) as u16);
        (is_whole && self.list.is_none()).then_some(words)
    }

    /// The low or the high word of each 64-bit element. A narrower element is its own low word.
    pub fn word(&self, index: u32) -> Self {
        let format = if self.format.bytes() > Row::WORD { Format::U32 } else { self.format };
        Self { format, offset: self.offset + index * Row::WORD as u32, ..*self }
    }

    pub fn elements(&self) -> usize {
        self.counts.iter().map(|&count| usize::from(count)).product()
    }

    /// The quadrants that it spans.
    pub fn groups(&self) -> usize {
        usize::from(self.lanes).div_ceil(LANES)
    }

    /// The lanes that it has in one of those quadrants.
    pub fn lanes_of(&self, group: usize) -> LaneMask {
        LaneMask::of(0..(usize::from(self.lanes) - group * LANES).min(LANES))
    }

    /// The operations on rows that one pass over it takes.
    pub fn work(&self) -> u64 {
        (self.elements() * self.groups()) as u64
    }

    fn axes(&self) -> [Axis; 4] {
        std::array::from_fn(|axis| Axis { count: self.counts[axis].into(), step: self.steps[axis].into() })
    }

    /// The bytes from the lowest that it visits to the highest.
    pub fn extent(&self) -> Range<i64> {
        let start = i64::from(self.offset);
        (0..4).fold(start..start + self.format.bytes() as i64, |extent, axis| {
            let last = (i64::from(self.counts[axis]) - 1) * i64::from(self.steps[axis]);
            extent.start + last.min(0)..extent.end + last.max(0)
        })
    }

    /// Whether each element directly follows the one before it.
    pub fn is_contiguous(&self) -> bool {
        let mut used = (0..4).filter(|&axis| self.counts[axis] > 1);
        let next =
            |step: i64, axis: usize| (step == i64::from(self.steps[axis])).then(|| step * i64::from(self.counts[axis]));
        used.try_fold(self.format.bytes() as i64, next).is_some()
    }

    /// Whether writing this operand can change an element of `source` that has not been read yet.
    pub fn overtakes(&self, source: &Tile) -> bool {
        if self.list.is_some() || source.list.is_some() {
            return true;
        }
        let (own, other) = (self.extent(), source.extent());
        let overlap = (self.space, self.quadrant) == (source.space, source.quadrant)
            && own.start < other.end
            && other.start < own.end;
        let in_place = || {
            let walk = |tile: &Tile| (tile.offset, tile.format.bytes(), tile.steps, tile.counts);
            walk(self) == walk(source) || own == other && self.is_contiguous() && source.is_contiguous()
        };
        overlap && !in_place()
    }

    /// The offset in its window of the first element visited.
    #[inline]
    pub fn first(&self) -> u32 {
        self.offset - self.window.start
    }

    /// Its window in the quadrant of one group of lanes.
    #[inline]
    pub fn part(&self, group: usize) -> Claim {
        self.window.read().in_plane(usize::from(self.quadrant) + group)
    }

    pub fn walk(&self) -> Walk {
        Walk::new(self.first(), self.steps, self.counts)
    }

    pub fn access(&self, core: usize, usage: Use) -> Access {
        let partitions = u128::MAX >> (128 - self.lanes) << (usize::from(self.quadrant) * LANES);
        let (memory, run) = (Memory::OnChip { core, space: self.space }, self.format.bytes() as u64);
        let region = Region { memory, partitions, start: self.offset.into(), run, axes: self.axes() };
        Access { usage, region, format: self.format }
    }

    /// The offset in its window of the element at a position of an indirect operand, for the lanes from `first_lane` on.
    pub fn indexed(&self, list: IndexList, entries: &[Row], first_lane: usize, position: usize) -> u32 {
        self.first() + (list.index(entries, first_lane, position) * self.format.bytes()) as u32
    }
}

/// A position in the walk of a tile. It wraps round at the end.
#[derive(Clone, Debug)]
pub(crate) struct Walk {
    offset: u32,
    steps: [i32; 4],
    counts: [u32; 4],
    index: [u32; 4],
}

impl Walk {
    pub fn new(offset: u32, given_steps: [i32; 4], given_counts: [u16; 4]) -> Self {
        // Axes that continue each other are joined, so that the innermost is as long as it can be.
        let (mut steps, mut counts, mut rank) = ([0; 4], [1; 4], 0);
        for axis in (0..4).filter(|&axis| given_counts[axis] > 1) {
            let (step, count) = (given_steps[axis], u32::from(given_counts[axis]));
            if rank > 0 && i64::from(steps[rank - 1]) * i64::from(counts[rank - 1]) == i64::from(step) {
                counts[rank - 1] *= count;
            } else {
                (steps[rank], counts[rank], rank) = (step, count, rank + 1);
            }
        }
        Self { offset, steps, counts, index: [0; 4] }
    }

    /// The same position, some bytes further on.
    pub fn following(&self, bytes: usize) -> Self {
        Self { offset: self.offset + bytes as u32, ..self.clone() }
    }

    /// How many elements come next that lie `step` bytes apart.
    #[inline]
    pub fn run_length(&self, step: i32) -> usize {
        if self.steps[0] == step { (self.counts[0] - self.index[0]) as usize } else { 0 }
    }

    /// Gives the byte offsets of the next elements.
    #[inline]
    pub fn fill(&mut self, mut offsets: &mut [u32]) {
        while !offsets.is_empty() {
            let length = offsets.len().min((self.counts[0] - self.index[0]) as usize);
            let (run, rest) = offsets.split_at_mut(length);
            for (offset, position) in run.iter_mut().zip(0..) {
                *offset = self.offset.wrapping_add_signed(self.steps[0].wrapping_mul(position));
            }
            self.advance(length as u32);
            offsets = rest;
        }
    }

    /// Passes the next `length` elements and gives the offset of the first, if they lie `step` bytes apart.
    #[inline]
    pub fn take_run(&mut self, length: usize, step: i32) -> Option<u32> {
        let (start, left) = (self.offset, (self.counts[0] - self.index[0]) as usize);
        (self.steps[0] == step && length <= left).then(|| {
            self.advance(length as u32);
            start
        })
    }

    #[inline]
    fn advance(&mut self, mut by: u32) {
        for axis in 0..4 {
            self.index[axis] += by;
            self.offset = self.offset.wrapping_add_signed(self.steps[axis].wrapping_mul(by as i32));
            if self.index[axis] < self.counts[axis] {
                return;
            }
            self.offset = self.offset.wrapping_add_signed(self.steps[axis].wrapping_mul(-(self.counts[axis] as i32)));
            (self.index[axis], by) = (0, 1);
        }
    }
}
