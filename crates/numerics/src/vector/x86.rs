//! The registers of AVX2 and AVX-512.

use std::arch::x86_64::*;

use bytemuck::{Pod, Zeroable, cast};

use super::{BF16_BINADE, Kernel, PairedKernel, Pairs, Vector};
use crate::{CANONICAL_NAN, Row};

/// The bytes of four words' low halves, and of their high ones.
const LOWS: i64 = 0x0d0c_0908_0504_0100;
const HIGHS: i64 = 0x0f0e_0b0a_0706_0302;
const NAN: f32 = f32::from_bits(CANONICAL_NAN);
/// The bits of a quiet NaN that the canonical one lacks.
const PAYLOAD: f32 = f32::from_bits(0x3f_ffff);

#[target_feature(enable = "avx2,fma,f16c")]
pub fn avx2(kernel: impl Kernel) {
    kernel.run::<Avx2, 4, 3, 1>();
}

#[target_feature(enable = "avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl")]
pub fn avx512(kernel: impl Kernel) {
    kernel.run::<Avx512, 2, 12, 4>();
}

#[target_feature(enable = "avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl,avx512bf16")]
pub fn avx512_bf16(kernel: impl PairedKernel) {
    kernel.run::<Avx512, 2, 12, 4>();
}

#[inline(always)]
fn four(row: &Row, quad: usize) -> __m128 {
    bytemuck::cast_ref::<_, [__m128; 8]>(row)[quad]
}

/// Transposes each 4 by 4 block of four registers.
macro_rules! transpose_fours {
    ($v:ident, $low:ident, $high:ident, $shuffle:ident) => {{
        let [a, b, c, d] = [$low($v[0], $v[1]), $low($v[2], $v[3]), $high($v[0], $v[1]), $high($v[2], $v[3])];
        [$shuffle::<0x44>(a, b), $shuffle::<0xee>(a, b), $shuffle::<0x44>(c, d), $shuffle::<0xee>(c, d)]
    }};
}

macro_rules! result {
    () => {
        Self
    };
    ($other:ty) => {
        $other
    };
}

macro_rules! vector {
    ($name:ident($register:ty): $(fn $method:ident $(<$life:lifetime>)? ($($parameter:tt)*) $(-> $other:ty)? $body:block)*) => {
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        struct $name($register);

        // SAFETY: a register is plain bits, without padding.
        unsafe impl Zeroable for $name {}
        // SAFETY: as above.
        unsafe impl Pod for $name {}

        impl Vector for $name {$(
            #[inline(always)]
            fn $method $(<$life>)? ($($parameter)*) -> result!($($other)?) {
                // SAFETY: only the functions above that enable these instructions name the type.
                cast(unsafe { $body })
            }
        )*}
    };
}

vector! { Avx2(__m256):
    fn splat(value: f32) { _mm256_set1_ps(value) }
    fn add(self, other: Self) { _mm256_add_ps(self.0, other.0) }
    fn sub(self, other: Self) { _mm256_sub_ps(self.0, other.0) }
    fn mul(self, other: Self) { _mm256_mul_ps(self.0, other.0) }
    fn div(self, other: Self) { _mm256_div_ps(self.0, other.0) }
    fn mul_add(self, factor: Self, addend: Self) { _mm256_fmadd_ps(self.0, factor.0, addend.0) }
    fn canonical(self) {
        _mm256_blendv_ps(self.0, _mm256_set1_ps(NAN), _mm256_cmp_ps::<_CMP_UNORD_Q>(self.0, self.0))
    }
    fn widen_half(self, high: bool) {
        let wanted = _mm256_set1_epi64x(if high { HIGHS } else { LOWS });
        let halves = _mm256_permute4x64_epi64::<0b1000>(_mm256_shuffle_epi8(_mm256_castps_si256(self.0), wanted));
        let values = _mm256_cvtph_ps(_mm256_castsi256_si128(halves));
        let payloads = _mm256_and_ps(_mm256_cmp_ps::<_CMP_UNORD_Q>(values, values), _mm256_set1_ps(PAYLOAD));
        _mm256_andnot_ps(payloads, values)
    }
    fn widen_f16_pairs(self) -> [Self; 2] {
        let apart = _mm256_set_epi64x(HIGHS, LOWS, HIGHS, LOWS);
        let halves = _mm256_permute4x64_epi64::<0b1101_1000>(_mm256_shuffle_epi8(cast(self), apart));
        [_mm256_cvtph_ps(_mm256_castsi256_si128(halves)), _mm256_cvtph_ps(_mm256_extracti128_si256::<1>(halves))]
    }
    fn widen_bf16_pairs(self) -> [Self; 2] {
        [_mm256_slli_epi32::<16>(cast(self)), _mm256_and_si256(cast(self), _mm256_set1_epi32(-1 << 16))]
    }
    fn widen_f16_run(self) -> [Self; 2] {
        let [first, second]: [__m128i; 2] = cast(self);
        [_mm256_cvtph_ps(first), _mm256_cvtph_ps(second)]
    }
    fn widen_bf16_run(self) -> [Self; 2] {
        let (halves, zero) = (cast(self), _mm256_setzero_si256());
        [_mm256_unpacklo_epi16(zero, halves), _mm256_unpackhi_epi16(zero, halves)]
    }
    fn min_max_32bit(self, least: Self, most: Self) -> [Self; 2] {
        let magnitudes = _mm256_add_epi32(cast(self), cast(self));
        let lessened = _mm256_sub_epi32(magnitudes, _mm256_set1_epi32(1));
        [_mm256_min_epu32(cast(least), lessened), _mm256_max_epu32(cast(most), magnitudes)]
    }
    fn keep(self, bits: u32) { _mm256_and_si256(cast(self), _mm256_set1_epi32(bits as i32)) }
    fn shift_right(self, bits: Self) { _mm256_srlv_epi32(cast(self), cast(bits)) }
    fn finite(self) { _mm256_min_ps(_mm256_max_ps(self.0, _mm256_set1_ps(f32::MIN)), _mm256_set1_ps(f32::MAX)) }
    fn fp8_to_f16(self, shift: u32) -> [Self; 2] {
        let (count, kept) = (_mm_cvtsi32_si128(shift as i32), _mm256_set1_epi16(super::byte_in_half(shift)));
        let even = _mm256_sra_epi16(_mm256_slli_epi16::<8>(cast(self)), count);
        let odd = _mm256_sra_epi16(cast(self), count);
        [_mm256_and_si256(even, kept), _mm256_and_si256(odd, kept)]
    }
    fn min_max_16bit(self, least: Self, most: Self) -> [Self; 2] {
        let magnitudes = _mm256_add_epi16(cast(self), cast(self));
        let lessened = _mm256_sub_epi16(magnitudes, _mm256_set1_epi16(1));
        [_mm256_min_epu16(cast(least), lessened), _mm256_max_epu16(cast(most), _mm256_add_epi16(magnitudes, _mm256_set1_epi16(BF16_BINADE as i16)))]
    }
    fn narrow_half(self) {
        let values = self.canonical().0;
        _mm256_castsi256_ps(_mm256_cvtepu16_epi32(_mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(values)))
    }
    fn pick(self, table: &Row) {
        let (indices, [low, high, _, _]) = (_mm256_castps_si256(self.0), Self::parts(table));
        let is_high = _mm256_castsi256_ps(_mm256_slli_epi32::<28>(indices));
        let (low, high) = (_mm256_permutevar8x32_ps(low.0, indices), _mm256_permutevar8x32_ps(high.0, indices));
        _mm256_blendv_ps(low, high, is_high)
    }
    fn nonzero(self) -> u32 { _mm256_movemask_ps(_mm256_cmp_ps::<_CMP_NEQ_UQ>(self.0, _mm256_setzero_ps())) }
    fn below(self, limit: u32) -> u32 {
        let lesser = _mm256_min_epu32(cast(self), _mm256_set1_epi32((limit - 1) as i32));
        _mm256_movemask_ps(cast(_mm256_cmpeq_epi32(lesser, cast(self))))
    }
    fn lanes_of<'r>(rows: impl Fn(usize) -> &'r Row, quad: usize) -> [Self; 4] {
        let mut v = [_mm256_setzero_ps(); 4];
        for (row, v) in v.iter_mut().enumerate() {
            *v = _mm256_set_m128(four(rows(row + 4), quad), four(rows(row), quad));
        }
        transpose_fours!(v, _mm256_unpacklo_ps, _mm256_unpackhi_ps, _mm256_shuffle_ps)
    }
}

vector! { Avx512(__m512):
    fn splat(value: f32) { _mm512_set1_ps(value) }
    fn add(self, other: Self) { _mm512_add_ps(self.0, other.0) }
    fn sub(self, other: Self) { _mm512_sub_ps(self.0, other.0) }
    fn mul(self, other: Self) { _mm512_mul_ps(self.0, other.0) }
    fn div(self, other: Self) { _mm512_div_ps(self.0, other.0) }
    fn mul_add(self, factor: Self, addend: Self) { _mm512_fmadd_ps(self.0, factor.0, addend.0) }
    fn canonical(self) {
        // A digit for each class of value: both kinds of NaN take the first operand, and the rest stay.
        _mm512_fixupimm_ps::<0>(_mm512_set1_ps(NAN), self.0, _mm512_set1_epi32(0x1111_1100))
    }
    fn widen_half(self, high: bool) {
        let words = _mm512_srlv_epi32(_mm512_castps_si512(self.0), _mm512_set1_epi32(16 * i32::from(high)));
        let values = _mm512_cvtph_ps(_mm512_cvtepi32_epi16(words));
        let nans = _mm512_cmp_ps_mask::<_CMP_UNORD_Q>(values, values);
        _mm512_mask_andnot_ps(values, nans, _mm512_set1_ps(PAYLOAD), values)
    }
    fn widen_f16_pairs(self) -> [Self; 2] {
        let apart: [u16; 32] = std::array::from_fn(|half| (half % 16 * 2 + half / 16) as u16);
        let halves = _mm512_permutexvar_epi16(cast(apart), cast(self));
        [_mm512_cvtph_ps(_mm512_castsi512_si256(halves)), _mm512_cvtph_ps(_mm512_extracti64x4_epi64::<1>(halves))]
    }
    fn widen_bf16_pairs(self) -> [Self; 2] {
        [_mm512_slli_epi32::<16>(cast(self)), _mm512_and_si512(cast(self), _mm512_set1_epi32(-1 << 16))]
    }
    fn widen_f16_run(self) -> [Self; 2] {
        let [first, second]: [__m256i; 2] = cast(self);
        [_mm512_cvtph_ps(first), _mm512_cvtph_ps(second)]
    }
    fn widen_bf16_run(self) -> [Self; 2] {
        let (halves, zero) = (cast(self), _mm512_setzero_si512());
        [_mm512_unpacklo_epi16(zero, halves), _mm512_unpackhi_epi16(zero, halves)]
    }
    fn min_max_32bit(self, least: Self, most: Self) -> [Self; 2] {
        let magnitudes = _mm512_add_epi32(cast(self), cast(self));
        let lessened = _mm512_sub_epi32(magnitudes, _mm512_set1_epi32(1));
        [_mm512_min_epu32(cast(least), lessened), _mm512_max_epu32(cast(most), magnitudes)]
    }
    fn keep(self, bits: u32) { _mm512_and_si512(cast(self), _mm512_set1_epi32(bits as i32)) }
    fn shift_right(self, bits: Self) { _mm512_srlv_epi32(cast(self), cast(bits)) }
    fn finite(self) {
        // The lesser magnitude, with the first operand's sign.
        _mm512_range_ps::<0b0010>(self.0, _mm512_set1_ps(f32::MAX))
    }
    fn fp8_to_f16(self, shift: u32) -> [Self; 2] {
        let (count, kept) = (_mm_cvtsi32_si128(shift as i32), _mm512_set1_epi16(super::byte_in_half(shift)));
        let even = _mm512_sra_epi16(_mm512_slli_epi16::<8>(cast(self)), count);
        let odd = _mm512_sra_epi16(cast(self), count);
        [_mm512_and_si512(even, kept), _mm512_and_si512(odd, kept)]
    }
    fn min_max_16bit(self, least: Self, most: Self) -> [Self; 2] {
        let magnitudes = _mm512_add_epi16(cast(self), cast(self));
        let lessened = _mm512_sub_epi16(magnitudes, _mm512_set1_epi16(1));
        [_mm512_min_epu16(cast(least), lessened), _mm512_max_epu16(cast(most), _mm512_add_epi16(magnitudes, _mm512_set1_epi16(BF16_BINADE as i16)))]
    }
    fn narrow_half(self) {
        let values = self.canonical().0;
        _mm512_castsi512_ps(_mm512_cvtepu16_epi32(_mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(values)))
    }
    fn pick(self, table: &Row) { _mm512_permutexvar_ps(_mm512_castps_si512(self.0), Self::parts::<2>(table)[0].0) }
    fn nonzero(self) -> u32 { u32::from(_mm512_cmp_ps_mask::<_CMP_NEQ_UQ>(self.0, _mm512_setzero_ps())) }
    fn below(self, limit: u32) -> u32 { u32::from(_mm512_cmplt_epu32_mask(cast(self), _mm512_set1_epi32(limit as i32))) }
    fn lanes_of<'r>(rows: impl Fn(usize) -> &'r Row, quad: usize) -> [Self; 4] {
        let mut v = [_mm512_setzero_ps(); 4];
        for (row, v) in v.iter_mut().enumerate() {
            *v = _mm512_castps128_ps512(four(rows(row), quad));
            *v = _mm512_insertf32x4::<1>(*v, four(rows(row + 4), quad));
            *v = _mm512_insertf32x4::<2>(*v, four(rows(row + 8), quad));
            *v = _mm512_insertf32x4::<3>(*v, four(rows(row + 12), quad));
        }
        transpose_fours!(v, _mm512_unpacklo_ps, _mm512_unpackhi_ps, _mm512_shuffle_ps)
    }
}

impl Pairs for Avx512 {
    #[inline(always)]
    fn pack(row: &Row) -> Self {
        let tops: [u16; 32] = std::array::from_fn(|half| 2 * (half ^ 1) as u16 + 1);
        let &[first, second] = Self::parts(row);
        // SAFETY: only `avx512_bf16` hands this type out as `Pairs`, and it enables the instruction.
        cast(unsafe { _mm512_permutex2var_epi16(cast(first), cast(tops), cast(second)) })
    }

    #[inline(always)]
    fn add_products(self, factors: Self, addend: Self) -> Self {
        // SAFETY: as above.
        Self(unsafe { _mm512_dpbf16_ps(addend.0, cast(self), cast(factors)) })
    }
}
