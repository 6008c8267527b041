//! The general lookup, eight lanes at a time. Buckets are loaded whole and transposed, which beats five gathers.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use bytemuck::{cast, cast_mut};

use super::Function;
use super::files::{Bucket, cubics_in_f64};
use super::function::{INFINITY, Run, SIGN};
use super::kernel::BATCH;
use crate::{CANONICAL_NAN, Row, Simd};

type Vectors = [__m256; 4];

/// Replaces each value by its function.
pub(super) fn look_up(simd: Simd, function: &Function, rows: &mut [Row]) {
    assert!(simd != Simd::PORTABLE);
    // SAFETY: every other level on this architecture has AVX2 and FMA.
    unsafe { look_up_rows(function, rows) }
}

#[target_feature(enable = "avx2,fma")]
fn look_up_rows(function: &Function, rows: &mut [Row]) {
    let mut offsets = [Row::ZERO; BATCH];
    for batch in rows.chunks_mut(BATCH) {
        for (row, offsets) in batch.iter().zip(&mut offsets) {
            for (offsets, values) in cast_mut::<Row, [__m256i; 4]>(offsets).iter_mut().zip(cast::<Row, Vectors>(*row)) {
                *offsets = bucket_offsets(function, values);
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
#[target_feature(enable = "avx2,fma")]
fn splat(bits: u32) -> __m256 {
    cast(_mm256_set1_epi32(bits as i32))
}

#[inline]
#[target_feature(enable = "avx2,fma")]
fn by_sign([positive, negative]: [u32; 2], input: __m256) -> __m256 {
    _mm256_blendv_ps(splat(positive), splat(negative), input)
}

/// Sets the sign bits of the lanes that are subnormal.
#[inline]
#[target_feature(enable = "avx2,fma")]
fn subnormals(values: __m256) -> __m256 {
    let magnitudes: __m256i = cast(_mm256_and_ps(values, splat(!SIGN)));
    // A zero makes the difference zero, which otherwise is negative below the least normal value.
    cast(_mm256_sign_epi32(_mm256_sub_epi32(magnitudes, cast(splat(f32::MIN_POSITIVE.to_bits()))), magnitudes))
}

/// The byte offset of each input's bucket.
#[inline]
#[target_feature(enable = "avx2,fma")]
fn bucket_offsets(function: &Function, input: __m256) -> __m256i {
    let low = |word: __m256i, mask: u32| _mm256_and_si256(word, cast(splat(mask)));
    let bits: __m256i = cast(input);
    // SAFETY: nine bits index the 512 runs, each of one word.
    let run = unsafe { _mm256_i32gather_epi32::<4>(function.runs.as_ptr().cast(), _mm256_srli_epi32::<23>(bits)) };
    let within =
        _mm256_srlv_epi32(_mm256_sllv_epi32(bits, low(run, 31)), _mm256_srli_epi32::<{ Run::SHIFT_AT as i32 }>(run));
    let within = _mm256_slli_epi32::<{ size_of::<Bucket>().ilog2() as i32 }>(within);
    let is_ordinary = _mm256_cmpgt_epi32(cast(by_sign(function.large_from, input)), low(bits, !SIGN));
    let large = by_sign(function.large_bucket.map(|bucket| bucket * size_of::<Bucket>() as u32), input);
    cast(_mm256_blendv_ps(large, cast(_mm256_add_epi32(low(run, Run::OFFSET), within)), cast(is_ordinary)))
}

/// The four coefficients, the centre and the usual centre of eight buckets, each as a vector.
///
/// # Safety
/// Each offset is that of one of `buckets`.
#[inline]
#[target_feature(enable = "avx2,fma")]
unsafe fn transposed(buckets: &[Bucket], offsets: &[u32; 8]) -> [__m256; 6] {
    // SAFETY: the caller's promise.
    let load = |lane: usize| unsafe { buckets.as_ptr().byte_add(offsets[lane] as usize).cast::<__m256>().read() };
    // A lane of the low half and its partner in the high half: their coefficients, and their centres.
    let pair = |lane: usize| {
        let (low, high) = (load(lane), load(lane + 4));
        (_mm256_insertf128_ps::<1>(low, _mm256_castps256_ps128(high)), _mm256_permute2f128_ps::<0x31>(low, high))
    };
    let ((a, a_centre), (b, b_centre), (c, c_centre), (d, d_centre)) = (pair(0), pair(1), pair(2), pair(3));
    let (ab_low, cd_low) = (_mm256_unpacklo_ps(a, b), _mm256_unpacklo_ps(c, d));
    let (ab_high, cd_high) = (_mm256_unpackhi_ps(a, b), _mm256_unpackhi_ps(c, d));
    let (ab_centres, cd_centres) = (_mm256_unpacklo_ps(a_centre, b_centre), _mm256_unpacklo_ps(c_centre, d_centre));
    [
        _mm256_shuffle_ps::<0x44>(ab_low, cd_low),
        _mm256_shuffle_ps::<0xee>(ab_low, cd_low),
        _mm256_shuffle_ps::<0x44>(ab_high, cd_high),
        _mm256_shuffle_ps::<0xee>(ab_high, cd_high),
        _mm256_shuffle_ps::<0x44>(ab_centres, cd_centres),
        _mm256_shuffle_ps::<0xee>(ab_centres, cd_centres),
    ]
}

#[inline]
#[target_feature(enable = "avx2,fma")]
fn evaluate(function: &Function, [d0, d1, d2, d3, centre, usual_centre]: [__m256; 6], input: __m256) -> __m256 {
    let (specials, symmetry) = (function.specials, function.symmetry);
    let flips = || _mm256_and_ps(_mm256_xor_ps(input, splat(symmetry.side)), splat(SIGN));
    let argument = if symmetry.enabled == 0 { input } else { _mm256_xor_ps(input, flips()) };
    let is_zero = _mm256_cmp_ps::<_CMP_EQ_OQ>(input, _mm256_setzero_ps());
    let cubic = |t: __m256| _mm256_fmadd_ps(t, _mm256_fmadd_ps(t, _mm256_fmadd_ps(t, d3, d2), d1), d0);
    let finish = |mut result: __m256| {
        if symmetry.enabled != 0 {
            let mirrored =
                _mm256_add_ps(_mm256_xor_ps(result, splat(symmetry.negate)), _mm256_set1_ps(symmetry.addend));
            result = _mm256_blendv_ps(result, mirrored, flips());
        }
        _mm256_blendv_ps(result, splat(specials.zero), is_zero)
    };
    // Finite operands can overflow, but give no NaN.
    let t = _mm256_sub_ps(argument, usual_centre);
    let not_finite = _mm256_cmp_ps::<_CMP_NLT_UQ>(_mm256_and_ps(t, splat(!SIGN)), splat(INFINITY));
    if _mm256_movemask_ps(_mm256_or_ps(not_finite, subnormals(t))) == 0 && symmetry.addend.is_finite() {
        return finish(cubic(t));
    }
    let (t, is_unusual) = (_mm256_sub_ps(argument, centre), _mm256_cmp_ps::<_CMP_UNORD_Q>(usual_centre, usual_centre));
    let is_slow = _mm256_movemask_ps(_mm256_or_ps(subnormals(t), is_unusual)) != 0;
    let result = finish(if is_slow { cast(cubics_in_f64::<8>(cast([d0, d1, d2, d3]), cast(t))) } else { cubic(t) });
    let magnitude = _mm256_and_ps(input, splat(!SIGN));
    let is_nan = _mm256_andnot_ps(is_zero, _mm256_cmp_ps::<_CMP_UNORD_Q>(result, result));
    let result = _mm256_blendv_ps(result, splat(CANONICAL_NAN), is_nan);
    let is_infinite = _mm256_cmp_ps::<_CMP_EQ_OQ>(magnitude, splat(INFINITY));
    let result = _mm256_blendv_ps(result, by_sign(specials.infinity, input), is_infinite);
    _mm256_blendv_ps(result, splat(specials.nan), _mm256_cmp_ps::<_CMP_UNORD_Q>(input, input))
}
