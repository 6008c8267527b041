//! Registers as operands, and the instructions that only move words between them.

use std::collections::HashMap;

use hadal_isa::layout::{GidLoad, Move, MoveShape};
use hadal_isa::{Dtype, Instruction, ShapeMove};
use hadal_numerics::alu::IntegerOp;

use super::Scalar;
use crate::error::Result;
use crate::lowering::{Kernel, Lowering, kernel};
use crate::observe::{State, Use};
use crate::sequencer::{REGISTERS, Registers};

const PC: [u8; 2] = [128, 129];
const ARGUMENT_TABLE: [u8; 2] = [130, 131];
/// Two numbers that no program can use: one is never written, and the other never read.
const ZERO: u8 = 254;
const SINK: u8 = 255;
const SHAPE_REGISTERS: u8 = 4;

/// A word to read. As the sum of a register and a constant it covers registers, immediates and the PC alike.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Source {
    register: u8,
    constant: u32,
}

impl Source {
    pub const ZERO: Self = Self::constant(0);

    pub const fn constant(constant: u32) -> Self {
        Self { register: ZERO, constant }
    }

    pub fn constant_pair(value: u64) -> [Self; 2] {
        [value as u32, (value >> 32) as u32].map(Self::constant)
    }

    pub fn plus(self, amount: u32) -> Self {
        Self { constant: self.constant.wrapping_add(amount), ..self }
    }

    #[inline(always)]
    pub fn read(self, registers: &Registers) -> u32 {
        registers[usize::from(self.register)].wrapping_add(self.constant)
    }
}

/// A register to write.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Destination(u8);

impl Destination {
    pub const NONE: Self = Self(SINK);

    #[inline(always)]
    pub fn write(self, registers: &mut Registers, value: u32) {
        registers[usize::from(self.0)] = value;
    }
}

#[inline(always)]
pub(super) fn read_pair([low, high]: [Source; 2], registers: &Registers) -> u64 {
    u64::from(low.read(registers)) | u64::from(high.read(registers)) << 32
}

#[inline(always)]
pub(super) fn write_pair([low, high]: [Destination; 2], registers: &mut Registers, value: u64) {
    // The low word goes last, so that it is what a pair which names one register twice keeps.
    high.write(registers, (value >> 32) as u32);
    low.write(registers, value as u32);
}

/// The address of a position in a stream, as the PC gives it.
pub(super) fn address_of(position: usize) -> u64 {
    position as u64 * Instruction::SIZE as u64
}

fn check(number: u8) -> Result<u8> {
    modelled!(!ARGUMENT_TABLE.contains(&number), "r{number}, which holds the address of a function's argument table");
    require!(usize::from(number) < REGISTERS, "there is no register r{number}");
    Ok(number)
}

impl Lowering<'_> {
    pub(super) fn readable(&self, number: u8) -> Result<Source> {
        match PC.iter().position(|&half| half == number) {
            Some(half) => Ok(Source::constant_pair(address_of(self.site.index))[half]),
            None => {
                self.record_register(Use::Read, check(number)?);
                Ok(Source { register: number, constant: 0 })
            }
        }
    }

    pub(super) fn readable_pair(&self, [low, high]: [u8; 2]) -> Result<[Source; 2]> {
        Ok([self.readable(low)?, self.readable(high)?])
    }

    pub(super) fn writable(&self, number: u8) -> Result<Destination> {
        if PC.contains(&number) {
            return Ok(Destination::NONE);
        }
        self.record_register(Use::Write, check(number)?);
        Ok(Destination(number))
    }

    pub(super) fn writable_pair(&self, [low, high]: [u8; 2]) -> Result<[Destination; 2]> {
        Ok([self.writable(low)?, self.writable(high)?])
    }

    fn assign(&mut self, dst: Destination, a: Source) -> Result<Kernel> {
        self.scalar(Scalar::Word { op: IntegerOp::Or, dst, a, b: Source::ZERO })
    }
}

pub(super) fn copy(cx: &mut Lowering, op: &Move) -> Result<Kernel> {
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
        return cx.assign(dst, src);
    }
    kernel(move |unit| {
        let registers = unit.registers();
        moves.iter().for_each(|(dst, src)| dst.write(registers, src.read(registers)));
        Ok(())
    })
}

/// Hadal runs one device, whose rank is 0.
pub(super) fn gid_load(cx: &mut Lowering, op: &GidLoad) -> Result<Kernel> {
    cx.assign(cx.writable(op.dst)?, Source::ZERO)
}

/// An engine's shape registers, by class and number: four steps, then four counts.
pub(crate) type Shapes = HashMap<(u8, u8), [u32; 8]>;

pub(super) fn move_shape(cx: &mut Lowering, op: &MoveShape) -> Result<Kernel> {
    let count = usize::from(op.count);
    require!((1..=op.shapes.len()).contains(&count), "move_shape takes 1 to 4 shapes, not {count}");
    require!(op.kind.is_known(), "move_shape has no kind {}", op.kind);
    cx.uses(if op.kind == ShapeMove::TO_REGISTERS { Use::Read } else { Use::Update }, State::Shapes);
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
