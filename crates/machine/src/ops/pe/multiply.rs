//! The instructions that stream an operand through the array and into PSUM.

use std::ops::Range;

use hadal_isa::layout::{Matmul, MatmulMx, MatmulSparse};
use hadal_isa::{Dtype, Pattern, PerformanceMode, Space};
use hadal_numerics::convert::{Target, store_bits};
use hadal_numerics::matmul::{Columns, Product, QUADRANTS, Share, Store};
use hadal_numerics::{Format, LANES, LaneMask, Row};

use super::operands::{Mode, Streamed, array_tile, find_offsets, full_width};
use crate::base::error::Result;
use crate::base::footprint::State;
use crate::base::options::Fill;
use crate::base::region::Use;
use crate::base::values::{Values, has_nan_at};
use crate::datapath::tile::Tile;
use crate::datapath::unit::Unit;
use crate::lower::kernel::{Kernel, kernel};
use crate::lower::lowering::Lowering;
use crate::state::on_chip::Quadrants;
use crate::state::pe::{ArrayTile, Loaded, PeState};

/// A multiplication of rows takes about this fraction of the time of another unit of work.
const MULTIPLICATIONS_PER_WORK: u64 = 4;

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
        if let Some(Marks { bytes, group, .. }) = &marks {
            let (start, end) = (bytes.start as u32, bytes.end as u32);
            cx.record.uses(Use::Write, State::Marks { quadrants: *group, start, end });
        }
        let Range { start, end } = dst.extent();
        let end = if dst.list.is_some() { cx.generation.geometry().psum_bytes } else { end as u32 };
        cx.record.uses(Use::Update, State::Marks { quadrants: place.columns.mask(), start: start as u32, end });
        let work = dst.work() * u64::from(place.rows.count);
        cx.work += work;
        let multiplication = Multiplication { source, dst, place, store, transposes, marks, work };
        kernel(move |unit| multiplication.run(unit))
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
        Ok(Some(Marks {
            bytes: first as usize..(first + length) as usize,
            written: self.onto,
            group: self.column_group,
        }))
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

/// What opening a group does to the written marks.
struct Marks {
    bytes: Range<usize>,
    written: bool,
    group: u8,
}

struct Multiplication {
    source: Streamed,
    dst: Tile,
    place: ArrayTile,
    store: Store,
    transposes: bool,
    marks: Option<Marks>,
    work: u64,
}

impl Multiplication {
    fn run(&self, unit: &mut Unit) -> Result<()> {
        let (shared, ArrayTile { rows, columns }) = (unit.shared, self.place);
        let weights_have_nan = self.check_array(&unit.core.pe)?.has_nan;
        let PeState { array, psum_states, offsets: [data, scales, results], .. } = &mut unit.core.pe;
        if let Some(Marks { bytes, written, group }) = &self.marks {
            let opened = psum_states.iter_mut().zip(0..).filter(|(_, quadrant)| group >> quadrant & 1 != 0);
            opened.for_each(|(psum_state, _)| psum_state.mark(bytes.clone(), *written));
        }
        let Quadrants { sbuf, psum } = unit.core.memory.split();
        let sbuf = sbuf.map(|rows| &*rows);
        let (moving, offsets) =
            (self.source.operand(sbuf, [data, scales], false), find_offsets(results, &self.dst, sbuf, false));
        let mut parts = psum.into_iter().zip(psum_states).enumerate().map(|(quadrant, (memory, psum_state))| {
            let group = quadrant.wrapping_sub(columns.first) % QUADRANTS;
            let lanes = usize::from(columns.count).saturating_sub(group * LANES).min(LANES);
            Columns { quadrant, lanes, memory, offsets: offsets[group], state: psum_state }
        });
        let mut parts: [_; QUADRANTS] = std::array::from_fn(move |_| parts.next().expect("PSUM has as many quadrants"));
        let parts = &mut parts[columns.quadrants()];

        let is_random = self.store == Store::Bf16 && shared.options.stochastic_rounding.is_some();
        let store = if is_random { Store::StochasticBf16 } else { self.store };
        let product = Product { simd: shared.simd, array, first_rows: rows.first, moving: &moving, store };
        if self.transposes {
            let would_add = |part: &Columns| part.offsets.iter().any(|&offset| part.state.marked_lanes(offset) > 0);
            modelled!(!parts.iter().any(would_add), "a transpose that adds to earlier results");
            let Err(element) = product.select(parts) else { return Ok(()) };
            modelled!(
                self.source.has_nan(shared.simd, sbuf),
                "a transpose whose element {element} selects several rows"
            );
            // It has garbage in place of an identity matrix, so its results are garbage too.
            for Columns { memory, offsets, lanes, .. } in parts {
                let target = Target { memory, offsets, lanes: LaneMask::of(0..*lanes) };
                store_bits(shared.simd, self.store.bytes(), &vec![Row::splat(Fill::NAN.0); offsets.len()], target);
            }
            return Ok(());
        }
        let work = self.work / MULTIPLICATIONS_PER_WORK;
        let threads = shared.workers.width(work).min(parts.len());
        if threads == 1 {
            product.run(parts);
        } else {
            let (shares, count) = Share::divide(&product, &mut *parts, threads);
            let mut owners: [_; QUADRANTS] = std::array::from_fn(|own| own);
            shared.workers.each(work, &mut owners[..count], &|own| product.run_shared(&shares[..count], *own));
        }
        if shared.options.watch_values {
            let mut parts = Vec::from_iter(parts.iter().map(|part| (&*part.memory, part.offsets, part.lanes, false)));
            shared.workers.each(work, &mut parts, &|(memory, offsets, lanes, found)| {
                *found =
                    has_nan_at(shared.simd, self.dst.format, memory, offsets.iter().copied(), LaneMask::of(0..*lanes));
            });
            let found = parts.iter().any(|(.., found)| *found);
            self.note_nans(unit, found, weights_have_nan);
        }
        Ok(())
    }

    fn note_nans(&self, unit: &mut Unit, in_results: bool, in_weights: bool) {
        let bank = unit.shared.image.generation.geometry().psum_bank as usize;
        let banks =
            |bytes: Range<usize>| (bytes.start / bank..bytes.end.div_ceil(bank)).fold(0, |all, it| all | 1 << it);
        let earlier = &mut unit.core.pe.banks_with_nans;
        if let Some(Marks { bytes, written, .. }) = &self.marks {
            // What another engine has left in PSUM is gone by now, and may have had a NaN.
            *earlier =
                if *written && in_results { *earlier | banks(bytes.clone()) } else { *earlier & !banks(bytes.clone()) };
        }
        if in_results {
            let own: u8 = banks(self.dst.extent().start as usize..self.dst.extent().end as usize);
            let in_psum = std::mem::replace(earlier, *earlier | own) & own != 0;
            let in_operands = in_psum || in_weights || self.source.has_nan(unit.shared.simd, unit.core.memory.sbuf());
            unit.note(Values::of_nans(in_operands, true));
        }
    }

    /// Checks that the array holds what this product needs.
    fn check_array(&self, state: &PeState) -> Result<Loaded> {
        let (ArrayTile { rows, columns }, moving) = (self.place, self.source.format);
        let held = state.loaded[rows.first][columns.first];
        let is_whole =
            state.loaded[rows.quadrants()].iter().flat_map(|it| &it[columns.quadrants()]).all(|it| *it == held);
        let Some(loaded @ Loaded { place, format, packing, transposes, .. }) = held.filter(|_| is_whole) else {
            return Err(cause!(IllegalInstruction, "no one load has filled this tile of the array"));
        };
        let ([k, m], [loaded_k, loaded_m]) = ([rows.count, columns.count], [place.rows.count, place.columns.count]);
        require!(place == self.place, "the tile is {k} by {m}, but the weights there are {loaded_k} by {loaded_m}");
        let same_mode = (packing, transposes) == (self.source.packing(), self.transposes);
        require!(same_mode, "the weights were loaded for another mode than this product's");
        let class = |it: Format| if transposes { (it.bytes(), false) } else { (it.bytes() / 4, it.is_integer()) };
        require!(class(format) == class(moving), "weights of {format} cannot meet an operand of {moving}");
        let is_converted = state.has_conversion_table && [format, moving].contains(&Format::E2m1);
        modelled!(!is_converted, "a 4-bit product after conv_lut_load: what the table does is not public");
        if let Some(offered) = self.source.on_offer() {
            let tags = state.tags.filter(|tags| tags.place == place);
            let needed =
                tags.ok_or_else(|| cause!(IllegalInstruction, "no tags have been loaded for this tile"))?.choices;
            require!(needed <= offered, "a tag chooses among {needed} values, but a partition offers {offered}");
        }
        Ok(loaded)
    }
}
