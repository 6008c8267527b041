//! A function applied to rows.

use super::Function;
use super::files::Bucket;
use super::function::{INFINITY, Shortcut, sloped};
use super::range::Reduction;
use crate::alu::Operand::{Each, Same};
use crate::alu::{Alu, FloatOp};
use crate::subnormal::{self, has_tiny};
use crate::vector::{Kernel, Vector, dispatch};
use crate::{LANES, Row, Simd, canonical};

/// Rows whose buckets are found before any is loaded, so that the two steps' latencies do not add up.
pub(super) const BATCH: usize = 8;

/// Each lane's scalars, as fp32.
#[derive(Clone, Copy, Debug)]
pub struct Operands {
    /// Multiplies the input.
    pub scale: Row,
    /// Is added to the product, which is not rounded first.
    pub bias: Row,
    /// The slope of parametric relu below zero.
    pub alpha: Row,
}

impl Operands {
    /// Gives `x * scale + bias` for each value `x`.
    pub(super) fn apply(&self, simd: Simd, inputs: &[Row], results: &mut [Row]) {
        self.map(simd, inputs, results, |argument, _, _| argument.to_bits());
    }

    /// Gives a function of that. It also gets the lane, and whether the row has tiny values.
    fn map(&self, simd: Simd, inputs: &[Row], results: &mut [Row], function: impl Fn(f32, usize, bool) -> u32) {
        dispatch(simd, Map { operands: self, inputs, results, function });
    }
}

impl Function {
    /// Gives the function of `x * scale + bias` for each fp32 value `x`.
    pub fn apply(&self, simd: Simd, operands: &Operands, inputs: &[Row], results: &mut [Row]) {
        macro_rules! each {
            (|$input:ident, $lane:pat_param, $is_tiny:pat_param| $result:expr) => {
                operands.map(
                    simd,
                    inputs,
                    results,
                    #[inline(always)]
                    move |$input: f32, $lane, $is_tiny: bool| $result,
                )
            };
        }
        let (specials, symmetry) = (self.specials, self.symmetry);
        match self.shortcut {
            // Most copies are of this kind. A sum needs no care for tiny values, and is -0 only if both its terms are.
            Shortcut::Identity if operands.scale.floats().iter().fold(true, |all, &it| all & (it == 1.0)) => {
                let bias = Row::from_fn(|lane| (operands.bias.floats()[lane] + 0.0).to_bits());
                Alu::Float(FloatOp::Add).map(simd, Each(inputs), Same(&bias), results);
            }
            Shortcut::Square => each!(|input, _, is_tiny| {
                canonical(if is_tiny { subnormal::mul_add(input, input, 0.0) } else { input * input })
            }),
            Shortcut::Identity => each!(|input, _, _| canonical(input + 0.0)),
            Shortcut::Relu => each!(|input, _, _| {
                let result = canonical(if input <= 0.0 { 0.0 } else { input });
                if result == INFINITY { specials.infinity[0] } else { result }
            }),
            Shortcut::ParametricRelu => {
                let alpha = *operands.alpha.floats();
                each!(|input, lane, is_tiny| {
                    let below =
                        if is_tiny { subnormal::mul_add(alpha[lane], input, -0.0) } else { alpha[lane] * input };
                    specials.or(input.to_bits(), sloped(input, below))
                });
            }
            Shortcut::TwoCubics(pair) => {
                let [positive, negative] = pair
                    .map(|Bucket { coefficients: [a, b, c, d], centre, .. }| [a, b, c, d, centre].map(f32::to_bits));
                let difference = std::array::from_fn(|field| positive[field] ^ negative[field]);
                each!(|input, _, is_tiny| {
                    let bucket = by_sign(positive, difference, input);
                    let result = symmetry.around(
                        input.to_bits(),
                        #[inline(always)]
                        |input| if is_tiny { bucket.in_f64_at(input) } else { bucket.at(input) },
                    );
                    specials.or(input.to_bits(), result)
                });
            }
            #[cfg(target_arch = "x86_64")]
            Shortcut::Lookup if simd.level() == crate::simd::Level::Avx512 => {
                super::avx512::look_up(simd, self, operands, inputs, results);
            }
            Shortcut::Lookup => {
                operands.apply(simd, inputs, results);
                #[cfg(target_arch = "x86_64")]
                if simd != Simd::PORTABLE {
                    super::avx2::look_up(simd, self, results);
                }
                if simd == Simd::PORTABLE {
                    results.iter_mut().for_each(|row| row.0 = row.0.map(|argument| self.look_up(argument)));
                }
            }
        }
        if let Some(reduction) = self.reduction {
            simd.run(
                #[inline(always)]
                || self.redo_far_inputs(simd, reduction, operands, inputs, results),
            );
        }
    }

    /// Replaces the results of inputs that need range reduction. They are rare, so the lookup takes no notice of them.
    #[inline(always)]
    fn redo_far_inputs(
        &self,
        simd: Simd,
        reduction: Reduction,
        operands: &Operands,
        inputs: &[Row],
        results: &mut [Row],
    ) {
        let mut arguments = [Row::ZERO; BATCH];
        for (inputs, results) in inputs.chunks(BATCH).zip(results.chunks_mut(BATCH)) {
            operands.apply(simd, inputs, &mut arguments);
            for (row, result) in arguments.iter().zip(results) {
                let is_far = |lane: usize| reduction.applies_to(row.0[lane]);
                if (0..LANES).fold(false, |any, lane| any | is_far(lane)) {
                    for lane in (0..LANES).filter(|&lane| is_far(lane)) {
                        result.0[lane] = self.evaluate(row.floats()[lane], 0.0).to_bits();
                    }
                }
            }
        }
    }
}

/// Chooses with masks: the compiler turns a choice between two loads into a gather.
#[inline(always)]
fn by_sign(positive: [u32; 5], difference: [u32; 5], input: f32) -> Bucket {
    let sign = (input.to_bits() as i32 >> 31) as u32;
    let field = |index: usize| f32::from_bits(positive[index] ^ difference[index] & sign);
    Bucket::new([field(0), field(1), field(2), field(3)], field(4))
}

struct Map<'a, F> {
    operands: &'a Operands,
    inputs: &'a [Row],
    results: &'a mut [Row],
    function: F,
}

impl<F: Fn(f32, usize, bool) -> u32> Kernel for Map<'_, F> {
    #[inline(always)]
    fn run<V: Vector, const PARTS: usize, const TILE: usize, const PACKED_TILE: usize>(self) {
        let Self { operands: &Operands { scale, bias, .. }, inputs, results, function } = self;
        let (are_tiny, scale, bias) = (has_tiny::<V, PARTS, 2>([&scale, &bias]), scale.floats(), bias.floats());
        for (row, result) in inputs.iter().zip(results) {
            // Keeps the vectoriser to the lanes: across rows it would gather.
            let row = *std::hint::black_box(row);
            if are_tiny || has_tiny::<V, PARTS, 1>([&row]) {
                for lane in 0..LANES {
                    let argument = subnormal::mul_add(row.floats()[lane], scale[lane], bias[lane]);
                    result.0[lane] = function(argument, lane, true);
                }
            } else {
                for lane in 0..LANES {
                    result.0[lane] = function(row.floats()[lane].mul_add(scale[lane], bias[lane]), lane, false);
                }
            }
        }
    }
}
