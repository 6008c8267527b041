//! The addresses of one memory: which are taken, and where a new tile goes.

use std::collections::BTreeMap;
use std::ops::Range;

use super::liveness::Span;
use crate::record::StorageId;

/// Where the search for room begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fit {
    /// After the last tile placed. Space then stays free for long, so a new tile seldom waits for an old one's readers.
    Next,
    /// At the bottom, which leaves the largest gaps.
    First,
}

pub(super) struct Addresses {
    fit: Fit,
    alignment: u32,
    /// A tile crosses a multiple of this only if it starts on one.
    bank: u32,
    cursor: u32,
    /// By first byte: the end, and the tile.
    taken: BTreeMap<u32, (u32, StorageId)>,
    /// The ranges that the kernel places itself, and when it uses each; the spans are in order and apart.
    reserved: BTreeMap<(u32, u32), Vec<Span>>,
}

impl Addresses {
    pub fn new(fit: Fit, alignment: u32, bank: u32, mut explicit: Vec<(Span, Range<u32>)>) -> Self {
        let mut reserved = BTreeMap::<_, Vec<Span>>::new();
        explicit.sort_by_key(|(span, _)| *span);
        for ((start, end), bytes) in explicit {
            let spans = reserved.entry((bytes.start / alignment * alignment, bytes.end)).or_default();
            match spans.last_mut() {
                Some(last) if start <= last.1 => last.1 = last.1.max(end),
                _ => spans.push((start, end)),
            }
        }
        Self { fit, alignment, bank, cursor: 0, taken: BTreeMap::new(), reserved }
    }

    /// The ranges below `limit` in which the kernel places no tile of its own during a span.
    fn unreserved(&self, (first, last): Span, limit: u32) -> Vec<Range<u32>> {
        let (mut ranges, mut start) = (Vec::new(), 0);
        for (&(from, to), spans) in &self.reserved {
            if spans.get(spans.partition_point(|span| span.1 < first)).is_some_and(|span| span.0 <= last) {
                ranges.extend(Some(start..from.min(limit)).filter(|range| !range.is_empty()));
                start = start.max(to.next_multiple_of(self.alignment));
            }
        }
        ranges.extend(Some(start..limit).filter(|range| !range.is_empty()));
        ranges
    }

    /// The first address from `start` on at which a tile may lie.
    fn snapped(&self, start: u32, bytes: u32) -> u32 {
        if start % self.bank + bytes > self.bank { start.next_multiple_of(self.bank) } else { start }
    }

    fn first_gap(&self, within: Range<u32>, bytes: u32) -> Option<u32> {
        let before = self.taken.range(..within.start).next_back();
        let mut start = self.snapped(before.map_or(within.start, |(_, &(end, _))| end.max(within.start)), bytes);
        for (&next, &(end, _)) in self.taken.range(within.start..) {
            if start + bytes <= next || start >= within.end {
                break;
            }
            start = self.snapped(end.max(start), bytes);
        }
        (start + bytes <= within.end).then_some(start)
    }

    /// Free room for a tile that lives during a span.
    pub fn find(&self, bytes: u32, span: Span, limit: u32) -> Option<u32> {
        let (ranges, from) = (self.unreserved(span, limit), if self.fit == Fit::Next { self.cursor } else { 0 });
        let above = ranges.iter().filter(|range| range.end > from).map(|range| range.start.max(from)..range.end);
        above.chain(ranges.iter().cloned()).find_map(|range| self.first_gap(range, bytes))
    }

    /// Every bank at which there is such room.
    pub fn free_banks(&self, bytes: u32, span: Span, limit: u32) -> impl Iterator<Item = u32> {
        let starts = self.unreserved(span, limit).into_iter().flat_map(move |range| {
            (range.start.next_multiple_of(self.bank)..(range.end + 1).saturating_sub(bytes)).step_by(self.bank as usize)
        });
        starts.filter(move |&start| self.first_gap(start..start + bytes, bytes).is_some())
    }

    /// The room whose tiles are all needed latest, with those tiles. `next_use` is `None` for one that cannot leave.
    pub fn find_by_eviction(
        &self,
        bytes: u32,
        span: Span,
        limit: u32,
        next_use: impl Fn(StorageId) -> Option<usize>,
    ) -> Option<(u32, Vec<StorageId>)> {
        let inside = |start: u32| {
            let before = self.taken.range(..start).next_back().filter(|(_, (end, _))| *end > start);
            before.into_iter().chain(self.taken.range(start..start + bytes)).map(|(_, &(_, tile))| tile)
        };
        let starts = self.unreserved(span, limit).into_iter().flat_map(|range| {
            let ends = self.taken.range(range.clone()).map(|(_, &(end, _))| end);
            std::iter::once(range.start)
                .chain(ends)
                .map(|start| self.snapped(start, bytes))
                .filter(move |start| start + bytes <= range.end)
        });
        let soonest = |start| inside(start).try_fold(usize::MAX, |soonest, tile| Some(soonest.min(next_use(tile)?)));
        let (_, start) = starts.filter_map(|start| Some((soonest(start)?, start))).max()?;
        Some((start, inside(start).collect()))
    }

    pub fn take(&mut self, start: u32, bytes: u32, tile: StorageId) {
        self.cursor = (start + bytes).next_multiple_of(self.alignment);
        self.taken.insert(start, (self.cursor, tile));
    }

    pub fn release(&mut self, start: u32) {
        self.taken.remove(&start);
    }

    pub fn tiles(&self) -> impl Iterator<Item = StorageId> {
        self.taken.values().map(|&(_, tile)| tile)
    }
}
