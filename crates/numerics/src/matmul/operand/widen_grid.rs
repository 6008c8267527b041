//! Widens a grid of floats by whole words, from within the macrokernel. Each quadrant is widened just
//! before it is multiplied and into the same few rows, which therefore never leave the first-level cache.

use super::exponent_range::{ExponentRange, doubled};
use super::grid::Grid;
use super::prefetch::Prefetch;
use super::widen_16bit::BF16_FRACTION_BITS;
use super::widen_fp32::{F32_FRACTION_BITS, HIGH_BITS};
use crate::matmul::kernel::block::GRID_BLOCK;
use crate::matmul::{Operand, QUADRANTS, Reading};
use crate::subnormal::HIGHEST;
use crate::vector::{BF16_BINADE, Vector};
use crate::{Format, Row, Simd};

#[derive(Clone, Copy)]
enum Encoding {
    Bf16,
    F16,
    /// Where the high parts of a block follow its low ones, its values have been looked at already.
    F32 {
        follows_low: bool,
    },
    /// An 8-bit float. It goes through the host's fp16 conversion, `shift` bits down, and is then multiplied.
    Byte {
        shift: u32,
        factor: f32,
    },
}

/// A moving operand, and the values of it that the macrokernel can take.
pub(crate) struct GridWidener<'a> {
    memory: [&'a [Row]; QUADRANTS],
    quadrants: usize,
    grid: Grid,
    encoding: Encoding,
    /// The extremes that [`Vector::min_max_16bit`] may find in both halves of a word, or its twin in a whole one.
    bounds: [u32; 2],
    /// Whether the kernel takes two rows at a time.
    pub in_pairs: bool,
}

impl<'a> GridWidener<'a> {
    /// For floats, unless none of their values can lie in `safe_range`.
    pub fn new(
        simd: Simd,
        operand: &Operand<'a>,
        grid: Grid,
        safe_range: ExponentRange,
        in_pairs: bool,
    ) -> Option<Self> {
        let in_words = |fraction_bits: i32| {
            let (lowest, highest) = (safe_range.finest + fraction_bits, safe_range.highest.min(HIGHEST));
            (lowest <= highest).then(|| [doubled(lowest) - 1, doubled(highest) | 0xff_ffff])
        };
        let in_halves = |[least, most]: [u32; 2]| [least, most + u32::from(BF16_BINADE)].map(|it| it * 0x1_0001);
        let (encoding, bounds) = match (operand.format, operand.reading) {
            (Format::F32, Reading::Low | Reading::High | Reading::LowAndHigh) => {
                (Encoding::F32 { follows_low: operand.reading == Reading::LowAndHigh }, in_words(F32_FRACTION_BITS)?)
            }
            (Format::Bf16, Reading::Value) => {
                (Encoding::Bf16, in_halves(in_words(BF16_FRACTION_BITS)?.map(|it| it >> 16)))
            }
            _ if !safe_range.contains(ExponentRange::NARROW) => return None,
            (Format::F16, Reading::Value) => (Encoding::F16, [0, u32::MAX]),
            // Without the host's own conversion, the way through fp16 is the longer one.
            (format, Reading::Value) if format.bits() == 8 && simd != Simd::PORTABLE => {
                let (shift, factor, largest) = format.minifloat()?.within_half();
                (Encoding::Byte { shift, factor }, in_halves([0, u32::from(largest << 1)]))
            }
            _ => return None,
        };
        let memory = operand.data.map(|it| it.memory);
        Some(Self { memory, quadrants: operand.quadrants(), grid, encoding, bounds, in_pairs })
    }

    /// Fills the first of `rows` with `count` elements of a quadrant. Returns whether the macrokernel can take them,
    /// and the others that share their words.
    #[inline(always)]
    pub fn widen<V: Vector, const PARTS: usize>(
        &self,
        reading: Reading,
        quadrant: usize,
        [first, count]: [usize; 2],
        rows: &mut [Row],
    ) -> bool {
        let allowed = [V::splat(f32::from_bits(self.bounds[0])), V::splat(f32::from_bits(self.bounds[1]))];
        let [mut least, mut most] = allowed;
        let rows = bytemuck::cast_slice_mut::<_, [V; PARTS]>(rows);
        macro_rules! each_word {
            (|$words:ident| $values:expr) => {
                self.each_word(
                    quadrant,
                    [first, count],
                    rows,
                    #[inline(always)]
                    |$words: V| $values,
                )
            };
        }
        match self.encoding {
            Encoding::Bf16 => each_word!(|words| {
                [least, most] = words.min_max_16bit(least, most);
                words.widen_bf16_pairs()
            }),
            Encoding::F16 => each_word!(|words| words.widen_f16_pairs()),
            Encoding::F32 { .. } if reading == Reading::Low => each_word!(|words| {
                [least, most] = words.min_max_32bit(least, most);
                [words.sub(words.keep(HIGH_BITS))]
            }),
            Encoding::F32 { follows_low: true } => each_word!(|words| [words.keep(HIGH_BITS)]),
            Encoding::F32 { follows_low: false } => each_word!(|words| {
                [least, most] = words.min_max_32bit(least, most);
                [words.keep(HIGH_BITS)]
            }),
            Encoding::Byte { shift, factor } => each_word!(|words| {
                let ([first, second, third, fourth], factor) =
                    (words.widen_fp8_quads(shift, &mut most), V::splat(factor));
                [first.mul(factor), second.mul(factor), third.mul(factor), fourth.mul(factor)]
            }),
        }
        bytemuck::bytes_of(&least) == bytemuck::bytes_of(&allowed[0])
            && bytemuck::bytes_of(&most) == bytemuck::bytes_of(&allowed[1])
    }

    /// `widen` gives the `N` values of each word. A run's last word may write past it, where the next run then goes.
    #[inline(always)]
    fn each_word<V: Vector, const PARTS: usize, const N: usize>(
        &self,
        quadrant: usize,
        [first, count]: [usize; 2],
        rows: &mut [[V; PARTS]],
        mut widen: impl FnMut(V) -> [V; N],
    ) {
        macro_rules! values {
            ($words:expr) => {{
                let mut values = [[V::zeroed(); PARTS]; N];
                for (part, &words) in V::parts::<PARTS>($words).iter().enumerate() {
                    for (values, value) in values.iter_mut().zip(widen(words)) {
                        values[part] = value;
                    }
                }
                values
            }};
        }
        let mut done = 0;
        while done < count {
            let (offset, length) = self.grid.run_from(first + done);
            let (end, skipped) = (count.min(done + length), offset % Row::WORD * N / Row::WORD);
            let mut words = self.memory[quadrant][offset / Row::WORD..].iter();
            if skipped > 0
                && let Some(words) = words.next()
            {
                for (place, values) in values!(words).into_iter().enumerate().filter(|(place, _)| *place >= skipped) {
                    rows[done + place - skipped] = values;
                }
                done += N - skipped;
            }
            let (wholes, _) = rows[done..][..end.saturating_sub(done).next_multiple_of(N)].as_chunks_mut::<N>();
            for (whole, words) in wholes.iter_mut().zip(words) {
                // Stores to one cache line leave faster when they follow each other.
                *whole = values!(words);
            }
            done = end;
        }
    }

    /// The words that are widened after those of a quadrant, in a block of `count` elements from `first` on.
    #[inline(always)]
    pub fn after(&self, quadrant: usize, [first, count]: [usize; 2]) -> Prefetch {
        let (quadrant, first) = if quadrant + 1 < self.quadrants { (quadrant + 1, first) } else { (0, first + count) };
        let (offset, _) = self.grid.run_from(first);
        let bytes = GRID_BLOCK * self.grid.element_bytes();
        let words = offset / Row::WORD..(offset + bytes).div_ceil(Row::WORD);
        self.memory[quadrant].get(words).map_or(Prefetch::NONE, Prefetch::over)
    }
}
