//! One side of a transfer, checked against its memory.

use std::ops::Range;

use hadal_isa::Space;
use hadal_numerics::Format;

use super::shape::{PARTITION, Shape};
use crate::Program;
use crate::address::Pointer;
use crate::error::Result;
use crate::observe::{Access, Axis, Memory, Region, Use};
use crate::placement::Place;

/// What a side may visit beyond the size of its memory, by going over the same bytes again.
const MOST_REPEATED_BYTES: u64 = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Store {
    Sbuf { core: usize },
    Hbm { buffer: usize },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Side {
    pub store: Store,
    pub shape: Shape,
    pub format: Format,
}

/// A side as an instruction or a descriptor gives it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Operand {
    pub pointer: Pointer,
    pub run: u64,
    pub axes: [Axis; 3],
    pub format: Format,
    /// Registers give its offset.
    pub is_steered: bool,
}

fn extent(start: u64, run: u64, axes: &[Axis]) -> Range<i128> {
    let first = i128::from(start)..i128::from(start) + i128::from(run);
    axes.iter().map(|axis| axis.reach()).fold(first, |extent, (below, above)| extent.start + below..extent.end + above)
}

/// An address or a step of a [`Shape`] in SBUF, as partitions and bytes.
pub(super) fn split(step: i64) -> (i64, i64) {
    let partitions = (step + PARTITION / 2).div_euclid(PARTITION);
    (partitions, step - partitions * PARTITION)
}

impl Operand {
    pub fn bytes(&self) -> u64 {
        self.axes.iter().fold(self.run, |bytes, axis| bytes.saturating_mul(axis.count))
    }

    /// The offsets that it spans in its variable.
    pub fn extent(&self) -> Range<i128> {
        extent(self.pointer.offset, self.run, &self.axes)
    }

    /// The name of its memory.
    pub fn memory<'p>(&self, program: &'p Program) -> &'p str {
        match self.pointer.place {
            Place::Sbuf { .. } => "SBUF",
            Place::Hbm(window) => program.placement.name(program.neff(), window),
        }
    }

    /// The side, if it stays inside its variable. It must not be empty.
    pub fn check(&self, program: &Program) -> Result<Side> {
        let size = match self.pointer.place {
            Place::Sbuf { .. } => 0,
            Place::Hbm(window) => window.size,
        };
        let (store, start, axes) = match self.pointer.place {
            Place::Sbuf { core } => {
                let (start, axes) = self.in_partitions(program)?;
                (Store::Sbuf { core }, start, axes)
            }
            Place::Hbm(window) => {
                let (Range { start, end }, name) = (self.extent(), self.memory(program));
                let inside = start >= 0 && end <= size.into();
                ensure!(inside, OutOfBounds, "a transfer spans bytes {start} to {end} of `{name}`, which has {size}");
                (Store::Hbm { buffer: window.buffer }, window.offset + self.pointer.offset, self.axes)
            }
        };
        let bytes = self.bytes();
        modelled!(
            bytes <= size.saturating_add(MOST_REPEATED_BYTES),
            "a transfer of {bytes} bytes that keeps repeating"
        );
        Ok(Side { store, shape: Shape::new(start, self.run, &axes), format: self.format })
    }

    /// Separates each step into partitions and bytes, by where its second turn lands.
    fn in_partitions(&self, program: &Program) -> Result<(u64, [Axis; 3])> {
        let geometry = program.generation().geometry();
        let (stride, size) = (u64::from(geometry.sbuf_stride), geometry.sbuf_bytes);
        let (partition, offset) = (self.pointer.offset / stride, self.pointer.offset % stride);
        let across = self.axes.map(|axis| Axis { step: (offset as i64 + axis.step).div_euclid(stride as i64), ..axis });
        let along: [Axis; 3] =
            std::array::from_fn(|it| Axis { step: self.axes[it].step - across[it].step * stride as i64, ..across[it] });

        let Range { start, end } = extent(partition, 1, &across);
        let (inside, last) = (start >= 0 && end <= geometry.partitions.into(), end - 1);
        ensure!(inside, OutOfBounds, "a transfer spans partitions {start} to {last} of SBUF");
        let Range { start, end } = extent(offset, self.run, &along);
        let inside = start >= 0 && end <= size.into();
        ensure!(inside, OutOfBounds, "a transfer spans bytes {start} to {end} of an SBUF partition, which has {size}");
        let join = |it: usize| match along[it] {
            Axis { count: 1, .. } => Axis::ONCE,
            axis => Axis { step: across[it].step * PARTITION + axis.step, ..axis },
        };
        Ok((partition * PARTITION as u64 + offset, std::array::from_fn(join)))
    }
}

impl Side {
    pub fn elements(&self) -> u64 {
        self.shape.bytes() / self.format.bytes() as u64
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
