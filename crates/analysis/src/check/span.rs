//! Ranges of bytes, and what two regions have in common.

use std::ops::Range;

use hadal_machine::observe::{Axis, Memory, Region, Space};
use hadal_machine::{Program, Site};
use hadal_neff::TileMemory;
use serde_json::{Value, json};

/// The same range of bytes in each of some partitions.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Span {
    pub memory: Memory,
    pub partitions: u128,
    pub bytes: Range<u64>,
}

impl Span {
    /// From a region's lowest byte to its highest.
    pub fn hull(region: &Region) -> Self {
        let Range { start, end } = region.extent();
        Self { memory: region.memory, partitions: region.partitions, bytes: start as u64..end as u64 }
    }

    pub fn region(&self) -> Region {
        Region::contiguous(self.memory, self.partitions, self.bytes.start, self.bytes.end - self.bytes.start)
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.bytes.start < other.bytes.end
            && other.bytes.start < self.bytes.end
            && self.memory == other.memory
            && self.partitions & other.partitions != 0
    }

    /// Grows until it covers another span of the same memory.
    pub fn cover(&mut self, other: &Self) {
        self.partitions |= other.partitions;
        self.bytes = self.bytes.start.min(other.bytes.start)..self.bytes.end.max(other.bytes.end);
    }

    /// Whether each of its bytes is in one of some others that have all its partitions.
    pub fn is_covered_by(&self, others: &[&Self]) -> bool {
        let whole = others.iter().filter(|it| it.overlaps(self) && self.partitions & !it.partitions == 0);
        let mut ranges = Vec::from_iter(whole.map(|it| &it.bytes));
        ranges.sort_unstable_by_key(|range| range.start);
        let reach = ranges.iter().fold(self.bytes.start, |end, it| if it.start <= end { end.max(it.end) } else { end });
        reach >= self.bytes.end
    }

    /// The least span that covers some of one memory, of which there is at least one.
    pub fn covering(spans: &[Self]) -> Self {
        let mut all = spans[0].clone();
        spans.iter().for_each(|span| all.cover(span));
        all
    }

    fn lanes(&self) -> [u32; 2] {
        [self.partitions.trailing_zeros(), 127 - self.partitions.leading_zeros()]
    }

    pub fn text(&self, program: &Program) -> String {
        let ([low, high], first, last) = (self.lanes(), self.bytes.start, self.bytes.end - 1);
        let lanes = if low == high { format!("partition {low}") } else { format!("partitions {low} to {high}") };
        match self.memory {
            Memory::Hbm(buffer) => format!("bytes {first} to {last} of `{}`", program.buffers()[buffer].name),
            Memory::OnChip { space, .. } => format!("{space} bytes {first:#x} to {last:#x} of {lanes}"),
        }
    }

    /// Its text, with the name of its tile if the program gives one for an instruction that touches it.
    pub fn text_at(&self, program: &Program, site: Site) -> String {
        let Memory::OnChip { space, .. } = self.memory else { return self.text(program) };
        let memory = if space == Space::Psum { TileMemory::Psum } else { TileMemory::Sbuf };
        let names = &program.neff().cores[site.core].names;
        match names.tile_at(site.engine as usize, site.index, memory, self.lanes()[0], self.bytes.start as u32) {
            Some(tile) => format!("{} in the tile `{}`", self.text(program), tile.name),
            None => self.text(program),
        }
    }

    pub fn json(&self, program: &Program) -> Value {
        let bytes = [self.bytes.start, self.bytes.end - 1];
        match self.memory {
            Memory::Hbm(buffer) => json!({"memory": "HBM", "tensor": program.buffers()[buffer].name, "bytes": bytes}),
            Memory::OnChip { core, space } => {
                json!({"memory": space.to_string(), "core": core, "partitions": self.lanes(), "bytes": bytes})
            }
        }
    }
}

/// The bytes of a region in as few runs as its loops allow, in no particular order.
pub(super) fn runs(mut region: Region) -> impl Iterator<Item = Range<u64>> {
    let (mut axes, mut rank) = (region.axes, 0);
    axes.sort_unstable_by_key(|axis| axis.step.unsigned_abs());
    region.start = region.extent().start as u64;
    region.axes = [Axis::ONCE; 4];
    for Axis { count, step } in axes.into_iter().filter(|axis| axis.count > 1) {
        if step.unsigned_abs() <= region.run {
            region.run += (count - 1) * step.unsigned_abs();
        } else {
            (region.axes[rank], rank) = (Axis { count, step: step.abs() }, rank + 1);
        }
    }
    region.runs().map(move |start| start..start + region.run)
}

/// The runs of a region in rising order, with those that touch joined.
fn sorted_runs(region: Region) -> Vec<Range<u64>> {
    let mut sorted = Vec::from_iter(runs(region));
    sorted.sort_unstable_by_key(|run| run.start);
    sorted.dedup_by(|next, last| {
        let touches = next.start <= last.end;
        last.end = if touches { last.end.max(next.end) } else { last.end };
        touches
    });
    sorted
}

/// Exactly the bytes that two regions share.
pub(super) fn intersection(one: &Region, other: &Region) -> Vec<Span> {
    let mut shared = Vec::new();
    if !Span::hull(one).overlaps(&Span::hull(other)) {
        return shared;
    }
    let [mut left, mut right] = [one, other].map(|region| sorted_runs(*region).into_iter().peekable());
    while let (Some(a), Some(b)) = (left.peek(), right.peek()) {
        let bytes = a.start.max(b.start)..a.end.min(b.end);
        if !bytes.is_empty() {
            shared.push(Span { memory: one.memory, partitions: one.partitions & other.partitions, bytes });
        }
        if a.end < b.end {
            left.next()
        } else {
            right.next()
        };
    }
    shared
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    fn region() -> impl Strategy<Value = Region> {
        (1..5u64, prop::array::uniform4((1..4u64, -9..20i64))).prop_map(|(run, axes)| {
            let mut region = Region::contiguous(Memory::Hbm(0), 1, 200, run);
            region.axes = axes.map(|(count, step)| Axis { count, step });
            region
        })
    }

    fn visited(region: Region) -> BTreeSet<u64> {
        region.runs().flat_map(|start| start..start + region.run).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(64) })]

        #[test]
        fn runs_cover_exactly_a_regions_bytes(region in region()) {
            prop_assert_eq!(BTreeSet::from_iter(runs(region).flatten()), visited(region));
        }

        #[test]
        fn an_intersection_has_each_shared_byte_once(one in region(), other in region()) {
            let found = Vec::from_iter(intersection(&one, &other).into_iter().flat_map(|span| span.bytes));
            prop_assert_eq!(found, Vec::from_iter(&visited(one) & &visited(other)));
        }
    }
}
