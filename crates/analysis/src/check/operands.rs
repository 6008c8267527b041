//! The operands of a step, by their roles.

use std::ops::RangeInclusive;

use hadal_isa::{AluOp, Condition, Function, Op, PoolOp};
use hadal_machine::observe::{Access, Region, Step, Use};
use hadal_machine::{Program, Site};

pub(super) fn sources<'s>(step: &Step<'s>) -> impl Iterator<Item = &'s Access> + use<'s> {
    step.accesses.iter().filter(|it| it.usage == Use::Read)
}

pub(super) fn results<'s>(step: &Step<'s>) -> impl Iterator<Item = &'s Access> + use<'s> {
    step.accesses.iter().filter(|it| it.usage != Use::Read)
}

/// The lanes of an instruction that writes something. Lane 0 is the first partition of its results.
pub(super) fn result_lanes(step: &Step) -> u128 {
    let partitions = results(step).fold(0, |all, it| all | it.region.partitions);
    partitions.unbounded_shr(partitions.trailing_zeros())
}

/// The SBUF that a collective lets the runtime overwrite.
pub(super) fn scratch<'s>(program: &Program, collective: &Step<'s>) -> Option<&'s Access> {
    let next = program.instruction(Site { index: collective.site.index + 1, ..collective.site })?;
    let Op::CollectiveExtension(extension) = next.op else { return None };
    collective.accesses.last().filter(|_| extension.scratch_bytes > 0 && extension.scratch_partitions > 0)
}

/// Those that an engine's operand has in each lane.
pub(super) fn elements(region: &Region) -> u64 {
    region.bytes() / region.run
}

/// A bit for each of the first sources that an instruction compares, or tests for zero. The last bit stands for all others.
pub(super) fn compared(op: &Op) -> u8 {
    compared_with_others(op) | tested_for_zero(op)
}

/// Likewise for the sources of a maximum, a minimum or an activation, which can give one result for nearly all values.
pub(super) fn clamped(op: &Op) -> u8 {
    const EXTREMES: [RangeInclusive<AluOp>; 6] = [
        AluOp::MAX..=AluOp::MIN,
        AluOp::ABS_MAX..=AluOp::RELU,
        AluOp::CLAMP..=AluOp::CLAMP,
        AluOp::INT_ABS_MAX..=AluOp::INT_ABS_MIN,
        AluOp::INT_MAX..=AluOp::INT_MIN,
        AluOp::UINT_MAX..=AluOp::UINT_MIN,
    ];
    let all_if = |clamps: bool| if clamps { u8::MAX } else { 0 };
    let bends = |function| ![Function::IDENTITY, Function::COPY, Function::ZERO].contains(&function);
    match op {
        Op::Activate(op) => all_if(bends(op.function)),
        Op::Activate2(op) => all_if(bends(op.function)),
        Op::ActivateQuantize(op) => all_if(bends(op.function)),
        Op::Pool(op) => all_if(op.op == PoolOp::MAX),
        Op::Exponential(_) | Op::Reciprocal(_) | Op::TensorReduceMaxBf16(_) | Op::Max8(_) => u8::MAX,
        _ => taken_by(op, &EXTREMES),
    }
}

/// Whether all that an instruction compares, it compares with zero.
pub(super) fn only_tests_for_zero(op: &Op) -> bool {
    compared_with_others(op) == 0 && tested_for_zero(op) != 0
}

fn tested_for_zero(op: &Op) -> u8 {
    match op {
        Op::CopyPredicated(_) | Op::CastPredicated(_) | Op::CopyPredicatedScalar(_) | Op::SelectReduce(_) => 1,
        Op::TensorScalarSelect(_) => !1,
        Op::NonzeroWithCount(_) => u8::MAX,
        _ => taken_by(op, &[AluOp::LOGICAL_AND..=AluOp::LOGICAL_XOR]),
    }
}

fn compared_with_others(op: &Op) -> u8 {
    const COMPARISONS: [RangeInclusive<AluOp>; 5] = [
        AluOp::EQ..=AluOp::LT,
        AluOp::NE..=AluOp::NE,
        AluOp::INT_EQ..=AluOp::INT_NE,
        AluOp::INT_GT..=AluOp::INT_LT,
        AluOp::UINT_GT..=AluOp::UINT_LT,
    ];
    match op {
        // It compares its bounds, and not its data.
        Op::RangeSelect(_) => !1,
        Op::MatchValueLoad(_) | Op::FindIndex8(_) | Op::MatchReplace8(_) | Op::GetSequenceBounds(_) => u8::MAX,
        Op::Branch(op) if op.condition != Condition::ALWAYS => u8::MAX,
        _ => taken_by(op, &COMPARISONS),
    }
}

/// The sources that go into any of some operations of the ALU.
fn taken_by(op: &Op, wanted: &[RangeInclusive<AluOp>]) -> u8 {
    let is_wanted = |op: &AluOp| wanted.iter().any(|range| range.contains(op));
    let any = |ops: &[AluOp]| if ops.iter().any(is_wanted) { u8::MAX } else { 0 };
    match op {
        Op::TensorTensor(op) | Op::TensorTensorBitwise(op) => any(&[op.op]),
        Op::TensorScalar(op)
        | Op::TensorScalarBitwise(op)
        | Op::TensorScalarPtr(op)
        | Op::TensorScalarPtrBitwise(op)
        | Op::TransposeTensorScalar(op)
        | Op::TensorScalarCacheReduce(op)
        | Op::TensorScalarCacheCumulative(op) => any(&[op.op0, op.op1]),
        // The second tensor comes in only with the second operation.
        Op::ScalarTensorTensor(op) | Op::ScalarTensorTensorBitwise(op) => any(&[op.op0]) & !2 | any(&[op.op1]),
        Op::TensorTensorScan(op) => any(&[op.op0, op.op1]),
        Op::TensorScalarAddr(op) => any(&[op.op0, op.op1]),
        Op::TensorReduce(op)
        | Op::TensorReduceBitwise(op)
        | Op::TransposeTensorReduce(op)
        | Op::TransposeTensorReduceBitwise(op)
        | Op::TensorCumulative(op)
        | Op::TensorCumulativeBitwise(op) => any(&[op.op]),
        Op::Alu(op) => any(&[op.op]),
        _ => 0,
    }
}
