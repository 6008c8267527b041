//! The vector engine's accumulator, and the instructions that exist for it.

use std::slice;

use hadal_isa::layout::{ReadAccumulator, TensorScalar};
use hadal_isa::{Accumulator, AluOp, Dtype};
use hadal_numerics::alu::Operand::{Each, InPlace, Same};
use hadal_numerics::alu::{Alu, FloatOp};
use hadal_numerics::{Format, Row};

use super::arithmetic::{Family, Step, decode, scale};
use super::operands::{holds, input, output, paired};
use crate::base::error::Result;
use crate::base::footprint::State;
use crate::base::region::Use;
use crate::datapath::group::Group;
use crate::datapath::per_lane::PerLane;
use crate::datapath::tile::Tile;
use crate::lower::kernel::{Kernel, grouped};
use crate::lower::lowering::Lowering;

/// What an instruction does with the accumulator.
#[derive(Clone, Copy)]
pub(crate) struct Accumulation {
    command: Accumulator,
    fold: Alu,
    /// Where the fold starts, unless it continues.
    start: PerLane,
}

impl Accumulation {
    /// For an instruction that has no scalar to load.
    pub fn new(cx: &mut Lowering, command: Accumulator, fold: AluOp) -> Result<Self> {
        require!(command.is_known(), "{command} is not an accumulator command");
        modelled!(command != Accumulator::LOAD_ACCUMULATE, "a load of the accumulator by this instruction");
        let (fold, identity) = match fold {
            AluOp::ADD => (FloatOp::Add, 0.0),
            AluOp::SUBTRACT => (FloatOp::Subtract, 0.0),
            AluOp::MULTIPLY => (FloatOp::Multiply, 1.0),
            AluOp::MAX => (FloatOp::Max, f32::NEG_INFINITY),
            AluOp::MIN => (FloatOp::Min, f32::INFINITY),
            _ => return Err(cause!(IllegalInstruction, "the accumulator cannot fold with {fold}")),
        };
        if command != Accumulator::IDLE {
            cx.record
                .uses(if command == Accumulator::ACCUMULATE { Use::Update } else { Use::Write }, State::Accumulator);
        }
        Ok(Self { command, fold: Alu::Float(fold), start: PerLane::Inline(f32::to_bits(identity)) })
    }

    /// For an instruction that can load its `imm1`.
    fn loadable(cx: &mut Lowering, op: &TensorScalar, fold: AluOp) -> Result<Self> {
        if op.accumulator != Accumulator::LOAD_ACCUMULATE {
            return Self::new(cx, op.accumulator, fold);
        }
        let start = cx.per_lane(op.imm1.form(), Format::F32, op.lanes)?;
        Ok(Self { start, ..Self::new(cx, Accumulator::RESET_ACCUMULATE, fold)? })
    }

    fn accumulates(&self) -> bool {
        !matches!(self.command, Accumulator::IDLE | Accumulator::RESET)
    }

    fn begin(&self, group: &Group) -> Row {
        if self.command == Accumulator::ACCUMULATE { group.accumulator() } else { self.start.row(group) }
    }

    fn end(&self, group: &mut Group, folded: Row) {
        if self.command != Accumulator::IDLE {
            let value = if self.accumulates() { folded } else { self.start.row(group) };
            group.set_accumulator(value);
        }
    }

    /// As [`Group::map`], folding the results before they are cast.
    pub fn map<const N: usize>(
        &self,
        group: &mut Group,
        sources: [&Tile; N],
        dst: &Tile,
        mut compute: impl FnMut([&[Row]; N], &mut [Row]),
    ) {
        let (simd, mut folded) = (group.port.simd, self.begin(group));
        group.map(sources, dst, |_, inputs, results| {
            compute(inputs, results);
            if self.accumulates() {
                self.fold.fold(simd, results, slice::from_mut(&mut folded), true);
            }
        });
        self.end(group, folded);
    }
}

/// The source, the destination and the scalar of a first step.
fn operands(cx: &mut Lowering, op: &TensorScalar, step: Step) -> Result<(Tile, Tile, PerLane)> {
    let src = input(cx, &op.src, op.src_type, op.lanes)?;
    let dst = output(cx, &op.dst, op.dst_type, op.lanes)?;
    paired(&[&src], &dst)?;
    Ok((src, dst, step.scalar(cx, op.imm0, None, op.lanes)?))
}

fn first_step(cx: &Lowering, op: &TensorScalar) -> Result<Step> {
    let (_, [op0]) = decode(cx, Family::Arithmetic, [op.op0], &[op.src_type, op.dst_type])?;
    Ok(Step::first(op0, op.swap0))
}

/// `dst = src op0 imm0`, and `accumulator = accumulator op1 dst`.
pub(crate) fn cache_reduce(cx: &mut Lowering, op: &TensorScalar) -> Result<Kernel> {
    let (step, accumulation) = (first_step(cx, op)?, Accumulation::loadable(cx, op, op.op1)?);
    modelled!(!op.swap1 || op.op1 != AluOp::SUBTRACT, "a cached reduction that subtracts the accumulator");
    let (src, dst, imm0) = operands(cx, op, step)?;
    grouped(op.lanes, move |group| {
        let (simd, imm0) = (group.port.simd, imm0.row(group));
        accumulation.map(group, [&src], &dst, |[x], results| step.map(simd, Each(x), Same(&imm0), results));
    })
}

/// `dst = accumulator = (src op0 imm0) op1 accumulator`.
pub(crate) fn cache_cumulative(cx: &mut Lowering, op: &TensorScalar) -> Result<Kernel> {
    let (step, accumulation) = (first_step(cx, op)?, Accumulation::loadable(cx, op, op.op1)?);
    let (src, dst, imm0) = operands(cx, op, step)?;
    let wide = [op.src_type, op.dst_type].into_iter().find(|dtype| matches!(*dtype, Dtype::I32 | Dtype::U32));
    wide.map_or(Ok(()), |dtype| Err(cause!(IllegalInstruction, "a cumulative operation cannot take {dtype}")))?;
    let fold = Step::second(accumulation.fold, op.swap1);
    grouped(op.lanes, move |group| {
        let (simd, imm0, mut running) = (group.port.simd, imm0.row(group), accumulation.begin(group));
        group.map([&src], &dst, |_, [x], results| {
            step.map(simd, Each(x), Same(&imm0), results);
            for result in results {
                fold.map(simd, InPlace, Same(&running), slice::from_mut(result));
                running = *result;
            }
        });
        accumulation.end(group, running);
    })
}

/// `dst = exp(src - imm0)`, which the accumulator can sum.
pub(crate) fn exponential(cx: &mut Lowering, op: &TensorScalar) -> Result<Kernel> {
    let (subtract, sum) =
        (Step::first(Alu::Float(FloatOp::Subtract), false), Accumulation::loadable(cx, op, AluOp::ADD)?);
    let (src, dst, imm0) = operands(cx, op, subtract)?;
    grouped(op.lanes, move |group| {
        let (simd, imm0) = (group.port.simd, imm0.row(group));
        sum.map(group, [&src], &dst, |[x], results| {
            subtract.map(simd, Each(x), Same(&imm0), results);
            Alu::Float(FloatOp::Exp).map(simd, InPlace, InPlace, results);
        });
    })
}

pub(crate) fn read(cx: &mut Lowering, op: &ReadAccumulator) -> Result<Kernel> {
    let dst = output(cx, &op.dst, op.dtype, op.lanes)?;
    holds(&dst, 1, "the destination")?;
    require!(op.count == 1, "the count is {}, and must be 1", op.count);
    cx.record.uses(Use::Read, State::Accumulator);
    let sign = if op.negate { -1.0 } else { 1.0 };
    grouped(op.lanes, move |group| {
        let mut value = [group.accumulator()];
        scale(group.port.simd, &mut value, sign);
        group.port.write(&dst, &value, &mut group.state.dither);
    })
}
