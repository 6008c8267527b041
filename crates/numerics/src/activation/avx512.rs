//! The general lookup, sixteen lanes at a time and, for most functions, without a gather.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use bytemuck::{cast, cast_mut, cast_ref};

use super::files::Bucket;
use super::function::{INFINITY, MANTISSA, SIGN, WINDOW};
use super::{Function, Operands};
use crate::simd::Level;
use crate::{CANONICAL_NAN, Row, Simd};

/// Rows whose buckets are found before any is loaded, so that the two steps' latencies do not add up.
const BATCH: usize = 8;
/// For `_mm512_fpclass_ps_mask`: NaNs and infinities.
const NOT_FINITE: i32 = 0x99;

type Vectors = [__m512; 2];

pub(super) fn look_up(simd: Simd, function: &Function, operands: &Operands, inputs: &[Row], results: &mut [Row]) {
    assert!(simd.level() == Level::Avx512);
    // SAFETY: that level has these features.
    unsafe { look_up_rows(function, operands, inputs, results) }
}

#[target_feature(enable = "avx512f,avx512dq")]
fn look_up_rows(function: &Function, operands: &Operands, inputs: &[Row], results: &mut [Row]) {
    let (scale, bias): (&Vectors, &Vectors) = (cast_ref(&operands.scale), cast_ref(&operands.bias));
    let first = function.window.unwrap_or(0);
    // SAFETY: a window ends within the 256 runs of its sign, each of one word.
    let window = |sign: usize| unsafe {
        function.runs[sign << 8 | first..][..WINDOW].as_ptr().cast::<Vectors>().read_unaligned()
    };
    let (windows, mut offsets) = ([window(0), window(1)], [Row::ZERO; BATCH]);
    for (inputs, batch) in inputs.chunks(BATCH).zip(results.chunks_mut(BATCH)) {
        for ((input, row), offsets) in inputs.iter().zip(&mut *batch).zip(&mut offsets) {
            let (values, offsets): (&mut Vectors, &mut [__m512i; 2]) = (cast_mut(row), cast_mut(offsets));
            for part in 0..2 {
                values[part] = _mm512_fmadd_ps(cast_ref::<Row, Vectors>(input)[part], scale[part], bias[part]);
                offsets[part] = bucket_offsets(function, windows, cast(values[part]));
            }
        }
        for (row, offsets) in batch.iter_mut().zip(&offsets) {
            for (value, offsets) in cast_mut::<Row, Vectors>(row).iter_mut().zip(offsets.0.as_chunks().0) {
                // SAFETY: `Function::new` has checked every bucket that an input can choose.
                let buckets = unsafe { transposed(&function.buckets, offsets) };
                *value = evaluate(function, buckets, *value);
            }
        }
    }
}

#[inline]
#[target_feature(enable = "avx512f,avx512dq")]
fn splat<V: bytemuck::Pod>(bits: u32) -> V {
    cast(_mm512_set1_epi32(bits as i32))
}

/// The byte offset of each input's bucket.
#[inline]
#[target_feature(enable = "avx512f,avx512dq")]
fn bucket_offsets(function: &Function, windows: [Vectors; 2], bits: __m512i) -> __m512i {
    let (negative, magnitude) = (_mm512_movepi32_mask(bits), _mm512_and_si512(bits, splat(!SIGN)));
    let by_sign = |[positive, other]: [u32; 2]| _mm512_mask_blend_epi32(negative, splat(positive), splat(other));
    let run: __m512i = match function.window {
        // An exponent above the window is that of a large input, whose run is not used.
        Some(first) => {
            let exponent = _mm512_sub_epi32(_mm512_srli_epi32::<23>(magnitude), splat(first as u32));
            let index = _mm512_max_epi32(exponent, splat(0));
            let pick = |[low, high]: Vectors| _mm512_permutex2var_ps(low, index, high);
            cast(_mm512_mask_blend_ps(negative, pick(windows[0]), pick(windows[1])))
        }
        // SAFETY: nine bits index the 512 runs, each of one word.
        None => unsafe { _mm512_i32gather_epi32::<4>(_mm512_srli_epi32::<23>(bits), function.runs.as_ptr().cast()) },
    };
    let shift = _mm512_and_si512(_mm512_srli_epi32::<16>(run), splat(0xff));
    let shifted = _mm512_srlv_epi32(_mm512_and_si512(bits, splat(MANTISSA)), shift);
    let unused = _mm512_sllv_epi32(splat(u32::MAX), _mm512_srli_epi32::<24>(run));
    let is_ordinary = _mm512_cmplt_epi32_mask(magnitude, by_sign(function.large_from));
    let (base, within) = (_mm512_and_si512(run, splat(0xffff)), _mm512_andnot_si512(unused, shifted));
    let bucket = _mm512_mask_add_epi32(by_sign(function.large_bucket), is_ordinary, base, within);
    _mm512_slli_epi32::<{ size_of::<Bucket>().ilog2() }>(bucket)
}

/// The four coefficients and the centre of sixteen buckets, each as a vector.
///
/// # Safety
/// Each offset is that of one of `buckets`.
#[inline]
#[target_feature(enable = "avx512f,avx512dq")]
unsafe fn transposed(buckets: &[Bucket], offsets: &[u32; 16]) -> [__m512; 5] {
    // SAFETY: the caller's promise. The volatile read keeps the offsets out of the shuffle unit.
    let load = |lane: usize| unsafe {
        buckets.as_ptr().byte_add(std::ptr::read_volatile(&offsets[lane]) as usize).cast::<__m256>().read()
    };
    let pair = |lane: usize| _mm512_insertf32x8::<1>(_mm512_castps256_ps512(load(lane)), load(lane + 4));
    // Every fourth lane: their coefficients, and their centres.
    let four = |lane: usize| {
        let (low, high) = (pair(lane), pair(lane + 8));
        (_mm512_shuffle_f32x4::<0x88>(low, high), _mm512_shuffle_f32x4::<0xdd>(low, high))
    };
    let ((a, a_centre), (b, b_centre), (c, c_centre), (d, d_centre)) = (four(0), four(1), four(2), four(3));
    let (ab_low, cd_low) = (_mm512_unpacklo_ps(a, b), _mm512_unpacklo_ps(c, d));
    let (ab_high, cd_high) = (_mm512_unpackhi_ps(a, b), _mm512_unpackhi_ps(c, d));
    [
        _mm512_shuffle_ps::<0x44>(ab_low, cd_low),
        _mm512_shuffle_ps::<0xee>(ab_low, cd_low),
        _mm512_shuffle_ps::<0x44>(ab_high, cd_high),
        _mm512_shuffle_ps::<0xee>(ab_high, cd_high),
        _mm512_shuffle_ps::<0x44>(_mm512_unpacklo_ps(a_centre, b_centre), _mm512_unpacklo_ps(c_centre, d_centre)),
    ]
}

#[inline]
#[target_feature(enable = "avx512f,avx512dq")]
fn evaluate(function: &Function, [d0, d1, d2, d3, centre]: [__m512; 5], input: __m512) -> __m512 {
    let (specials, symmetry) = (function.specials, function.symmetry);
    let cubic = |input: __m512| {
        let t = _mm512_sub_ps(input, centre);
        _mm512_fmadd_ps(t, _mm512_fmadd_ps(t, _mm512_fmadd_ps(t, d3, d2), d1), d0)
    };
    let result = if symmetry.enabled == 0 {
        cubic(input)
    } else {
        let flips = _mm512_movepi32_mask(cast(_mm512_xor_ps(input, splat(symmetry.side))));
        let result = cubic(_mm512_mask_xor_ps(input, flips, input, splat(SIGN)));
        let negated = _mm512_xor_ps(result, splat(symmetry.negate));
        _mm512_mask_add_ps(result, flips, negated, _mm512_set1_ps(symmetry.addend))
    };
    let is_zero = _mm512_cmp_ps_mask::<_CMP_EQ_OQ>(input, splat(0));
    let result = _mm512_mask_mov_ps(result, is_zero, splat(specials.zero));
    // An input that is not finite always makes its cubic so.
    if _mm512_fpclass_ps_mask::<NOT_FINITE>(result) == 0 {
        return result;
    }
    let is_nan = _mm512_mask_cmp_ps_mask::<_CMP_UNORD_Q>(!is_zero, result, result);
    let mut result = _mm512_mask_mov_ps(result, is_nan, splat(CANONICAL_NAN));
    for (infinity, special) in [INFINITY, SIGN | INFINITY].into_iter().zip(specials.infinity) {
        result = _mm512_mask_mov_ps(result, _mm512_cmp_ps_mask::<_CMP_EQ_OQ>(input, splat(infinity)), splat(special));
    }
    _mm512_mask_mov_ps(result, _mm512_cmp_ps_mask::<_CMP_UNORD_Q>(input, input), splat(specials.nan))
}
