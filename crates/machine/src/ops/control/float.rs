//! The sequencer's fp32 arithmetic, and the IEEE 754 flags that it reports.

use hadal_isa::AluOp;
use hadal_numerics::alu::{Alu, FloatOp};

use crate::base::error::Result;
use crate::base::notice::{FloatFlag, NoticeKind};
use crate::base::values::Values;
use crate::datapath::unit::Unit;
use crate::lower::kernel::{Kernel, kernel};
use crate::lower::registers::{Destination, Source};

const QUIET: u32 = 1 << 22;

pub(crate) fn lower(code: AluOp, dst: Destination, a: Source, b: Source) -> Result<Kernel> {
    require!(!code.is_integer(), "the operation {code} needs an integer type");
    let (op, b) = match code {
        AluOp::ADD => (FloatOp::Add, b),
        AluOp::SUBTRACT => (FloatOp::Subtract, b),
        AluOp::MULTIPLY => (FloatOp::Multiply, b),
        AluOp::DIVIDE => (FloatOp::Divide, b),
        AluOp::MOD => (FloatOp::Mod, b),
        AluOp::MAX => (FloatOp::Max, b),
        AluOp::MIN => (FloatOp::Min, b),
        AluOp::LOGICAL_AND => (FloatOp::And, b),
        AluOp::LOGICAL_OR => (FloatOp::Or, b),
        AluOp::LOGICAL_XOR => (FloatOp::Xor, b),
        AluOp::EQ => (FloatOp::Eq, b),
        AluOp::NE => (FloatOp::Ne, b),
        AluOp::GT => (FloatOp::Gt, b),
        AluOp::GE => (FloatOp::Ge, b),
        AluOp::LE => (FloatOp::Le, b),
        AluOp::LT => (FloatOp::Lt, b),
        AluOp::ABS_DIFF => (FloatOp::AbsDiff, b),
        AluOp::ABS_MAX => (FloatOp::AbsMax, b),
        AluOp::ABS_MIN => (FloatOp::AbsMin, b),
        AluOp::ABS => (FloatOp::Abs, Source::ZERO),
        AluOp::RELU => (FloatOp::Relu, Source::ZERO),
        AluOp::SQUARE => (FloatOp::Multiply, a),
        _ => return Err(cause!(Gap, "the operation {code} on a sequencer")),
    };
    kernel(move |unit| {
        let result = evaluate(unit, op, a, b);
        dst.write(unit.registers(), result);
        Ok(())
    })
}

/// The bits of the result. The flags that it raises are reported.
pub(crate) fn evaluate(unit: &mut Unit, op: FloatOp, a: Source, b: Source) -> u32 {
    let [a, b] = [a, b].map(|source| source.read(unit.registers()));
    let result = Alu::Float(op).apply(a, b);
    if unit.shared.options.watch_values {
        let [a, b, result] = [a, b, result].map(|bits| f32::from_bits(bits).is_nan());
        unit.note(Values::of_nans(a || b, result));
    }
    for &flag in flags(op, [a, b, result].map(f32::from_bits)) {
        unit.report(NoticeKind::FloatError(flag));
    }
    result
}

fn flags(op: FloatOp, [a, b, result]: [f32; 3]) -> &'static [FloatFlag] {
    use FloatFlag::{DivideByZero, Inexact, Invalid, Overflow, Underflow};
    if a.is_nan() || b.is_nan() {
        let signals = |x: f32| x.is_nan() && x.to_bits() & QUIET == 0;
        let orders = matches!(op, FloatOp::Gt | FloatOp::Ge | FloatOp::Le | FloatOp::Lt);
        return if orders || signals(a) || signals(b) { &[Invalid] } else { &[] };
    }
    match result {
        _ if result.is_nan() => &[Invalid],
        _ if a.is_infinite() || b.is_infinite() => &[],
        _ if op == FloatOp::Divide && b == 0.0 => &[DivideByZero],
        _ if result.is_infinite() => &[Overflow, Inexact],
        _ if is_exact(op, [a, b, result].map(f64::from)) => &[],
        _ if result.abs() < f32::MIN_POSITIVE => &[Underflow, Inexact],
        _ => &[Inexact],
    }
}

fn is_exact(op: FloatOp, [a, b, result]: [f64; 3]) -> bool {
    // A product of two fp32 values is exact in fp64. A sum need not be, so it is checked from both sides.
    let is_sum = |a: f64, b: f64| result - a == b && result - b == a;
    match op {
        FloatOp::Add => is_sum(a, b),
        FloatOp::Subtract => is_sum(a, -b),
        FloatOp::AbsDiff => is_sum(a.max(b), -a.min(b)),
        FloatOp::Multiply => a * b == result,
        FloatOp::Divide => result * b == a,
        _ => true,
    }
}
