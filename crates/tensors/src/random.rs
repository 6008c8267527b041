//! Random inputs.

use hadal_numerics::convert::{self, Rounding, Target};
use hadal_numerics::{Dither, Format, LaneMask, Overflow, Row, Simd};

use crate::{Element, Result, Tensor, TensorSpec, threads};

/// Bytes that have generators of their own, so that threads can share the work.
const CHUNK: usize = 1 << 20;
/// Rows of memory that are made at a time.
const ROWS: usize = 16;
const SCALE_OF_A_HALF: u8 = 126;

impl Tensor {
    /// Floats uniform in [-1, 1), integers from 0 to 2, or scales of 0.5, 1 and 2. They depend on the seed and the
    /// declaration alone.
    pub fn random(spec: TensorSpec, seed: u64) -> Result<Self> {
        // FNV-1a, so that each name has values of its own.
        let mix = |key: u64, byte: u8| (key ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        let key = seed.to_le_bytes().into_iter().chain(spec.name.bytes()).fold(0xcbf2_9ce4_8422_2325, mix);
        let format = if let (Element::Chip(format), _) = spec.element().values() { format } else { Format::U8 };
        let mut values = Self::zeros(TensorSpec::new(&spec.name, format, spec.shape_of_values()))?;
        threads::map(values.as_bytes_mut()?.chunks_mut(CHUNK), |chunk, bytes| {
            fill(format, Dither::new(key, chunk as u32), bytes);
            if spec.mx.is_some() && format.is_integer() {
                bytes.iter_mut().for_each(|scale| *scale += SCALE_OF_A_HALF);
            }
        });
        values.pack(spec)
    }
}

/// One of 0, 1 and 2.
#[inline(always)]
fn index(bits: u32) -> u32 {
    ((bits >> 8) * 3) >> 24
}

fn fill(format: Format, mut generators: Dither, zeroed: &mut [u8]) {
    if format.bytes() > Row::WORD {
        let state = &mut generators.0.0[0];
        return zeroed
            .chunks_exact_mut(format.bytes())
            .for_each(|element| element[0] = index(Dither::step(state)) as u8);
    }
    // The value below 1, which nothing may round past.
    let last_place = if format == Format::Tf32 { 1 << 12 } else { 1 };
    let highest = format.decode(format.encode(1.0, Overflow::Infinity) - last_place);
    let offsets = Vec::from_iter((0..(ROWS * Row::WORD) as u32).step_by(format.bytes()));
    let (simd, mut values, mut memory) = (Simd::best(), vec![Row::ZERO; offsets.len()], [Row::ZERO; ROWS]);
    for bytes in zeroed.chunks_mut(size_of_val(&memory)) {
        simd.run(
            #[inline(always)]
            || {
                for row in &mut values {
                    for (value, bits) in row.floats_mut().iter_mut().zip(generators.draw().0) {
                        let uniform = ((bits as i32 >> 7) as f32 / 16_777_216.0).min(highest);
                        *value = if format.is_integer() { index(bits) as i32 as f32 } else { uniform };
                    }
                }
            },
        );
        let target = Target { memory: &mut memory, offsets: &offsets, lanes: LaneMask::ALL };
        convert::store(simd, format, &values, target, Rounding::default());
        bytes.copy_from_slice(&bytemuck::bytes_of(&memory)[..bytes.len()]);
    }
}
