//! The functions that Hadal can tabulate, by their mathematical definitions. `libm` gives the same bits on any host.

use std::f32::consts::FRAC_PI_2;
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use libm::{atan, erf, erfc, exp, log, log1p, sin, sqrt, tanh};

use super::function::PARAMETRIC_RELU;
use super::range::{Reduction, ValidRange};

/// What the table holds for inputs of one sign.
#[derive(Clone, Copy)]
pub(super) enum Half {
    /// This cubic, from the constant term up.
    Exactly([f32; 4]),
    /// Fitted cubics up to this magnitude, and from there the given one.
    Fitted(f32, [f32; 4]),
    /// Fitted cubics over every normal exponent. A linear term can be held only for exponents within ± this number.
    Everywhere(i32, Reduction),
    /// The positive half's value.
    Even,
    /// The positive half's value, negated.
    Odd,
}

pub(super) struct Definition {
    pub id: u8,
    pub name: &'static str,
    value: Value,
    /// Positive, then negative.
    pub halves: [Half; 2],
    /// A fit's error is taken relative to the value, or to this where the value is smaller.
    pub floor: f64,
    pub valid: Option<ValidRange>,
}

enum Value {
    Formula(fn(f64) -> f64),
    /// The halves say the rest.
    AtZero(f32),
}

impl Definition {
    /// The definition from which Hadal generated a table. AWS's names for its own end in a size, as `exp_400p` does.
    pub fn of_table(id: u32, name: &str) -> Option<&'static Self> {
        CATALOGUE.iter().find(|definition| u32::from(definition.id) == id && definition.name == name)
    }

    pub fn reduction(&self) -> Option<Reduction> {
        let Half::Everywhere(_, reduction) = self.halves[0] else { return None };
        Some(reduction)
    }

    const fn valid(self, range: ValidRange) -> Self {
        Self { valid: Some(range), ..self }
    }

    /// The value at zero, or in a half that is fitted.
    pub fn at(&self, input: f64) -> f64 {
        match self.value {
            Value::Formula(formula) => formula(input),
            Value::AtZero(value) => value.into(),
        }
    }
}

const INFINITY: f32 = f32::INFINITY;
const LEAK: f32 = 0.01;
const GELU_SLOPE: f64 = 1.702;

const fn line(constant: f32, slope: f32) -> [f32; 4] {
    [constant, slope, 0.0, 0.0]
}

const ZERO: [f32; 4] = line(0.0, 0.0);
const ONE: [f32; 4] = line(1.0, 0.0);
const INPUT: [f32; 4] = line(0.0, 1.0);
const NAN: [f32; 4] = line(f32::NAN, 0.0);

/// Floors: none; low enough that a tail keeps its sign; and one for functions that cross zero.
const RELATIVE: f64 = f32::MIN_POSITIVE as f64;
const TAIL: f64 = 1e-3;
const ABSOLUTE: f64 = 1.0;

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + exp(-x))
}

fn softplus(x: f64) -> f64 {
    log1p(exp(x))
}

fn normal_below(x: f64) -> f64 {
    0.5 * erfc(-x * FRAC_1_SQRT_2)
}

fn gelu_tanh(x: f64) -> f64 {
    x * sigmoid(2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * (x + 0.044715 * x * x * x))
}

fn gelu_derivative(x: f64) -> f64 {
    normal_below(x) + 0.5 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * x * exp(-0.5 * x * x)
}

fn silu_derivative(x: f64) -> f64 {
    sigmoid(x) * (1.0 + x * sigmoid(-x))
}

const fn exact(id: u8, name: &'static str, at_zero: f32, halves: [[f32; 4]; 2]) -> Definition {
    let halves = [Half::Exactly(halves[0]), Half::Exactly(halves[1])];
    Definition { id, name, value: Value::AtZero(at_zero), halves, floor: RELATIVE, valid: None }
}

const fn fitted(id: u8, name: &'static str, value: fn(f64) -> f64, halves: [Half; 2], floor: f64) -> Definition {
    Definition { id, name, value: Value::Formula(value), halves, floor, valid: None }
}

#[rustfmt::skip]
pub(super) static CATALOGUE: [Definition; 36] = {
    use {Half::*, Reduction::*, ValidRange::*};
    [
        exact(1, "identity", 0.0, [INPUT, INPUT]),
        exact(2, "relu", 0.0, [INPUT, ZERO]),
        exact(3, "leaky_relu", 0.0, [INPUT, line(0.0, LEAK)]),
        exact(PARAMETRIC_RELU, "parametric_relu", 0.0, [INPUT, INPUT]),
        fitted(5, "sigmoid", sigmoid, [Fitted(18.0, ONE), Fitted(22.0, ZERO)], TAIL),
        fitted(6, "tanh", tanh, [Fitted(9.5, ONE), Odd], RELATIVE),
        fitted(7, "exp", exp, [Fitted(88.72284, line(INFINITY, 0.0)), Fitted(104.0, ZERO)], RELATIVE),
        fitted(8, "sqrt", sqrt, [Everywhere(128, Power(1)), Exactly(NAN)], RELATIVE).valid(Positive(-116, 118)),
        fitted(9, "softplus", softplus, [Fitted(16.0, INPUT), Fitted(22.0, ZERO)], TAIL),
        fitted(10, "ln", log, [Everywhere(128, Logarithm), Exactly(NAN)], RELATIVE).valid(Positive(-64, 64)),
        exact(11, "identity_derivative", 1.0, [ONE, ONE]),
        exact(12, "relu_derivative", 1.0, [ONE, ZERO]),
        exact(13, "leaky_relu_derivative", 1.0, [ONE, line(LEAK, 0.0)]),
        fitted(14, "sigmoid_derivative", |x| sigmoid(x) * sigmoid(-x), [Fitted(22.0, ZERO), Even], TAIL),
        fitted(15, "tanh_derivative", |x| 4.0 * sigmoid(2.0 * x) * sigmoid(-2.0 * x), [Fitted(12.0, ZERO), Even], TAIL),
        fitted(19, "sin", sin, [Fitted(32.0, NAN), Odd], ABSOLUTE).valid(Pi),
        fitted(21, "erf", erf, [Fitted(4.0, ONE), Odd], RELATIVE),
        fitted(22, "erf_derivative", |x| FRAC_2_SQRT_PI * exp(-x * x), [Fitted(4.75, ZERO), Even], TAIL),
        fitted(23, "gelu", |x| x * normal_below(x), [Fitted(6.0, INPUT), Fitted(6.5, ZERO)], TAIL),
        fitted(24, "mish", |x| x * tanh(softplus(x)), [Fitted(10.0, INPUT), Fitted(25.0, ZERO)], TAIL),
        fitted(25, "gelu_tanh", gelu_tanh, [Fitted(6.0, INPUT), Fitted(6.0, ZERO)], TAIL),
        fitted(26, "gelu_sigmoid", |x| x * sigmoid(GELU_SLOPE * x), [Fitted(11.0, INPUT), Fitted(15.0, ZERO)], TAIL),
        fitted(28, "arctan", atan, [Fitted(16_777_216.0, line(FRAC_PI_2, 0.0)), Odd], RELATIVE).valid(HalfPi),
        fitted(29, "rsqrt", |x| 1.0 / sqrt(x), [Everywhere(84, Power(-1)), Exactly(NAN)], RELATIVE)
            .valid(Positive(-87, 97)),
        exact(30, "square", 0.0, [[0.0, 0.0, 1.0, 0.0]; 2]),
        exact(31, "sign", 0.0, [ONE, line(-1.0, 0.0)]),
        fitted(32, "gelu_derivative", gelu_derivative, [Fitted(6.0, ONE), Fitted(6.0, ZERO)], ABSOLUTE),
        exact(33, "abs", 0.0, [INPUT, line(0.0, -1.0)]),
        fitted(34, "abs_rsqrt", |x| 1.0 / sqrt(x), [Everywhere(84, Power(-1)), Even], RELATIVE)
            .valid(EitherSign(-87, 97)),
        exact(IS_FINITE, "is_finite", 1.0, [ONE, ONE]),
        fitted(36, "silu", |x| x * sigmoid(x), [Fitted(18.0, INPUT), Fitted(25.0, ZERO)], TAIL),
        fitted(37, "silu_derivative", silu_derivative, [Fitted(20.0, ONE), Fitted(20.0, ZERO)], ABSOLUTE),
        fitted(38, "gelu_sigmoid_derivative", |x| silu_derivative(GELU_SLOPE * x),
            [Fitted(12.0, ONE), Fitted(12.0, ZERO)], ABSOLUTE),
        exact(128, "copy", 0.0, [INPUT, INPUT]),
        fitted(129, "reciprocal", |x| 1.0 / x, [Everywhere(62, Power(-2)), Odd], RELATIVE).valid(EitherSign(-42, 42)),
        exact(ALWAYS_ZERO, "zero", 0.0, [ZERO, ZERO]),
    ]
};

/// The two functions that give 0 for a NaN and for both infinities.
pub(super) const IS_FINITE: u8 = 35;
pub(super) const ALWAYS_ZERO: u8 = 130;
