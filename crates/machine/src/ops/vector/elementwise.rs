//! The instructions that compute each result from the elements at its position.

use hadal_isa::layout::{ExtendedTensorTensor, ScalarTensorTensor, TensorScalar, TensorTensor, Unary};
use hadal_isa::{Accumulator, AluOp, Dtype, Engine, Pattern, Scalar, ScalarForm};
use hadal_numerics::Row;
use hadal_numerics::alu::Operand::{Each, InPlace, Same};
use hadal_numerics::alu::{Alu, FloatOp};

use super::accumulate::Accumulation;
use super::arithmetic::{Domain, Family, Step, decode};
use super::operands::{Order, input, output, paired};
use super::wide;
use crate::base::error::Result;
use crate::base::sizes::PARTITIONS;
use crate::datapath::per_lane::PerLane;
use crate::datapath::tile::Tile;
use crate::lower::kernel::{Kernel, grouped};
use crate::lower::lowering::Lowering;

pub(crate) fn reciprocal(cx: &mut Lowering, op: &Unary) -> Result<Kernel> {
    let src = input(cx, &op.src, op.src_type, op.lanes)?;
    let dst = output(cx, &op.dst, op.dst_type, op.lanes)?;
    paired(&[&src], &dst)?;
    modelled!(!op.masked, "a reciprocal under the lane mask");
    grouped(op.lanes, move |group| {
        let (simd, one) = (group.port.simd, Row::splat(1f32.to_bits()));
        group.sweep([&src], &dst, |[x], results| Alu::Float(FloatOp::Divide).map(simd, Same(&one), Each(x), results));
    })
}

/// `dst = src0 op src1`.
pub(crate) fn tensor_tensor(cx: &mut Lowering, op: &TensorTensor, family: Family) -> Result<Kernel> {
    let (domain, [alu]) = decode(cx, family, [op.op], &[op.src0_type, op.src1_type, op.dst_type])?;
    if domain == Domain::Wide {
        return wide::tensor_tensor(cx, op, alu);
    }
    let src0 = input(cx, &op.src0, op.src0_type, op.lanes)?.bits_if(domain.is_raw());
    let src1 = input(cx, &op.src1, op.src1_type, op.lanes)?.bits_if(domain.is_raw());
    let dst = output(cx, &op.dst, op.dst_type, op.lanes)?.bits_if(domain.is_raw());
    paired(&[&src0, &src1], &dst)?;
    grouped(op.lanes, move |group| {
        let simd = group.port.simd;
        group.sweep([&src0, &src1], &dst, |[a, b], results| alu.map(simd, Each(a), Each(b), results));
    })
}

/// The forms of v2 whose opcode gives the operation.
pub(crate) fn tensor_tensor_bf16(cx: &mut Lowering, op: &TensorTensor, implied: AluOp) -> Result<Kernel> {
    require!([op.src0_type, op.src1_type] == [Dtype::BF16; 2], "the sources must be bf16");
    modelled!([implied, AluOp::BYPASS].contains(&op.op), "the operation {} where the opcode says {implied}", op.op);
    let mut general = *op;
    general.op = implied;
    tensor_tensor(cx, &general, Family::Arithmetic)
}

/// The form that a library of Pool's code provides.
pub(crate) fn extended_tensor_tensor(cx: &mut Lowering, op: &ExtendedTensorTensor) -> Result<Kernel> {
    let &ExtendedTensorTensor { op, dst, src0, src1, src0_type, src1_type, dst_type, sixteens, reads, writes, .. } = op;
    require!([AluOp::ADD, AluOp::MULTIPLY].contains(&op), "it can add or multiply, but not {op}");
    modelled!(reads && writes, "extended_tensor_tensor without its flags for reading and writing");
    let [dst, src0, src1] = [dst, src0, src1].map(|Pattern { address, steps: [inner, outer], counts: [near, far] }| {
        Pattern { address, steps: [inner, outer, 1], counts: [near, far, 1] }
    });
    let lanes = if sixteens == 0 { PARTITIONS } else { 16 * sixteens };
    tensor_tensor(cx, &TensorTensor { op, dst, src0, src1, src0_type, src1_type, dst_type, lanes }, Family::Arithmetic)
}

/// `dst = (src op0 imm0) op1 imm1`.
pub(crate) fn tensor_scalar(cx: &mut Lowering, op: &TensorScalar, family: Family, order: Order) -> Result<Kernel> {
    modelled!(op.accumulator == Accumulator::IDLE, "an accumulator command in a plain tensor_scalar");
    let on_any_act =
        matches!((op.op0, op.op1), (AluOp::MULTIPLY, AluOp::ADD | AluOp::BYPASS) | (AluOp::ADD, AluOp::BYPASS));
    require!(
        on_any_act || cx.site.engine != Engine::Act || cx.capabilities().act_alu,
        "{}'s ACT can multiply, add, or do both in that order, but not {} and then {}",
        cx.generation,
        op.op0,
        op.op1
    );
    let (domain, [op0, op1]) = decode(cx, family, [op.op0, op.op1], &[op.src_type, op.dst_type])?;
    let (first, second) = (Step::first(op0, op.swap0), Step::second(op1, op.swap1));
    if domain == Domain::Wide {
        return wide::tensor_scalar(cx, op, [first, second]);
    }
    let src = input(cx, &op.src, op.src_type, op.lanes)?.bits_if(domain.is_raw());
    let dst = output(cx, &op.dst, op.dst_type, op.lanes)?.bits_if(domain.is_raw());
    paired(&[&src], &dst)?;
    order.check(&src)?;
    let raw = domain.is_raw().then_some(src.format);
    let (imm0, imm1) = (first.scalar(cx, op.imm0, raw, op.lanes)?, second.scalar(cx, op.imm1, raw, op.lanes)?);
    grouped(op.lanes, move |group| {
        let (simd, imm0, imm1) = (group.port.simd, imm0.row(group), imm1.row(group));
        if order == Order::Straight && !second.needs_operand() {
            return group.sweep([&src], &dst, |[x], results| first.map(simd, Each(x), Same(&imm0), results));
        }
        group.map([&src], &dst, |_, [x], results| {
            order.arrange(simd, x, results);
            first.map(simd, if order == Order::Straight { Each(x) } else { InPlace }, Same(&imm0), results);
            second.map(simd, InPlace, Same(&imm1), results);
        });
    })
}

/// The obsolete forms, whose scalars are pointers whatever their sources say.
pub(crate) fn tensor_scalar_ptr(cx: &mut Lowering, op: &TensorScalar, family: Family) -> Result<Kernel> {
    let mut general = *op;
    [general.imm0, general.imm1] = [op.imm0, op.imm1].map(|scalar| Scalar { source: scalar.source.max(1), ..scalar });
    tensor_scalar(cx, &general, family, Order::Straight)
}

/// The operands of the instructions with two tensors and a scalar.
struct Fused {
    src0: Tile,
    src1: Tile,
    dst: Tile,
    scalar: PerLane,
    first: Step,
    second: Step,
}

impl Fused {
    fn new(cx: &mut Lowering, op: &ScalarTensorTensor, family: Family) -> Result<Self> {
        let (domain, [op0, op1]) = decode(cx, family, [op.op0, op.op1], &[op.src0_type, op.src1_type, op.dst_type])?;
        let src0 = input(cx, &op.src0, op.src0_type, op.lanes)?.bits_if(domain.is_raw());
        let src1 = input(cx, &op.src1, op.src1_type, op.lanes)?.bits_if(domain.is_raw());
        let dst = output(cx, &op.dst, op.dst_type, op.lanes)?.bits_if(domain.is_raw());
        paired(&[&src0, &src1], &dst)?;
        let scalar = typed_scalar(cx, op, domain)?;
        Ok(Self { src0, src1, dst, scalar, first: Step::first(op0, op.swap0), second: Step::first(op1, op.swap1) })
    }
}

pub(crate) fn typed_scalar(cx: &mut Lowering, op: &ScalarTensorTensor, domain: Domain) -> Result<PerLane> {
    let dtype = if op.scalar_type == Dtype::NONE { Dtype::FP32 } else { op.scalar_type };
    let converts = !domain.is_raw() && dtype != Dtype::FP32;
    modelled!(!converts || !matches!(op.scalar.form(), ScalarForm::Inline(_)), "an inline scalar of type {dtype}");
    let format = cx.format(dtype)?;
    modelled!((8..=32).contains(&format.bits()), "a scalar of type {dtype}");
    let scalar = cx.per_lane(op.scalar.form(), format, op.lanes)?;
    Ok(if domain.is_raw() { scalar.bits() } else { scalar })
}

/// `dst = (src0 op0 scalar) op1 src1`, which the accumulator can sum.
pub(crate) fn scalar_tensor_tensor(cx: &mut Lowering, op: &ScalarTensorTensor, family: Family) -> Result<Kernel> {
    let Fused { src0, src1, dst, scalar, first, second } = Fused::new(cx, op, family)?;
    modelled!(family == Family::Arithmetic || op.accumulator == Accumulator::IDLE, "the accumulation of raw bits");
    let sum = Accumulation::new(cx, op.accumulator, AluOp::ADD)?;
    grouped(op.lanes, move |group| {
        let (simd, scalar) = (group.port.simd, scalar.row(group));
        sum.map(group, [&src0, &src1], &dst, |[a, b], results| {
            first.map(simd, Each(a), Same(&scalar), results);
            second.map(simd, InPlace, Each(b), results);
        });
    })
}

/// `state = (src0 op0 state) op1 src1`, starting from the scalar. Each state is a result.
pub(crate) fn scan(cx: &mut Lowering, op: &ScalarTensorTensor) -> Result<Kernel> {
    let Fused { src0, src1, dst, scalar, first, second } = Fused::new(cx, op, Family::Arithmetic)?;
    modelled!(op.accumulator == Accumulator::IDLE, "an accumulator command in a scan");
    grouped(op.lanes, move |group| {
        let (simd, mut state) = (group.port.simd, [scalar.row(group)]);
        group.map([&src0, &src1], &dst, |_, [a, b], results| {
            for ((a, b), result) in a.iter().zip(b).zip(results) {
                first.map(simd, Same(a), InPlace, &mut state);
                second.map(simd, InPlace, Same(b), &mut state);
                *result = state[0];
            }
        });
    })
}
