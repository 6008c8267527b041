//! From views to the operands of instructions.

use hadal_asm::CoreBuilder;
use hadal_isa::layout::{Alu, Move, TensorAccess};
use hadal_isa::{
    Accumulator, AddressForm, AluOp, Data, DeviceAddress, Dtype, Location, MxPattern, Op as Instruction, Pattern,
    Space, TableOffset,
};

use super::Emitter;
use super::registers::{FIRST, Holder};
use crate::error::{Error, Result};
use crate::record::{Dim, Dynamic, Operator, ReduceCmd, Scalar, View};
use crate::walk::{Limits, Loop, Walk};

/// The bits of an address word that take it from a register, and that make its operand indirect.
const FROM_REGISTER: u32 = 1 << 31;
pub(super) const INDIRECT: u32 = 1 << 29;
/// A bit that takes an address out of SBUF and PSUM.
const NOWHERE: u64 = 1 << 28;
/// Scratch registers for a single value. Addresses take pairs from those above.
pub(super) const VALUE: u8 = 0;
pub(super) const BOUND: u8 = 1;
const FIRST_PAIR: u8 = 2;

impl Operator {
    pub(crate) fn code(self) -> AluOp {
        use Operator::*;
        match self {
            Bypass => AluOp::BYPASS,
            Invert => AluOp::NOT,
            BitwiseAnd => AluOp::AND,
            BitwiseOr => AluOp::OR,
            BitwiseXor => AluOp::XOR,
            LeftShift => AluOp::SHIFT_LEFT,
            RightShift => AluOp::SHIFT_RIGHT,
            Add | Average => AluOp::ADD,
            Subtract => AluOp::SUBTRACT,
            Multiply => AluOp::MULTIPLY,
            Maximum => AluOp::MAX,
            Minimum => AluOp::MIN,
            Equal => AluOp::EQ,
            NotEqual => AluOp::NE,
            GreaterEqual => AluOp::GE,
            Greater => AluOp::GT,
            LessEqual => AluOp::LE,
            Less => AluOp::LT,
            LogicalAnd => AluOp::LOGICAL_AND,
            LogicalOr => AluOp::LOGICAL_OR,
            LogicalXor => AluOp::LOGICAL_XOR,
            Power => AluOp::POW,
            AbsMax => AluOp::ABS_MAX,
            AbsMin => AluOp::ABS_MIN,
            Abs => AluOp::ABS,
            Square => AluOp::SQUARE,
            Relu => AluOp::RELU,
            Rsqrt => AluOp::RSQRT,
        }
    }
}

impl ReduceCmd {
    pub(super) fn code(self) -> Accumulator {
        match self {
            Self::Idle => Accumulator::IDLE,
            Self::Reset => Accumulator::RESET,
            Self::Reduce => Accumulator::ACCUMULATE,
            Self::ResetReduce => Accumulator::RESET_ACCUMULATE,
            Self::LoadReduce => Accumulator::LOAD_ACCUMULATE,
        }
    }
}

impl Scalar {
    /// The type of the tile, if it is one.
    pub(super) fn code(&self) -> Dtype {
        match self {
            Self::Number(_) => Dtype::FP32,
            Self::Tile(view) => view.dtype.code(),
        }
    }
}

/// The registers or the immediates of a sequencer's load or store of one element.
pub(super) fn one_register(number: u8) -> Data {
    let mut bytes = [0; 32];
    bytes[0] = number;
    Data { immediate: false, bytes }
}

impl Emitter<'_> {
    /// The address of a byte of a view's tile, in the view's first partition. It leaves out any dynamic part.
    pub(super) fn fixed_address(&self, view: &View, byte: i64) -> Result<u32> {
        let tile = &self.tiles[view.storage];
        let location = tile.space().zip(tile.address).and_then(|(space, address)| {
            let offset = u32::try_from(i64::from(address) + byte).ok()?;
            Some(Location { space, partition: view.partition.into(), offset })
        });
        let address = location.and_then(|location| self.settings.generation.geometry().address(location));
        address.ok_or_else(|| {
            Error::kernel(self.line, format!("this view of `{}` lies outside SBUF and PSUM", self.name(view)))
        })
    }

    /// The address word of a byte of a view. If data decides it, the open bundle first computes it in a register.
    pub(super) fn address(&mut self, view: &View, byte: i64) -> Result<u32> {
        if view.is_indirect() {
            return self.refuse(format_args!("`.indirect` on `{}` in this role", self.name(view)));
        }
        let fixed = self.fixed_address(view, byte)?;
        Ok(self.dynamic_offset(view, fixed.into())?.map_or(fixed, |[low, _]| FROM_REGISTER | u32::from(low)))
    }

    /// Computes `base` plus a view's `scalar_offset` in a pair of registers, if it has one.
    fn dynamic_offset(&mut self, view: &View, base: u64) -> Result<Option<[u8; 2]>> {
        let (Some(&Dynamic::Scalar { stride, .. }) | Some(&Dynamic::Register { stride, .. })) = view.dynamic.as_deref()
        else {
            return Ok(None);
        };
        let pair = self.scratch_pair();
        let index = match view.dynamic.as_deref() {
            Some(Dynamic::Scalar { index, .. }) => self.load(pair[0], index).map(|()| pair[0])?,
            Some(&Dynamic::Register { index, .. }) => self.registers.number(Holder::Virtual(index)),
            _ => pair[0],
        };
        // The index counts as unsigned, so that a negative one is out of bounds.
        if let Some(last) = self.last_index(view, stride) {
            // An index that would reach a neighbouring tile gives an address that nothing has.
            let [low, high] = pair.map(|register| [register, 0]);
            self.alu(AluOp::GT, Dtype::U32, high, [index, 0], last);
            self.alu(AluOp::MULTIPLY, Dtype::U32, high, high, NOWHERE);
            self.alu(AluOp::MULTIPLY, Dtype::U32, low, [index, 0], (stride as u32).into());
            self.alu(AluOp::ADD, Dtype::U32, low, low, base);
            let (op, dtype) = (AluOp::OR, Dtype::U32);
            self.push(Instruction::Alu(Alu { op, dst: low, src0: low, src1: high, dtype, ..Alu::default() }));
            return Ok(Some(pair));
        }
        self.set(pair[1], 0);
        self.alu(AluOp::MULTIPLY, Dtype::U64, pair, [index, pair[1]], stride as u64);
        if base != 0 {
            self.alu(AluOp::ADD, Dtype::U64, pair, pair, base);
        }
        Ok(Some(pair))
    }

    /// The largest `scalar_offset` with which a view on chip stays in its tile.
    fn last_index(&self, view: &View, stride: i64) -> Option<u64> {
        self.tiles.space(view)?;
        let extent = view.free().extent();
        let room = if stride < 0 { extent.start } else { self.tiles[view.storage].bytes() as i64 - extent.end };
        Some(room.max(0).unsigned_abs().checked_div(stride.unsigned_abs()).unwrap_or(u32::MAX.into()))
    }

    /// A pair that none of the open bundle's latest addresses is in.
    fn scratch_pair(&mut self) -> [u8; 2] {
        let low = FIRST_PAIR + 2 * self.pairs;
        self.pairs = (self.pairs + 1) % ((FIRST - FIRST_PAIR) / 2);
        [low, low + 1]
    }

    pub(super) fn set(&mut self, register: u8, value: u32) {
        let mut op = Move { count: 1, immediate: true, ..Move::default() };
        (op.dst[0], op.imm[0]) = (register, value);
        self.push(Instruction::Move(op));
    }

    pub(super) fn alu(&mut self, op: AluOp, dtype: Dtype, dst: [u8; 2], src0: [u8; 2], imm: u64) {
        self.push(Instruction::Alu(Alu { op, dst, src0, imm, dtype, immediate: true, ..Alu::default() }));
    }

    /// The sequencer's access to the first element of a view.
    pub(super) fn element(&mut self, register: u8, view: &View) -> Result<TensorAccess> {
        let address = self.device_address(view, self.flat(view, &[])?.start)?;
        Ok(TensorAccess { data: one_register(register), address, dtype: view.dtype.code(), ..TensorAccess::default() })
    }

    pub(super) fn load(&mut self, register: u8, view: &View) -> Result {
        self.element(register, view).map(|op| self.push(Instruction::TensorLoad(op)))
    }

    /// Some of a view's dimensions, given by position, as a transfer walks them: in SBUF, a partition is a step too.
    pub(super) fn flat(&self, view: &View, axes: &[usize]) -> Result<Walk> {
        let (element, space) = (view.dtype.bytes(), self.tiles.space(view));
        let (start, first) = match space {
            None => (view.offset as i64, element as i64),
            Some(Space::Sbuf) => (
                self.fixed_address(view, view.offset as i64)?.into(),
                self.settings.generation.geometry().sbuf_stride.into(),
            ),
            Some(Space::Psum) => {
                return Err(Error::kernel(
                    self.line,
                    format!("a transfer cannot reach `{}` in PSUM; copy it to SBUF first", self.name(view)),
                ));
            }
        };
        let unit = |axis: usize| if axis == 0 { first } else { element as i64 };
        let loops =
            axes.iter().rev().map(|&axis| Loop { step: view.dims[axis].0 * unit(axis), count: view.dims[axis].1 });
        Ok(Walk::new(start, element, loops))
    }

    /// The variable that holds a view.
    pub(super) fn variable(&self, view: &View) -> u32 {
        if self.tiles.space(view).is_some() { CoreBuilder::SBUF } else { self.variables.id(self.core, view.storage) }
    }

    /// The address of a position in a view's [flat](Self::flat) walk.
    pub(super) fn device_address(&mut self, view: &View, start: i64) -> Result<DeviceAddress> {
        let mut pair = self.dynamic_offset(view, start as u64)?;
        let form = if self.tiles.space(view).is_some() {
            pair.map_or(AddressForm::Absolute(start as u64), AddressForm::Registers)
        } else {
            if pair.is_none() && start > u32::MAX.into() {
                let [low, high] = *pair.insert(self.scratch_pair());
                self.set(low, start as u32);
                self.set(high, (start >> 32) as u32);
            }
            let Ok(position) = self.builder.table_entry(self.variable(view)).try_into() else {
                return self.refuse("generated transfers of more than 65,536 tensors");
            };
            AddressForm::Table {
                position,
                offset: pair.map_or(TableOffset::Immediate(start as u32), TableOffset::Registers),
            }
        };
        DeviceAddress::of(form).ok_or_else(|| Error::record("an address does not fit its field"))
    }

    pub(super) fn pattern<const N: usize>(&mut self, view: &View) -> Result<Pattern<N>> {
        self.walked(view, view.free())
    }

    /// The pattern of a view's elements, last first.
    pub(super) fn backwards<const N: usize>(&mut self, view: &View) -> Result<Pattern<N>> {
        if view.is_indirect() {
            return self.refuse("`.indirect` on an operand that the chip reads backwards");
        }
        self.walked(view, view.free().reversed())
    }

    fn walked<const N: usize>(&mut self, view: &View, walk: Walk) -> Result<Pattern<N>> {
        if let Some(Dynamic::Indirect { index, count }) = view.dynamic.as_deref() {
            let data = self.fixed_address(view, view.offset as i64)?;
            let mut words = [data as u16, (data >> 16) as u16, *count].into_iter().chain([0; 8]);
            let steps = std::array::from_fn(|_| words.next().unwrap_or(0) as i16);
            let counts = std::array::from_fn(|_| words.next().unwrap_or(0));
            return Ok(Pattern { address: INDIRECT | self.address(index, index.offset as i64)?, steps, counts });
        }
        let walk = walk.factored(&Limits::pattern(N));
        self.looped(view, walk.start, &walk.loops)
    }

    /// A pattern with exactly these loops.
    pub(super) fn looped<const N: usize>(&mut self, view: &View, start: i64, loops: &[Loop]) -> Result<Pattern<N>> {
        let dims = Vec::from_iter(loops.iter().rev().map(|it| (it.step / view.dtype.bytes() as i64, it.count)));
        let address = self.address(view, start)?;
        self.ramp(address, &dims).map_err(|_| {
            let message = format!("this instruction cannot walk `{}`: it has {N} free dimensions, with steps below 32,768 and counts below 65,536", self.name(view));
            Error::kernel(self.line, message)
        })
    }

    /// A pattern with these dimensions, outermost first.
    pub(super) fn ramp<const N: usize>(&self, address: u32, dims: &[Dim]) -> Result<Pattern<N>> {
        let too_large = || {
            Error::kernel(
                self.line,
                format!("a pattern has at most {N} dimensions, with steps below 32,768 and counts below 65,536"),
            )
        };
        let mut pattern = Pattern { address, steps: [0; N], counts: [1; N] };
        pattern.steps[0] = 1;
        for (axis, &(step, count)) in dims.iter().rev().enumerate() {
            let step = if count == 1 { 1 } else { step };
            *pattern.steps.get_mut(axis).ok_or_else(too_large)? = step.try_into().map_err(|_| too_large())?;
            pattern.counts[axis] = count.try_into().map_err(|_| too_large())?;
        }
        Ok(pattern)
    }

    /// Packed values with their scales, first to last or last to first.
    pub(super) fn microscaled(&mut self, data: &View, scales: &View, backwards: bool) -> Result<MxPattern> {
        let Ok(count) = u16::try_from(4 * data.width()) else {
            return Err(Error::kernel(
                self.line,
                "an MX operand has at most 16,383 packed elements in a partition; do this in parts",
            ));
        };
        let scale_partition = scales.partition % 32;
        let scales = &View { partition: scales.partition - scale_partition, ..scales.clone() };
        let index = match data.dynamic.as_deref() {
            Some(Dynamic::Indirect { .. }) if backwards => {
                return self.refuse("`.indirect` on an operand that the chip reads backwards");
            }
            Some(Dynamic::Indirect { index, .. }) => Some(INDIRECT | self.address(index, index.offset as i64)?),
            _ => None,
        };
        let skipped = if backwards { data.width() - 1 } else { 0 };
        let mut start = |view: &View| match (index, (view.offset + skipped * view.dtype.bytes()) as i64) {
            // The data's indices pick the scales too.
            (Some(_), byte) if view.is_indirect() => self.fixed_address(view, byte),
            (_, byte) => self.address(view, byte),
        };
        let step = if index.is_some() {
            0
        } else if backwards {
            -1
        } else {
            1
        };
        Ok(MxPattern { index, data: start(data)?, scale: start(scales)?, count, step, scale_partition })
    }

    /// A scalar operand. A number becomes an fp32.
    pub(super) fn scalar(&mut self, scalar: &Scalar) -> Result<hadal_isa::Scalar> {
        Ok(match scalar {
            Scalar::Number(number) => hadal_isa::Scalar { source: 0, slot: (*number as f32).to_bits() },
            Scalar::Tile(view) => match self.address(view, view.offset as i64)? {
                word if word & FROM_REGISTER != 0 => hadal_isa::Scalar { source: 2, slot: word & !FROM_REGISTER },
                slot => hadal_isa::Scalar { source: 1, slot },
            },
        })
    }
}
