//! Makes microscaled (MX) operands: blocks of 32 values that share a power of two.

use crate::subnormal::in_f64;
use crate::{LANES, Row, Simd};

/// Adjacent values of one partition that share a cell of the array.
pub const QUAD: usize = 4;
/// Adjacent partitions whose quads share a scale.
pub const SCALE_GROUP: usize = 8;

/// Divides each block of `values`, four rows by eight lanes, by its scale: the power of two that gives its largest
/// magnitude the exponent `top`, within the range of E8M0. Each row of `scales` gets the bytes of one quad's four
/// blocks, from `first_lane` on. A block with an infinity or a NaN gets byte 255, which is NaN, and keeps its values.
pub fn quantize(simd: Simd, values: &mut [Row], top: i32, scales: &mut [Row], first_lane: usize) {
    simd.run(
        #[inline(always)]
        || {
            for (quad, scales) in values.as_chunks_mut::<QUAD>().0.iter_mut().zip(scales) {
                let (mut largest, mut factors) = (Row::ZERO, Row::splat(1f32.to_bits()));
                for row in quad.iter() {
                    for lane in 0..LANES {
                        largest.0[lane] = largest.0[lane].max(row.0[lane] << 1);
                    }
                }
                for (group, magnitudes) in largest.0.as_chunks::<SCALE_GROUP>().0.iter().enumerate() {
                    let byte = scale_byte(magnitudes.iter().fold(0, |most, &magnitude| most.max(magnitude)) >> 1, top);
                    scales.0[first_lane + group] = byte;
                    if byte != 0xff {
                        // The reciprocal of the largest scale is 2^-127, a subnormal.
                        factors.0[group * SCALE_GROUP..][..SCALE_GROUP].fill(((254 - byte) << 23).max(1 << 22));
                    }
                }
                for row in quad {
                    *row = in_f64(row, &factors, |value, factor| value * factor);
                }
            }
        },
    );
}

#[inline(always)]
fn scale_byte(largest: u32, top: i32) -> u32 {
    let biased_exponent = match largest >> 23 {
        0xff => return 0xff,
        0 if largest == 0 => return 0,
        0 => largest.ilog2() as i32 - 22,
        exponent => exponent as i32,
    };
    biased_exponent.saturating_sub(top).clamp(0, 254) as u32
}
