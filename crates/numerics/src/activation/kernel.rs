//! A function applied to rows.

use super::Function;
use super::files::Bucket;
use super::function::{INFINITY, Shortcut, sloped};
use super::range::Reduction;
use crate::subnormal::{self, has_tiny};
use crate::{LANES, Row, Simd, canonical};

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
    /// Whether any input may meet a subnormal on its way through these.
    #[inline(always)]
    pub(super) fn are_tiny(&self) -> bool {
        has_tiny(&self.scale) | has_tiny(&self.bias)
    }

    /// `x * scale + bias` for a row, without the host's penalty for subnormals.
    #[inline(never)]
    pub(super) fn in_f64(&self, simd: Simd, row: &Row) -> Row {
        let (x, scale, bias) = (row.floats(), self.scale.floats(), self.bias.floats());
        simd.run(
            #[inline(always)]
            || {
                Row::from_fn(
                    #[inline(always)]
                    |lane| subnormal::mul_add(x[lane], scale[lane], bias[lane]).to_bits(),
                )
            },
        )
    }
}

impl Function {
    /// Gives the function of `x * scale + bias` for each fp32 value `x`.
    pub fn apply(&self, simd: Simd, operands: &Operands, inputs: &[Row], results: &mut [Row]) {
        macro_rules! each {
            (|$input:ident, $lane:pat_param, $is_tiny:pat_param| $result:expr) => {
                simd.run(
                    #[inline(always)]
                    || {
                        map(
                            simd,
                            operands,
                            inputs,
                            results,
                            #[inline(always)]
                            move |$input: f32, $lane, $is_tiny: bool| $result,
                        )
                    },
                )
            };
        }
        let (specials, symmetry) = (self.specials, self.symmetry);
        match self.shortcut {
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
            #[cfg(target_arch = "x86_64")]
            Shortcut::Lookup if simd != Simd::PORTABLE => super::avx2::look_up(simd, self, operands, inputs, results),
            Shortcut::Lookup => map(simd, operands, inputs, results, |input, _, _| self.look_up(input.to_bits())),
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
        let are_tiny = operands.are_tiny();
        for (row, result) in inputs.iter().zip(results) {
            let arguments = arguments(simd, operands, row, are_tiny | has_tiny(row));
            let input = |lane: usize| arguments.floats()[lane];
            let is_far = |lane: usize| reduction.applies_to(input(lane).to_bits());
            if (0..LANES).fold(false, |any, lane| any | is_far(lane)) {
                for lane in (0..LANES).filter(|&lane| is_far(lane)) {
                    result.0[lane] = self.evaluate(input(lane), 0.0).to_bits();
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

/// `x * scale + bias` for a row.
#[inline(always)]
pub(super) fn arguments(simd: Simd, operands: &Operands, row: &Row, is_tiny: bool) -> Row {
    if is_tiny {
        return operands.in_f64(simd, row);
    }
    let (x, scale, bias) = (row.floats(), operands.scale.floats(), operands.bias.floats());
    Row::from_fn(
        #[inline(always)]
        |lane| x[lane].mul_add(scale[lane], bias[lane]).to_bits(),
    )
}

/// `function` gets an argument, its lane, and whether its row has tiny values.
#[inline(always)]
fn map(
    simd: Simd,
    operands: &Operands,
    inputs: &[Row],
    results: &mut [Row],
    function: impl Fn(f32, usize, bool) -> u32,
) {
    let (scale, bias, are_tiny) = (*operands.scale.floats(), *operands.bias.floats(), operands.are_tiny());
    for (input, result) in inputs.iter().zip(results) {
        // Keeps the vectoriser to the lanes: across rows it would gather.
        let row = *std::hint::black_box(input);
        if are_tiny | has_tiny(&row) {
            let arguments = operands.in_f64(simd, input);
            for lane in 0..LANES {
                result.0[lane] = function(arguments.floats()[lane], lane, true);
            }
        } else {
            for lane in 0..LANES {
                result.0[lane] = function(row.floats()[lane].mul_add(scale[lane], bias[lane]), lane, false);
            }
        }
    }
}
