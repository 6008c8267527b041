//! The instructions that fill the array. The first element that one reads lands in the tile's last column.

use hadal_isa::layout::{ConvLutLoad, LdTags, Ldweights, LdweightsMx};
use hadal_isa::{Dtype, PerformanceMode};
use hadal_numerics::matmul::{Elements, QUADRANTS, Reading, Strip};
use hadal_numerics::{Format, LANES, Row, Simd, convert};

use super::operands::{Mode, Streamed, array_tile, find_elements, full_width, streamed};
use crate::base::error::Result;
use crate::base::footprint::State;
use crate::base::region::Use;
use crate::base::values::Values;
use crate::datapath::tile::Tile;
use crate::datapath::unit::{Errand, Unit};
use crate::lower::kernel::{Kernel, kernel};
use crate::lower::lowering::Lowering;
use crate::state::layout::weights_token;
use crate::state::pe::{ArrayTile, Loaded};
use crate::state::scratch::OFFSETS;

const TAG_BITS: usize = 4;

const TAGS_IN_A_WORD: usize = 4;

const TABLE_ENTRIES: usize = 16;

pub(crate) fn weights(cx: &mut Lowering, op: &Ldweights) -> Result<Kernel> {
    modelled!(op.flags == 0, "the flags {:#x} of ldweights: their bits are not public", op.flags);
    let is_tiled = op.performance == PerformanceMode::NONE && !op.tagged;
    let place = if is_tiled { array_tile } else { full_width };
    let place = place(cx, [op.rows, op.columns], [op.row_group, op.column_group])?;
    let Ldweights { dtype, fp32_mode: fp32, transpose: transposes, performance, zero_points, tagged, .. } = *op;
    let mode = Mode { dtype, fp32, transposes, performance, zero_points };
    let mut source = if tagged { Streamed::tagged } else { Streamed::dense }(cx, &op.src, &mode, place)?;
    modelled!(source.reading != Reading::LowAndHigh, "a load of both parts of an fp32 weight");
    if transposes {
        source.reading = Reading::Bits;
    }
    fill(cx, source, place, tagged)
}

pub(crate) fn microscaled(cx: &mut Lowering, op: &LdweightsMx) -> Result<Kernel> {
    let place = full_width(cx, [op.rows, op.columns], [op.row_group, op.column_group])?;
    let source = Streamed::microscaled(cx, &op.src, op.dtype, place)?;
    fill(cx, source, place, false)
}

fn fill(cx: &mut Lowering, source: Streamed, place: ArrayTile, tagged: bool) -> Result<Kernel> {
    let (elements, ArrayTile { rows, columns }) = (source.tile.elements(), place);
    require!(
        elements == usize::from(columns.count),
        "the source fills {elements} columns, but the tile has {}",
        columns.count
    );
    let transposes = source.reading == Reading::Bits;
    cx.record.uses(Use::Write, place.weights());
    if tagged {
        cx.record.uses(Use::Write, State::Tags);
    }
    let loaded = Loaded { place, format: source.format, packing: source.packing(), transposes };
    kernel(move |unit| {
        if tagged {
            let tags = read_tags(unit, &source.tile, &[16]);
            unit.core.pe.set_tags(place, tags, 0);
        }
        let (weights, work) = (unit.core.pe.load(loaded), 3 * source.tile.work());
        let product_work = unit.core.pe.product_work;
        let claims = &[weights_token(unit.site.core, weights.token)];
        unit.compute(Errand { claims, is_prelude: true, ..Errand::of(work) }, move |engines, workers, lease| {
            let (simd, mut packed) = (engines.simd, weights.write());
            packed.has_nan = engines.watch_values && source.has_nan(simd, lease.reader());
            OFFSETS.with_borrow_mut(|[data, scales, _]| {
                let operand = source.operand(lease.reader(), [data, scales], true);
                // Threads that will share the product share the load too, so each has its columns in its own cache.
                let work = if workers.width(product_work) > 1 { work.max(product_work) } else { work };
                let load = |strip: &mut Strip| strip.load(simd, &operand, rows.first, columns.first);
                workers.each(work, &mut packed.array_mut(&engines.spares).strips()[columns.quadrants()], &load);
            });
            Ok(Values::default())
        })
    })
}

pub(crate) fn tags(cx: &mut Lowering, op: &LdTags) -> Result<Kernel> {
    let place = full_width(cx, [op.rows, op.columns], [op.row_group, op.column_group])?;
    require!(matches!(op.dtype, Dtype::U16 | Dtype::I16), "tags come in 16-bit integers, not {}", op.dtype);
    let (forced, due) = (op.forced_bits, place.rows.first * LANES / 8);
    require!(usize::from(forced) == due, "the forced bits of this row group are {due}, not {forced}");
    let words = streamed(cx, &op.src, Format::U16, place)?;
    let columns = words.elements() * TAGS_IN_A_WORD;
    require!(
        columns == usize::from(op.columns),
        "the source has tags for {columns} columns, but the tile has {}",
        op.columns
    );
    cx.record.uses(Use::Write, State::Tags);
    kernel(move |unit: &mut Unit| {
        let tags = read_tags(unit, &words, &[12, 8, 4, 0]);
        unit.core.pe.set_tags(place, tags, forced.into());
        Ok(())
    })
}

/// The tags of each quadrant, by column: those at these bits of each word. The sequencer reads them, since they decide
/// which products are legal.
fn read_tags(unit: &mut Unit, tile: &Tile, shifts: &[u32]) -> [Vec<Row>; QUADRANTS] {
    let read = |simd: Simd, from: Elements| {
        let mut words = vec![Row::ZERO; if from.memory.is_empty() { 0 } else { from.offsets.len() }];
        convert::load_bits(simd, tile.format.bytes(), from.memory, from.offsets, &mut words);
        let tag = |word: &Row, shift: u32| Row(word.0.map(|bits| bits >> shift & ((1 << TAG_BITS) - 1)));
        words.iter().flat_map(|word| shifts.iter().map(|&shift| tag(word, shift))).collect()
    };
    unit.at_once(|engines, lease| {
        find_elements(&mut Vec::new(), tile, lease.reader(), true).map(|it| read(engines.simd, it))
    })
}

/// Only 4-bit products could show the table, and they are refused once there is one.
pub(crate) fn conversion_table(cx: &mut Lowering, op: &ConvLutLoad) -> Result<Kernel> {
    let fixed = ([op.rows, op.columns], [op.row_group, op.column_group], op.constants, op.block_size);
    require!(fixed == ([128; 2], [0xf; 2], [0; 2], 0), "a conversion table covers the whole array, without constants");
    require!(op.dtype == Dtype::U16, "a conversion table is stored as u16, not {}", op.dtype);
    require!(matches!(op.table_type, Dtype::NONE | Dtype::FP32), "a conversion table cannot be {}", op.table_type);
    let table = streamed(cx, &op.src, Format::U16, array_tile(cx, fixed.0, fixed.1)?)?;
    require!(table.elements() == TABLE_ENTRIES, "a conversion table has 16 entries, not {}", table.elements());
    cx.record.uses(Use::Write, State::ConversionTable);
    kernel(|unit| {
        unit.core.pe.has_conversion_table = true;
        Ok(())
    })
}
