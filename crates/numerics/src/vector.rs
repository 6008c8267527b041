//! The few fp32 operations that the kernels need, for each instruction set.
#![allow(unsafe_code)]

use bytemuck::Pod;

use crate::minifloat::Minifloat;
use crate::simd::Level;
use crate::{Overflow, Row, Simd};

/// One step of a bf16's exponent, once its bits have been doubled.
pub(crate) const BF16_BINADE: u16 = 0x100;

/// One SIMD register. Its implementations are private to this file, so only [`dispatch`] can hand one to a kernel.
pub(crate) trait Vector: Pod {
    fn splat(value: f32) -> Self;
    fn add(self, other: Self) -> Self;
    fn sub(self, other: Self) -> Self;
    fn mul(self, other: Self) -> Self;
    fn div(self, other: Self) -> Self;
    /// `self * factor + addend`. Kernels use it only where the product is exact, so it need not be fused.
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// The same values, with each NaN made the canonical one.
    fn canonical(self) -> Self;
    /// The fp16 value in the low or the high half of each word. A NaN keeps only its sign.
    fn widen_half(self, high: bool) -> Self;
    /// The fp16 values in the low and in the high half of each word. A NaN may have any payload.
    fn widen_f16_pairs(self) -> [Self; 2];
    /// The bf16 values in the low and in the high half of each word.
    fn widen_bf16_pairs(self) -> [Self; 2];
    /// The fp16 values in its first half and in its second, in the order of memory. A NaN may have any payload.
    fn widen_f16_run(self) -> [Self; 2];
    /// The same for bf16, but of words in the order of [`Self::bf16_run_word`], which spares a shuffle.
    fn widen_bf16_run(self) -> [Self; 2];
    /// Each word's even bytes, and its odd ones, as halves: the sign at the top, and the rest `shift` bits below it.
    fn fp8_to_f16(self, shift: u32) -> [Self; 2];
    /// Folds each 16-bit half, without its sign, into the least less 1 and into the largest plus [`BF16_BINADE`].
    /// Both wrap round, so zero is no least, and a bf16 that is not finite is no largest.
    fn min_max_16bit(self, least: Self, most: Self) -> [Self; 2];
    /// The same for whole words, but the largest has nothing added.
    fn min_max_32bit(self, least: Self, most: Self) -> [Self; 2];
    /// These bits of each word.
    fn keep(self, bits: u32) -> Self;
    /// Each word by the count, less than 32, in the same lane of `bits`.
    fn shift_right(self, bits: Self) -> Self;
    /// The same values, with each infinity made the largest finite value. A NaN may become anything.
    fn finite(self) -> Self;
    /// The nearest fp16 codes, in the low half of each word.
    fn narrow_half(self) -> Self;
    /// The entries of `table` that the words' lowest four bits name.
    fn pick(self, table: &Row) -> Self;
    /// A bit for each value that is not a zero of either sign.
    fn nonzero(self) -> u32;
    /// A bit for each word that is less than `limit`, which is not zero.
    fn below(self, limit: u32) -> u32;
    /// Four adjacent lanes, from `4 * quad` on, of as many rows as a register has values: a register for each lane.
    fn lanes_of<'r>(rows: impl Fn(usize) -> &'r Row, quad: usize) -> [Self; 4];

    /// Each word's four 8-bit floats, read as [`Self::fp8_to_f16`] has them. It folds those into `most`, as
    /// [`Self::min_max_16bit`] does.
    #[inline(always)]
    fn widen_fp8_quads(self, shift: u32, most: &mut Self) -> [Self; 4] {
        let [even, odd] = self.fp8_to_f16(shift);
        [_, *most] = even.min_max_16bit(*most, *most);
        [_, *most] = odd.min_max_16bit(*most, *most);
        let ([first, third], [second, fourth]) = (even.widen_f16_pairs(), odd.widen_f16_pairs());
        [first, second, third, fourth]
    }

    /// Which word of a run [`Self::widen_bf16_run`] wants in a lane: each four lanes have two from either half.
    #[inline(always)]
    fn bf16_run_word(lane: usize) -> usize {
        lane / 4 * 2 + lane % 2 + lane / 2 % 2 * size_of::<Self>() / Row::WORD / 2
    }

    /// The registers that make up a row.
    #[inline(always)]
    fn parts<const PARTS: usize>(row: &Row) -> &[Self; PARTS] {
        bytemuck::cast_ref(row)
    }
}

/// Code that is compiled once for each instruction set.
pub(crate) trait Kernel {
    /// A row fills `PARTS` registers. The register file holds the sums of `TILE` moving elements, or of `PACKED_TILE`
    /// where each term needs registers of its own.
    fn run<V: Vector, const PARTS: usize, const TILE: usize, const PACKED_TILE: usize>(self);
}

#[inline(always)]
pub(crate) fn dispatch(simd: Simd, kernel: impl Kernel) {
    match simd.level() {
        Level::Portable => kernel.run::<[f32; 4], 8, 2, 1>(),
        // SAFETY: a `Simd` exists only for an instruction set that the host has.
        #[cfg(target_arch = "x86_64")]
        Level::Avx2 => unsafe { x86::avx2(kernel) },
        // SAFETY: as above.
        #[cfg(target_arch = "x86_64")]
        Level::Avx512 => unsafe { x86::avx512(kernel) },
    }
}

/// A register that also takes two bf16 values in each word.
pub(crate) trait Pairs: Vector {
    /// A row of values that bf16 holds, with each even lane in the high half of a word and the next in the low one.
    fn pack(row: &Row) -> Self;
    /// Adds the product of the high halves and then that of the low ones, rounding each sum. Subnormals become zeros.
    fn add_products(self, factors: Self, addend: Self) -> Self;
}

/// Code for the hosts that have [`Pairs`].
pub(crate) trait PairedKernel {
    fn run<V: Pairs, const PARTS: usize, const TILE: usize, const PACKED_TILE: usize>(self);
}

/// # Panics
/// Unless [`Simd::has_pairs`].
#[inline(always)]
pub(crate) fn dispatch_paired(simd: Simd, _kernel: impl PairedKernel) {
    assert!(simd.has_pairs());
    // SAFETY: the host has these instructions, or `simd` would not say so.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        x86::avx512_bf16(_kernel);
    }
}

/// The bits that [`Vector::fp8_to_f16`] fills.
#[inline(always)]
fn byte_in_half(shift: u32) -> i16 {
    i16::MIN | 0x7f00 >> shift
}

macro_rules! lanes {
    (|$i:ident| $value:expr) => {{
        let mut result = [0.0; 4];
        for $i in 0..4 {
            result[$i] = $value;
        }
        result
    }};
}

/// The values of each word's low half and high half, one after the other.
#[inline(always)]
fn in_order([low, high]: [[f32; 4]; 2]) -> [[f32; 4]; 2] {
    [[low[0], high[0], low[1], high[1]], [low[2], high[2], low[3], high[3]]]
}

impl Vector for [f32; 4] {
    #[inline(always)]
    fn splat(value: f32) -> Self {
        [value; 4]
    }

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        lanes!(|i| self[i] + other[i])
    }

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        lanes!(|i| self[i] - other[i])
    }

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        lanes!(|i| self[i] * other[i])
    }

    #[inline(always)]
    fn div(self, other: Self) -> Self {
        lanes!(|i| self[i] / other[i])
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        // Every 64-bit Arm has the fused instruction; elsewhere asking for it may mean a library call.
        if cfg!(target_arch = "aarch64") {
            lanes!(|i| self[i].mul_add(factor[i], addend[i]))
        } else {
            self.mul(factor).add(addend)
        }
    }

    #[inline(always)]
    fn canonical(self) -> Self {
        lanes!(|i| f32::from_bits(crate::canonical(self[i])))
    }

    #[inline(always)]
    fn widen_half(self, high: bool) -> Self {
        lanes!(|i| f32::from_bits(Minifloat::F16.widen(self[i].to_bits() >> (16 * u32::from(high)))))
    }

    #[inline(always)]
    fn widen_f16_pairs(self) -> [Self; 2] {
        [self.widen_half(false), self.widen_half(true)]
    }

    #[inline(always)]
    fn widen_bf16_pairs(self) -> [Self; 2] {
        [lanes!(|i| f32::from_bits(self[i].to_bits() << 16)), lanes!(|i| f32::from_bits(self[i].to_bits() >> 16 << 16))]
    }

    #[inline(always)]
    fn widen_f16_run(self) -> [Self; 2] {
        in_order(self.widen_f16_pairs())
    }

    #[inline(always)]
    fn widen_bf16_run(self) -> [Self; 2] {
        in_order(self.widen_bf16_pairs())
    }

    #[inline(always)]
    fn fp8_to_f16(self, shift: u32) -> [Self; 2] {
        let halves: [i16; 8] = bytemuck::cast(self);
        bytemuck::cast([8, 0].map(|up| halves.map(|half| half << up >> shift & byte_in_half(shift))))
    }

    #[inline(always)]
    fn min_max_16bit(self, least: Self, most: Self) -> [Self; 2] {
        let [halves, mut least, mut most]: [[u16; 8]; 3] = bytemuck::cast([self, least, most]);
        for i in 0..8 {
            (least[i], most[i]) = (
                least[i].min((halves[i] << 1).wrapping_sub(1)),
                most[i].max((halves[i] << 1).wrapping_add(BF16_BINADE)),
            );
        }
        bytemuck::cast([least, most])
    }

    #[inline(always)]
    fn min_max_32bit(self, least: Self, most: Self) -> [Self; 2] {
        let least = lanes!(|i| f32::from_bits(least[i].to_bits().min((self[i].to_bits() << 1).wrapping_sub(1))));
        [least, lanes!(|i| f32::from_bits(most[i].to_bits().max(self[i].to_bits() << 1)))]
    }

    #[inline(always)]
    fn keep(self, bits: u32) -> Self {
        lanes!(|i| f32::from_bits(self[i].to_bits() & bits))
    }

    #[inline(always)]
    fn shift_right(self, bits: Self) -> Self {
        lanes!(|i| f32::from_bits(self[i].to_bits() >> bits[i].to_bits()))
    }

    #[inline(always)]
    fn finite(self) -> Self {
        lanes!(|i| self[i].clamp(f32::MIN, f32::MAX))
    }

    #[inline(always)]
    fn narrow_half(self) -> Self {
        lanes!(|i| f32::from_bits(Minifloat::F16.narrow(self[i].to_bits(), Overflow::Infinity)))
    }

    #[inline(always)]
    fn pick(self, table: &Row) -> Self {
        lanes!(|i| table.floats()[self[i].to_bits() as usize % 16])
    }

    #[inline(always)]
    fn nonzero(self) -> u32 {
        (0..4).fold(0, |bits, i| bits | u32::from(self[i] != 0.0) << i)
    }

    #[inline(always)]
    fn below(self, limit: u32) -> u32 {
        (0..4).fold(0, |bits, i| bits | u32::from(self[i].to_bits() < limit) << i)
    }

    #[inline(always)]
    fn lanes_of<'r>(rows: impl Fn(usize) -> &'r Row, quad: usize) -> [Self; 4] {
        [0, 1, 2, 3].map(|lane| lanes!(|i| rows(i).floats()[4 * quad + lane]))
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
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
}
