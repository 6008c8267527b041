//! Exact integer arithmetic in up to 64 bits, which only POOL has. It goes one lane at a time.

use hadal_isa::layout::{TensorScalar, TensorScalarAddr, TensorTensor};
use hadal_isa::{AluOp, Dtype, Pattern, ScalarForm};
use hadal_numerics::alu::{Alu, IntegerOp};
use hadal_numerics::{LANES, Row};

use super::arithmetic::Step;
use super::operands::paired;
use crate::base::error::Result;
use crate::base::region::Use;
use crate::datapath::group::buffers;
use crate::datapath::port::Port;
use crate::datapath::tile::{Tile, Walk};
use crate::lower::kernel::{Kernel, grouped};
use crate::lower::lowering::{Lowering, pointer};

/// The second operand of a step. A tile of one element serves every position, as its walk wraps round.
#[derive(Clone, Copy)]
enum Term {
    Constant(u64),
    Memory(Tile),
}

fn integers<const N: usize>(cx: &mut Lowering, at: &Pattern<N>, dtype: Dtype, lanes: u8, usage: Use) -> Result<Tile> {
    let format = cx.format(dtype)?;
    require!(format.is_integer(), "this instruction takes integers, not {dtype}");
    Ok(cx.operand(at, format, lanes, usage)?.bits())
}

fn term(cx: &mut Lowering, step: Step, scalar: ScalarForm<u64>, dtype: Dtype, lanes: u8) -> Result<(Step, Term)> {
    let term = match scalar {
        _ if !step.needs_operand() => Term::Constant(0),
        ScalarForm::Inline(value) => Term::Constant(value),
        _ => Term::Memory(integers(cx, &pointer(scalar)?, dtype, lanes, Use::Read)?),
    };
    Ok((step, term))
}

/// The next element of each lane, extended as its type says.
fn next(port: &Port, tile: &Tile, walk: &mut Walk) -> [u64; LANES] {
    let mut words = [[Row::ZERO]; 2];
    if tile.format.bits() == 64 {
        port.load(&tile.word(1), &mut walk.following(Row::WORD), &mut words[1]);
    }
    port.load(&tile.word(0), walk, &mut words[0]);
    let [[low], [high]] = words;
    std::array::from_fn(|lane| tile.format.integer(u64::from(high.0[lane]) << 32 | u64::from(low.0[lane])) as u64)
}

/// Takes each element of `src` through the steps, and keeps as many low bits as `dst` holds.
fn chain<const N: usize>(src: Tile, steps: [(Step, Term); N], dst: Tile) -> Result<Kernel> {
    paired(&[&src], &dst)?;
    grouped(dst.lanes, move |group| {
        let [lows, highs] = buffers(group.scratch, [dst.elements(); 2]);
        let mut source = src.walk();
        let mut walks = steps.map(|(_, term)| if let Term::Memory(tile) = term { tile.walk() } else { src.walk() });
        for (low, high) in lows.iter_mut().zip(&mut *highs) {
            let mut values = next(&group.port, &src, &mut source);
            for ((step, term), walk) in steps.iter().zip(&mut walks) {
                let operands = match term {
                    Term::Constant(value) => [*value; LANES],
                    Term::Memory(tile) => next(&group.port, tile, walk),
                };
                for (value, operand) in values.iter_mut().zip(operands) {
                    let (a, b) = if step.swap { (operand, *value) } else { (*value, operand) };
                    *value = if let Alu::Integer(op, bits) = step.alu { op.apply(a, b, bits) } else { a };
                }
            }
            (*low, *high) = (Row(values.map(|value| value as u32)), Row(values.map(|value| (value >> 32) as u32)));
        }
        group.port.write(&dst.word(0), lows, &mut group.state.dither);
        if dst.format.bits() == 64 {
            group.port.write(&dst.word(1), highs, &mut group.state.dither);
        }
    })
}

pub(crate) fn tensor_tensor(cx: &mut Lowering, op: &TensorTensor, alu: Alu) -> Result<Kernel> {
    let src0 = integers(cx, &op.src0, op.src0_type, op.lanes, Use::Read)?;
    let src1 = integers(cx, &op.src1, op.src1_type, op.lanes, Use::Read)?;
    let dst = integers(cx, &op.dst, op.dst_type, op.lanes, Use::Write)?;
    paired(&[&src1], &dst)?;
    chain(src0, [(Step::first(alu, false), Term::Memory(src1))], dst)
}

/// The scalars have the type of the source, or its signedness if they are inline.
pub(crate) fn tensor_scalar(cx: &mut Lowering, op: &TensorScalar, [first, second]: [Step; 2]) -> Result<Kernel> {
    let src = integers(cx, &op.src, op.src_type, op.lanes, Use::Read)?;
    let dst = integers(cx, &op.dst, op.dst_type, op.lanes, Use::Write)?;
    let [imm0, imm1] = [op.imm0, op.imm1].map(|hadal_isa::Scalar { source, slot }| {
        let slot = if op.src_type.is_signed() { slot as i32 as u64 } else { slot.into() };
        hadal_isa::Scalar { source, slot }.form()
    });
    let steps = [term(cx, first, imm0, op.src_type, op.lanes)?, term(cx, second, imm1, op.src_type, op.lanes)?];
    chain(src, steps, dst)
}

/// `dst = (src op0 imm0) op1 imm1` in 64-bit integers, although its codes are those of fp32 operations.
pub(crate) fn tensor_scalar_addr(cx: &mut Lowering, op: &TensorScalarAddr) -> Result<Kernel> {
    let alu = |code| match code {
        AluOp::BYPASS => Ok(Alu::Bypass),
        AluOp::ADD => Ok(Alu::Integer(IntegerOp::Add, 64)),
        AluOp::SUBTRACT => Ok(Alu::Integer(IntegerOp::Subtract, 64)),
        AluOp::MULTIPLY => Ok(Alu::Integer(IntegerOp::Multiply, 64)),
        _ => Err(cause!(Gap, "the operation {code} on addresses")),
    };
    let src = integers(cx, &op.src, op.src_type, op.lanes, Use::Read)?;
    let dst = integers(cx, &op.dst, op.dst_type, op.lanes, Use::Write)?;
    let steps = [
        term(cx, Step::first(alu(op.op0)?, op.swap0), op.imm0.form(), op.imm0_type, op.lanes)?,
        term(cx, Step::second(alu(op.op1)?, op.swap1), op.imm1.form(), op.imm1_type, op.lanes)?,
    ];
    chain(src, steps, dst)
}
