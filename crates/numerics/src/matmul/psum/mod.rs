//! How results enter PSUM: stored where an element is unmarked, added where it is marked.

pub(super) mod output_rows;

use std::ops::Range;

use self::output_rows::OutputRows;
use crate::matmul::operand::grid::is_run;
use crate::minifloat::Minifloat;
use crate::{Dither, LANES, Overflow, Row, Simd, canonical};

/// Banks in a partition of PSUM.
pub const BANKS: usize = 8;
/// Bytes in a bank of a partition.
pub const BANK_BYTES: usize = 2048;
/// Bytes of the smallest element, which is what a mark covers.
const HALF: usize = 2;

/// What a result is in PSUM.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Store {
    /// An fp32.
    F32,
    /// A 32-bit integer, which wraps.
    I32,
    /// A bf16, rounded to nearest even at every write.
    Bf16,
    /// A bf16, rounded stochastically at every write.
    StochasticBf16,
    /// A copy of 16 bits, whatever the marks.
    Bits16,
    /// A copy of 32 bits, whatever the marks.
    Bits32,
}

impl Store {
    /// The size of an element.
    pub fn bytes(self) -> usize {
        if matches!(self, Self::F32 | Self::I32 | Self::Bits32) { Row::WORD } else { HALF }
    }
}

/// What some adjacent banks in a quadrant of PSUM keep beside their data. Offsets count from the first of them.
pub struct PsumState<'a> {
    /// For each 2 bytes, how many lanes are marked as written. They are always the first, as a Matmul's lanes are.
    pub marks: &'a mut [u8],
    /// Each bank's generators for stochastic rounding: one for the low half of each word, one for the high.
    pub generators: &'a mut [[Dither; 2]],
}

impl PsumState<'_> {
    /// The bytes of a partition that each mark covers.
    pub const MARKED_BYTES: usize = HALF;

    /// The generators of all banks, for one `stream` under a run's `seed`.
    pub fn generators(seed: u64, stream: u32) -> [[Dither; 2]; BANKS] {
        let generator = |index: usize| Dither::new(seed, stream.wrapping_mul(2 * BANKS as u32) + index as u32);
        std::array::from_fn(|bank| [2 * bank, 2 * bank + 1].map(generator))
    }

    /// Sets or clears every mark in a range of bytes.
    pub fn mark(&mut self, bytes: Range<usize>, written: bool) {
        self.marks[bytes.start / HALF..bytes.end / HALF].fill(if written { LANES as u8 } else { 0 });
    }

    /// How many lanes, from the first, would add to the element at an offset.
    pub fn marked_lanes(&self, offset: u32) -> usize {
        self.marks[offset as usize / HALF].into()
    }
}

/// One quadrant of the array's columns and the quadrant of PSUM that takes its results.
pub struct Columns<'a> {
    /// Which quadrant of the array.
    pub quadrant: usize,
    /// How many of its columns are used.
    pub lanes: usize,
    /// Some banks of that quadrant of PSUM.
    pub memory: &'a mut [Row],
    /// Where in them each result goes.
    pub offsets: &'a [u32],
    /// Their marks and generators.
    pub state: PsumState<'a>,
}

impl Columns<'_> {
    /// Stores `results` from position `first` of the destination on.
    pub(crate) fn store(&mut self, simd: Simd, store: Store, results: &[Row], first: usize) {
        macro_rules! write {
            ($bytes:literal, $random:literal, |$old:pat_param, $new:ident, $adds:pat_param, $noise:pat_param| $code:expr) => {
                simd.run(
                    #[inline(always)]
                    || {
                        self.write::<$bytes, $random>(
                            results,
                            first,
                            #[inline(always)]
                            |$old, $new, $adds, $noise| $code,
                        )
                    },
                )
            };
        }
        match store {
            Store::F32 => write!(4, false, |old, new, adds, _| total(old, new, adds)),
            Store::I32 => write!(4, false, |old, new, adds, _| integer(new).wrapping_add(if adds { old } else { 0 })),
            Store::Bf16 => write!(2, false, |old, new, adds, _| {
                Minifloat::BF16.narrow(total(old << 16, new, adds), Overflow::Infinity)
            }),
            // Infinities and the canonical NaN have no low bits, so the noise cannot carry into them.
            Store::StochasticBf16 => {
                write!(2, true, |old, new, adds, noise| { (total(old << 16, new, adds) + (noise >> 16)) >> 16 })
            }
            Store::Bits16 => write!(2, false, |_, new, _, _| new),
            Store::Bits32 => write!(4, false, |_, new, _, _| new),
        }
    }

    /// The usual case: fp32 results go to adjacent words of all lanes, which are all marked or all unmarked.
    #[inline(always)]
    pub(crate) fn takes_direct_stores(&self) -> bool {
        let Some(&start) = self.offsets.first() else { return false };
        self.lanes == LANES && start % 4 == 0 && is_run(self.offsets, start, 4) && {
            let marks = &self.state.marks[start as usize / HALF..][..2 * self.offsets.len()];
            let (all, any) = marks.iter().fold((u8::MAX, 0), |(all, any), mark| (all & mark, any | mark));
            any == 0 || all == LANES as u8
        }
    }

    /// Marks the destination of that case, and lends its rows.
    pub(crate) fn output_rows(&mut self) -> OutputRows<'_> {
        let (start, count) = (self.offsets[0] as usize, self.offsets.len());
        let adds = self.state.marked_lanes(self.offsets[0]) > 0;
        if !adds {
            self.state.mark(start..start + count * Row::WORD, true);
        }
        OutputRows { rows: &mut self.memory[start / Row::WORD..][..count], adds }
    }

    /// `code` gets an element's old bits, the result, whether the element is marked, and random bits.
    #[inline(always)]
    fn write<const BYTES: usize, const RANDOM: bool>(
        &mut self,
        results: &[Row],
        first: usize,
        code: impl Fn(u32, u32, bool, u32) -> u32,
    ) {
        let (lanes, element) = (self.lanes as i32, u32::MAX >> (32 - 8 * BYTES));
        for (&result, &offset) in results.iter().zip(&self.offsets[first..]) {
            let offset = offset as usize;
            let marks = &mut self.state.marks[offset / HALF..][..BYTES / HALF];
            let marked = i32::from(marks[0]);
            marks.fill(marked.max(lanes) as u8);
            let half = if BYTES == HALF { offset / HALF % 2 } else { 0 };
            let noise = if RANDOM { self.state.generators[offset / BANK_BYTES][half].draw() } else { Row::ZERO };
            let (words, shift) = (&mut self.memory[offset / Row::WORD], 16 * half);
            let old = *words;
            if BYTES == Row::WORD && lanes.min(marked) == LANES as i32 {
                for lane in 0..LANES {
                    words.0[lane] = code(old.0[lane], result.0[lane], true, noise.0[lane]);
                }
                continue;
            }
            for lane in 0..LANES {
                let new = code(old.0[lane] >> shift, result.0[lane], (lane as i32) < marked, noise.0[lane]);
                let mask = if (lane as i32) < lanes { element << shift } else { 0 };
                words.0[lane] = old.0[lane] & !mask | new << shift & mask;
            }
        }
    }
}

#[inline(always)]
pub(crate) fn total(old: u32, new: u32, adds: bool) -> u32 {
    let (old, new) = (f32::from_bits(old), f32::from_bits(new));
    canonical(if adds { old + new } else { new })
}

/// A sum of 128 products of bytes is below 2^24, so fp32 held it exactly.
#[inline(always)]
fn integer(bits: u32) -> u32 {
    f32::from_bits(bits) as i32 as u32
}
