//! What all kinds of generated transfer have in common.

use std::sync::Arc;

use hadal_isa::{Combine, Update};

use super::descriptor::{Operand, copy_move, transpose_move};
use crate::base::error::Result;
use crate::base::footprint::TransferFootprint;
use crate::base::region::{Access, Axis, Use};
use crate::image::placement::Place;
use crate::image::transfer::{Move, Transfer, TransposeTile, raise};
use crate::lower::kernel::{Kernel, flow, nothing};
use crate::lower::lowering::Lowering;

const TILE_ROWS: u8 = 16;

/// The alignment of a transpose's destination.
const TILE_ALIGNMENT: i64 = 32;

/// A side's bound: in bytes for an address, and in turns for an index.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limit {
    pub bound: u64,
    pub skips: bool,
}

/// What is common to all kinds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Request {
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
        let (extent, name) = (operand.extent(), operand.memory(cx.image));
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
        if cx.record.is_complete {
            let mut accesses = Vec::new();
            for (side, usage, is_indexed) in [(&self.from, Use::Read, indexed[0]), (&self.to, Use::Write, indexed[1])] {
                let is_fixed = !is_indexed && !side.is_steered && side.bytes() > 0;
                match is_fixed.then(|| side.check(cx.image)) {
                    Some(Ok(side)) => side.describe(usage, &mut |access| accesses.push(access)),
                    _ => accesses.push(Access {
                        usage,
                        region: cx.record.all_in(side.pointer.place),
                        format: side.format,
                    }),
                }
            }
            cx.record.may_touch_less();
            let (queue, updates) = (generated_queue(cx), self.signals(cx.site.core));
            cx.record.transfer(|| TransferFootprint { queue, accesses, updates, transposes, ..Default::default() });
        }
    }

    fn issue(
        &self,
        cx: &mut Lowering,
        transposes: bool,
        build: impl FnOnce(&Lowering) -> Result<Option<Move>>,
    ) -> Result<Kernel> {
        if cx.record.is_complete && cx.is_late() {
            self.record_steered(cx, [false; 2], transposes);
            return nothing();
        }
        let step = if self.admits(cx, 0)? && self.admits(cx, 1)? { build(cx)? } else { None };
        let (transfer, queue) = (self.transfer(cx.site.core, step.into_iter().collect()), generated_queue(cx));
        cx.work += transfer.work;
        cx.record.transfer(|| transfer.footprint(queue, false));
        flow(move |unit| unit.issue(queue, |_| Ok(transfer.clone())))
    }

    pub fn copy(&self, cx: &mut Lowering) -> Result<Kernel> {
        self.issue(cx, false, |cx| copy_move(cx.image, &self.from, &self.to, self.combine))
    }

    /// The sides' loops repeat the tile, and their runs are not used.
    pub fn transpose(mut self, cx: &mut Lowering, row_step: i32, rows: u8, columns: u8) -> Result<Kernel> {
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
        let tile = TransposeTile { rows: rows.into(), columns: columns.into(), element_bytes };
        self.issue(cx, true, |cx| transpose_move(cx.image, &self.from, &self.to, tile))
    }
}

pub(crate) fn generated_queue(cx: &Lowering) -> usize {
    cx.core_image.queues.generated[cx.site.engine as usize]
}
