//! The instructions that stream an operand through the array and into PSUM.

use std::ops::Range;

use hadal_isa::layout::{Matmul, MatmulMx, MatmulSparse};
use hadal_isa::{Dtype, Pattern, PerformanceMode, Space};
use hadal_numerics::matmul::{BANK_BYTES, Store};
use hadal_numerics::{Format, LANES};

use super::operands::{Mode, Streamed, array_tile, full_width};
use super::product::{Marks, Multiplication};
use crate::base::error::Result;
use crate::base::footprint::State;
use crate::base::region::Use;
use crate::datapath::tile::Tile;
use crate::lower::kernel::{Kernel, kernel};
use crate::lower::lowering::Lowering;
use crate::state::pe::ArrayTile;

/// The fields that every product has.
struct Request<'a> {
    dst: &'a Pattern<3>,
    dst_type: Dtype,
    first: bool,
    onto: bool,
    zero_region: u8,
    column_group: u8,
}

macro_rules! request {
    ($op:ident) => {
        Request {
            dst: &$op.dst,
            dst_type: $op.dst_type,
            first: $op.first,
            onto: $op.onto,
            zero_region: $op.zero_region,
            column_group: $op.column_group,
        }
    };
}

pub(crate) fn dense(cx: &mut Lowering, op: &Matmul) -> Result<Kernel> {
    modelled!(op.flags == 0, "the flags {:#x} of matmul: their bits are not public", op.flags);
    let place = if op.performance == PerformanceMode::NONE { array_tile } else { full_width };
    let place = place(cx, [op.rows, op.columns], [op.row_group, op.column_group])?;
    let Matmul { dtype, fp32_mode: fp32, transpose: transposes, performance, zero_points, .. } = *op;
    let source = Streamed::dense(cx, &op.src, &Mode { dtype, fp32, transposes, performance, zero_points }, place)?;
    require!(!transposes || source.tile.list.is_none(), "the moving side of a transpose cannot be indirect");
    request!(op).lower(cx, source, place, transposes)
}

pub(crate) fn microscaled(cx: &mut Lowering, op: &MatmulMx) -> Result<Kernel> {
    let place = full_width(cx, [op.rows, op.columns], [op.row_group, op.column_group])?;
    let source = Streamed::microscaled(cx, &op.src, op.dtype, place)?;
    request!(op).lower(cx, source, place, false)
}

pub(crate) fn sparse(cx: &mut Lowering, op: &MatmulSparse) -> Result<Kernel> {
    let place = full_width(cx, [op.rows, op.columns], [op.row_group, op.column_group])?;
    modelled!(op.rows == 128, "a sparse product of fewer than 128 rows");
    require!(op.performance != PerformanceMode::DOUBLE_ROW, "double row cannot be sparse");
    modelled!(op.performance == PerformanceMode::NONE, "a sparse product in the mode {}", op.performance);
    let source = Streamed::choices(cx, &op.src, &Mode::plain(op.dtype, op.fp32_mode), place)?;
    request!(op).lower(cx, source, place, false)
}

impl Request<'_> {
    fn lower(&self, cx: &mut Lowering, source: Streamed, place: ArrayTile, transposes: bool) -> Result<Kernel> {
        let (format, store) = self.results(cx, source.format, transposes)?;
        let usage = if self.first || transposes { Use::Write } else { Use::Update };
        let pattern = if transposes && source.format.bytes() == 1 { in_results(self.dst)? } else { *self.dst };
        let dst = cx.operand(&pattern, format, place.columns.count, usage)?;
        require!(dst.space == Space::Psum, "PE writes only PSUM");
        let [at, first] = [dst.quadrant.into(), place.columns.first].map(|quadrant| quadrant * LANES);
        require!(at == first, "the destination starts in partition {at}, but its column group in column {first}");
        let (read, written) = (source.tile.elements(), dst.elements());
        require!(read == written, "the source gives {read} results, but the destination has {written} elements");
        let marks = self.marks(cx, &dst)?;
        cx.record.uses(Use::Read, place.weights());
        if source.on_offer().is_some() {
            cx.record.uses(Use::Read, State::Tags);
        }
        if source.format == Format::E2m1 {
            cx.record.uses(Use::Read, State::ConversionTable);
        }
        let mut banks = dst.window.in_units_of(BANK_BYTES);
        if let Some(Marks { window, .. }) = marks {
            cx.record
                .uses(Use::Write, State::Marks { quadrants: window.quadrants, start: window.start, end: window.end });
            (banks.start, banks.end) = (banks.start.min(window.start), banks.end.max(window.end));
        }
        let Range { start, end } = dst.extent();
        let end = if dst.list.is_some() { cx.generation.geometry().psum_bytes } else { end as u32 };
        cx.record.uses(Use::Update, State::Marks { quadrants: place.columns.mask(), start: start as u32, end });
        let work = dst.work() * u64::from(place.rows.count);
        cx.work += work;
        let multiplication =
            Multiplication { source, dst: Tile { window: banks, ..dst }, place, store, transposes, marks, work };
        kernel(move |unit| multiplication.issue(unit))
    }

    fn results(&self, cx: &Lowering, moving: Format, transposes: bool) -> Result<(Format, Store)> {
        let is_default = matches!(self.dst_type, Dtype::NONE | Dtype::FP32);
        if transposes {
            modelled!(is_default || cx.format(self.dst_type)? == moving, "a transpose into {}", self.dst_type);
            return Ok(match moving.bytes() {
                1 => (Format::U16, Store::Bits16),
                2 => (moving, Store::Bits16),
                _ => (moving, Store::Bits32),
            });
        }
        match self.dst_type {
            Dtype::NONE if moving.is_integer() => Ok((Format::I32, Store::I32)),
            _ if is_default && !moving.is_integer() => Ok((Format::F32, Store::F32)),
            Dtype::BF16 if cx.capabilities().bf16_psum => Ok((Format::Bf16, Store::Bf16)),
            other => Err(cause!(IllegalInstruction, "{}'s PE cannot give {other} from {moving}", cx.generation)),
        }
    }

    fn marks(&self, cx: &Lowering, dst: &Tile) -> Result<Option<Marks>> {
        let (chip, generation, Range { start, end }) = (cx.capabilities(), cx.generation, dst.extent());
        let bank = i64::from(generation.geometry().psum_bank);
        require!(
            chip.matmul_banks > 1 || dst.list.is_none() && start / bank == (end - 1) / bank,
            "on {generation}, results stay within one bank"
        );
        let fits = u32::from(self.zero_region) <= chip.matmul_banks.ilog2();
        require!(fits, "{generation} has no zero region {}", self.zero_region);
        require!(!self.onto || chip.accumulate_onto_psum, "{generation} cannot open a group that adds to PSUM");
        require!(!(self.first && self.onto), "a group cannot open by both storing and adding");
        if !self.first && !self.onto {
            return Ok(None);
        }
        let length = bank << self.zero_region;
        let first = start / length * length;
        modelled!(dst.list.is_some() || end <= first + length, "a destination that leaves its zero region");
        let window = dst.window.with(self.column_group, first as usize..(first + length) as usize);
        Ok(Some(Marks { window, written: self.onto }))
    }
}

/// The destination of a transpose of single bytes, with its steps counted in results. Each result takes two bytes, so
/// AWS documents steps of 2. Steps that are all 1 can only count whole results.
fn in_results(dst: &Pattern<3>) -> Result<Pattern<3>> {
    let used = || (0..3).filter(|&axis| dst.counts[axis] > 1).map(|axis| dst.steps[axis]);
    if dst.is_indirect() || used().all(|step| step == 1) {
        return Ok(*dst);
    }
    modelled!(used().all(|step| step % 2 == 0), "a transpose of 1-byte elements into a destination with odd steps");
    Ok(Pattern { steps: dst.steps.map(|step| step / 2), ..*dst })
}
