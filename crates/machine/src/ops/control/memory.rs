//! The sequencer's own loads and stores.

use hadal_isa::layout::{PollSem, TensorAccess, VariableAccess, Write};
use hadal_isa::{AluOp, Data, DeviceAddress, Dtype};
use hadal_numerics::Format;

use super::bus::{Address, Cell, Origin};
use crate::base::error::Result;
use crate::base::region::{Access, Use};
use crate::datapath::unit::Unit;
use crate::image::placement::Pointer;
use crate::lower::kernel::{INSTRUCTION_WORK, Kernel, kernel};
use crate::lower::lowering::Lowering;
use crate::lower::registers::{Destination, Source, read_pair, write_pair};

const MOST_ELEMENTS: usize = 32;

const MOST_POLLED: u8 = 16;

/// The bytes that the elements of one instruction can span.
const REACH: i64 = 16 << 20;

/// The elements that an instruction reads or writes.
pub(crate) struct Elements {
    address: Address,
    dtype: Dtype,
    format: Format,
    /// In bytes from the address.
    offsets: Vec<i64>,
}

impl Elements {
    pub fn at_address(cx: &mut Lowering, op: &TensorAccess) -> Result<Self> {
        let address = Address::of(cx, op.address)?;
        Self::new(cx, address, op.dtype, op.counts, op.steps)
    }

    pub fn in_variable(cx: &mut Lowering, op: &VariableAccess) -> Result<Self> {
        let pointer = Pointer { place: cx.variable(op.address.variable)?, offset: op.address.offset.into() };
        Self::new(cx, Address::Fixed(Origin::Memory(pointer)), op.dtype, op.counts, op.steps)
    }

    fn row(cx: &mut Lowering, address: DeviceAddress, dtype: Dtype, count: u8) -> Result<Self> {
        let address = Address::of(cx, address)?;
        Self::new(cx, address, dtype, [count, 1], [1; 2])
    }

    fn new(cx: &mut Lowering, address: Address, dtype: Dtype, counts: [u8; 2], steps: [i32; 2]) -> Result<Self> {
        let format = cx.format(dtype)?;
        require!(dtype.is_integer() || dtype == Dtype::FP32, "a sequencer cannot load or store {dtype}");
        let count = usize::from(counts[0]) * usize::from(counts[1]);
        require!((1..=MOST_ELEMENTS).contains(&count), "a sequencer moves 1 to 32 elements at once, not {count}");
        let [inner, outer] = counts.map(i64::from);
        let [x, y] = steps.map(|step| i64::from(step) * format.bytes() as i64);
        let span = (inner - 1) * x.abs() + (outer - 1) * y.abs();
        require!(span < REACH, "the elements lie {span} bytes apart, and must share a window of 16 MiB");
        cx.needs_data = true;
        cx.work += 2 * INSTRUCTION_WORK * count as u64;
        let offsets = (0..outer).flat_map(|j| (0..inner).map(move |i| i * x + j * y)).collect();
        Ok(Self { address, dtype, format, offsets })
    }

    /// Validates and records the elements, if the address is already known.
    fn declare(&self, cx: &mut Lowering, usage: Use) -> Result<()> {
        let origin = match self.address {
            Address::Fixed(origin) => origin,
            Address::Within(place, _) => {
                cx.record.may_touch(Access { usage, region: cx.record.all_in(place), format: self.format });
                return Ok(());
            }
            Address::Absolute(_) => {
                cx.record.may_touch_anything();
                return Ok(());
            }
        };
        for &offset in &self.offsets {
            let cell = origin.cell(cx.image, cx.site.core, offset, self.format, usage)?;
            cell.access(cx.site.core, self.format, usage).into_iter().for_each(|access| cx.record.touch(access));
        }
        Ok(())
    }

    fn visit(
        &self,
        unit: &mut Unit,
        usage: Use,
        mut act: impl FnMut(&mut Unit, usize, Cell) -> Result<()>,
    ) -> Result<()> {
        let (origin, core) = (self.address.resolve(unit)?, unit.site.core);
        for (index, &offset) in self.offsets.iter().enumerate() {
            let cell = origin.cell(unit.shared.image, core, offset, self.format, usage)?;
            if let Some(access) =
                cell.access(core, self.format, usage).filter(|_| !matches!(self.address, Address::Fixed(_)))
            {
                unit.touch(|| access);
            }
            act(unit, index, cell)?;
        }
        Ok(())
    }

    fn fill(&self, unit: &mut Unit, value: u64) -> Result<()> {
        self.visit(unit, Use::Write, |unit, _, cell| cell.write(unit, self.format.bytes(), value))
    }

    /// The register of each element, and for 64 bits the one after it.
    fn registers<T: Copy>(&self, data: &Data, none: T, find: impl Fn(u8) -> Result<T>) -> Result<Vec<[T; 2]>> {
        let wide = self.format.bytes() == 8;
        let pair = |&low: &u8| {
            require!(!wide || low % 2 == 0, "a 64-bit element needs an even register, not r{low}");
            Ok([find(low)?, if wide { find(low + 1)? } else { none }])
        };
        data.bytes[..self.offsets.len()].iter().map(pair).collect()
    }

    pub fn load(self, cx: &mut Lowering, data: &Data) -> Result<Kernel> {
        require!(!data.immediate, "a load needs registers, not immediates");
        let destinations = self.registers(data, Destination::NONE, |number| cx.writable(number))?;
        self.declare(cx, Use::Read)?;
        let size = self.format.bytes();
        let above_sign = if self.dtype.is_signed() { 64 - 8 * size } else { 0 };
        kernel(move |unit| {
            self.visit(unit, Use::Read, |unit, index, cell| {
                let value = (cell.read(unit, size) << above_sign) as i64 >> above_sign;
                write_pair(destinations[index], unit.registers(), value as u64);
                Ok(())
            })
        })
    }

    pub fn store(self, cx: &mut Lowering, data: &Data) -> Result<Kernel> {
        let (size, count) = (self.format.bytes(), self.offsets.len());
        let sources = if data.immediate {
            require!(size * count <= data.bytes.len(), "{count} immediates of {size} bytes do not fit in 32 bytes");
            let value = |bytes: &[u8]| bytes.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte));
            data.bytes.chunks(size).take(count).map(value).map(Source::constant_pair).collect()
        } else {
            self.registers(data, Source::ZERO, |number| cx.readable(number))?
        };
        self.declare(cx, Use::Write)?;
        kernel(move |unit| {
            self.visit(unit, Use::Write, |unit, index, cell| {
                let value = read_pair(sources[index], unit.registers());
                cell.write(unit, size, value)
            })
        })
    }
}

pub(crate) fn write(cx: &mut Lowering, op: &Write) -> Result<Kernel> {
    let mut writes = Vec::new();
    for (address, size, value) in [(op.address, op.size, op.data), (op.address2, op.size2, op.data2)] {
        let dtype = match size {
            0 => continue,
            1 => Dtype::U8,
            2 => Dtype::U16,
            4 => Dtype::U32,
            8 => Dtype::U64,
            _ => return Err(cause!(IllegalInstruction, "a write stores 1, 2, 4 or 8 bytes, not {size}")),
        };
        let element = Elements::row(cx, address, dtype, 1)?;
        element.declare(cx, Use::Write)?;
        if let Address::Fixed(origin) = element.address {
            let cell = origin.cell(cx.image, cx.site.core, 0, element.format, Use::Write)?;
            cell.update(value).into_iter().for_each(|(core, update)| cx.record.update(core, update));
        }
        writes.push((element, value));
    }
    kernel(move |unit| writes.iter().try_for_each(|(element, value)| element.fill(unit, *value)))
}

pub(crate) fn poll(cx: &mut Lowering, op: &PollSem) -> Result<Kernel> {
    require!((1..=MOST_POLLED).contains(&op.count), "poll_sem folds 1 to 16 words, not {}", op.count);
    modelled!(op.op == AluOp::MIN, "poll_sem with the fold {}", op.op);
    let dst = cx.writable(op.dst)?;
    let polled = Elements::row(cx, op.address, Dtype::U32, op.count)?;
    let written = Elements::row(cx, op.write_back, Dtype::U32, op.count)?;
    polled.declare(cx, Use::Read)?;
    written.declare(cx, Use::Update)?;
    kernel(move |unit| {
        let mut least = u64::MAX;
        polled.visit(unit, Use::Read, |unit, _, cell| {
            least = least.min(cell.read(unit, 4));
            Ok(())
        })?;
        if least != 0 {
            written.fill(unit, least)?;
        }
        dst.write(unit.registers(), least as u32);
        Ok(())
    })
}
