//! The operations that run in fp32, one value at a time.

/// An operation on two fp32 values, `a` and `b`. Comparisons and logical operations give 1 or 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum FloatOp {
    Add,
    Subtract,
    Multiply,
    Divide,
    /// NaN if either is, and +0 is above -0.
    Max,
    /// As for `Max`.
    Min,
    And,
    Or,
    Xor,
    Eq,
    Ne,
    Gt,
    Ge,
    Le,
    Lt,
    AbsDiff,
    /// The operand of larger magnitude, with its sign: `b` on a tie, and NaN if either is.
    AbsMax,
    /// Likewise the one of smaller magnitude.
    AbsMin,
    Pow,
    /// Has the sign of `a`.
    Mod,
    /// This and the following ignore `b`.
    Abs,
    Relu,
    Square,
    Rsqrt,
    Exp,
}

impl FloatOp {
    /// Every operation.
    pub const ALL: [Self; 25] = {
        use FloatOp::*;
        [
            Add, Subtract, Multiply, Divide, Max, Min, And, Or, Xor, Eq, Ne, Gt, Ge, Le, Lt, AbsDiff, AbsMax, AbsMin,
            Pow, Mod, Abs, Relu, Square, Rsqrt, Exp,
        ]
    };

    /// The result, in which a NaN has any sign and payload.
    #[inline(always)]
    pub fn apply(self, a: f32, b: f32) -> f32 {
        let truth = |holds: bool| if holds { 1.0 } else { 0.0 };
        let pick = |first: bool| if first { a } else { b };
        match self {
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide => a / b,
            Self::Max => max(a, b),
            Self::Min => min(a, b),
            Self::And => truth((a != 0.0) & (b != 0.0)),
            Self::Or => truth((a != 0.0) | (b != 0.0)),
            Self::Xor => truth((a != 0.0) ^ (b != 0.0)),
            Self::Eq => truth(a == b),
            Self::Ne => truth(a != b),
            Self::Gt => truth(a > b),
            Self::Ge => truth(a >= b),
            Self::Le => truth(a <= b),
            Self::Lt => truth(a < b),
            Self::AbsDiff => (a - b).abs(),
            Self::AbsMax => pick((a.abs() > b.abs()) | a.is_nan()),
            Self::AbsMin => pick((a.abs() < b.abs()) | a.is_nan()),
            // `libm`, because the hosts' own libraries differ in their last bits.
            Self::Pow => libm::pow(a.into(), b.into()) as f32,
            Self::Mod => a % b,
            Self::Abs => a.abs(),
            Self::Relu => max(a, 0.0),
            Self::Square => a * a,
            Self::Rsqrt => f64::from(a).sqrt().recip() as f32,
            Self::Exp => libm::exp(a.into()) as f32,
        }
    }
}

/// The two choices agree but for zeros and NaNs. Their union keeps a NaN, and the sign of either zero.
#[inline(always)]
fn min(a: f32, b: f32) -> f32 {
    let (one, other) = (if a < b { a } else { b }, if b < a { b } else { a });
    f32::from_bits(one.to_bits() | other.to_bits())
}

/// As [`min`], but the sign is negative only if both choices are.
#[inline(always)]
fn max(a: f32, b: f32) -> f32 {
    let (one, other) = ((if a > b { a } else { b }).to_bits(), (if b > a { b } else { a }).to_bits());
    f32::from_bits((one | other) ^ ((one ^ other) & 1 << 31))
}
