//! From ALU codes to operations. The code picks the arithmetic; the types of the operands do not.

use hadal_isa::{AluOp, Dtype, Engine, Scalar};
use hadal_numerics::alu::{Alu, FloatOp, IntegerOp, Operand};
use hadal_numerics::{Format, Row, Simd};

use crate::base::error::Result;
use crate::datapath::per_lane::PerLane;
use crate::lower::lowering::Lowering;

/// The two opcodes of most instructions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Family {
    Arithmetic,
    Bitwise,
}

/// What an instruction's elements are while it computes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Domain {
    Float,
    /// Raw bits, of one width throughout.
    Bits,
    /// Integers that have to be extended, or that do not fit a lane's word.
    Wide,
}

impl Domain {
    pub fn is_raw(self) -> bool {
        self != Self::Float
    }
}

/// The operations of an instruction with tensors of these types.
pub(crate) fn decode<const N: usize>(
    cx: &Lowering,
    family: Family,
    codes: [AluOp; N],
    types: &[Dtype],
) -> Result<(Domain, [Alu; N])> {
    let used = || codes.into_iter().filter(|&code| code != AluOp::BYPASS);
    for code in used() {
        require!(code.exists(cx.capabilities()), "{} has no ALU operation {code}", cx.generation);
        require!(!matches!(code, AluOp::DIVIDE | AluOp::MOD), "the chip has no {code}; multiply by a reciprocal");
        let needed = if code.is_bitwise() { "bitwise" } else { "arithmetic" };
        require!(code.is_bitwise() == (family == Family::Bitwise), "{code} needs the {needed} form of the instruction");
        let on_pool = code.is_integer() || matches!(code, AluOp::POW | AluOp::RSQRT | AluOp::CRC32);
        require!(!on_pool || cx.site.engine == Engine::Pool, "only POOL has the operation {code}");
    }
    let mut alus = [Alu::Bypass; N];
    let in_floats = family == Family::Arithmetic && !used().any(AluOp::is_integer);
    let widths = types.iter().map(|dtype| dtype.bits().unwrap_or(32));
    let (narrowest, widest) = widths.fold((64, 0), |(least, most), bits| (bits.min(least), bits.max(most)));
    let bits = if family == Family::Bitwise { widest } else { widest.max(32) };
    for (alu, code) in alus.iter_mut().zip(codes).filter(|(_, code)| *code != AluOp::BYPASS) {
        let found =
            if in_floats { float(code).map(Alu::Float) } else { integer(code).map(|op| Alu::Integer(op, bits)) };
        *alu = found.ok_or_else(|| match float(code) {
            Some(_) => cause!(Gap, "the fp32 operation {code} together with an integer one"),
            None => cause!(Gap, "the ALU operation {code}"),
        })?;
    }
    if in_floats {
        return Ok((Domain::Float, alus));
    }
    if let (Some(code), Some(dtype)) = (used().next(), types.iter().find(|dtype| !dtype.is_integer())) {
        return Err(cause!(IllegalInstruction, "{code} takes integers, not {dtype}"));
    }
    modelled!(family == Family::Arithmetic || narrowest == widest, "a bitwise operation on types of unequal widths");
    Ok((if narrowest == bits && bits <= 32 { Domain::Bits } else { Domain::Wide }, alus))
}

fn float(code: AluOp) -> Option<FloatOp> {
    Some(match code {
        AluOp::ADD => FloatOp::Add,
        AluOp::SUBTRACT => FloatOp::Subtract,
        AluOp::MULTIPLY => FloatOp::Multiply,
        AluOp::MAX => FloatOp::Max,
        AluOp::MIN => FloatOp::Min,
        AluOp::LOGICAL_AND => FloatOp::And,
        AluOp::LOGICAL_OR => FloatOp::Or,
        AluOp::LOGICAL_XOR => FloatOp::Xor,
        AluOp::EQ => FloatOp::Eq,
        AluOp::NE => FloatOp::Ne,
        AluOp::GT => FloatOp::Gt,
        AluOp::GE => FloatOp::Ge,
        AluOp::LE => FloatOp::Le,
        AluOp::LT => FloatOp::Lt,
        AluOp::ABS_DIFF => FloatOp::AbsDiff,
        AluOp::ABS => FloatOp::Abs,
        AluOp::POW => FloatOp::Pow,
        AluOp::RSQRT => FloatOp::Rsqrt,
        AluOp::ABS_MAX => FloatOp::AbsMax,
        AluOp::ABS_MIN => FloatOp::AbsMin,
        AluOp::RELU => FloatOp::Relu,
        AluOp::SQUARE => FloatOp::Square,
        _ => return None,
    })
}

fn integer(code: AluOp) -> Option<IntegerOp> {
    Some(match code {
        AluOp::NOT => IntegerOp::Not,
        AluOp::AND => IntegerOp::And,
        AluOp::OR => IntegerOp::Or,
        AluOp::XOR => IntegerOp::Xor,
        AluOp::ARITH_SHIFT_LEFT | AluOp::SHIFT_LEFT => IntegerOp::ShiftLeft,
        AluOp::ARITH_SHIFT_RIGHT => IntegerOp::ShiftRight,
        AluOp::SHIFT_RIGHT => IntegerOp::UnsignedShiftRight,
        AluOp::INT_ADD => IntegerOp::Add,
        AluOp::INT_SUBTRACT => IntegerOp::Subtract,
        AluOp::INT_MULTIPLY | AluOp::UINT_MULTIPLY => IntegerOp::Multiply,
        AluOp::INT_DIVIDE => IntegerOp::Divide,
        AluOp::INT_MOD => IntegerOp::Mod,
        AluOp::INT_EQ => IntegerOp::Eq,
        AluOp::INT_NE => IntegerOp::Ne,
        AluOp::INT_ABS => IntegerOp::Abs,
        AluOp::INT_ABS_DIFF => IntegerOp::AbsDiff,
        AluOp::INT_ABS_MAX => IntegerOp::AbsMax,
        AluOp::INT_ABS_MIN => IntegerOp::AbsMin,
        AluOp::INT_MAX => IntegerOp::Max,
        AluOp::INT_MIN => IntegerOp::Min,
        AluOp::INT_GT => IntegerOp::Gt,
        AluOp::INT_GE => IntegerOp::Ge,
        AluOp::INT_LE => IntegerOp::Le,
        AluOp::INT_LT => IntegerOp::Lt,
        AluOp::UINT_DIVIDE => IntegerOp::UnsignedDivide,
        AluOp::UINT_MOD => IntegerOp::UnsignedMod,
        AluOp::UINT_MAX => IntegerOp::UnsignedMax,
        AluOp::UINT_MIN => IntegerOp::UnsignedMin,
        AluOp::UINT_GT => IntegerOp::UnsignedGt,
        AluOp::UINT_GE => IntegerOp::UnsignedGe,
        AluOp::UINT_LE => IntegerOp::UnsignedLe,
        AluOp::UINT_LT => IntegerOp::UnsignedLt,
        _ => return None,
    })
}

/// An operation whose operands an instruction can exchange.
#[derive(Clone, Copy)]
pub(crate) struct Step {
    pub alu: Alu,
    pub swap: bool,
}

impl Step {
    pub fn first(alu: Alu, swap: bool) -> Self {
        Self { alu, swap }
    }

    /// As the second of two steps, a bypass means that there is none.
    pub fn second(alu: Alu, swap: bool) -> Self {
        Self { alu, swap: swap && alu != Alu::Bypass }
    }

    pub fn needs_operand(self) -> bool {
        self.swap || self.alu != Alu::Bypass
    }

    /// The step's scalar, which is fp32 unless the tensor is raw bits.
    pub fn scalar(self, cx: &mut Lowering, scalar: Scalar, raw: Option<Format>, lanes: u8) -> Result<PerLane> {
        match raw {
            _ if !self.needs_operand() => Ok(PerLane::Inline(0)),
            Some(format) => Ok(cx.per_lane(scalar.form(), format, lanes)?.bits()),
            None => cx.per_lane(scalar.form(), Format::F32, lanes),
        }
    }

    #[inline]
    pub fn map(self, simd: Simd, value: Operand, operand: Operand, results: &mut [Row]) {
        let (a, b) = if self.swap { (operand, value) } else { (value, operand) };
        self.alu.map(simd, a, b, results);
    }
}

/// Multiplies fp32 values by a factor.
pub(crate) fn scale(simd: Simd, values: &mut [Row], factor: f32) {
    if factor != 1.0 {
        let factor = Row::splat(factor.to_bits());
        Alu::Float(FloatOp::Multiply).map(simd, Operand::InPlace, Operand::Same(&factor), values);
    }
}
