//! Registers as operands, and the instructions that only move words between them.

use hadal_isa::layout::{Move, MoveShape};
use hadal_isa::{Dtype, ShapeMove};
use hadal_numerics::alu::IntegerOp;

use crate::base::error::Result;
use crate::base::footprint::State;
use crate::base::region::Use;
use crate::lower::kernel::{Kernel, kernel};
use crate::lower::lowering::Lowering;
use crate::lower::register_op::RegisterOp;
use crate::lower::registers::{Destination, Source};

fn assign(cx: &mut Lowering, dst: Destination, a: Source) -> Result<Kernel> {
    cx.register_op(RegisterOp::Word { op: IntegerOp::Or, dst, a, b: Source::ZERO })
}

const SHAPE_REGISTERS: u8 = 4;

pub(crate) fn copy(cx: &mut Lowering, op: &Move) -> Result<Kernel> {
    let count = usize::from(op.count);
    require!((1..=op.dst.len()).contains(&count), "a move sets 1 to 8 registers, not {count}");
    require!(matches!(op.dtype, Dtype::I32 | Dtype::U32 | Dtype::FP32), "a move cannot have the type {}", op.dtype);
    let mut moves = Vec::with_capacity(count);
    for (index, &dst) in op.dst[..count].iter().enumerate() {
        require!(!op.dst[..index].contains(&dst), "a move writes r{dst} twice");
        require!(op.immediate || !op.src[..count].contains(&dst), "a move both reads and writes r{dst}");
        let src = if op.immediate { Source::constant(op.imm[index]) } else { cx.readable(op.src[index])? };
        moves.push((cx.writable(dst)?, src));
    }
    if let [(dst, src)] = moves[..] {
        return assign(cx, dst, src);
    }
    kernel(move |unit| {
        let registers = unit.registers();
        moves.iter().for_each(|(dst, src)| dst.write(registers, src.read(registers)));
        Ok(())
    })
}

/// Hadal runs one device, whose rank is 0.
pub(crate) fn move_shape(cx: &mut Lowering, op: &MoveShape) -> Result<Kernel> {
    let count = usize::from(op.count);
    require!((1..=op.shapes.len()).contains(&count), "move_shape takes 1 to 4 shapes, not {count}");
    require!(op.kind.is_known(), "move_shape has no kind {}", op.kind);
    cx.record.uses(if op.kind == ShapeMove::TO_REGISTERS { Use::Read } else { Use::Update }, State::Shapes);
    let bytes = op.data.map(u32::to_le_bytes);
    let (mut fills, mut reads) = (Vec::new(), Vec::new());
    for (&shape, numbers) in op.shapes[..count].iter().zip(bytes.as_flattened().chunks(8)) {
        require!(shape < SHAPE_REGISTERS, "there is no shape register {shape}");
        let (key, numbers) = ((op.class, shape), numbers.iter().copied());
        match op.kind {
            ShapeMove::IMMEDIATE => {
                let [x, y, z, w, xy, zw, ..] = op.data;
                fills.push((key, [x, y, z, w, xy, xy >> 16, zw, zw >> 16].map(Source::constant).to_vec()));
            }
            ShapeMove::FROM_REGISTERS => fills.push((key, numbers.map(|it| cx.readable(it)).collect::<Result<_>>()?)),
            _ => reads.push((key, numbers.map(|it| cx.writable(it)).collect::<Result<Vec<_>>>()?)),
        }
    }
    kernel(move |unit| {
        let sequencer = unit.sequencer();
        for (key, sources) in &fills {
            let field = |index: usize| sources[index].read(&sequencer.registers) & [u32::MAX, 0xffff][index / 4];
            sequencer.shapes.insert(*key, std::array::from_fn(field));
        }
        for (key, destinations) in &reads {
            let shape = sequencer.shapes.get(key).copied().unwrap_or_default();
            destinations.iter().zip(shape).for_each(|(dst, field)| dst.write(&mut sequencer.registers, field));
        }
        Ok(())
    })
}
