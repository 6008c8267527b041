//! The instructions that choose by a predicate.

use hadal_isa::layout::{CopyPredicatedScalar, RangeSelect, ScalarTensorTensor, TensorScalarSelect, TensorTensor};
use hadal_isa::{AluOp, Dtype, Pattern};
use hadal_numerics::alu::Operand::{Each, InPlace, Same};
use hadal_numerics::alu::{Alu, FloatOp, select};
use hadal_numerics::{Format, LaneMask, Row};

use super::accumulate::Accumulation;
use super::arithmetic::{Domain, Family, decode};
use super::elementwise::typed_scalar;
use super::operands::{input, output, paired, same_type, tensor};
use crate::base::error::Result;
use crate::base::region::Use;
use crate::datapath::group::buffers;
use crate::datapath::port::BLOCK;
use crate::datapath::tile::Tile;
use crate::lower::kernel::{Kernel, grouped};
use crate::lower::lowering::Lowering;

fn predicate_format(cx: &Lowering, dtype: Dtype) -> Result<Format> {
    let format = cx.format(dtype)?;
    require!(format.is_integer() && format.bits() <= 32, "a predicate is an integer of up to 32 bits, not {dtype}");
    Ok(format)
}

fn predicate<const N: usize>(cx: &mut Lowering, at: &Pattern<N>, dtype: Dtype, lanes: u8) -> Result<Tile> {
    Ok(cx.operand(at, predicate_format(cx, dtype)?, lanes, Use::Read)?.bits())
}

fn holding(predicate: &Row, invert: bool) -> LaneMask {
    LaneMask::from_fn(|lane| (predicate.0[lane] != 0) != invert)
}

pub(crate) fn copy_predicated(cx: &mut Lowering, op: &TensorTensor) -> Result<Kernel> {
    same_type(op.src1_type, op.dst_type)?;
    predicated(cx, op, true)
}

pub(crate) fn cast_predicated(cx: &mut Lowering, op: &TensorTensor) -> Result<Kernel> {
    predicated(cx, op, false)
}

/// Writes `src1` where `src0` is not zero.
fn predicated(cx: &mut Lowering, op: &TensorTensor, raw: bool) -> Result<Kernel> {
    modelled!(op.op == AluOp::BYPASS, "the operation {} in a predicated copy", op.op);
    let predicate = predicate(cx, &op.src0, op.src0_type, op.lanes)?;
    let src = input(cx, &op.src1, op.src1_type, op.lanes)?.bits_if(raw);
    let dst = tensor(cx, &op.dst, op.dst_type, op.lanes, Use::Update)?.bits_if(raw);
    paired(&[&predicate, &src], &dst)?;
    grouped(op.lanes, move |group| {
        let [predicates, values] = buffers(group.scratch, [dst.elements(); 2]);
        group.port.read(&predicate, predicates);
        group.port.read(&src, values);
        let writes = values.iter().zip(predicates.iter().map(|row| holding(row, false)));
        group.port.write_where(&dst, writes, &mut group.state.dither);
    })
}

/// Writes the scalar where the predicate is not zero.
pub(crate) fn copy_predicated_scalar(cx: &mut Lowering, op: &CopyPredicatedScalar) -> Result<Kernel> {
    same_type(op.scalar_type, op.dst_type)?;
    let predicate = predicate(cx, &op.predicate, op.predicate_type, op.lanes)?;
    let dst = tensor(cx, &op.dst, op.dst_type, op.lanes, Use::Update)?.bits();
    paired(&[&predicate], &dst)?;
    let (scalar, invert) = (cx.per_lane(op.scalar.form(), dst.format, op.lanes)?.bits(), op.invert);
    grouped(op.lanes, move |group| {
        let (scalar, [predicates]) = (scalar.row(group), buffers(group.scratch, [dst.elements()]));
        group.port.read(&predicate, predicates);
        let writes = predicates.iter().map(|row| (&scalar, holding(row, invert)));
        group.port.write_where(&dst, writes, &mut group.state.dither);
    })
}

/// Writes the data in the lanes whose predicate is not zero, and the scalar in the others.
pub(crate) fn tensor_scalar_select(cx: &mut Lowering, op: &TensorScalarSelect) -> Result<Kernel> {
    let src = input(cx, &op.src, op.dtype, op.lanes)?.bits();
    let dst = output(cx, &op.dst, op.dtype, op.lanes)?.bits();
    paired(&[&src], &dst)?;
    let (scalar, invert) = (cx.per_lane(op.scalar.form(), dst.format, op.lanes)?.bits(), op.invert);
    let predicate = cx.per_lane(op.predicate.form(), predicate_format(cx, op.predicate_type)?, op.lanes)?.bits();
    grouped(op.lanes, move |group| {
        let (simd, scalar, chosen) = (group.port.simd, scalar.row(group), holding(&predicate.row(group), invert).row());
        group.map([&src], &dst, |_, [x], results| select(simd, Same(&chosen), Each(x), Same(&scalar), results));
    })
}

/// Writes `src1` where `src0` is not zero and the scalar elsewhere, with a running maximum.
pub(crate) fn select_reduce(cx: &mut Lowering, op: &ScalarTensorTensor) -> Result<Kernel> {
    let usual = (op.op0, op.op1, op.swap1) == (AluOp::BYPASS, AluOp::MAX, false);
    modelled!(usual, "a select_reduce with other than op0=bypass and op1=max");
    let predicate = predicate(cx, &op.src0, op.src0_type, op.lanes)?;
    let src = input(cx, &op.src1, op.src1_type, op.lanes)?;
    let dst = output(cx, &op.dst, op.dst_type, op.lanes)?;
    paired(&[&predicate, &src], &dst)?;
    let (scalar, invert) = (typed_scalar(cx, op, Domain::Float)?, op.swap0);
    let maximum = Accumulation::new(cx, op.accumulator, AluOp::MAX)?;
    grouped(op.lanes, move |group| {
        let (simd, scalar) = (group.port.simd, scalar.row(group));
        maximum.map(group, [&predicate, &src], &dst, |[predicates, x], results| match invert {
            false => select(simd, Each(predicates), Each(x), Same(&scalar), results),
            true => select(simd, Each(predicates), Same(&scalar), Each(x), results),
        });
    })
}

/// Writes the data where its position is within both bounds and the fill elsewhere, with a running maximum.
pub(crate) fn range_select(cx: &mut Lowering, op: &RangeSelect) -> Result<Kernel> {
    let codes = [op.compare0, op.compare1];
    if let Some(code) = codes.iter().find(|code| !(AluOp::EQ..=AluOp::LT).contains(code)) {
        return Err(cause!(IllegalInstruction, "a range cannot be bounded with {code}"));
    }
    modelled!(op.reduce == AluOp::MAX, "a range_select that folds with {}", op.reduce);
    let (_, [compare0, compare1]) = decode(cx, Family::Arithmetic, codes, &[])?;
    let src = input(cx, &op.src, op.src_type, op.lanes)?;
    let dst = output(cx, &op.dst, op.dst_type, op.lanes)?;
    paired(&[&src], &dst)?;
    let bound0 = cx.per_lane(op.bound0.form(), Format::F32, op.lanes)?;
    let bound1 = cx.per_lane(op.bound1.form(), Format::F32, op.lanes)?;
    let (maximum, start, fill) = (Accumulation::new(cx, op.accumulator, op.reduce)?, op.start, op.fill);
    grouped(op.lanes, move |group| {
        let (simd, bound0, bound1) = (group.port.simd, bound0.row(group), bound1.row(group));
        let (fill, mut second, mut elements) = (Row::splat(fill.to_bits()), [Row::ZERO; BLOCK], 0u32..);
        maximum.map(group, [&src], &dst, |[x], results| {
            for (position, element) in results.iter_mut().zip(&mut elements) {
                *position = Row::splat((start + element as f32).to_bits());
            }
            compare1.map(simd, Each(results), Same(&bound1), &mut second[..x.len()]);
            compare0.map(simd, InPlace, Same(&bound0), results);
            Alu::Float(FloatOp::And).map(simd, InPlace, Each(&second), results);
            select(simd, InPlace, Each(x), Same(&fill), results);
        });
    })
}
