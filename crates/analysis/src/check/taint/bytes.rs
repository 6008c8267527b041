//! A set of bytes of one memory, which an operand sees as positions along its walk.

use std::ops::Range;

use hadal_machine::observe::{Axis, Memory, Region};

use super::masks::Masks;
use crate::check::span::{Span, runs};

/// HBM has no partitions, so a mask there stands for this many consecutive bytes.
const PACKED: u64 = 128;

/// Positions along an operand's walk, in some of its lanes. Lane 0 is its first partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Stretch {
    pub along: Range<u64>,
    pub lanes: u128,
}

/// Appends a stretch, or lengthens the last one with it.
pub(super) fn append(stretches: &mut Vec<Stretch>, next: Stretch) {
    match stretches.last_mut() {
        Some(last) if last.lanes == next.lanes && (last.along.start..=last.along.end).contains(&next.along.start) => {
            last.along.end = last.along.end.max(next.along.end);
        }
        _ => stretches.push(next),
    }
}

pub(super) struct ByteSet {
    masks: Masks,
    is_packed: bool,
}

/// Cuts bytes of HBM into ranges of masks, each with its bits.
fn packed(Range { start, end }: Range<u64>) -> impl Iterator<Item = (Range<u64>, u128)> {
    let head_end = start.next_multiple_of(PACKED).min(end);
    let tail_start = (end / PACKED * PACKED).max(head_end);
    [start..head_end, head_end..tail_start, tail_start..end].into_iter().filter(|it| !it.is_empty()).map(|bytes| {
        let bits = u128::MAX >> PACKED.saturating_sub(bytes.end - bytes.start) << (bytes.start % PACKED);
        (bytes.start / PACKED..bytes.end.div_ceil(PACKED), bits)
    })
}

/// The stretches of consecutive ones in a mask.
pub(super) fn ones(mut mask: u128) -> impl Iterator<Item = Range<u64>> {
    std::iter::from_fn(move || {
        let start = Some(mask.trailing_zeros()).filter(|_| mask != 0)?;
        let end = start + (mask >> start).trailing_ones();
        mask &= u128::MAX.unbounded_shl(end);
        Some(start.into()..end.into())
    })
}

/// The same walk, with the inner loops that only lengthen its runs taken into them.
fn joined(mut region: Region) -> Region {
    for axis in region.axes.iter_mut().filter(|axis| axis.count > 1) {
        if axis.step != region.run as i64 {
            break;
        }
        region.run *= std::mem::replace(axis, Axis::ONCE).count;
    }
    region
}

impl ByteSet {
    pub fn new(memory: Memory, size: u64, is_full: bool) -> Self {
        let is_packed = matches!(memory, Memory::Hbm(_));
        let length = if is_packed { size.div_ceil(PACKED) } else { size };
        Self { masks: Masks::new(length, if is_full { u128::MAX } else { 0 }), is_packed }
    }

    pub fn has(&self, bytes: Range<u64>, partitions: u128) -> bool {
        match self.is_packed {
            true => packed(bytes).any(|(range, bits)| self.masks.has(range, bits)),
            false => self.masks.has(bytes, partitions),
        }
    }

    pub fn put(&mut self, bytes: Range<u64>, partitions: u128, are_members: bool) {
        match self.is_packed {
            true => packed(bytes).for_each(|(range, bits)| self.masks.put(range, bits, are_members)),
            false => self.masks.put(bytes, partitions, are_members),
        }
    }

    /// Goes through its members among some bytes, in rising order.
    pub fn visit(&self, bytes: Range<u64>, partitions: u128, mut visit: impl FnMut(Range<u64>, u128)) {
        if !self.is_packed {
            return self.masks.visit(bytes, partitions, visit);
        }
        for (range, bits) in packed(bytes) {
            self.masks.visit(range, bits, |same, mask| match mask {
                u128::MAX => visit(same.start * PACKED..same.end * PACKED, 1),
                _ => {
                    same.for_each(|at| ones(mask).for_each(|it| visit(at * PACKED + it.start..at * PACKED + it.end, 1)))
                }
            });
        }
    }

    /// A quick test that spares most operands their walk. In HBM, a hull can be far larger than its region.
    fn may_meet(&self, region: &Region) -> bool {
        self.is_packed || self.masks.has(Span::hull(region).bytes, region.partitions)
    }

    pub fn meets(&self, region: &Region) -> bool {
        self.may_meet(region) && runs(*region).any(|run| self.has(run, region.partitions))
    }

    pub fn remove(&mut self, region: &Region) {
        if self.may_meet(region) {
            runs(*region).for_each(|run| self.put(run, region.partitions, false));
        }
    }

    /// Where a region's walk meets its members, in bytes.
    pub fn stretches(&self, region: &Region) -> Vec<Stretch> {
        let (region, mut found) = (joined(*region), Vec::new());
        for (start, position) in region.runs().zip((0..).map(|count| count * region.run)) {
            self.visit(start..start + region.run, region.partitions, |bytes, partitions| {
                let along = position + bytes.start - start..position + bytes.end - start;
                append(&mut found, Stretch { along, lanes: partitions >> region.partitions.trailing_zeros() });
            });
        }
        found
    }

    /// Adds some stretches of a region's walk, in bytes.
    pub fn insert(&mut self, region: &Region, stretches: impl IntoIterator<Item = Stretch>) {
        let region = joined(*region);
        for Stretch { mut along, lanes } in stretches {
            let partitions = lanes.unbounded_shl(region.partitions.trailing_zeros()) & region.partitions;
            while !along.is_empty() {
                let (mut turn, within) = (along.start / region.run, along.start % region.run);
                let (mut start, length) = (region.start + within, (region.run - within).min(along.end - along.start));
                for axis in region.axes.iter().filter(|axis| axis.count > 1) {
                    start = start.wrapping_add_signed((turn % axis.count) as i64 * axis.step);
                    turn /= axis.count;
                }
                self.put(start..start + length, partitions, true);
                along.start += length;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use hadal_machine::observe::Space;
    use proptest::prelude::*;

    use super::*;

    const SIZE: u64 = 20_000;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(32) })]

        #[test]
        fn it_agrees_with_a_mask_for_each_byte(
            in_hbm: bool,
            changes in prop::collection::vec((0..9000u64, 0..14u32, 1..4u128, any::<bool>()), 1..20),
        ) {
            let memory = if in_hbm { Memory::Hbm(0) } else { Memory::OnChip { core: 0, space: Space::Sbuf } };
            let (mut set, mut plain) = (ByteSet::new(memory, SIZE, false), vec![0; SIZE as usize]);
            for (start, scale, lanes, are_members) in changes {
                let (bytes, lanes) = (start..start + (1 << scale) + start % 3, if in_hbm { 1 } else { lanes });
                let part = &mut plain[bytes.start as usize..bytes.end as usize];
                prop_assert_eq!(set.has(bytes.clone(), lanes), part.iter().any(|mask| mask & lanes != 0));
                part.iter_mut().for_each(|mask| *mask = if are_members { *mask | lanes } else { *mask & !lanes });
                set.put(bytes, lanes, are_members);
            }
            let mut found = vec![0; SIZE as usize];
            set.visit(0..SIZE, u128::MAX, |bytes, lanes| found[bytes.start as usize..bytes.end as usize].fill(lanes));
            prop_assert!(found == plain);
        }
    }
}
