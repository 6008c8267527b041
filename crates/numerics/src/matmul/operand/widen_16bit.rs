//! Widens bf16 and fp16 at any offsets. The two values of a word are widened together where they follow each other.

use super::exponent_range::ExponentRange;
use crate::matmul::Elements;
use crate::vector::{Kernel, Vector, dispatch};
use crate::{Format, Row, Simd};

/// Fills the first of `rows`, and gives the exponent range of their first `lanes`.
pub(crate) fn widen(simd: Simd, format: Format, from: Elements, rows: &mut [Row], lanes: usize) -> ExponentRange {
    let mut range = ExponentRange::NARROW;
    match format {
        Format::Bf16 => dispatch(simd, Widen16::<true> { from, rows, lanes, range: &mut range }),
        _ => dispatch(simd, Widen16::<false> { from, rows, lanes, range: &mut range }),
    }
    range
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
        let (rows, mut done): (&mut [[V; PARTS]], _) = (bytemuck::cast_slice_mut(rows), 0);
        while let Some(&offset) = offsets.get(done) {
            let (words, half) = (&memory[offset as usize / Row::WORD], offset as usize / 2 % 2);
            let is_pair = offsets.get(done + 1) == Some(&(offset ^ 2));
            for (part, &words) in V::parts::<PARTS>(words).iter().enumerate() {
                let [low, high] = if BF16 { words.widen_bf16_pairs() } else { words.widen_f16_pairs() };
                if is_pair {
                    (rows[done + half][part], rows[done + 1 - half][part]) = (low, high);
                    bound!(part, words);
                } else {
                    rows[done][part] = if half == 0 { low } else { high };
                    bound!(part, rows[done][part]);
                }
            }
            done += 1 + usize::from(is_pair);
        }
        if BF16 {
            let (mut least, mut most): (Row, Row) = (bytemuck::cast(least), bytemuck::cast(most));
            for (least, most) in least.0.iter_mut().zip(&mut most.0) {
                (*least, *most) = ((*least).min(*least << 16) | 0xffff, (*most).max(*most << 16) & !0xffff);
            }
            *range = ExponentRange::between(&least, &most, lanes, 7);
        }
    }
}
