//! Widens bf16 and fp16. The two values of a word are widened together where they follow each other.

use super::exponent_range::{ExponentRange, across_lanes};
use super::stationary::Square;
use crate::matmul::Elements;
use crate::simd::prefetch_rows;
use crate::vector::{Kernel, Vector, dispatch};
use crate::{Format, LANES, Row, Simd};

pub(super) const BF16_FRACTION_BITS: i32 = 7;

/// The words that hold a quadrant of columns.
pub(super) type Run = [Row; LANES / 2];

/// Fills the first of `rows` from any offsets, and gives the exponent range of their first `lanes`.
pub(super) fn widen(simd: Simd, format: Format, from: Elements, rows: &mut [Row], lanes: usize) -> ExponentRange {
    let mut range = ExponentRange::NARROW;
    match format {
        Format::Bf16 => dispatch(simd, Widen16::<true> { from, rows, lanes, range: &mut range }),
        _ => dispatch(simd, Widen16::<false> { from, rows, lanes, range: &mut range }),
    }
    range
}

/// Fills a square with adjacent weights. Their words are transposed first, which is half the work of doing it after.
pub(super) fn widen_transposed(simd: Simd, format: Format, words: &Run, to: &mut Square) -> ExponentRange {
    let mut range = ExponentRange::NARROW;
    match format {
        Format::Bf16 => dispatch(simd, Transposed16::<true> { words, to, range: &mut range }),
        _ => dispatch(simd, Transposed16::<false> { words, to, range: &mut range }),
    }
    range
}

/// The range of widened bf16 values, from the extremes that [`Vector::min_max_16bit`] has found in each lane.
#[inline(always)]
fn bf16_range(mut least: Row, mut most: Row, lanes: usize) -> ExponentRange {
    for (least, most) in least.0.iter_mut().zip(&mut most.0) {
        (*least, *most) = ((*least).min(*least << 16) | 0xffff, (*most).max(*most << 16) & !0xffff);
    }
    let [least, most] = across_lanes(&least, &most, lanes);
    ExponentRange::between(least, most, BF16_FRACTION_BITS)
}

struct Widen16<'a, const BF16: bool> {
    from: Elements<'a>,
    rows: &'a mut [Row],
    lanes: usize,
    range: &'a mut ExponentRange,
}

impl<const BF16: bool> Kernel for Widen16<'_, BF16> {
    #[inline(always)]
    fn run<V: Vector, const PARTS: usize, const TILE: usize, const PACKED_TILE: usize>(self) {
        let Self { from: Elements { memory, offsets }, rows, lanes, range } = self;
        let (mut least, mut most) = (*V::parts::<PARTS>(&Row::splat(u32::MAX)), [V::zeroed(); PARTS]);
        macro_rules! bound {
            ($part:ident, $words:expr) => {
                if BF16 {
                    [least[$part], most[$part]] = $words.min_max_16bit(least[$part], most[$part]);
                }
            };
        }
        let (parts, mut done): (&mut [[V; PARTS]], _) = (bytemuck::cast_slice_mut(rows), 0);
        while let Some(&offset) = offsets.get(done) {
            let (words, half) = (&memory[offset as usize / Row::WORD], offset as usize / 2 % 2);
            let is_pair = offsets.get(done + 1) == Some(&(offset ^ 2));
            for (part, &words) in V::parts::<PARTS>(words).iter().enumerate() {
                let [low, high] = if BF16 { words.widen_bf16_pairs() } else { words.widen_f16_pairs() };
                if is_pair {
                    (parts[done + half][part], parts[done + 1 - half][part]) = (low, high);
                    bound!(part, words);
                } else {
                    parts[done][part] = if half == 0 { low } else { high };
                    bound!(part, parts[done][part]);
                }
            }
            done += 1 + usize::from(is_pair);
        }
        if BF16 {
            *range = bf16_range(bytemuck::cast(least), bytemuck::cast(most), lanes);
        }
    }
}

struct Transposed16<'a, const BF16: bool> {
    words: &'a Run,
    to: &'a mut Square,
    range: &'a mut ExponentRange,
}

impl<const BF16: bool> Kernel for Transposed16<'_, BF16> {
    #[inline(always)]
    fn run<V: Vector, const PARTS: usize, const TILE: usize, const PACKED_TILE: usize>(self) {
        let (mut least, mut most) = (V::splat(f32::from_bits(u32::MAX)), V::zeroed());
        let (quads, _) = bytemuck::cast_slice_mut::<_, [V; PARTS]>(self.to).as_chunks_mut::<4>();
        for (quad, rows) in quads.iter_mut().enumerate() {
            // The next columns, which a load is likely to take next.
            prefetch_rows(self.words.as_ptr_range().end, 2 * quad..2 * quad + 2);
            for (pair, words) in self.words.chunks_exact(LANES / PARTS).enumerate() {
                let lanes = V::lanes_of(|lane| &words[if BF16 { V::bf16_run_word(lane) } else { lane }], quad);
                for (row, words) in rows.iter_mut().zip(lanes) {
                    if BF16 {
                        [least, most] = words.min_max_16bit(least, most);
                    }
                    [row[2 * pair], row[2 * pair + 1]] =
                        if BF16 { words.widen_bf16_run() } else { words.widen_f16_run() };
                }
            }
        }
        if BF16 {
            *self.range = bf16_range(bytemuck::cast([least; PARTS]), bytemuck::cast([most; PARTS]), LANES);
        }
    }
}
