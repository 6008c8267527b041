//! The few fp32 operations that the kernels need, for each instruction set.
#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
mod x86;

use bytemuck::Pod;

use crate::minifloat::Minifloat;
use crate::simd::Level;
use crate::{Overflow, Row, Simd};

/// One step of a bf16's exponent, once its bits have been doubled.
pub(crate) const BF16_BINADE: u16 = 0x100;

/// One SIMD register. Its implementations are private to this module, so only [`dispatch`] can hand one to a kernel.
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
