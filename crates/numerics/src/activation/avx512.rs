//! The general lookup, sixteen lanes at a time and, for most functions, without a gather.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use bytemuck::{cast, cast_slice, cast_slice_mut};

use super::files::Bucket;
use super::function::{INFINITY, Run, SIGN, WINDOW};
use super::kernel::BATCH;
use super::{Function, Operands};
use crate::simd::Level;
use crate::{CANONICAL_NAN, Row, Simd};

/// Classes for `_mm512_fpclass_ps_mask`.
const NOT_FINITE: i32 = 0x99;
const SUBNORMAL: i32 = 0x20;

type Vectors = [__m512; 2];

pub(super) fn look_up(simd: Simd, function: &Function, operands: &Operands, inputs: &[Row], results: &mut [Row]) {
    assert!(simd.level() == Level::Avx512);
    // SAFETY: that level has these features.
    unsafe {
        match function.symmetry.enabled {
            0 => look_up_rows::<false>(simd, function, operands, inputs, results),
            _ => look_up_rows::<true>(simd, function, operands, inputs, results),
        }
    }
}

#[target_feature(enable = "avx512f,avx512bw,avx512dq")]
fn look_up_rows<const MIRRORS: bool>(
    simd: Simd,
    function: &Function,
    operands: &Operands,
    inputs: &[Row],
    results: &mut [Row],
) {
    let first = function.window.unwrap_or(0);
    // SAFETY: a window ends within the 256 runs of its sign, each of one word.
    let window = |sign: usize| unsafe {
        function.runs[sign << 8 | first..][..WINDOW].as_ptr().cast::<Vectors>().read_unaligned()
    };
    let (windows, mut offsets) = ([window(0), window(1)], [Row::ZERO; BATCH]);
    let row_offsets = |[low, high]: Vectors| -> Row {
        cast([bucket_offsets(function, windows, cast(low)), bucket_offsets(function, windows, cast(high))])
    };
    // Hidden from the compiler, which would otherwise make each mask anew at every use.
    let quarters = std::hint::black_box([0x2222, 0x4444, 0x8888]);
    let [scale, bias]: [Vectors; 2] = cast([operands.scale, operands.bias]);
    for (inputs, batch) in inputs.chunks(BATCH).zip(results.chunks_mut(BATCH)) {
        let mut done = 0;
        for ((&input, row), offsets) in cast_slice::<Row, Vectors>(inputs).iter().zip(&mut *batch).zip(&mut offsets) {
            if subnormals(input[0]) | subnormals(input[1]) != 0 {
                break;
            }
            let values = [_mm512_fmadd_ps(input[0], scale[0], bias[0]), _mm512_fmadd_ps(input[1], scale[1], bias[1])];
            (*row, *offsets, done) = (cast(values), row_offsets(values), done + 1);
        }
        if done < batch.len() {
            operands.apply(simd, &inputs[done..], &mut batch[done..]);
            for (&row, offsets) in batch[done..].iter().zip(&mut offsets[done..]) {
                *offsets = row_offsets(cast(row));
            }
        }
        for (values, offsets) in cast_slice_mut::<Row, __m512>(batch).iter_mut().zip(cast_slice(&offsets)) {
            // SAFETY: `Function::new` has checked every bucket that an input can choose.
            let buckets = unsafe { transposed(&function.buckets, offsets, quarters) };
            *values = evaluate::<MIRRORS>(function, buckets, *values);
        }
    }
}

#[inline]
#[target_feature(enable = "avx512f,avx512bw,avx512dq")]
fn splat<V: bytemuck::Pod>(bits: u32) -> V {
    cast(_mm512_set1_epi32(bits as i32))
}

#[inline]
#[target_feature(enable = "avx512f,avx512bw,avx512dq")]
fn subnormals(values: __m512) -> __mmask16 {
    _mm512_fpclass_ps_mask::<SUBNORMAL>(values)
}

/// The byte offset of each input's bucket.
#[inline]
#[target_feature(enable = "avx512f,avx512bw,avx512dq")]
fn bucket_offsets(function: &Function, windows: [Vectors; 2], bits: __m512i) -> __m512i {
    let (negative, magnitude) = (_mm512_movepi32_mask(bits), _mm512_and_si512(bits, splat(!SIGN)));
    let by_sign = |[positive, other]: [u32; 2]| _mm512_mask_blend_epi32(negative, splat(positive), splat(other));
    let run: __m512i = match function.window {
        // An exponent above the window is that of a large input, whose run is not used.
        Some(first) => {
            let index = _mm512_subs_epu16(_mm512_srli_epi32::<23>(magnitude), splat(first as u32));
            let pick = |[low, high]: Vectors| _mm512_permutex2var_ps(low, index, high);
            cast(_mm512_mask_blend_ps(negative, pick(windows[0]), pick(windows[1])))
        }
        // SAFETY: nine bits index the 512 runs, each of one word.
        None => unsafe { _mm512_i32gather_epi32::<4>(_mm512_srli_epi32::<23>(bits), function.runs.as_ptr().cast()) },
    };
    let within = _mm512_srlv_epi32(_mm512_rolv_epi32(bits, run), _mm512_srli_epi32::<{ Run::SHIFT_AT }>(run));
    let within = _mm512_slli_epi32::<{ size_of::<Bucket>().ilog2() }>(within);
    let is_ordinary = _mm512_cmplt_epi32_mask(magnitude, by_sign(function.large_from));
    let large = by_sign(function.large_bucket.map(|bucket| bucket * size_of::<Bucket>() as u32));
    _mm512_mask_add_epi32(large, is_ordinary, _mm512_and_si512(run, splat(Run::OFFSET)), within)
}

/// The four coefficients, the centre and the usual centre of sixteen buckets, each as a vector. The masks have every
/// fourth lane, from the second, third and fourth on.
///
/// # Safety
/// Each offset is that of one of `buckets`.
#[inline]
#[target_feature(enable = "avx512f,avx512bw,avx512dq")]
unsafe fn transposed(buckets: &[Bucket], offsets: &[u32; 16], quarters: [__mmask16; 3]) -> [__m512; 6] {
    // SAFETY: the caller's promise. The volatile read keeps the offsets out of the shuffle unit.
    let load = |lane: usize| unsafe {
        buckets.as_ptr().byte_add(std::ptr::read_volatile(&offsets[lane]) as usize).cast::<__m256>().read()
    };
    let pair = |lane: usize| _mm512_insertf32x8::<1>(_mm512_castps256_ps512(load(lane)), load(lane + 4));
    // Every fourth lane, in two registers.
    let fours = [(pair(0), pair(8)), (pair(1), pair(9)), (pair(2), pair(10)), (pair(3), pair(11))];
    let coefficients = |(low, high)| _mm512_shuffle_f32x4::<0x88>(low, high);
    let [a, b, c, d] = [coefficients(fours[0]), coefficients(fours[1]), coefficients(fours[2]), coefficients(fours[3])];
    let field = |(low, high), index: u32| {
        _mm512_permutex2var_ps(low, cast(std::array::from_fn::<u32, 16, _>(|lane| lane as u32 / 4 * 8 + index)), high)
    };
    let (mut centres, mut usual_centres) = (field(fours[0], 4), field(fours[0], 5));
    for (quarter, (low, high)) in quarters.into_iter().zip([fours[1], fours[2], fours[3]]) {
        centres = _mm512_mask_mov_ps(centres, quarter, field((low, high), 4));
        usual_centres = _mm512_mask_shuffle_f32x4::<0xdd>(usual_centres, quarter, low, high);
    }
    let (ab_low, cd_low) = (_mm512_unpacklo_ps(a, b), _mm512_unpacklo_ps(c, d));
    let (ab_high, cd_high) = (_mm512_unpackhi_ps(a, b), _mm512_unpackhi_ps(c, d));
    [
        _mm512_shuffle_ps::<0x44>(ab_low, cd_low),
        _mm512_shuffle_ps::<0xee>(ab_low, cd_low),
        _mm512_shuffle_ps::<0x44>(ab_high, cd_high),
        _mm512_shuffle_ps::<0xee>(ab_high, cd_high),
        centres,
        usual_centres,
    ]
}

#[inline]
#[target_feature(enable = "avx512f,avx512bw,avx512dq")]
fn evaluate<const MIRRORS: bool>(
    function: &Function,
    [d0, d1, d2, d3, centre, usual_centre]: [__m512; 6],
    input: __m512,
) -> __m512 {
    let (specials, symmetry) = (function.specials, function.symmetry);
    let flips = || _mm512_movepi32_mask(cast(_mm512_xor_ps(input, splat(symmetry.side))));
    let argument = if MIRRORS { _mm512_mask_xor_ps(input, flips(), input, splat(SIGN)) } else { input };
    let is_zero = _mm512_cmp_ps_mask::<_CMP_EQ_OQ>(input, splat(0));
    let cubic = |t: __m512| _mm512_fmadd_ps(t, _mm512_fmadd_ps(t, _mm512_fmadd_ps(t, d3, d2), d1), d0);
    let finish = |mut result: __m512| {
        if MIRRORS {
            let negated = _mm512_xor_ps(result, splat(symmetry.negate));
            result = _mm512_mask_add_ps(result, flips(), negated, _mm512_set1_ps(symmetry.addend));
        }
        _mm512_mask_mov_ps(result, is_zero, splat(specials.zero))
    };
    // Finite operands can overflow, but give no NaN.
    let t = _mm512_sub_ps(argument, usual_centre);
    if _mm512_fpclass_ps_mask::<{ NOT_FINITE | SUBNORMAL }>(t) == 0 && (!MIRRORS || symmetry.addend.is_finite()) {
        return finish(cubic(t));
    }
    let t = _mm512_sub_ps(argument, centre);
    let is_slow = subnormals(t) | _mm512_cmp_ps_mask::<_CMP_UNORD_Q>(usual_centre, usual_centre) != 0;
    let result = finish(if is_slow { cubic_in_f64([d0, d1, d2, d3], t) } else { cubic(t) });
    let is_nan = _mm512_mask_cmp_ps_mask::<_CMP_UNORD_Q>(!is_zero, result, result);
    let mut result = _mm512_mask_mov_ps(result, is_nan, splat(CANONICAL_NAN));
    for (infinity, special) in [INFINITY, SIGN | INFINITY].into_iter().zip(specials.infinity) {
        result = _mm512_mask_mov_ps(result, _mm512_cmp_ps_mask::<_CMP_EQ_OQ>(input, splat(infinity)), splat(special));
    }
    _mm512_mask_mov_ps(result, _mm512_cmp_ps_mask::<_CMP_UNORD_Q>(input, input), splat(specials.nan))
}

/// The bits of three fused steps in fp32, without the host's penalty for subnormals.
#[inline]
#[target_feature(enable = "avx512f,avx512bw,avx512dq")]
fn cubic_in_f64([d0, d1, d2, d3]: [__m512; 4], t: __m512) -> __m512 {
    // Of the two neighbours of an inexact sum it takes the odd one, which keeps it off fp32's ties.
    let step = |t: __m256, factor: __m256, addend: __m256| {
        let (t, factor, addend) = (_mm512_cvtps_pd(t), _mm512_cvtps_pd(factor), _mm512_cvtps_pd(addend));
        let below = _mm512_fmadd_round_pd::<{ _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC }>(t, factor, addend);
        let above = _mm512_fmadd_round_pd::<{ _MM_FROUND_TO_POS_INF | _MM_FROUND_NO_EXC }>(t, factor, addend);
        _mm512_cvtpd_ps(_mm512_mask_mov_pd(above, _mm512_test_epi64_mask(cast(below), _mm512_set1_epi64(1)), below))
    };
    let [d0, d1, d2, d3, t]: [[__m256; 2]; 5] = cast([d0, d1, d2, d3, t]);
    let half = |at: usize| step(t[at], step(t[at], step(t[at], d3[at], d2[at]), d1[at]), d0[at]);
    cast([half(0), half(1)])
}
