//! Generated transfers: the pseudo-instruction of NEFFs and the hardware's own forms, which share one model.

use hadal_isa::layout::{Dma, DmaGatherTranspose, DmaIndirect, DmaMemcpy, DmaMemcpy2, DmaTranspose};
use hadal_isa::{
    AddressForm, Bound, Combine, DeviceAddress, DmaKind, DmaSide, Dtype, Indexing, Instruction, Op, TableOffset,
};

use super::descriptor::Operand;
use super::indexed;
use super::indexed::{Indices, Runs};
use super::request::{Limit, Request};
use crate::base::error::Result;
use crate::base::region::{Axis, Use};
use crate::lower::kernel::{Kernel, flow, nothing};
use crate::lower::lowering::Lowering;

const EXTENSION: u8 = 0xda;

/// The opcode of the generated transfer, which such an extension follows.
const EXTENDED: u8 = 0xd4;

/// What the forms without a field for it add to their semaphore: one for each DMA engine.
const DMA_ENGINES: u8 = 16;

fn operand_of(cx: &mut Lowering, side: &DmaSide, dtype: Dtype) -> Result<Operand> {
    let [inner, outer] = [0, 1].map(|it| Axis { count: side.counts[it].into(), step: side.steps[it].into() });
    let (pointer, format) = (cx.pointer(side.address)?, cx.format(dtype)?);
    let is_steered = match side.address.form() {
        AddressForm::Registers(_) => {
            cx.record.may_touch_anything();
            true
        }
        AddressForm::Table { offset, .. } => !matches!(offset, TableOffset::Immediate(_)),
        _ => false,
    };
    Ok(Operand { pointer, run: side.run_bytes().into(), axes: [inner, outer, Axis::ONCE], format, is_steered })
}

/// The limits of a hardware form, which are in registers.
fn limits_of(cx: &mut Lowering, bounds: [Bound; 2]) -> Result<[Option<Limit>; 2]> {
    let [from, to] = bounds.map(|it| {
        it.is_enabled().then(|| {
            let bound = cx.register(it.register())?;
            Ok(Limit { bound: if cx.knows_registers() { bound.into() } else { u64::MAX }, skips: it.skips() })
        })
    });
    Result::Ok([from.transpose()?, to.transpose()?])
}

pub(crate) fn pseudo(cx: &mut Lowering, op: &Dma) -> Result<Kernel> {
    modelled!(!op.configuration_register, "a transfer that is configured from a register");
    modelled!(!op.tiled || op.kind == DmaKind::TRANSPOSE, "the 2-D tile flag outside a transpose");
    let (from, to) = (operand_of(cx, &op.src, op.src_type)?, operand_of(cx, &op.dst, op.dst_type)?);
    let signal = Some((op.semaphore, op.increment));
    let mut request = Request { from, to, limits: [None; 2], combine: Combine::OVERWRITE, signal };
    let next = cx.stream().get(cx.site.index + 1).filter(|bytes| bytes[0] == EXTENSION);
    let extension = match next.map(|bytes| Instruction::decode(cx.generation, bytes).op) {
        Some(Op::Extension(extension)) => extension,
        Some(_) => return Err(cause!(Gap, "an extension with bits set that no field explains")),
        None => {
            require!(op.kind == DmaKind::COPY, "a transfer of the kind {} needs an extension", op.kind);
            request.limits = limits_of(cx, [op.src_bound, op.dst_bound])?;
            return request.copy(cx);
        }
    };

    let wide = |low: u32, high: u32| u64::from(high) << 32 | u64::from(low);
    let bounds = [
        (op.src_bound, wide(extension.src_bound, extension.src_bound_high)),
        (op.dst_bound, wide(extension.dst_bound, extension.dst_bound_high)),
    ];
    request.limits = bounds.map(|(check, bound)| check.is_enabled().then_some(Limit { bound, skips: check.skips() }));
    request.combine = extension.combine;
    for (check, _) in bounds.iter().filter(|(check, _)| check.is_enabled()) {
        cx.record.register(Use::Write, check.register());
    }
    let indices = Indices {
        addresses: [extension.src_indices, extension.dst_indices],
        partitions: extension.index_partitions,
        are_checked: extension.index_error,
    };
    let dimensions = [extension.gather_dimension, extension.scatter_dimension];
    let kernel = match op.kind {
        DmaKind::COPY => request.copy(cx),
        DmaKind::INDIRECT => {
            let runs = Runs { indexing: extension.indexing, dimensions, may_repeat: extension.repeated_indices };
            indexed::gather_scatter(cx, request, indices, runs)
        }
        DmaKind::TRANSPOSE => request.transpose(cx, extension.row_step, extension.tile_rows, extension.tile_columns),
        DmaKind::GATHER_TRANSPOSE => {
            require!(extension.indexing == Indexing::GATHER, "a gather-transpose cannot scatter");
            indexed::gather_transpose(cx, request, indices, extension.gather_dimension)
        }
        kind => Err(cause!(IllegalInstruction, "{kind} is not a kind of transfer")),
    }?;
    let work = cx.work;
    flow(move |unit| {
        // The loader moves each bound into its register.
        for (check, bound) in bounds.into_iter().filter(|(check, _)| check.is_enabled()) {
            unit.registers()[usize::from(check.register())] = bound as u32;
        }
        kernel.run(unit, work)
    })
}

/// The instruction before it has already used it.
pub(crate) fn extension(cx: &mut Lowering) -> Result<Kernel> {
    let before = cx.site.index.checked_sub(1).map(|index| cx.stream()[index][0]);
    require!(before == Some(EXTENDED), "an extension follows nothing that takes one");
    nothing()
}

pub(crate) fn memcpy(cx: &mut Lowering, op: &DmaMemcpy) -> Result<Kernel> {
    check_configuration(op.configuration)?;
    let (from, to) = (operand_of(cx, &op.src, op.src_type)?, operand_of(cx, &op.dst, op.dst_type)?);
    let (limits, signal) = (limits_of(cx, [op.src_bound, op.dst_bound])?, Some((op.semaphore, op.increment)));
    Request { from, to, limits, combine: op.combine, signal }.copy(cx)
}

pub(crate) fn indirect(cx: &mut Lowering, op: &DmaIndirect) -> Result<Kernel> {
    check_configuration(op.configuration)?;
    let side = |address, run, count, step| DmaSide { address, steps: [step, 0], counts: [count, 1], run };
    let from = operand_of(cx, &side(op.src, op.src_run, op.src_count, op.src_step), op.src_type)?;
    let to = operand_of(cx, &side(op.dst, op.dst_run, op.dst_count, op.dst_step), op.dst_type)?;
    let (limits, signal) = (limits_of(cx, [op.src_bound, op.dst_bound])?, Some((op.semaphore, op.increment)));
    let addresses = [op.src_indices, op.dst_indices];
    let indices = Indices { addresses, partitions: op.index_partitions, are_checked: op.index_error };
    let dimensions = [op.gather_dimension, op.scatter_dimension];
    let runs = Runs { indexing: op.indexing, dimensions, may_repeat: op.repeated_indices };
    indexed::gather_scatter(cx, Request { from, to, limits, combine: op.combine, signal }, indices, runs)
}

pub(crate) fn transpose(cx: &mut Lowering, op: &DmaTranspose) -> Result<Kernel> {
    check_configuration(op.configuration & !TILE_FLAG)?;
    let side = |address: DeviceAddress, steps, counts| DmaSide { address, steps, counts, run: 0 };
    let from = operand_of(cx, &side(op.src, op.src_steps, op.src_counts), op.src_type)?;
    let to = operand_of(cx, &side(op.dst, op.dst_steps, op.dst_counts), op.dst_type)?;
    let (limits, signal) = (limits_of(cx, [op.src_bound, op.dst_bound])?, Some((op.semaphore, DMA_ENGINES)));
    let request = Request { from, to, limits, combine: Combine::OVERWRITE, signal };
    request.transpose(cx, op.row_step, op.tile_rows, op.tile_columns)
}

pub(crate) fn gather_transpose(cx: &mut Lowering, op: &DmaGatherTranspose) -> Result<Kernel> {
    check_configuration(op.configuration)?;
    require!(op.gather_dimension == 1, "a gather-transpose indexes dimension 1, not {}", op.gather_dimension);
    let side = |address, steps, counts| DmaSide { address, steps, counts, run: op.run };
    let from = operand_of(cx, &side(op.src, op.src_steps, op.src_counts), op.src_type)?;
    let to = operand_of(cx, &side(op.dst, [from.format.bytes() as i32, op.dst_step], op.dst_counts), op.dst_type)?;
    let (limits, signal) = (limits_of(cx, [op.index_bound, op.dst_bound])?, Some((op.semaphore, DMA_ENGINES)));
    let indices = Indices { addresses: [op.indices, 0], partitions: op.index_partitions, are_checked: true };
    indexed::gather_transpose(cx, Request { from, to, limits, combine: Combine::OVERWRITE, signal }, indices, 1)
}

pub(crate) fn memcpy2(cx: &mut Lowering, op: &DmaMemcpy2) -> Result<Kernel> {
    let (mode, update) = (op.src_mode.max(op.dst_mode), op.read_update.max(op.write_update));
    modelled!(mode == 0, "dma_memcpy2's address mode {mode}: the places of its operands are not public");
    modelled!(update == 0, "dma_memcpy2's update mode {update}: the modes' numbers are not public");
    modelled!(!op.tdg, "dma_memcpy2's tdg flag");
    let (from, to) = (operand_of(cx, &op.src, Dtype::U8)?, operand_of(cx, &op.dst, Dtype::U8)?);
    Request { from, to, limits: [None; 2], combine: Combine::OVERWRITE, signal: None }.copy(cx)
}

const PRIORITY: u8 = 0x07;

const TILE_FLAG: u8 = 0x08;

fn check_configuration(configuration: u8) -> Result<()> {
    modelled!(configuration & !PRIORITY == 0, "the configuration {configuration:#04x} of a transfer");
    Ok(())
}
