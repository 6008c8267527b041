//! What a run can notice in the values that it computes.

use hadal_isa::Function;
use hadal_numerics::{Format, LANES, LaneMask, Row, Simd, convert};

use super::error::Site;

/// An activation's argument outside the range in which AWS promises a right result. Only Hadal's own tables have such
/// arguments: those that AWS's compiler puts into a NEFF give the chip's result for any.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct OutOfRange {
    /// The function.
    pub function: Function,
    /// The argument, after the scale and the bias.
    pub argument: f32,
    /// The instruction's lane.
    pub lane: usize,
    /// The position in that lane's walk.
    pub element: usize,
}

/// What one step has met, under [`Options::watch_values`](crate::Options::watch_values).
///
/// NaNs are judged for each 32 lanes together, and for a product or a transfer as a whole. To move bits is neither to
/// generate a NaN nor to pass one on.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Values {
    /// It has computed a NaN from operands that had none.
    pub generated_nan: bool,
    /// It has computed a NaN from operands that had one.
    pub passed_on_nan: bool,
    /// One such argument, if it has had any.
    pub out_of_range: Option<OutOfRange>,
}

impl Values {
    pub(crate) fn of_nans(in_operands: bool, in_results: bool) -> Self {
        Self { generated_nan: in_results && !in_operands, passed_on_nan: in_results && in_operands, out_of_range: None }
    }

    pub(crate) fn include(&mut self, other: Self) {
        self.generated_nan |= other.generated_nan;
        self.passed_on_nan |= other.passed_on_nan;
        self.out_of_range = self.out_of_range.or(other.out_of_range);
    }
}

/// For each kind of [`Values`], the first instruction to meet it, of the lowest core that has one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Nans {
    /// It has computed a NaN from operands that had none.
    pub generated: Option<Site>,
    /// It has computed a NaN from operands that had one, which may be garbage in lanes that do not matter.
    pub passed_on: Option<Site>,
}

/// Whether any of these lanes of fp32 values has a NaN.
pub(crate) fn has_nan(simd: Simd, rows: &[Row], lanes: LaneMask) -> bool {
    simd.run(
        #[inline(always)]
        || {
            let mut most = Row::ZERO;
            for row in rows {
                // Keeps the vectoriser to the lanes: across rows it would gather.
                let row = std::hint::black_box(row);
                for lane in 0..LANES {
                    most.0[lane] = most.0[lane].max(row.0[lane] & i32::MAX as u32);
                }
            }
            LaneMask::from_fn(|lane| most.0[lane] > f32::INFINITY.to_bits()).0 & lanes.0 != 0
        },
    )
}

/// Likewise for the elements at some offsets of a quadrant.
pub(crate) fn has_nan_at(
    simd: Simd,
    format: Format,
    memory: &[Row],
    offsets: impl Iterator<Item = u32>,
    lanes: LaneMask,
) -> bool {
    const AT_ONCE: usize = 32;
    let (mut offsets, mut values) = (offsets.peekable(), [Row::ZERO; AT_ONCE]);
    while offsets.peek().is_some() {
        let mut block = [0; AT_ONCE];
        let count = block.iter_mut().zip(&mut offsets).map(|(slot, offset)| *slot = offset).count();
        let first = block[0] as usize / Row::WORD;
        let is_run = format == Format::F32 && (0..count).all(|it| block[it] as usize == (first + it) * Row::WORD);
        if !is_run {
            convert::load(simd, format, memory, &block[..count], &mut values[..count]);
        }
        if has_nan(simd, if is_run { &memory[first..first + count] } else { &values[..count] }, lanes) {
            return true;
        }
    }
    false
}
