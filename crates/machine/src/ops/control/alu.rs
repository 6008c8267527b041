//! The sequencer's ALU, where the type picks the arithmetic.

use hadal_isa::layout::Alu;
use hadal_isa::{AluOp, Dtype};
use hadal_numerics::alu::IntegerOp;

use super::float;
use crate::base::error::Result;
use crate::lower::kernel::{Kernel, kernel};
use crate::lower::lowering::Lowering;
use crate::lower::register_op::RegisterOp;
use crate::lower::registers::{Destination, Source, read_pair, write_pair};

pub(crate) fn lower(cx: &mut Lowering, op: &Alu) -> Result<Kernel> {
    let (code, dtype) = (op.op, op.dtype);
    require!(code.exists(cx.capabilities()), "{} has no ALU operation {code}", cx.generation);
    require!(!matches!(code, AluOp::POW | AluOp::CRC32 | AluOp::RSQRT), "a sequencer has no ALU operation {code}");
    cx.format(dtype)?;
    let wide = matches!(dtype, Dtype::U64 | Dtype::I64);
    modelled!(wide || matches!(dtype, Dtype::U32 | Dtype::I32 | Dtype::FP32), "scalar arithmetic in {dtype}");
    modelled!([Dtype::NONE, dtype].contains(&op.result_type), "scalar arithmetic from {dtype} to {}", op.result_type);

    let read = |pair: [u8; 2]| if wide { cx.readable_pair(pair) } else { Ok([cx.readable(pair[0])?, Source::ZERO]) };
    let immediate = if wide { op.imm } else { op.imm & u64::from(u32::MAX) };
    let (a, b) = (read(op.src0)?, if op.immediate { Source::constant_pair(immediate) } else { read(op.src1)? });
    require!(!wide || op.dst[0] != op.dst[1], "a 64-bit result needs two registers");
    let dst = if wide { cx.writable_pair(op.dst)? } else { [cx.writable(op.dst[0])?, Destination::NONE] };

    if dtype == Dtype::FP32 && !code.is_bitwise() && code != AluOp::BYPASS {
        return float::lower(code, dst[0], a[0], b[0]);
    }
    let (operation, b) = match (code, dtype.is_signed()) {
        (AluOp::BYPASS, _) | (AluOp::ABS | AluOp::RELU, false) => (IntegerOp::Or, [Source::ZERO; 2]),
        (AluOp::RELU, true) => (IntegerOp::Max, [Source::ZERO; 2]),
        (AluOp::SQUARE, _) => (IntegerOp::Multiply, a),
        (AluOp::ABS_DIFF, false) => return apply(dst, a, b, |a, b| Ok(a.abs_diff(b))),
        (AluOp::LOGICAL_AND, _) => return apply(dst, a, b, |a, b| Ok((a != 0 && b != 0).into())),
        (AluOp::LOGICAL_OR, _) => return apply(dst, a, b, |a, b| Ok((a != 0 || b != 0).into())),
        (AluOp::LOGICAL_XOR, _) => return apply(dst, a, b, |a, b| Ok(((a != 0) != (b != 0)).into())),
        (_, signed) => (integer(code, signed)?, b),
    };
    let divides = {
        use IntegerOp::{Divide, Mod, UnsignedDivide, UnsignedMod};
        matches!(operation, Divide | Mod | UnsignedDivide | UnsignedMod)
    };
    if divides && !(op.immediate && immediate != 0) {
        return apply(dst, a, b, move |a, b| {
            ensure!(b != 0, IntDivZero, "the divisor is zero");
            Ok(operation.apply(a, b, if wide { 64 } else { 32 }))
        });
    }
    cx.register_op(match wide {
        true => RegisterOp::Wide { op: operation, dst, a, b },
        false => RegisterOp::Word { op: operation, dst: dst[0], a: a[0], b: b[0] },
    })
}

fn apply(
    dst: [Destination; 2],
    a: [Source; 2],
    b: [Source; 2],
    operation: impl Fn(u64, u64) -> Result<u64> + Send + Sync + 'static,
) -> Result<Kernel> {
    kernel(move |unit| {
        let registers = unit.registers();
        write_pair(dst, registers, operation(read_pair(a, registers), read_pair(b, registers))?);
        Ok(())
    })
}

/// The plain codes take their signedness from the type; those from 0xc7 on name their own.
fn integer(code: AluOp, signed: bool) -> Result<IntegerOp> {
    use IntegerOp::*;
    Ok(match (code, signed) {
        (AluOp::NOT, _) => Not,
        (AluOp::AND, _) => And,
        (AluOp::OR, _) => Or,
        (AluOp::XOR, _) => Xor,
        (AluOp::SHIFT_LEFT | AluOp::ARITH_SHIFT_LEFT, _) => ShiftLeft,
        (AluOp::SHIFT_RIGHT, _) => UnsignedShiftRight,
        (AluOp::ARITH_SHIFT_RIGHT, _) => ShiftRight,
        (AluOp::ADD | AluOp::INT_ADD, _) => Add,
        (AluOp::SUBTRACT | AluOp::INT_SUBTRACT, _) => Subtract,
        (AluOp::MULTIPLY | AluOp::INT_MULTIPLY | AluOp::UINT_MULTIPLY, _) => Multiply,
        (AluOp::EQ | AluOp::INT_EQ, _) => Eq,
        (AluOp::NE | AluOp::INT_NE, _) => Ne,
        (AluOp::ABS | AluOp::INT_ABS, _) => Abs,
        (AluOp::ABS_DIFF | AluOp::INT_ABS_DIFF, _) => AbsDiff,
        (AluOp::ABS_MAX, true) | (AluOp::INT_ABS_MAX, _) => AbsMax,
        (AluOp::ABS_MIN, true) | (AluOp::INT_ABS_MIN, _) => AbsMin,
        (AluOp::DIVIDE, true) | (AluOp::INT_DIVIDE, _) => Divide,
        (AluOp::MOD, true) | (AluOp::INT_MOD, _) => Mod,
        (AluOp::MAX, true) | (AluOp::INT_MAX, _) => Max,
        (AluOp::MIN, true) | (AluOp::INT_MIN, _) => Min,
        (AluOp::GT, true) | (AluOp::INT_GT, _) => Gt,
        (AluOp::GE, true) | (AluOp::INT_GE, _) => Ge,
        (AluOp::LE, true) | (AluOp::INT_LE, _) => Le,
        (AluOp::LT, true) | (AluOp::INT_LT, _) => Lt,
        (AluOp::DIVIDE | AluOp::UINT_DIVIDE, _) => UnsignedDivide,
        (AluOp::MOD | AluOp::UINT_MOD, _) => UnsignedMod,
        (AluOp::MAX | AluOp::ABS_MAX | AluOp::UINT_MAX, _) => UnsignedMax,
        (AluOp::MIN | AluOp::ABS_MIN | AluOp::UINT_MIN, _) => UnsignedMin,
        (AluOp::GT | AluOp::UINT_GT, _) => UnsignedGt,
        (AluOp::GE | AluOp::UINT_GE, _) => UnsignedGe,
        (AluOp::LE | AluOp::UINT_LE, _) => UnsignedLe,
        (AluOp::LT | AluOp::UINT_LT, _) => UnsignedLt,
        _ => return Err(cause!(Gap, "the operation {code} on a sequencer")),
    })
}
