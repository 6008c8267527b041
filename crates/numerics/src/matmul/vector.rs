//! The few fp32 operations that the kernels need, for each instruction set.
#![allow(unsafe_code)]

use bytemuck::Pod;

use crate::minifloat::Minifloat;
use crate::simd::Level;
use crate::{Row, Simd};

/// One SIMD register. Its implementations are private to this file, so only [`dispatch`] can hand one to a kernel.
pub(super) trait Vector: Pod {
    fn splat(value: f32) -> Self;
    fn add(self, other: Self) -> Self;
    fn sub(self, other: Self) -> Self;
    fn mul(self, other: Self) -> Self;
    /// `self * factor + addend`. Kernels use it only where the product is exact, so it need not be fused.
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// The fp16 value in the low or the high half of each word. A NaN may have any payload.
    fn widen_half(self, high: bool) -> Self;
    /// The entries of `table` that the words, from 0 to 15, name.
    fn pick(self, table: &Row) -> Self;

    /// The registers that make up a row.
    #[inline(always)]
    fn parts<const PARTS: usize>(row: &Row) -> &[Self; PARTS] {
        bytemuck::cast_ref(row)
    }
}

/// Code that is compiled once for each instruction set.
pub(super) trait Kernel {
    /// A row fills `PARTS` registers. The register file holds the sums of `TILE` moving elements, or of `PACKED_TILE`
    /// where each term needs registers of its own.
    fn run<V: Vector, const PARTS: usize, const TILE: usize, const PACKED_TILE: usize>(self);
}

#[inline(always)]
pub(super) fn dispatch(simd: Simd, kernel: impl Kernel) {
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

macro_rules! lanes {
    (|$i:ident| $value:expr) => {{
        let mut result = [0.0; 4];
        for $i in 0..4 {
            result[$i] = $value;
        }
        result
    }};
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
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        // Every 64-bit Arm has the fused instruction; elsewhere asking for it may mean a library call.
        if cfg!(target_arch = "aarch64") {
            lanes!(|i| self[i].mul_add(factor[i], addend[i]))
        } else {
            self.mul(factor).add(addend)
        }
    }

    #[inline(always)]
    fn widen_half(self, high: bool) -> Self {
        lanes!(|i| f32::from_bits(Minifloat::F16.widen(self[i].to_bits() >> (16 * u32::from(high)))))
    }

    #[inline(always)]
    fn pick(self, table: &Row) -> Self {
        lanes!(|i| table.floats()[self[i].to_bits() as usize % 16])
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use bytemuck::{Pod, Zeroable};

    use super::{Kernel, Vector};
    use crate::Row;

    #[target_feature(enable = "avx2,fma,f16c")]
    pub fn avx2(kernel: impl Kernel) {
        kernel.run::<Avx2, 4, 3, 1>();
    }

    #[target_feature(enable = "avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl")]
    pub fn avx512(kernel: impl Kernel) {
        kernel.run::<Avx512, 2, 8, 4>();
    }

    macro_rules! vector {
        ($name:ident($register:ty): $(fn $method:ident($($parameter:tt)*) $body:block)*) => {
            #[derive(Clone, Copy)]
            #[repr(transparent)]
            struct $name($register);

            // SAFETY: a register is plain bits, without padding.
            unsafe impl Zeroable for $name {}
            // SAFETY: as above.
            unsafe impl Pod for $name {}

            impl Vector for $name {$(
                #[inline(always)]
                fn $method($($parameter)*) -> Self {
                    // SAFETY: only the function above that enables these instructions names the type.
                    Self(unsafe { $body })
                }
            )*}
        };
    }

    vector! { Avx2(__m256):
        fn splat(value: f32) { _mm256_set1_ps(value) }
        fn add(self, other: Self) { _mm256_add_ps(self.0, other.0) }
        fn sub(self, other: Self) { _mm256_sub_ps(self.0, other.0) }
        fn mul(self, other: Self) { _mm256_mul_ps(self.0, other.0) }
        fn mul_add(self, factor: Self, addend: Self) { _mm256_fmadd_ps(self.0, factor.0, addend.0) }
        fn widen_half(self, high: bool) {
            let wanted = _mm256_set1_epi64x(if high { 0x0f0e_0b0a_0706_0302 } else { 0x0d0c_0908_0504_0100 });
            let halves = _mm256_permute4x64_epi64::<0b1000>(_mm256_shuffle_epi8(_mm256_castps_si256(self.0), wanted));
            _mm256_cvtph_ps(_mm256_castsi256_si128(halves))
        }
        fn pick(self, table: &Row) {
            let (indices, [low, high, _, _]) = (_mm256_castps_si256(self.0), Self::parts(table));
            let is_high = _mm256_castsi256_ps(_mm256_slli_epi32::<28>(indices));
            let (low, high) = (_mm256_permutevar8x32_ps(low.0, indices), _mm256_permutevar8x32_ps(high.0, indices));
            _mm256_blendv_ps(low, high, is_high)
        }
    }

    vector! { Avx512(__m512):
        fn splat(value: f32) { _mm512_set1_ps(value) }
        fn add(self, other: Self) { _mm512_add_ps(self.0, other.0) }
        fn sub(self, other: Self) { _mm512_sub_ps(self.0, other.0) }
        fn mul(self, other: Self) { _mm512_mul_ps(self.0, other.0) }
        fn mul_add(self, factor: Self, addend: Self) { _mm512_fmadd_ps(self.0, factor.0, addend.0) }
        fn widen_half(self, high: bool) {
            let words = _mm512_srlv_epi32(_mm512_castps_si512(self.0), _mm512_set1_epi32(16 * i32::from(high)));
            _mm512_cvtph_ps(_mm512_cvtepi32_epi16(words))
        }
        fn pick(self, table: &Row) { _mm512_permutexvar_ps(_mm512_castps_si512(self.0), Self::parts::<2>(table)[0].0) }
    }
}
