//! The one description of the memory that an instruction touches.

use std::ops::Range;

use hadal_isa::Space;
use hadal_numerics::{Format, LaneMask};

/// A memory that instructions address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Memory {
    /// The SBUF or the PSUM of a core.
    OnChip {
        /// The physical core.
        core: usize,
        /// Which of its memories.
        space: Space,
    },
    /// The buffer of HBM at this position of [`Program::buffers`](crate::Program::buffers).
    Hbm(usize),
}

/// One loop of a walk over memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Axis {
    /// Its length.
    pub count: u64,
    /// Its step in bytes.
    pub step: i64,
}

impl Axis {
    /// A loop that is not used.
    pub const ONCE: Self = Self { count: 1, step: 0 };

    /// How far below and above its start the loop reaches.
    pub(crate) fn reach(self) -> (i128, i128) {
        let last = i128::from(self.count.saturating_sub(1)) * i128::from(self.step);
        (last.min(0), last.max(0))
    }
}

/// Runs of bytes, visited by nested loops: the same ones in each of a set of partitions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Region {
    /// The memory.
    pub memory: Memory,
    /// A bit for each partition. HBM counts as having the one partition 0.
    pub partitions: u128,
    /// Where the first run starts, in bytes from the start of the partition or the buffer.
    pub start: u64,
    /// The bytes in a run: one element, for an engine's operand.
    pub run: u64,
    /// The loops, innermost first.
    pub axes: [Axis; 4],
}

impl Region {
    /// One run of bytes in each of the partitions.
    pub fn contiguous(memory: Memory, partitions: u128, start: u64, run: u64) -> Self {
        Self { memory, partitions, start, run, axes: [Axis::ONCE; 4] }
    }

    /// The bytes visited in each partition, repeats included.
    pub fn bytes(&self) -> u64 {
        self.axes.iter().map(|axis| axis.count).product::<u64>() * self.run
    }

    /// The partitions, lowest first.
    pub fn lanes(&self) -> impl Iterator<Item = usize> + use<> {
        let rests = std::iter::successors(Some(self.partitions), |rest| Some(rest & rest.wrapping_sub(1)));
        rests.take_while(|&rest| rest != 0).map(|rest| rest.trailing_zeros() as usize)
    }

    /// The bytes from the lowest that it visits in a partition to the highest.
    pub fn extent(&self) -> Range<i128> {
        let first = i128::from(self.start)..i128::from(self.start) + i128::from(self.run);
        let reaches = self.axes.iter().map(|axis| axis.reach());
        reaches
            .fold(first, |extent, (below, above)| extent.start.saturating_add(below)..extent.end.saturating_add(above))
    }

    /// Leaves only these lanes of each quadrant.
    pub(crate) fn keep_lanes(&mut self, lanes: LaneMask) {
        self.partitions &= u128::from(lanes.0) * 0x1_0000_0001_0000_0001_0000_0001;
    }

    /// A region that covers this one in fewer runs, by bridging gaps of up to `gap` bytes, and whether it bridges none.
    /// This one must lie inside its memory.
    #[inline]
    pub(crate) fn coalesced(mut self, gap: u64) -> (Self, bool) {
        let below = |axis: &Axis| axis.count.saturating_sub(1) as i64 * axis.step.min(0);
        self.start = self.start.wrapping_add_signed(self.axes.iter().map(below).sum());
        if self.axes[1..].iter().any(|axis| axis.count > 1) {
            self.axes.sort_unstable_by_key(|axis| axis.step.unsigned_abs());
        }
        let mut is_exact = true;
        for axis in self.axes.iter_mut().filter(|axis| axis.count > 1) {
            let step = axis.step.unsigned_abs();
            axis.step = step as i64;
            if step.saturating_sub(self.run) <= gap {
                is_exact &= step <= self.run;
                self.run += step * (axis.count - 1);
                *axis = Axis::ONCE;
            }
        }
        (self, is_exact)
    }

    /// The start of each run, in the order of the walk.
    pub fn runs(&self) -> impl Iterator<Item = u64> + use<> {
        let along =
            |from: u64, axis: Axis| (0..axis.count).map(move |i| from.wrapping_add_signed(i as i64 * axis.step));
        let [x, y, z, w] = self.axes;
        along(self.start, w)
            .flat_map(move |from| along(from, z))
            .flat_map(move |from| along(from, y))
            .flat_map(move |from| along(from, x))
    }
}

/// What an instruction does to a region.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Use {
    /// Reads it.
    Read,
    /// Overwrites it.
    Write,
    /// Writes it so that old contents can live on: an accumulation, or a write under a predicate.
    Update,
}

/// One operand in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Access {
    /// What is done to it.
    pub usage: Use,
    /// Its bytes.
    pub region: Region,
    /// The type of its elements. A run of a microscaled operand holds four of them, packed.
    pub format: Format,
}
