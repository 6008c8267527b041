//! 8-bit floats that fill whole words in order. They are widened four at a time, by way of the host's fp16 conversion.

use std::ops::Range;

use super::Elements;
use super::operand::{Planes, is_run};
use crate::minifloat::Minifloat;
use crate::vector::{Kernel, Vector, dispatch};
use crate::{Format, Row, Simd};

/// Fills each quadrant's first plane with some of its elements. Returns whether that came out right, which needs such
/// words, and only finite values in them.
pub(super) fn widen(
    simd: Simd,
    format: Format,
    from: &[Elements],
    elements: Range<usize>,
    planes: &mut [Planes],
) -> bool {
    let Some(format) = format.minifloat().filter(|_| format.bits() == 8) else { return false };
    // Without the host's own conversion, the way through fp16 is the longer one.
    if simd == Simd::PORTABLE {
        return false;
    }
    let mut is_done = false;
    dispatch(simd, Bytes { format, from, elements, planes, is_done: &mut is_done });
    is_done
}

struct Bytes<'a> {
    format: Minifloat,
    from: &'a [Elements<'a>],
    elements: Range<usize>,
    planes: &'a mut [Planes],
    is_done: &'a mut bool,
}

impl Kernel for Bytes<'_> {
    #[inline(always)]
    fn run<V: Vector, const PARTS: usize, const TILE: usize, const PACKED_TILE: usize>(self) {
        let Self { format, from, elements, planes, is_done } = self;
        let (shift, factor, largest) = format.within_half();
        let mut most = [V::zeroed(); PARTS];
        for (&Elements { memory, offsets }, planes) in from.iter().zip(planes) {
            let (offsets, rows) = (&offsets[elements.clone()], &mut planes[0]);
            let start = offsets.first().map_or(0, |&offset| offset / 4 * 4);
            if !is_run(offsets, start, 1) || offsets.len() % Row::WORD != 0 {
                return;
            }
            let (quads, _) = bytemuck::cast_slice_mut::<_, [V; PARTS]>(&mut rows[..offsets.len()]).as_chunks_mut::<4>();
            for (quad, words) in quads.iter_mut().zip(&memory[start as usize / Row::WORD..]) {
                for (part, words) in V::parts::<PARTS>(words).iter().enumerate() {
                    for (byte, halves) in words.bytes_to_halves(shift).into_iter().enumerate() {
                        let [low, high] = halves.widen_halves();
                        (quad[byte][part], quad[byte + 2][part]) =
                            (low.mul(V::splat(factor)), high.mul(V::splat(factor)));
                        [_, most[part]] = halves.bound_halves(halves, most[part]);
                    }
                }
            }
        }
        *is_done = bytemuck::cast_slice::<_, u16>(&most).iter().fold(0, |all, &it| it.max(all)) >> 1 <= largest;
    }
}
