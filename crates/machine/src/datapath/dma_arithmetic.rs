//! Casts and arithmetic in a transfer: every source is widened to fp32, and the result is narrowed once.

use hadal_numerics::convert::{self, Rounding, Target};
use hadal_numerics::{Format, LANES, LaneMask, Overflow, Row, Simd, canonical};

use super::mover::{Mover, STAGED_BYTES, chunks, room};
use crate::base::error::Result;
use crate::base::values::Values;
use crate::image::side::Side;
use crate::image::transfer::{Arithmetic, Fold};
use crate::state::queues::Staging;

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

pub(crate) fn compute(arithmetic: &Arithmetic, mover: &mut Mover, staging: &mut Staging) -> Result<()> {
    let (simd, is_watched) = (mover.shared.simd, mover.shared.options.watch_values);
    for range in chunks(arithmetic.to.elements(), STAGED_BYTES / Row::WORD as u64) {
        let bytes_of = |side: &Side| range.start * side.format.bytes() as u64..range.end * side.format.bytes() as u64;
        let totals = room(&mut staging.values, (range.end - range.start).div_ceil(LANES as u64));
        if let Some(initial) = arithmetic.initial {
            totals.fill(Row::splat(initial.to_bits()));
        }
        let (count, mut in_operands) = ((range.end - range.start) as usize, false);
        for (position, (source, scale)) in arithmetic.sources.iter().enumerate() {
            let bytes = mover.read(source, bytes_of(source), &mut staging.read);
            let mut values = [Row::ZERO; ROWS];
            for (bytes, totals) in bytes.chunks(BLOCK * source.format.bytes()).zip(totals.chunks_mut(ROWS)) {
                if position > 0 || arithmetic.initial.is_some() {
                    widen(simd, source.format, bytes, &mut values[..totals.len()]);
                    in_operands |= is_watched && has_nan(&values, bytes.len() / source.format.bytes());
                    combine(arithmetic.fold, simd, totals, &values, *scale);
                } else {
                    widen(simd, source.format, bytes, totals);
                    in_operands |= is_watched && has_nan(totals, bytes.len() / source.format.bytes());
                    if *scale != 1.0 {
                        combine(Fold::Multiply, simd, totals, &[Row::splat(scale.to_bits()); ROWS], 1.0);
                    }
                }
            }
        }
        mover.values.include(Values::of_nans(in_operands, is_watched && has_nan(totals, count)));
        let (range, format) = (bytes_of(&arithmetic.to), arithmetic.to.format);
        let bytes = room(&mut staging.written, range.end - range.start);
        for (bytes, totals) in bytes.chunks_mut(BLOCK * format.bytes()).zip(totals.chunks(ROWS)) {
            narrow(simd, format, mover.overflow, totals, bytes);
        }
        mover.write(&arithmetic.to, range, bytes)?;
    }
    Ok(())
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
