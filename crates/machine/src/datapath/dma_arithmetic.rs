//! Casts and arithmetic in a transfer: every source is widened to fp32, and the result is narrowed once.

use hadal_numerics::convert::{self, Rounding, Target};
use hadal_numerics::{Format, LANES, LaneMask, Overflow, Row, Simd, canonical};

use super::mover::{Mover, STAGED_BYTES, chunks, room};
use crate::base::values::Values;
use crate::image::side::Side;
use crate::image::transfer::{Arithmetic, Fold};
use crate::state::scratch::Staging;

/// The rows converted at a time.
const ROWS: usize = 32;

const BLOCK: usize = ROWS * LANES;

/// The offsets of a block in which each element has a word of its own.
const WORDS: [u32; ROWS] = {
    let (mut offsets, mut row) = ([0; ROWS], 0);
    while row < ROWS {
        (offsets[row], row) = ((row * Row::WORD) as u32, row + 1);
    }
    offsets
};

pub(crate) fn compute(arithmetic: &Arithmetic, mover: &mut Mover, staging: &mut Staging) {
    let (simd, is_watched) = (mover.engines.simd, mover.engines.watch_values);
    for range in chunks(arithmetic.to.elements(), STAGED_BYTES / Row::WORD as u64) {
        let bytes_of = |side: &Side| range.start * side.format.bytes() as u64..range.end * side.format.bytes() as u64;
        let rows = room(&mut staging.values, (range.end - range.start).div_ceil(LANES as u64));
        let mut totals = Totals::new(simd, rows, arithmetic.initial, is_watched);
        for (source, scale) in &arithmetic.sources {
            totals.fold(
                arithmetic.fold,
                source.format,
                mover.read(source, bytes_of(source), &mut staging.read),
                *scale,
            );
        }
        let range = bytes_of(&arithmetic.to);
        let bytes = room(&mut staging.written, range.end - range.start);
        mover.values.include(totals.round(arithmetic.to.format, mover.overflow, bytes));
        mover.write(&arithmetic.to, range, bytes);
    }
}

/// The fold so far of some runs of packed elements, in fp32.
pub(crate) struct Totals<'a> {
    simd: Simd,
    rows: &'a mut [Row],
    is_empty: bool,
    is_watched: bool,
    has_met_nan: bool,
}

impl<'a> Totals<'a> {
    /// `rows` has just the room for one run.
    pub fn new(simd: Simd, rows: &'a mut [Row], initial: Option<f32>, is_watched: bool) -> Self {
        initial.iter().for_each(|initial| rows.fill(Row::splat(initial.to_bits())));
        Self { simd, rows, is_empty: initial.is_none(), is_watched, has_met_nan: false }
    }

    pub fn fold(&mut self, fold: Fold, format: Format, bytes: &[u8], scale: f32) {
        let (simd, mut values) = (self.simd, [Row::ZERO; ROWS]);
        for (bytes, totals) in bytes.chunks(BLOCK * format.bytes()).zip(self.rows.chunks_mut(ROWS)) {
            let widened = if self.is_empty { &mut *totals } else { &mut values[..totals.len()] };
            widen(simd, format, bytes, widened);
            self.has_met_nan |= self.is_watched && has_nan(widened, bytes.len() / format.bytes());
            if !self.is_empty {
                combine(fold, simd, totals, &values, scale);
            } else if scale != 1.0 {
                combine(Fold::Multiply, simd, totals, &[Row::splat(scale.to_bits()); ROWS], 1.0);
            }
        }
        self.is_empty = false;
    }

    /// Writes the result as packed elements.
    pub fn round(self, format: Format, overflow: Overflow, bytes: &mut [u8]) -> Values {
        for (bytes, totals) in bytes.chunks_mut(BLOCK * format.bytes()).zip(self.rows.chunks(ROWS)) {
            narrow(self.simd, format, overflow, totals, bytes);
        }
        Values::of_nans(self.has_met_nan, self.is_watched && has_nan(self.rows, bytes.len() / format.bytes()))
    }
}

fn combine(fold: Fold, simd: Simd, totals: &mut [Row], values: &[Row], scale: f32) {
    let (totals, values): (&mut [u32], &[f32]) = (bytemuck::cast_slice_mut(totals), bytemuck::cast_slice(values));
    macro_rules! each {
        (|$total:ident, $value:ident| $result:expr) => {
            simd.run(
                #[inline(always)]
                || {
                    for (bits, &$value) in totals.iter_mut().zip(values) {
                        let $total = f32::from_bits(*bits);
                        *bits = canonical($result);
                    }
                },
            )
        };
    }
    match fold {
        Fold::Add => each!(|total, value| value.mul_add(scale, total)),
        Fold::Multiply => each!(|total, value| total * value),
        Fold::Max => each!(|total, value| if value > total || value.is_nan() { value } else { total }),
        Fold::Min => each!(|total, value| if value < total || value.is_nan() { value } else { total }),
    }
}

/// Whether one of the first `count` values is a NaN.
fn has_nan(values: &[Row], count: usize) -> bool {
    bytemuck::cast_slice::<_, f32>(values)[..count].iter().fold(false, |any, value| any | value.is_nan())
}

/// Reads up to a block of packed elements.
fn widen(simd: Simd, format: Format, bytes: &[u8], values: &mut [Row]) {
    if format == Format::F32 {
        return bytemuck::cast_slice_mut(values)[..bytes.len()].copy_from_slice(bytes);
    }
    let mut codes = [Row::ZERO; ROWS];
    let words: &mut [u32] = bytemuck::cast_slice_mut(&mut codes);
    match format.bytes() {
        1 => words.iter_mut().zip(bytes).for_each(|(word, &code)| *word = code.into()),
        2 => {
            words.iter_mut().zip(bytes.as_chunks().0).for_each(|(word, &code)| *word = u16::from_le_bytes(code).into())
        }
        4 => words.iter_mut().zip(bytes.as_chunks().0).for_each(|(word, &code)| *word = u32::from_le_bytes(code)),
        _ => {
            let pairs = bytemuck::cast_slice_mut::<_, f32>(values).iter_mut().zip(bytes.as_chunks().0);
            return pairs.for_each(|(value, &code)| *value = format.decode(u64::from_le_bytes(code)));
        }
    }
    convert::load(simd, format, &codes, &WORDS[..values.len()], values);
}

/// Writes up to a block of packed elements.
fn narrow(simd: Simd, format: Format, overflow: Overflow, values: &[Row], bytes: &mut [u8]) {
    if format.bytes() == 8 {
        let pairs = bytes.as_chunks_mut().0.iter_mut().zip(bytemuck::cast_slice(values));
        return pairs.for_each(|(code, &value)| *code = format.encode_f32(value, overflow).to_le_bytes());
    }
    let mut codes = [Row::ZERO; ROWS];
    let target = Target { memory: &mut codes, offsets: &WORDS[..values.len()], lanes: LaneMask::ALL };
    convert::store(simd, format, values, target, Rounding { overflow, dither: None });
    let words: &[u32] = bytemuck::cast_slice(&codes);
    match format.bytes() {
        1 => bytes.iter_mut().zip(words).for_each(|(code, &word)| *code = word as u8),
        2 => {
            bytes.as_chunks_mut().0.iter_mut().zip(words).for_each(|(code, &word)| *code = (word as u16).to_le_bytes())
        }
        _ => bytes.as_chunks_mut().0.iter_mut().zip(words).for_each(|(code, word)| *code = word.to_le_bytes()),
    }
}
