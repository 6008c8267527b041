//! A function applied to rows.

use super::Function;
use super::files::Bucket;
use super::function::{INFINITY, Shortcut, sloped};
use super::range::Reduction;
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

impl Function {
    /// Gives the function of `x * scale + bias` for each fp32 value `x`.
    pub fn apply(&self, simd: Simd, operands: &Operands, inputs: &[Row], results: &mut [Row]) {
        macro_rules! each {
            (|$input:ident, $lane:pat_param| $result:expr) => {
                simd.run(
                    #[inline(always)]
                    || {
                        map(
                            operands,
                            inputs,
                            results,
                            #[inline(always)]
                            move |$input: f32, $lane| $result,
                        )
                    },
                )
            };
        }
        let (specials, symmetry) = (self.specials, self.symmetry);
        match self.shortcut {
            Shortcut::Identity => each!(|input, _| canonical(input + 0.0)),
            Shortcut::Relu => each!(|input, _| {
                let result = canonical(if input <= 0.0 { 0.0 } else { input });
                if result == INFINITY { specials.infinity[0] } else { result }
            }),
            Shortcut::ParametricRelu => {
                let alpha = *operands.alpha.floats();
                each!(|input, lane| specials.or(input.to_bits(), sloped(input, alpha[lane])));
            }
            Shortcut::TwoCubics(pair) => {
                let [positive, negative] = pair
                    .map(|Bucket { coefficients: [a, b, c, d], centre, .. }| [a, b, c, d, centre].map(f32::to_bits));
                let difference = std::array::from_fn(|field| positive[field] ^ negative[field]);
                each!(|input, _| {
                    let bucket = by_sign(positive, difference, input);
                    specials.or(input.to_bits(), symmetry.around(input.to_bits(), |input| bucket.at(input)))
                });
            }
            #[cfg(target_arch = "x86_64")]
            Shortcut::Lookup if simd.level() == crate::simd::Level::Avx512 => {
                super::avx512::look_up(simd, self, operands, inputs, results);
            }
            #[cfg(target_arch = "x86_64")]
            Shortcut::Lookup if simd != Simd::PORTABLE => super::avx2::look_up(simd, self, operands, inputs, results),
            Shortcut::Lookup => map(operands, inputs, results, |input, _| self.look_up(input.to_bits())),
        }
        if let Some(reduction) = self.reduction {
            simd.run(
                #[inline(always)]
                || self.redo_far_inputs(reduction, operands, inputs, results),
            );
        }
    }

    /// Replaces the results of inputs that need range reduction. They are rare, so the lookup takes no notice of them.
    #[inline(always)]
    fn redo_far_inputs(&self, reduction: Reduction, operands: &Operands, inputs: &[Row], results: &mut [Row]) {
        let (scale, bias) = (*operands.scale.floats(), *operands.bias.floats());
        for (row, result) in inputs.iter().zip(results) {
            let input = |lane: usize| row.floats()[lane].mul_add(scale[lane], bias[lane]);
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

#[inline(always)]
fn map(operands: &Operands, inputs: &[Row], results: &mut [Row], function: impl Fn(f32, usize) -> u32) {
    let (scale, bias) = (*operands.scale.floats(), *operands.bias.floats());
    for (row, result) in inputs.iter().zip(results) {
        // Keeps the vectoriser to the lanes: across rows it would gather.
        let row = *std::hint::black_box(row);
        for lane in 0..LANES {
            result.0[lane] = function(f32::from_bits(row.0[lane]).mul_add(scale[lane], bias[lane]), lane);
        }
    }
}
