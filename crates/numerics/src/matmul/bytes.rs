//! 8-bit floats that fill whole words in order. They are widened four at a time, by way of the host's fp16 conversion.

use super::operand::{Planes, Words};
use crate::minifloat::Minifloat;
use crate::vector::{Kernel, Vector, dispatch};
use crate::{Format, Simd};

/// Fills each quadrant's first plane. Returns whether that came out right, which needs an 8-bit float and finite values.
pub(super) fn widen(simd: Simd, format: Format, from: &Words, planes: &mut [Planes]) -> bool {
    let Some(format) = format.minifloat().filter(|_| format.bits() == 8) else { return false };
    // Without the host's own conversion, the way through fp16 is the longer one.
    if simd == Simd::PORTABLE {
        return false;
    }
    let mut is_done = false;
    dispatch(simd, Bytes { format, from, planes, is_done: &mut is_done });
    is_done
}

struct Bytes<'a> {
    format: Minifloat,
    from: &'a Words<'a>,
    planes: &'a mut [Planes],
    is_done: &'a mut bool,
}

impl Kernel for Bytes<'_> {
    #[inline(always)]
    fn run<V: Vector, const PARTS: usize, const TILE: usize, const PACKED_TILE: usize>(self) {
        let Self { format, from, planes, is_done } = self;
        let (shift, factor, largest) = format.within_half();
        let mut most = [V::zeroed(); PARTS];
        for (words, planes) in from.iter().zip(planes) {
            let (quads, _) = bytemuck::cast_slice_mut::<_, [V; PARTS]>(&mut planes[0]).as_chunks_mut::<4>();
            for (quad, words) in quads.iter_mut().zip(*words) {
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
