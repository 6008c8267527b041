//! One side of a transfer, known to lie inside its memory.

use hadal_isa::Space;
use hadal_numerics::Format;

use super::shape::{PARTITION, Shape};
use crate::base::region::{Access, Axis, Memory, Region, Use};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Store {
    Sbuf { core: usize },
    Hbm { buffer: usize },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Side {
    pub store: Store,
    pub shape: Shape,
    pub format: Format,
}

impl Side {
    /// Its part of the work of a transfer.
    pub fn work(&self) -> u64 {
        self.shape.bytes() / 128 + self.shape.bytes() / self.shape.run / 32 + 1
    }

    pub fn elements(&self) -> u64 {
        self.shape.bytes() / self.format.bytes() as u64
    }

    /// Whether it is described by one region, and goes through that partition by partition from the lowest.
    pub fn is_in_order(&self) -> bool {
        let steps = self.shape.axes.iter().filter(|axis| axis.count > 1).map(|axis| (axis.count, split(axis.step)));
        let mut outer = steps.skip_while(|(_, (across, _))| *across == 0);
        let reach = outer.try_fold(0, |reach, (count, (across, along))| {
            (along == 0 && across > reach).then(|| reach + across * (count as i64 - 1))
        });
        matches!(self.store, Store::Hbm { .. }) || reach.is_some()
    }

    /// Whether the two may share a byte.
    pub fn overlaps(&self, other: &Self) -> bool {
        let mut overlaps = false;
        if self.store == other.store {
            self.describe(Use::Read, &mut |Access { region: one, .. }| {
                other.describe(Use::Read, &mut |Access { region: two, .. }| {
                    let (first, second) = (one.extent(), two.extent());
                    overlaps |=
                        one.partitions & two.partitions != 0 && first.start < second.end && second.start < first.end;
                });
            });
        }
        overlaps
    }

    pub fn describe(&self, usage: Use, visit: &mut dyn FnMut(Access)) {
        let Shape { start, run, axes: [x, y, z] } = self.shape;
        let mut push = |region| visit(Access { usage, region, format: self.format });
        match self.store {
            Store::Hbm { buffer } => {
                push(Region { memory: Memory::Hbm(buffer), partitions: 1, start, run, axes: [x, y, z, Axis::ONCE] });
            }
            Store::Sbuf { core } => {
                let (partition, offset) = split(start as i64);
                let memory = Memory::OnChip { core, space: Space::Sbuf };
                extend(Region::contiguous(memory, 1 << partition, offset as u64, run), &[x, y, z], &mut push);
            }
        }
    }
}

/// An address or a step of a [`Shape`] in SBUF, as partitions and bytes.
pub(crate) fn split(step: i64) -> (i64, i64) {
    let partitions = (step + PARTITION / 2).div_euclid(PARTITION);
    (partitions, step - partitions * PARTITION)
}

/// Repeats a region of SBUF along further axes. One that moves both across and along partitions splits it.
fn extend(mut region: Region, axes: &[Axis], push: &mut dyn FnMut(Region)) {
    let [axis, rest @ ..] = axes else { return push(region) };
    let (across, along) = split(axis.step);
    let shifted = |turn: u64| region.partitions.rotate_left((turn as i64 * across).rem_euclid(128) as u32);
    match (across, along) {
        (0, _) => {
            if let Some(unused) = region.axes.iter_mut().find(|axis| axis.count == 1) {
                *unused = *axis;
            }
        }
        (1, 0) if region.partitions.is_power_of_two() => region.partitions *= u128::MAX >> (128 - axis.count),
        (_, 0) => region.partitions = (0..axis.count).fold(0, |all, turn| all | shifted(turn)),
        _ => {
            for turn in 0..axis.count {
                let start = region.start.wrapping_add_signed(turn as i64 * along);
                extend(Region { partitions: shifted(turn), start, ..region }, rest, push);
            }
            return;
        }
    }
    extend(region, rest, push);
}
