//! What a body may touch.

use std::ops::Range;

/// The most planes of a memory. They are equally long, and are addressed alike.
pub const PLANES: usize = 4;

/// A range of bytes in some planes of a memory, to read or to write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim {
    /// The memory's position among those of its executor.
    pub memory: u32,
    /// A bit for each plane.
    pub planes: u8,
    /// Whether the bytes may be written as well as read.
    pub writes: bool,
    /// The first byte.
    pub start: usize,
    /// The byte after the last.
    pub end: usize,
}

impl Claim {
    /// A claim to read.
    #[inline]
    pub fn read(memory: u32, planes: u8, Range { start, end }: Range<usize>) -> Self {
        Self { memory, planes, writes: false, start, end }
    }

    /// A claim to read and write.
    #[inline]
    pub fn write(memory: u32, planes: u8, bytes: Range<usize>) -> Self {
        Self { writes: true, ..Self::read(memory, planes, bytes) }
    }

    /// The same bytes in one plane.
    #[inline]
    pub fn in_plane(self, plane: usize) -> Self {
        Self { planes: 1 << plane, ..self }
    }

    /// Whether the two have a byte in common.
    #[inline]
    pub fn overlaps(&self, other: &Self) -> bool {
        let meets = self.start.max(other.start) < self.end.min(other.end);
        meets && self.memory == other.memory && self.planes & other.planes != 0
    }

    pub(crate) fn conflicts(&self, other: &Self) -> bool {
        (self.writes || other.writes) && self.overlaps(other)
    }

    #[inline]
    pub(crate) fn allows(&self, part: &Self) -> bool {
        let is_inside = self.start <= part.start && part.start <= part.end && part.end <= self.end;
        is_inside && self.memory == part.memory && part.planes & !self.planes == 0 && (self.writes || !part.writes)
    }
}
