//! One function of a set: its evaluation by definition, and what its table proves about it.

use std::sync::Arc;

use super::Error;
use super::catalogue::Definition;
use super::files::{Bucket, Control, Record, Set};
use super::range::{Reduction, ValidRange};
use crate::{CANONICAL_NAN, canonical};

pub(super) const SIGN: u32 = 1 << 31;
pub(super) const INFINITY: u32 = 0x7f80_0000;
pub(super) const MANTISSA: u32 = 0x7f_ffff;
/// The runs of one sign that two of the widest registers hold.
pub(super) const WINDOW: usize = 32;
/// Its buckets hold operand selectors, not coefficients.
pub(super) const PARAMETRIC_RELU: u8 = 4;

/// The results that bypass the buckets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Specials {
    pub zero: u32,
    pub nan: u32,
    /// Positive, then negative.
    pub infinity: [u32; 2],
}

impl Specials {
    /// `ordinary`, unless `input` is special.
    #[inline(always)]
    pub fn or(self, input: u32, ordinary: u32) -> u32 {
        let magnitude = (input & !SIGN) as i32;
        let infinite = if input as i32 >= 0 { self.infinity[0] } else { self.infinity[1] };
        let result = if magnitude == 0 { self.zero } else { ordinary };
        let result = if magnitude == INFINITY as i32 { infinite } else { result };
        if magnitude > INFINITY as i32 { self.nan } else { result }
    }
}

/// How inputs of the sign that is not tabulated are served by the other.
#[derive(Clone, Copy, Debug)]
pub(super) struct Symmetry {
    /// The sign bit, if only one sign is tabulated; else zero.
    pub enabled: u32,
    /// The sign bit of the tabulated side.
    pub side: u32,
    /// The sign bit, if a mirrored result is negated.
    pub negate: u32,
    pub addend: f32,
}

impl Symmetry {
    /// `cubic` of the input, or of its mirror image with the result mirrored back.
    #[inline(always)]
    pub fn around(self, input: u32, cubic: impl FnOnce(f32) -> f32) -> u32 {
        let flip = (input ^ self.side) & self.enabled;
        let result = cubic(f32::from_bits(input ^ flip));
        let mirrored = f32::from_bits(result.to_bits() ^ self.negate) + self.addend;
        canonical(if flip != 0 { mirrored } else { result })
    }
}

/// The buckets of one sign and exponent, as the kernels want them. The lowest 5 bits say how far to turn an input to the
/// left, and the highest 6 how far to shift it back, to leave the bits that choose among them. The first one's byte
/// offset lies between.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub(super) struct Run(u32);

impl Run {
    pub const OFFSET: u32 = 0xffff * size_of::<Bucket>() as u32;
    pub const SHIFT_AT: u32 = 26;

    fn new(Control { base, shift, width }: Control) -> Self {
        let width = width.min(MANTISSA.count_ones().saturating_sub(shift));
        Self((32 - width) << Self::SHIFT_AT | (base * size_of::<Bucket>() as u32) | ((32 - shift - width) % 32))
    }

    fn bucket(self, input: u32) -> u32 {
        (self.0 & Self::OFFSET) / size_of::<Bucket>() as u32
            + input.rotate_left(self.0).unbounded_shr(self.0 >> Self::SHIFT_AT)
    }
}

/// The cheapest evaluation that gives the table's bits for every input.
#[derive(Clone, Copy, Debug)]
pub(super) enum Shortcut {
    /// Every input is its own result, but that -0 gives 0 and a NaN the canonical one.
    Identity,
    /// A positive finite input is its own result, and zero or a negative one gives 0.
    Relu,
    ParametricRelu,
    /// Every input gives its square, rounded once.
    Square,
    /// One bucket serves all inputs of a sign.
    TwoCubics([Bucket; 2]),
    Lookup,
}

/// A function, ready to evaluate. Every bucket that an input can choose is known to exist.
#[derive(Debug)]
pub struct Function {
    pub(super) buckets: Arc<[Bucket]>,
    /// By the top nine bits of the input.
    pub(super) runs: Box<[Run; 512]>,
    /// Where 32 exponents cover all the runs that differ, the first of them. Lower ones have the same run as it.
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    pub(super) window: Option<usize>,
    /// By the sign of the input: the magnitude from which the large bucket applies, at most that of infinity.
    pub(super) large_from: [u32; 2],
    pub(super) large_bucket: [u32; 2],
    pub(super) specials: Specials,
    pub(super) symmetry: Symmetry,
    pub(super) shortcut: Shortcut,
    /// Only Hadal's own tables have these two.
    pub(super) reduction: Option<Reduction>,
    valid: Option<ValidRange>,
}

impl Function {
    pub(super) fn new(set: &Set, record: &Record) -> Result<Self, Error> {
        if record.use_multipass {
            return Err(Error::Multipass);
        }
        let flag = |value: u8| if value == 0 { 0 } else { SIGN };
        let definition = Definition::of_table(record.func_id, &record.func_name);
        let mut function = Self {
            buckets: set.buckets.clone(),
            runs: Box::new([Run::new(Control::default()); 512]),
            window: None,
            large_from: [0; 2],
            large_bucket: [0; 2],
            specials: Specials {
                zero: record.fzero_result,
                nan: record.fnan_result,
                infinity: [record.fpinf_result, record.fninf_result],
            },
            symmetry: Symmetry {
                enabled: flag(record.symmetry_opt_en),
                side: flag(record.symmetry_opt_use_neg_region),
                negate: flag(record.sym_invert_sign_point),
                addend: f32::from_bits(record.symmetry_point),
            },
            shortcut: Shortcut::ParametricRelu,
            reduction: definition.and_then(Definition::reduction),
            valid: definition.and_then(|definition| definition.valid),
        };
        if record.func_id != u32::from(PARAMETRIC_RELU) {
            let name = &record.func_name;
            let lacks = |what| Error::Malformed(format!("function `{name}` uses {what}, which the files lack"));
            (0..2).try_for_each(|sign| function.link(set, record, sign)).map_err(lacks)?;
            (function.shortcut, function.window) = (function.prove_shortcut(), function.find_window());
        }
        Ok(function)
    }

    /// Finds the buckets for inputs of one sign, or names what is missing.
    fn link(&mut self, set: &Set, record: &Record, sign: usize) -> Result<(), String> {
        let side = record.sides()[if self.symmetry.enabled == 0 { sign } else { (self.symmetry.side >> 31) as usize }];
        let exists = |bucket: u32| set.buckets.get(bucket as usize).map(|_| bucket).ok_or(format!("bucket {bucket}"));
        let large_from = side.large_from.min(INFINITY);
        self.large_from[sign] = large_from;
        // Special inputs go through the lookup too, so this must be some bucket even if no finite input is large.
        self.large_bucket[sign] = exists(if large_from == INFINITY { 0 } else { side.large_bucket })?;
        for exponent in (0..0xff).take_while(|exponent| (exponent << 23).max(1) < large_from) {
            let run = if exponent < side.small_below {
                Run::new(Control { base: exists(side.small_bucket)?, ..Control::default() })
            } else {
                let entry = i64::from(side.control) + i64::from(exponent) - 127 - i64::from(record.exp_offset);
                let control = usize::try_from(entry).ok().and_then(|entry| set.control.get(entry));
                let control = control.ok_or_else(|| format!("control entry {entry}"))?;
                // The last exponent's run stops where the large bucket starts.
                let highest = (large_from - 1 - (exponent << 23)).min(MANTISSA);
                exists(control.base + (highest >> control.shift).min((1 << control.width) - 1))?;
                Run::new(*control)
            };
            self.runs[sign << 8 | exponent as usize] = run;
        }
        Ok(())
    }

    fn find_window(&self) -> Option<usize> {
        let end = self.large_from[0].max(self.large_from[1]).div_ceil(1 << 23) as usize;
        let first = end.saturating_sub(WINDOW);
        let is_flat_below = |runs: &[Run]| runs[..first].iter().all(|&run| run == runs[first]);
        self.runs.chunks(256).all(is_flat_below).then_some(first)
    }

    fn prove_shortcut(&self) -> Shortcut {
        if self.large_from.iter().any(|&from| from > 1) {
            return Shortcut::Lookup;
        }
        let pair = self.large_bucket.map(|bucket| self.buckets[bucket as usize]);
        // Compared as bits, since a -0 would reach the result.
        let is_cubic = |bucket: Bucket, coefficients: [f32; 4]| {
            bucket.centre.to_bits() == 0 && bucket.coefficients.map(f32::to_bits) == coefficients.map(f32::to_bits)
        };
        let is_line = |bucket: Bucket, slope: f32| is_cubic(bucket, [0.0, slope, 0.0, 0.0]);
        let is_even = self.symmetry.enabled == 0 || self.symmetry.negate == 0 && self.symmetry.addend == 0.0;
        let is_parabola = is_even && pair.iter().all(|&bucket| is_cubic(bucket, [0.0, 0.0, 1.0, 0.0]));
        let Specials { zero, nan, infinity } = self.specials;
        let ramp = self.symmetry.enabled == 0 && is_line(pair[0], 1.0) && zero == 0 && nan == CANONICAL_NAN;
        if ramp && is_line(pair[1], 1.0) && infinity == [INFINITY, SIGN | INFINITY] {
            Shortcut::Identity
        } else if ramp && is_line(pair[1], 0.0) && infinity[1] == 0 {
            Shortcut::Relu
        } else if is_parabola && (zero, nan, infinity) == (0, CANONICAL_NAN, [INFINITY; 2]) {
            Shortcut::Square
        } else {
            Shortcut::TwoCubics(pair)
        }
    }

    /// Whether the function reads `alpha`.
    pub fn takes_alpha(&self) -> bool {
        matches!(self.shortcut, Shortcut::ParametricRelu)
    }

    /// Whether each input has to be looked up, which takes several times as long as the other ways.
    pub fn needs_lookup(&self) -> bool {
        matches!(self.shortcut, Shortcut::Lookup)
    }

    /// For one of Hadal's own tables, the inputs beyond which it says nothing about the chip. AWS's tables have no
    /// such range, since they give the chip's result for every input.
    pub fn valid_range(&self) -> Option<ValidRange> {
        self.valid
    }

    /// The result for one input, by the definition and with no shortcut. `alpha` is parametric relu's slope.
    pub fn evaluate(&self, input: f32, alpha: f32) -> f32 {
        let bits = input.to_bits();
        f32::from_bits(if self.takes_alpha() {
            self.specials.or(bits, sloped(input, alpha * input))
        } else if let Some(reduction) = self.reduction.filter(|reduction| reduction.applies_to(bits)) {
            canonical(reduction.evaluate(bits, |reduced| self.look_up(reduced)))
        } else {
            self.look_up(bits)
        })
    }

    #[inline(always)]
    pub(super) fn look_up(&self, input: u32) -> u32 {
        let sign = (input >> 31) as usize;
        let bucket = if input & !SIGN >= self.large_from[sign] {
            self.large_bucket[sign]
        } else {
            self.runs[(input >> 23) as usize].bucket(input)
        };
        self.specials.or(input, self.symmetry.around(input, |input| self.buckets[bucket as usize].at(input)))
    }
}

/// Parametric relu, given the input times its slope.
#[inline(always)]
pub(super) fn sloped(input: f32, below: f32) -> u32 {
    canonical(if input > 0.0 { input } else { below })
}
