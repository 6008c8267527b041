//! Moves words between rows, where lanes are adjacent, and flat memory, where a lane's own words are.
#![allow(unsafe_code)]

use std::ops::Range;

use crate::simd::{prefetch, prefetch_rows};
use crate::vector::{Kernel, Vector, dispatch};
use crate::{LANES, Row, Simd};

/// Words and lanes in one SIMD block.
const BLOCK: usize = 8;
/// Rows that stay in the first-level cache while each block of lanes visits them.
const STRIP: usize = 64;

/// Where the lanes' runs of words lie in flat memory.
#[derive(Clone, Debug)]
pub struct Runs {
    /// The lanes to move, within `0..32`.
    pub lanes: Range<usize>,
    /// The byte at which the first of them starts.
    pub start: usize,
    /// Bytes from one lane to the next.
    pub step: isize,
}

impl Runs {
    /// Whether every lane exists, and has `words` inside a memory of `flat_bytes`. Lanes are evenly spaced, so the
    /// others lie between the two at the ends, as long as the arithmetic does not wrap.
    #[inline(always)]
    fn fit(&self, flat_bytes: usize, words: usize) -> bool {
        let last = || self.start.checked_add_signed(self.step.checked_mul(self.lanes.len() as isize - 1)?);
        let end = || last()?.max(self.start).checked_add(words * Row::WORD);
        self.lanes.end <= LANES && end().is_some_and(|end| end <= flat_bytes)
    }

    /// Where a word lies, for runs that [`fit`](Self::fit).
    fn of(&self, lane: usize, word: usize) -> usize {
        self.start.wrapping_add_signed((lane - self.lanes.start) as isize * self.step) + word * Row::WORD
    }

    /// A block's part in asking for what comes later: runs are too short and too many for the host to foresee, and
    /// rows are written a quarter at a time. The block starts at `flat`.
    #[inline(always)]
    fn prefetch_next(&self, flat: *const u8, rows: &[Row], lane: usize, word: usize) {
        // A cache line spans two blocks, so each block asks for half of the next lanes.
        let mut next = flat.wrapping_offset(self.step.wrapping_mul((BLOCK + word / BLOCK % 2 * BLOCK / 2) as isize));
        let strip = word / STRIP * STRIP + STRIP;
        if strip < rows.len() {
            if lane + BLOCK == LANES {
                next = next.wrapping_offset(self.step.wrapping_mul(-(LANES as isize))).wrapping_add(STRIP * Row::WORD);
            }
            let row = strip + (lane * STRIP + word % STRIP * BLOCK) / LANES;
            prefetch_rows(rows.as_ptr(), row..row + BLOCK * BLOCK / LANES);
        }
        for lane in 0..BLOCK as isize / 2 {
            prefetch(next.wrapping_offset(self.step.wrapping_mul(lane)));
        }
    }

    /// Visits `words` of each lane: in blocks, given their first lane and word, where the host has a kernel for them,
    /// and in single lanes elsewhere.
    #[inline(always)]
    fn cover(&self, simd: Simd, flat_bytes: usize, words: usize, mut visit: impl FnMut(Piece)) {
        if self.lanes.is_empty() {
            return;
        }
        assert!(self.fit(flat_bytes, words), "runs outside their memory");
        let blocked = if simd == Simd::PORTABLE || words < BLOCK { 0 } else { self.lanes.len() / BLOCK * BLOCK };
        let singles = self.lanes.start + blocked;
        for strip in (0..words).step_by(STRIP) {
            let strip = strip..words.min(strip + STRIP);
            for lane in (self.lanes.start..singles).step_by(BLOCK) {
                for word in strip.clone().step_by(BLOCK) {
                    // The last block overlaps the one before it, instead of leaving a tail.
                    visit(Piece::Block { lane, word: word.min(words - BLOCK) });
                }
            }
            for lane in singles..self.lanes.end {
                visit(Piece::Lane { lane, words: strip.clone() });
            }
        }
    }
}

enum Piece {
    Block { lane: usize, word: usize },
    Lane { lane: usize, words: Range<usize> },
}

/// Fills the lanes of `rows` from their runs in `flat`. Other lanes keep their words.
///
/// # Panics
/// If a run lies outside `flat`.
pub fn flat_to_rows(simd: Simd, flat: &[u8], runs: &Runs, rows: &mut [Row]) {
    simd.run(
        #[inline(always)]
        || {
            runs.cover(
                simd,
                flat.len(),
                rows.len(),
                #[inline(always)]
                |piece| match piece {
                    // SAFETY: `cover` has checked that the block lies inside both memories, and gives blocks only
                    // where the host has AVX2.
                    Piece::Block { lane, word } => unsafe {
                        let from = flat.as_ptr().add(runs.of(lane, word));
                        runs.prefetch_next(from, rows, lane, word);
                        let to = rows.as_mut_ptr().add(word).cast::<u32>().add(lane);
                        block(from, runs.step, to.cast(), size_of::<Row>() as isize);
                    },
                    Piece::Lane { lane, words } => {
                        let (run, _) = flat[runs.of(lane, words.start)..].as_chunks();
                        for (row, bytes) in rows[words].iter_mut().zip(run) {
                            row.0[lane] = u32::from_le_bytes(*bytes);
                        }
                    }
                },
            );
        },
    );
}

/// Writes the lanes of `rows` to their runs in `flat`, which should not overlap.
///
/// # Panics
/// If a run lies outside `flat`.
pub fn rows_to_flat(simd: Simd, rows: &[Row], flat: &mut [u8], runs: &Runs) {
    simd.run(
        #[inline(always)]
        || {
            runs.cover(
                simd,
                flat.len(),
                rows.len(),
                #[inline(always)]
                |piece| match piece {
                    // SAFETY: as in `flat_to_rows`.
                    Piece::Block { lane, word } => unsafe {
                        let from = rows.as_ptr().add(word).cast::<u32>().add(lane);
                        let to = flat.as_mut_ptr().add(runs.of(lane, word));
                        block(from.cast(), size_of::<Row>() as isize, to, runs.step);
                    },
                    Piece::Lane { lane, words } => {
                        let (run, _) = flat[runs.of(lane, words.start)..].as_chunks_mut();
                        for (row, bytes) in rows[words].iter().zip(run) {
                            *bytes = row.0[lane].to_le_bytes();
                        }
                    }
                },
            );
        },
    );
}

/// Lane `i` of `from[j]` becomes lane `j` of `to[i]`. Both hold at most 32 rows.
pub fn transpose(simd: Simd, from: &[Row], to: &mut [Row]) {
    if let (Ok(from), Ok(to)) = (from.try_into(), to.try_into()) {
        return dispatch(simd, Square { from, to });
    }
    let runs = Runs { lanes: 0..from.len(), start: 0, step: size_of::<Row>() as isize };
    flat_to_rows(simd, bytemuck::cast_slice(from), &runs, to);
}

/// A whole transposition, within the caches.
struct Square<'a> {
    from: &'a [Row; LANES],
    to: &'a mut [Row; LANES],
}

impl Kernel for Square<'_> {
    #[inline(always)]
    fn run<V: Vector, const PARTS: usize, const TILE: usize, const PACKED_TILE: usize>(self) {
        let (quads, _) = bytemuck::cast_slice_mut::<_, [V; PARTS]>(self.to).as_chunks_mut::<4>();
        for (quad, to) in quads.iter_mut().enumerate() {
            let mut rows = [[V::zeroed(); PARTS]; 4];
            for (part, from) in self.from.chunks_exact(LANES / PARTS).enumerate() {
                for (row, lane) in rows.iter_mut().zip(V::lanes_of(|row| &from[row], quad)) {
                    row[part] = lane;
                }
            }
            *to = rows;
        }
    }
}

/// Transposes 8 runs of 8 words, each side's runs being its `step` bytes apart.
///
/// # Safety
/// All 16 runs are valid, and an x86 host has AVX2.
#[inline(always)]
unsafe fn block(from: *const u8, from_step: isize, to: *mut u8, to_step: isize) {
    // SAFETY: the caller's promise.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        use std::arch::x86_64::*;
        for half in 0..2 {
            let mut v = [_mm256_setzero_ps(); 4];
            for (run, v) in (0..).zip(&mut v) {
                let low = from.offset(run * from_step + 16 * half);
                *v = _mm256_loadu2_m128(low.offset(4 * from_step).cast(), low.cast());
            }
            let low = [_mm256_unpacklo_ps(v[0], v[1]), _mm256_unpacklo_ps(v[2], v[3])];
            let high = [_mm256_unpackhi_ps(v[0], v[1]), _mm256_unpackhi_ps(v[2], v[3])];
            let to = to.offset(4 * half * to_step);
            _mm256_storeu_ps(to.cast(), _mm256_shuffle_ps::<0x44>(low[0], low[1]));
            _mm256_storeu_ps(to.offset(to_step).cast(), _mm256_shuffle_ps::<0xee>(low[0], low[1]));
            _mm256_storeu_ps(to.offset(2 * to_step).cast(), _mm256_shuffle_ps::<0x44>(high[0], high[1]));
            _mm256_storeu_ps(to.offset(3 * to_step).cast(), _mm256_shuffle_ps::<0xee>(high[0], high[1]));
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    unreachable!("no block kernel for {from:?}, {from_step}, {to:?}, {to_step} on this host");
}
