//! 8-bit floats that fill whole words in order. They are widened four at a time, by way of the host's fp16 conversion.

use super::Elements;
use super::operand::is_run;
use crate::minifloat::Minifloat;
use crate::vector::{Kernel, Vector, dispatch};
use crate::{Format, Row, Simd};

/// Fills the first `rows`. Returns whether that came out right, which needs such words, and only finite values in them.
pub(super) fn widen(simd: Simd, format: Format, from: Elements, rows: &mut [Row]) -> bool {
    let Some(format) = format.minifloat().filter(|_| format.bits() == 8) else { return false };
    // Without the host's own conversion, the way through fp16 is the longer one.
    if simd == Simd::PORTABLE {
        return false;
    }
    let mut is_done = false;
    dispatch(simd, Bytes { format, from, rows, is_done: &mut is_done });
    is_done
}

struct Bytes<'a> {
    format: Minifloat,
    from: Elements<'a>,
    rows: &'a mut [Row],
    is_done: &'a mut bool,
}

impl Kernel for Bytes<'_> {
    #[inline(always)]
    fn run<V: Vector, const PARTS: usize, const TILE: usize, const PACKED_TILE: usize>(self) {
        let Self { format, from: Elements { memory, offsets }, rows, is_done } = self;
        let start = offsets.first().map_or(0, |&offset| offset / 4 * 4);
        if !is_run(offsets, start, 1) || offsets.len() % Row::WORD != 0 {
            return;
        }
        let (shift, factor, largest) = format.within_half();
        let (quads, _) = bytemuck::cast_slice_mut::<_, [V; PARTS]>(&mut rows[..offsets.len()]).as_chunks_mut::<4>();
        let mut most = [V::zeroed(); PARTS];
        for (quad, words) in quads.iter_mut().zip(&memory[start as usize / Row::WORD..]) {
            for (part, words) in V::parts::<PARTS>(words).iter().enumerate() {
                for (byte, halves) in words.bytes_to_halves(shift).into_iter().enumerate() {
                    let [low, high] = halves.widen_halves();
                    (quad[byte][part], quad[byte + 2][part]) = (low.mul(V::splat(factor)), high.mul(V::splat(factor)));
                    [_, most[part]] = halves.bound_halves(halves, most[part]);
                }
            }
        }
        *is_done = bytemuck::cast_slice::<_, u16>(&most).iter().fold(0, |all, &it| it.max(all)) >> 1 <= largest;
    }
}
