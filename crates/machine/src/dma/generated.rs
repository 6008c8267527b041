//! Generated transfers: the pseudo-instruction of NEFFs and the hardware's own forms, which share one model.

use std::sync::Arc;

use hadal_isa::layout::{Dma, DmaGatherTranspose, DmaIndirect, DmaMemcpy, DmaMemcpy2, DmaTranspose};
use hadal_isa::{
    AddressForm, Bound, Combine, DeviceAddress, DmaKind, DmaSide, Dtype, Indexing, Instruction, Op, TableOffset, Update,
};

use super::indexed::{self, Indices, Runs};
use super::side::Operand;
use super::transfer::{Move, Tile, Transfer, raise};
use crate::error::Result;
use crate::lowering::{Kernel, Lowering, flow, nothing};
use crate::observe::{Access, Axis, TransferFootprint, Use};
use crate::placement::Place;

const EXTENSION: u8 = 0xda;
/// The opcodes that an extension can follow: a generated transfer and a collective.
const EXTENDED: [u8; 2] = [0xd4, 0xd9];
/// What the forms without a field for it add to their semaphore: one for each DMA engine.
const DMA_ENGINES: u8 = 16;
const TILE_ROWS: u8 = 16;
/// The alignment of a transpose's destination.
const TILE_ALIGNMENT: i64 = 32;

/// A side's bound: in bytes for an address, and in turns for an index.
#[derive(Clone, Copy, Debug)]
pub(super) struct Limit {
    pub bound: u64,
    pub skips: bool,
}

/// What is common to all kinds.
#[derive(Clone, Copy, Debug)]
pub(super) struct Request {
    pub from: Operand,
    pub to: Operand,
    pub limits: [Option<Limit>; 2],
    pub combine: Combine,
    /// The semaphore, and what is added to it.
    pub signal: Option<(u8, u8)>,
}

impl Request {
    /// Whether a side without indices is to be moved. One that is not still signals.
    pub fn admits(&self, cx: &Lowering, side: usize) -> Result<bool> {
        let Some(Limit { bound, skips }) = self.limits[side] else { return Ok(true) };
        let operand = [&self.from, &self.to][side];
        let (extent, name) = (operand.extent(), operand.memory(cx.program));
        let inside = extent.start >= 0 && extent.end <= bound.into();
        let std::ops::Range { start, end } = extent;
        ensure!(
            inside || skips,
            OutOfBounds,
            "a transfer spans bytes {start} to {end} of `{name}`; its bound is {bound}"
        );
        Ok(inside)
    }

    fn signals(&self, core: usize) -> Vec<(usize, Update)> {
        self.signal.iter().map(|&(semaphore, amount)| (core, raise(semaphore, amount.into()))).collect()
    }

    pub fn transfer(&self, core: usize, moves: Vec<Move>) -> Arc<Transfer> {
        Arc::new(Transfer::new(core, moves, self.signals(core)))
    }

    /// Records a transfer that registers or indices can move within its variables, or skip.
    pub fn record_steered(&self, cx: &mut Lowering, indexed: [bool; 2], transposes: bool) {
        cx.starts(|cx| {
            let mut accesses = Vec::new();
            for (side, usage, is_indexed) in [(&self.from, Use::Read, indexed[0]), (&self.to, Use::Write, indexed[1])] {
                let is_fixed = !is_indexed && !side.is_steered && side.bytes() > 0;
                match is_fixed.then(|| side.check(cx.program)) {
                    Some(Ok(side)) => side.describe(usage, &mut |access| accesses.push(access)),
                    _ => accesses.push(Access { usage, region: cx.all_in(side.pointer.place), format: side.format }),
                }
            }
            cx.may_touch_less();
            let (queue, updates) = (cx.generated_queue(), self.signals(cx.site.core));
            TransferFootprint { queue, accesses, updates, is_static: false, transposes }
        });
    }

    fn issue(
        &self,
        cx: &mut Lowering,
        transposes: bool,
        build: impl FnOnce(&Lowering) -> Result<Option<Move>>,
    ) -> Result<Kernel> {
        if cx.describes() && cx.is_late() {
            self.record_steered(cx, [false; 2], transposes);
            return nothing();
        }
        let step = if self.admits(cx, 0)? && self.admits(cx, 1)? { build(cx)? } else { None };
        let (transfer, queue) = (self.transfer(cx.site.core, step.into_iter().collect()), cx.generated_queue());
        cx.work += transfer.work;
        cx.starts(|_| transfer.footprint(queue, false));
        flow(move |unit| unit.issue(queue, |_| Ok(transfer.clone())))
    }

    fn copy(&self, cx: &mut Lowering) -> Result<Kernel> {
        self.issue(cx, false, |cx| Move::new(cx.program, &self.from, &self.to, self.combine))
    }

    /// The sides' loops repeat the tile, and their runs are not used.
    fn transpose(mut self, cx: &mut Lowering, row_step: i32, rows: u8, columns: u8) -> Result<Kernel> {
        let (format, element_bytes) = (self.from.format, self.from.format.bytes());
        require!(format == self.to.format, "a transpose cannot cast {format} to {}", self.to.format);
        require!(self.combine == Combine::OVERWRITE, "a transpose cannot combine");
        let fits = (1..=TILE_ROWS).contains(&rows) && (1..=256).contains(&(usize::from(columns) * element_bytes));
        require!(fits, "a tile of {rows} rows and {columns} columns of {format} cannot be transposed");
        require!(matches!(self.to.pointer.place, Place::Sbuf { .. }), "a transpose must write to SBUF");
        let steps = self.to.axes.iter().filter(|axis| axis.count > 1).map(|axis| axis.step);
        let aligned = steps.chain([self.to.pointer.offset as i64]).all(|bytes| bytes % TILE_ALIGNMENT == 0);
        require!(aligned, "the destination of a transpose must be aligned to {TILE_ALIGNMENT} bytes");

        let tiled = |side: Operand, run: u8, count: u8, step: i64| {
            let axes = [Axis { count: count.into(), step }, side.axes[0], side.axes[1]];
            Operand { run: u64::from(run) * element_bytes as u64, axes, ..side }
        };
        self.from = tiled(self.from, columns, rows, row_step.into());
        self.to = tiled(self.to, rows, columns, cx.generation.geometry().sbuf_stride.into());
        let tile = Tile { rows: rows.into(), columns: columns.into(), element_bytes };
        self.issue(cx, true, |cx| Move::transpose(cx.program, &self.from, &self.to, tile))
    }
}

impl Lowering<'_> {
    pub(super) fn generated_queue(&self) -> usize {
        self.context.dma.generated[self.site.engine as usize]
    }

    fn side(&mut self, side: &DmaSide, dtype: Dtype) -> Result<Operand> {
        let [inner, outer] = [0, 1].map(|it| Axis { count: side.counts[it].into(), step: side.steps[it].into() });
        let (pointer, format) = (self.pointer(side.address)?, self.format(dtype)?);
        let is_steered = match side.address.form() {
            AddressForm::Registers(_) => {
                self.may_touch_anything();
                true
            }
            AddressForm::Table { offset, .. } => !matches!(offset, TableOffset::Immediate(_)),
            _ => false,
        };
        Ok(Operand { pointer, run: side.run_bytes().into(), axes: [inner, outer, Axis::ONCE], format, is_steered })
    }

    /// The limits of a hardware form, which are in registers.
    fn limits(&mut self, bounds: [Bound; 2]) -> Result<[Option<Limit>; 2]> {
        let [from, to] = bounds.map(|it| {
            it.is_enabled().then(|| {
                let bound = self.register(it.register())?;
                Ok(Limit { bound: if self.knows_registers() { bound.into() } else { u64::MAX }, skips: it.skips() })
            })
        });
        Result::Ok([from.transpose()?, to.transpose()?])
    }
}

pub(super) fn pseudo(cx: &mut Lowering, op: &Dma) -> Result<Kernel> {
    modelled!(!op.configuration_register, "a transfer that is configured from a register");
    modelled!(!op.tiled || op.kind == DmaKind::TRANSPOSE, "the 2-D tile flag outside a transpose");
    let (from, to) = (cx.side(&op.src, op.src_type)?, cx.side(&op.dst, op.dst_type)?);
    let signal = Some((op.semaphore, op.increment));
    let mut request = Request { from, to, limits: [None; 2], combine: Combine::OVERWRITE, signal };
    let next = cx.stream().get(cx.site.index + 1).filter(|bytes| bytes[0] == EXTENSION);
    let extension = match next.map(|bytes| Instruction::decode(cx.generation, bytes).op) {
        Some(Op::Extension(extension)) => extension,
        Some(_) => return Err(cause!(Gap, "an extension with bits set that no field explains")),
        None => {
            require!(op.kind == DmaKind::COPY, "a transfer of the kind {} needs an extension", op.kind);
            request.limits = cx.limits([op.src_bound, op.dst_bound])?;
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
        cx.record_register(Use::Write, check.register());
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
pub(super) fn extension(cx: &mut Lowering) -> Result<Kernel> {
    let before = cx.site.index.checked_sub(1).map(|index| cx.stream()[index][0]);
    require!(before.is_some_and(|opcode| EXTENDED.contains(&opcode)), "an extension follows nothing that takes one");
    nothing()
}

pub(super) fn memcpy(cx: &mut Lowering, op: &DmaMemcpy) -> Result<Kernel> {
    check_configuration(op.configuration)?;
    let (from, to) = (cx.side(&op.src, op.src_type)?, cx.side(&op.dst, op.dst_type)?);
    let (limits, signal) = (cx.limits([op.src_bound, op.dst_bound])?, Some((op.semaphore, op.increment)));
    Request { from, to, limits, combine: op.combine, signal }.copy(cx)
}

pub(super) fn indirect(cx: &mut Lowering, op: &DmaIndirect) -> Result<Kernel> {
    check_configuration(op.configuration)?;
    let side = |address, run, count, step| DmaSide { address, steps: [step, 0], counts: [count, 1], run };
    let from = cx.side(&side(op.src, op.src_run, op.src_count, op.src_step), op.src_type)?;
    let to = cx.side(&side(op.dst, op.dst_run, op.dst_count, op.dst_step), op.dst_type)?;
    let (limits, signal) = (cx.limits([op.src_bound, op.dst_bound])?, Some((op.semaphore, op.increment)));
    let addresses = [op.src_indices, op.dst_indices];
    let indices = Indices { addresses, partitions: op.index_partitions, are_checked: op.index_error };
    let dimensions = [op.gather_dimension, op.scatter_dimension];
    let runs = Runs { indexing: op.indexing, dimensions, may_repeat: op.repeated_indices };
    indexed::gather_scatter(cx, Request { from, to, limits, combine: op.combine, signal }, indices, runs)
}

pub(super) fn transpose(cx: &mut Lowering, op: &DmaTranspose) -> Result<Kernel> {
    check_configuration(op.configuration & !TILE_FLAG)?;
    let side = |address: DeviceAddress, steps, counts| DmaSide { address, steps, counts, run: 0 };
    let from = cx.side(&side(op.src, op.src_steps, op.src_counts), op.src_type)?;
    let to = cx.side(&side(op.dst, op.dst_steps, op.dst_counts), op.dst_type)?;
    let (limits, signal) = (cx.limits([op.src_bound, op.dst_bound])?, Some((op.semaphore, DMA_ENGINES)));
    let request = Request { from, to, limits, combine: Combine::OVERWRITE, signal };
    request.transpose(cx, op.row_step, op.tile_rows, op.tile_columns)
}

pub(super) fn gather_transpose(cx: &mut Lowering, op: &DmaGatherTranspose) -> Result<Kernel> {
    check_configuration(op.configuration)?;
    require!(op.gather_dimension == 1, "a gather-transpose indexes dimension 1, not {}", op.gather_dimension);
    let side = |address, steps, counts| DmaSide { address, steps, counts, run: op.run };
    let from = cx.side(&side(op.src, op.src_steps, op.src_counts), op.src_type)?;
    let to = cx.side(&side(op.dst, [from.format.bytes() as i32, op.dst_step], op.dst_counts), op.dst_type)?;
    let (limits, signal) = (cx.limits([op.index_bound, op.dst_bound])?, Some((op.semaphore, DMA_ENGINES)));
    let indices = Indices { addresses: [op.indices, 0], partitions: op.index_partitions, are_checked: true };
    indexed::gather_transpose(cx, Request { from, to, limits, combine: Combine::OVERWRITE, signal }, indices, 1)
}

pub(super) fn memcpy2(cx: &mut Lowering, op: &DmaMemcpy2) -> Result<Kernel> {
    let (mode, update) = (op.src_mode.max(op.dst_mode), op.read_update.max(op.write_update));
    modelled!(mode == 0, "dma_memcpy2's address mode {mode}: the places of its operands are not public");
    modelled!(update == 0, "dma_memcpy2's update mode {update}: the modes' numbers are not public");
    modelled!(!op.tdg, "dma_memcpy2's tdg flag");
    let (from, to) = (cx.side(&op.src, Dtype::U8)?, cx.side(&op.dst, Dtype::U8)?);
    Request { from, to, limits: [None; 2], combine: Combine::OVERWRITE, signal: None }.copy(cx)
}

const PRIORITY: u8 = 0x07;
const TILE_FLAG: u8 = 0x08;

fn check_configuration(configuration: u8) -> Result<()> {
    modelled!(configuration & !PRIORITY == 0, "the configuration {configuration:#04x} of a transfer");
    Ok(())
}
