//! Where the executor finds a run's state: the claims that stand for its parts.
//!
//! Each core has three of the executor's memories, and HBM's buffers follow. The first has PSUM and then SBUF, and the
//! second PSUM's marks and then its generators, both in a plane for each quadrant. The third has no bytes, but tokens for
//! state that lies elsewhere.

use std::ops::Range;

use hadal_executor::Claim;
use hadal_isa::{Engine, Geometry, Space};
use hadal_numerics::matmul::{BANK_BYTES, BANKS, PsumState};
use hadal_numerics::{Dither, LANES, Row};

use crate::base::region::Axis;
use crate::image::shape::Shape;
use crate::image::side::{Side, Store, split};

pub(crate) const ALL_QUADRANTS: u8 = 0xf;

/// The bytes of a plane that a bank takes.
pub(crate) const BANK: usize = BANK_BYTES * LANES;

pub(crate) const PSUM_BYTES: u32 = (BANKS * BANK_BYTES) as u32;

const GENERATORS: usize = PSUM_BYTES as usize / PsumState::MARKED_BYTES;

const SBUF: usize = BANKS * BANK;

/// Rows between quadrants, so that the same offset of each falls in another set of the host's caches.
const STAGGER: usize = 9;

/// The loads of weights that a core can have in flight. Each holds an array of its own.
pub(crate) const WEIGHT_TOKENS: usize = 256;

pub(crate) fn plane_bytes(geometry: &Geometry) -> usize {
    SBUF + geometry.sbuf_bytes as usize * LANES + STAGGER * size_of::<Row>()
}

#[inline]
fn on_chip(core: usize) -> u32 {
    3 * core as u32
}

#[inline]
pub(crate) fn hbm(cores: usize, buffer: usize) -> u32 {
    on_chip(cores) + buffer as u32
}

fn token(core: usize, number: usize) -> Claim {
    Claim::write(on_chip(core) + 2, ALL_QUADRANTS, number..number + 1)
}

pub(crate) fn weights_token(core: usize, number: usize) -> Claim {
    token(core, number)
}

pub(crate) fn lanes_token(core: usize, engine: Engine) -> Claim {
    token(core, WEIGHT_TOKENS + engine as usize)
}

/// Whole rows of SBUF or PSUM, the same in some quadrants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Window {
    pub core: u8,
    pub space: Space,
    pub quadrants: u8,
    /// In bytes of a partition.
    pub start: u32,
    pub end: u32,
}

impl Window {
    /// The least that has these bytes of a partition.
    #[inline]
    pub fn new(core: usize, space: Space, quadrants: u8, bytes: Range<u32>) -> Self {
        Self { core: core as u8, space, quadrants, start: bytes.start, end: bytes.end }.in_units_of(Row::WORD)
    }

    pub fn all_of_psum(core: usize) -> Self {
        Self::new(core, Space::Psum, ALL_QUADRANTS, 0..PSUM_BYTES)
    }

    /// The least around it whose ends are multiples of so many bytes.
    #[inline]
    pub fn in_units_of(self, bytes: usize) -> Self {
        let bytes = bytes as u32;
        Self { start: self.start / bytes * bytes, end: self.end.next_multiple_of(bytes), ..self }
    }

    #[inline]
    pub fn core(self) -> usize {
        self.core.into()
    }

    #[inline]
    pub fn bytes(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// Other bytes of the same memory.
    pub fn with(self, quadrants: u8, bytes: Range<usize>) -> Self {
        Self::new(self.core(), self.space, quadrants, bytes.start as u32..bytes.end as u32)
    }

    #[inline]
    pub fn read(self) -> Claim {
        let (base, Range { start, end }) = (if self.space == Space::Psum { 0 } else { SBUF }, self.bytes());
        Claim::read(on_chip(self.core()), self.quadrants, base + start * LANES..base + end * LANES)
    }

    #[inline]
    pub fn write(self) -> Claim {
        Claim { writes: true, ..self.read() }
    }

    /// The marks of a window of whole banks.
    pub fn marks(self) -> Claim {
        let [start, end] = [self.start, self.end].map(|byte| byte as usize / PsumState::MARKED_BYTES);
        Claim::write(on_chip(self.core()) + 1, self.quadrants, start..end)
    }

    /// Likewise its generators.
    pub fn generators(self) -> Claim {
        let place = |byte: u32| GENERATORS + byte as usize / BANK_BYTES * size_of::<[Dither; 2]>();
        Claim::write(on_chip(self.core()) + 1, self.quadrants, place(self.start)..place(self.end))
    }
}

/// The set of the quadrants that so many partitions reach, from the start of the `first`.
#[inline]
pub(crate) fn quadrants(first: usize, partitions: usize) -> u8 {
    ((1 << partitions.div_ceil(LANES)) - 1) << first
}

/// The claim to read one side of a transfer, and that side's shape with its offsets counted from the start of the claim.
pub(crate) fn locate(Side { store, shape, .. }: &Side, cores: usize) -> (Claim, Shape) {
    let extent = |first: i64, length: u64, step: fn(i64) -> i64| {
        let reaches = shape.axes.iter().map(|axis| Axis { step: step(axis.step), ..*axis }.reach());
        let (low, high) =
            reaches.fold((first, first), |(low, high), (below, above)| (low + below as i64, high + above as i64));
        low as usize..high as usize + length as usize
    };
    let (claim, base) = match *store {
        Store::Hbm { buffer } => {
            let bytes = extent(shape.start as i64, shape.run, |step| step);
            (Claim::read(hbm(cores, buffer), 1, bytes.clone()), bytes.start)
        }
        Store::Sbuf { core } => {
            let (partition, offset) = split(shape.start as i64);
            let (lanes, bytes) =
                (extent(partition, 1, |step| split(step).0), extent(offset, shape.run, |step| split(step).1));
            let reached = quadrants(lanes.start / LANES, lanes.start % LANES + lanes.len());
            let window = Window::new(core, Space::Sbuf, reached, bytes.start as u32..bytes.end as u32);
            (window.read(), window.start as usize)
        }
    };
    (claim, Shape { start: shape.start - base as u64, ..*shape })
}
