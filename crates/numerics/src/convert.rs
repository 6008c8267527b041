//! Moves elements between a quadrant's memory and rows of fp32 values or of raw bits.
//!
//! `memory[i]` holds bytes `4i..4i + 4` of each partition. `offsets` are byte offsets within a partition, one for each
//! row moved, aligned to the element and inside `memory`. A 64-bit element is moved as two words by its caller.

use crate::format::TF32_SHIFT;
use crate::minifloat::Minifloat;
use crate::vector::{Kernel, Vector, dispatch};
use crate::{Dither, Format, LANES, LaneMask, Overflow, Row, Simd};

/// Expands to a kernel that applies one expression to each lane.
macro_rules! lanewise {
    ($simd:ident, $kernel:ident $(::<$bytes:literal>)?($($argument:expr),*), |$word:ident| $result:expr) => {
        $simd.run(#[inline(always)] || $kernel $(::<$bytes>)?($($argument,)* #[inline(always)] |$word: u32| $result))
    };
}

/// Reads elements as fp32.
pub fn load(simd: Simd, format: Format, memory: &[Row], offsets: &[u32], values: &mut [Row]) {
    macro_rules! widen {
        ($bytes:literal, |$code:ident| $bits:expr) => {
            lanewise!(simd, gather::<$bytes>(memory, offsets, values), |$code| $bits)
        };
    }
    macro_rules! fp8 {
        ($format:expr) => {
            if !simd.run(
                #[inline(always)]
                || load_finite($format, memory, offsets, values),
            ) {
                widen!(1, |code| $format.widen(code))
            }
        };
    }
    match format {
        Format::F32 | Format::Tf32 => widen!(4, |code| code),
        Format::Bf16 => widen!(2, |code| code << 16),
        Format::F16 => dispatch(simd, LoadHalves { memory, offsets, values }),
        Format::E3m4 => fp8!(Minifloat::E3M4),
        Format::E4m3 => fp8!(Minifloat::E4M3),
        Format::E4m3Fn => fp8!(Minifloat::E4M3_FN),
        Format::E5m2 => fp8!(Minifloat::E5M2),
        Format::E2m1 => widen!(1, |code| Minifloat::E2M1.widen(code)),
        Format::U8 => widen!(1, |code| f32::from(code as u8).to_bits()),
        Format::I8 => widen!(1, |code| f32::from(code as i8).to_bits()),
        Format::U16 => widen!(2, |code| f32::from(code as u16).to_bits()),
        Format::I16 => widen!(2, |code| f32::from(code as i16).to_bits()),
        Format::U32 => widen!(4, |code| (code as f32).to_bits()),
        Format::I32 => widen!(4, |code| (code as i32 as f32).to_bits()),
        Format::U64 | Format::I64 => {
            for (row, &offset) in values.iter_mut().zip(offsets) {
                let [low, high] = [0, 1].map(|word| &memory[offset as usize / Row::WORD + word].0);
                *row = Row::from_fn(|i| format.decode(u64::from(high[i]) << 32 | u64::from(low[i])).to_bits());
            }
        }
    }
}

/// Reads elements of 1, 2 or 4 bytes into the low bits of each lane. Bits above the element are zero.
pub fn load_bits(simd: Simd, bytes: usize, memory: &[Row], offsets: &[u32], codes: &mut [Row]) {
    match bytes {
        1 => lanewise!(simd, gather::<1>(memory, offsets, codes), |code| code & 0xff),
        2 => lanewise!(simd, gather::<2>(memory, offsets, codes), |code| code & 0xffff),
        _ => load(simd, Format::F32, memory, offsets, codes),
    }
}

/// How a value that its format cannot hold is stored.
#[derive(Debug, Default)]
pub struct Rounding<'a> {
    /// For 8-bit floats.
    pub overflow: Overflow,
    /// Makes narrow floats round stochastically, not to nearest even.
    pub dither: Option<&'a mut Dither>,
}

/// Where elements go: `lanes` of the partitions in `memory`, at `offsets`.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Target<'a> {
    pub memory: &'a mut [Row],
    pub offsets: &'a [u32],
    pub lanes: LaneMask,
}

/// Writes fp32 values as elements of `format`.
pub fn store(simd: Simd, format: Format, values: &[Row], target: Target, rounding: Rounding) {
    macro_rules! narrow {
        ($bytes:literal, |$bits:ident| $code:expr) => {
            lanewise!(simd, scatter_lanes::<$bytes>(values, target), |$bits| $code)
        };
    }
    let overflow = rounding.overflow;
    if let Some(dither) = rounding.dither.filter(|_| !format.is_integer() && format != Format::F32) {
        return store_singly(simd, format, values, target, |lane, value| {
            format.encode_stochastic(value, overflow, Dither::step(&mut dither.0.0[lane]))
        });
    }
    match format {
        Format::F32 => narrow!(4, |bits| bits),
        Format::Tf32 => narrow!(4, |bits| Minifloat::TF32.narrow(bits, Overflow::Infinity) << TF32_SHIFT),
        Format::Bf16 => narrow!(2, |bits| Minifloat::BF16.narrow(bits, Overflow::Infinity)),
        Format::F16 => dispatch(simd, StoreHalves { values, target }),
        Format::E3m4 => narrow!(1, |bits| Minifloat::E3M4.narrow(bits, overflow)),
        Format::E4m3 => narrow!(1, |bits| Minifloat::E4M3.narrow(bits, overflow)),
        Format::E4m3Fn => narrow!(1, |bits| Minifloat::E4M3_FN.narrow(bits, overflow)),
        Format::E5m2 => narrow!(1, |bits| Minifloat::E5M2.narrow(bits, overflow)),
        Format::E2m1 => narrow!(1, |bits| Minifloat::E2M1.narrow(bits, overflow)),
        Format::U8 => narrow!(1, |bits| small_integer(bits, 0.0, 255.0)),
        Format::I8 => narrow!(1, |bits| small_integer(bits, -128.0, 127.0)),
        Format::U16 => narrow!(2, |bits| small_integer(bits, 0.0, 65535.0)),
        Format::I16 => narrow!(2, |bits| small_integer(bits, -32768.0, 32767.0)),
        Format::U32 => narrow!(4, |bits| nan_as_infinity(bits).round_ties_even() as u32),
        Format::I32 => narrow!(4, |bits| nan_as_infinity(bits).round_ties_even() as i32 as u32),
        Format::U64 | Format::I64 => {
            store_singly(simd, format, values, target, |_, value| format.encode_f32(value, overflow));
        }
    }
}

/// Writes the low 1, 2 or 4 bytes of each lane.
pub fn store_bits(simd: Simd, bytes: usize, codes: &[Row], target: Target) {
    match bytes {
        1 => lanewise!(simd, scatter_lanes::<1>(codes, target), |code| code),
        2 => lanewise!(simd, scatter_lanes::<2>(codes, target), |code| code),
        _ => store(simd, Format::F32, codes, target, Rounding::default()),
    }
}

fn store_singly(simd: Simd, format: Format, values: &[Row], to: Target, mut encode: impl FnMut(usize, f32) -> u64) {
    for (row, &offset) in values.iter().zip(to.offsets) {
        let codes: [u64; LANES] = std::array::from_fn(|lane| encode(lane, row.floats()[lane]));
        for word in 0..format.bits().div_ceil(32) {
            let part = Row::from_fn(|lane| (codes[lane] >> (32 * word)) as u32);
            let target = Target { memory: to.memory, offsets: &[offset + 4 * word], lanes: to.lanes };
            store_bits(simd, format.bytes(), &[part], target);
        }
    }
}

#[inline(always)]
fn nan_as_infinity(bits: u32) -> f32 {
    let value = f32::from_bits(bits);
    if value.is_nan() { f32::INFINITY.copysign(value) } else { value }
}

/// Leaves the nearest integer of the range, in two's complement, in the low 16 bits.
#[inline(always)]
fn small_integer(bits: u32, lowest: f32, highest: f32) -> u32 {
    // 1.5 * 2^23: its last place is 1, and the sum stays in its binade.
    (nan_as_infinity(bits).clamp(lowest, highest) + 12_582_912.0).to_bits()
}

/// The position of an element within its word.
#[inline(always)]
fn shift<const BYTES: usize>(offset: u32) -> u32 {
    if BYTES == Row::WORD { 0 } else { offset % Row::WORD as u32 * 8 }
}

/// `widen` gets the element in its low bits, with anything above them.
#[inline(always)]
fn gather<const BYTES: usize>(memory: &[Row], offsets: &[u32], rows: &mut [Row], widen: impl Fn(u32) -> u32) {
    for (row, &offset) in rows.iter_mut().zip(offsets) {
        let words = memory[offset as usize / Row::WORD];
        for lane in 0..LANES {
            row.0[lane] = widen(words.0[lane] >> shift::<BYTES>(offset));
        }
    }
}

/// Returns whether all were finite, and so came out right.
#[inline(always)]
fn load_finite(format: Minifloat, memory: &[Row], offsets: &[u32], rows: &mut [Row]) -> bool {
    let mut most = Row::ZERO;
    for (row, &offset) in rows.iter_mut().zip(offsets) {
        let words = memory[offset as usize / Row::WORD];
        for lane in 0..LANES {
            let (bits, magnitude) = format.widen_finite(words.0[lane] << (24 - shift::<1>(offset)));
            (row.0[lane], most.0[lane]) = (bits, most.0[lane].max(magnitude));
        }
    }
    !format.is_special(most.0.into_iter().fold(0, u32::max))
}

/// fp16 goes through the host's own conversions.
struct LoadHalves<'a> {
    memory: &'a [Row],
    offsets: &'a [u32],
    values: &'a mut [Row],
}

impl Kernel for LoadHalves<'_> {
    #[inline(always)]
    fn run<V: Vector, const PARTS: usize, const TILE: usize, const PACKED_TILE: usize>(self) {
        for (row, &offset) in self.values.iter_mut().zip(self.offsets) {
            let mut parts = *V::parts::<PARTS>(&self.memory[offset as usize / Row::WORD]);
            for part in &mut parts {
                *part = part.widen_half(offset & 2 != 0);
            }
            *row = bytemuck::cast(parts);
        }
    }
}

struct StoreHalves<'a, 't> {
    values: &'a [Row],
    target: Target<'t>,
}

impl Kernel for StoreHalves<'_, '_> {
    #[inline(always)]
    fn run<V: Vector, const PARTS: usize, const TILE: usize, const PACKED_TILE: usize>(self) {
        scatter::<2>(
            self.values,
            self.target,
            #[inline(always)]
            |row| {
                let mut parts = *V::parts::<PARTS>(row);
                for part in &mut parts {
                    *part = part.narrow_half();
                }
                bytemuck::cast(parts)
            },
        );
    }
}

#[inline(always)]
fn scatter_lanes<const BYTES: usize>(rows: &[Row], target: Target, narrow: impl Fn(u32) -> u32) {
    scatter::<BYTES>(
        rows,
        target,
        #[inline(always)]
        |row| {
            Row::from_fn(
                #[inline(always)]
                |lane| narrow(row.0[lane]),
            )
        },
    );
}

#[inline(always)]
fn scatter<const BYTES: usize>(rows: &[Row], target: Target, narrow: impl Fn(&Row) -> Row) {
    let Target { memory, offsets, lanes } = target;
    let (element, selected) = (u32::MAX >> (32 - 8 * BYTES), lanes.row());
    let (mut rows, mut offsets) = (rows, &offsets[..rows.len()]);
    while let [offset, ..] = *offsets {
        let words = &mut memory[offset as usize / Row::WORD];
        let per_word = Row::WORD / BYTES;
        let fills_word = shift::<BYTES>(offset) == 0
            && (1..per_word).all(|i| offsets.get(i) == Some(&(offset + (i * BYTES) as u32)));
        let taken = if fills_word && lanes == LaneMask::ALL {
            // Nothing of the old word is kept, so it need not be fetched.
            let mut packed = Row::ZERO;
            for (i, part) in rows[..per_word].iter().enumerate() {
                let codes = narrow(part);
                for lane in 0..LANES {
                    packed.0[lane] |= (codes.0[lane] & element) << (8 * BYTES * i);
                }
            }
            *words = packed;
            per_word
        } else {
            let (codes, shift) = (narrow(&rows[0]), shift::<BYTES>(offset));
            for lane in 0..LANES {
                let mask = selected.0[lane] & element << shift;
                words.0[lane] = words.0[lane] & !mask | codes.0[lane] << shift & mask;
            }
            1
        };
        (rows, offsets) = (&rows[taken..], &offsets[taken..]);
    }
}
