//! The commonest operands, bf16 and fp16. The two values of a word are widened together where they follow each other.

use super::Elements;
use super::operand::{Planes, Span, Words};
use crate::vector::{Kernel, Vector, dispatch};
use crate::{Format, Row, Simd};

/// What to widen.
pub(super) enum Source<'a> {
    /// Both halves of each word, in every quadrant.
    Words(&'a Words<'a>),
    /// Any elements of one quadrant.
    Scattered(Elements<'a>),
}

/// Fills each quadrant's first plane, and gives the span of their first `lanes`.
pub(super) fn widen(simd: Simd, format: Format, from: Source, planes: &mut [Planes], lanes: usize) -> Span {
    let mut span = Span::NARROW;
    match format {
        Format::Bf16 => dispatch(simd, Halves::<true> { from, planes, lanes, span: &mut span }),
        _ => dispatch(simd, Halves::<false> { from, planes, lanes, span: &mut span }),
    }
    span
}

struct Halves<'a, const BF16: bool> {
    from: Source<'a>,
    planes: &'a mut [Planes],
    lanes: usize,
    span: &'a mut Span,
}

impl<const BF16: bool> Halves<'_, BF16> {
    #[inline(always)]
    fn values<V: Vector>(words: V) -> [V; 2] {
        if BF16 { words.split_halves() } else { words.widen_halves() }
    }
}

impl<const BF16: bool> Kernel for Halves<'_, BF16> {
    #[inline(always)]
    fn run<V: Vector, const PARTS: usize, const TILE: usize, const PACKED_TILE: usize>(self) {
        let Self { from, planes, lanes, span } = self;
        let (mut least, mut most) = (*V::parts::<PARTS>(&Row::splat(u32::MAX)), [V::zeroed(); PARTS]);
        macro_rules! bound {
            ($part:ident, $halves:expr) => {
                if BF16 {
                    [least[$part], most[$part]] = $halves.bound_halves(least[$part], most[$part]);
                }
            };
        }
        match from {
            Source::Words(words) => {
                for (words, planes) in words.iter().zip(planes) {
                    let (pairs, _) = bytemuck::cast_slice_mut::<_, [V; PARTS]>(&mut planes[0]).as_chunks_mut();
                    for (pair, words) in pairs.iter_mut().zip(*words) {
                        let mut values = [[V::zeroed(); PARTS]; 2];
                        for (part, &words) in V::parts::<PARTS>(words).iter().enumerate() {
                            [values[0][part], values[1][part]] = Self::values(words);
                            bound!(part, words);
                        }
                        // Stores to one cache line leave faster when they follow each other.
                        *pair = values;
                    }
                }
            }
            Source::Scattered(Elements { memory, offsets }) => {
                let (rows, mut done): (&mut [[V; PARTS]], _) = (bytemuck::cast_slice_mut(&mut planes[0][0]), 0);
                while let Some(&offset) = offsets.get(done) {
                    let (words, half) = (&memory[offset as usize / Row::WORD], offset as usize / 2 % 2);
                    let is_pair = offsets.get(done + 1) == Some(&(offset ^ 2));
                    for (part, &words) in V::parts::<PARTS>(words).iter().enumerate() {
                        let [low, high] = Self::values(words);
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
            }
        }
        if BF16 {
            let (mut least, mut most): (Row, Row) = (bytemuck::cast(least), bytemuck::cast(most));
            for (least, most) in least.0.iter_mut().zip(&mut most.0) {
                (*least, *most) = ((*least).min(*least << 16) | 0xffff, (*most).max(*most << 16) & !0xffff);
            }
            *span = Span::between(&least, &most, lanes, 7);
        }
    }
}
