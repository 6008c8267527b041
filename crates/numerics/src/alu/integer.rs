//! The operations that run on raw bits or in exact integers, one value at a time.

/// An operation on two integers, `a` and `b`. It is signed unless its name says otherwise, and results wrap around.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum IntegerOp {
    Not,
    And,
    Or,
    Xor,
    /// A count of the width or more shifts every bit out, as in the other shifts.
    ShiftLeft,
    ShiftRight,
    UnsignedShiftRight,
    Add,
    Subtract,
    Multiply,
    /// Rounds toward zero. Division by zero gives all ones.
    Divide,
    /// Has the sign of `a`. Division by zero leaves `a`.
    Mod,
    Eq,
    Ne,
    Abs,
    AbsDiff,
    /// The operand of larger magnitude, with its sign, and `b` on a tie.
    AbsMax,
    /// Likewise the one of smaller magnitude.
    AbsMin,
    Max,
    Min,
    Gt,
    Ge,
    Le,
    Lt,
    UnsignedDivide,
    UnsignedMod,
    UnsignedMax,
    UnsignedMin,
    UnsignedGt,
    UnsignedGe,
    UnsignedLe,
    UnsignedLt,
}

impl IntegerOp {
    /// Every operation.
    #[rustfmt::skip]
    pub const ALL: [Self; 32] = {
        use IntegerOp::*;
        [
            Not, And, Or, Xor, ShiftLeft, ShiftRight, UnsignedShiftRight, Add, Subtract, Multiply, Divide, Mod, Eq, Ne,
            Abs, AbsDiff, AbsMax, AbsMin, Max, Min, Gt, Ge, Le, Lt, UnsignedDivide, UnsignedMod, UnsignedMax,
            UnsignedMin, UnsignedGt, UnsignedGe, UnsignedLe, UnsignedLt,
        ]
    };

    /// The result for operands of `bits` bits, from 1 to 64. Higher bits are ignored, except in a shift's count, and
    /// are zero in the result.
    #[inline(always)]
    pub fn apply(self, a: u64, b: u64, bits: u32) -> u64 {
        let (unused, count) = (64 - bits, b.min(64) as u32);
        let (signed_a, signed_b) = ((a << unused) as i64 >> unused, (b << unused) as i64 >> unused);
        let mask = u64::MAX >> unused;
        let (a, b) = (a & mask, b & mask);
        mask & match self {
            Self::Not => !a,
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::ShiftLeft => a.unbounded_shl(count),
            Self::ShiftRight => signed_a.unbounded_shr(count) as u64,
            Self::UnsignedShiftRight => a.unbounded_shr(count),
            Self::Add => a.wrapping_add(b),
            Self::Subtract => a.wrapping_sub(b),
            Self::Multiply => a.wrapping_mul(b),
            Self::Divide if b == 0 => u64::MAX,
            Self::Divide => signed_a.wrapping_div(signed_b) as u64,
            Self::Mod if b == 0 => a,
            Self::Mod => signed_a.wrapping_rem(signed_b) as u64,
            Self::Eq => (a == b).into(),
            Self::Ne => (a != b).into(),
            Self::Abs => signed_a.unsigned_abs(),
            Self::AbsDiff => signed_a.abs_diff(signed_b),
            Self::AbsMax if signed_a.unsigned_abs() > signed_b.unsigned_abs() => a,
            Self::AbsMin if signed_a.unsigned_abs() < signed_b.unsigned_abs() => a,
            Self::AbsMax | Self::AbsMin => b,
            Self::Max => signed_a.max(signed_b) as u64,
            Self::Min => signed_a.min(signed_b) as u64,
            Self::Gt => (signed_a > signed_b).into(),
            Self::Ge => (signed_a >= signed_b).into(),
            Self::Le => (signed_a <= signed_b).into(),
            Self::Lt => (signed_a < signed_b).into(),
            Self::UnsignedDivide => a.checked_div(b).unwrap_or(u64::MAX),
            Self::UnsignedMod => a.checked_rem(b).unwrap_or(a),
            Self::UnsignedMax => a.max(b),
            Self::UnsignedMin => a.min(b),
            Self::UnsignedGt => (a > b).into(),
            Self::UnsignedGe => (a >= b).into(),
            Self::UnsignedLe => (a <= b).into(),
            Self::UnsignedLt => (a < b).into(),
        }
    }
}
