//! Transfers through a list of 64-bit addresses, one in each partition, and the range check that precedes them.

use std::sync::Arc;

use hadal_isa::layout::{DmaAddressList, RangeCheck};
use hadal_isa::{Combine, Dtype, Pattern, ScalarForm};
use hadal_numerics::{Format, LANES, Row};

use super::descriptor::{Operand, copy_move};
use crate::base::error::Result;
use crate::base::footprint::TransferFootprint;
use crate::base::region::{Axis, Use};
use crate::datapath::tile::Tile;
use crate::datapath::unit::{Errand, Unit};
use crate::image::placement::Pointer;
use crate::image::transfer::{Transfer, raise};
use crate::lower::kernel::{Kernel, flow, kernel};
use crate::lower::lowering::Lowering;

/// One 64-bit value in each lane.
fn column(cx: &mut Lowering, address: u32, lanes: u8) -> Result<Tile> {
    cx.needs_data = true;
    cx.source(&Pattern { address, steps: [1], counts: [1] }, Dtype::U64, lanes)
}

fn values(unit: &Unit, tile: &Tile) -> Vec<u64> {
    unit.shared.storage().look(tile.window, |quadrants| {
        let word =
            |lane: usize, word: usize| quadrants[usize::from(tile.quadrant) + lane / LANES][word].0[lane % LANES];
        (0..tile.lanes.into()).map(|lane| u64::from(word(lane, 1)) << 32 | u64::from(word(lane, 0))).collect()
    })
}

pub(crate) fn transfer(cx: &mut Lowering, op: &DmaAddressList) -> Result<Kernel> {
    let (stride, lanes) = (cx.generation.geometry().sbuf_stride as i32, op.list_counts[1]);
    let one_for_each_partition = op.list_counts[0] == 1 && (op.list_steps[1] == stride || lanes == 1);
    modelled!(
        one_for_each_partition && op.counts == op.list_counts,
        "a list that is not one address for each partition"
    );
    require!(lanes <= 128, "a list of addresses has {lanes} partitions");
    let list = column(cx, op.list, lanes as u8)?;

    let queue = cx.core_image.queues.address_lists;
    let queue = queue.ok_or_else(|| cause!(IllegalInstruction, "no queue serves address lists"))?;
    let declared = &cx.core().queues[queue];
    // The chip makes two transfers of it, and each raises the semaphore.
    let signal = declared.semaphores.first().map(|&it| (cx.site.core, raise(it, declared.num_queues.wrapping_mul(2))));

    cx.record.may_touch_anything();
    cx.record.transfer(|| TransferFootprint {
        queue,
        updates: signal.into_iter().collect(),
        ..TransferFootprint::default()
    });
    let (place, op) = (cx.variable(op.variable.into())?, *op);
    let run = move |pointer| Operand {
        pointer,
        run: op.run.into(),
        axes: [Axis::ONCE; 3],
        format: Format::U8,
        is_steered: false,
    };
    cx.work += u64::from(lanes) * (16 + u64::from(op.run) / 16);
    flow(move |unit| {
        unit.issue(queue, |unit| {
            let (image, core, mut moves) = (unit.shared.image, unit.site.core, Vec::new());
            for (lane, address) in (0..lanes).zip(values(unit, &list)) {
                let offset = u64::from(op.offset).wrapping_add_signed(i64::from(lane) * i64::from(op.steps[1]));
                let data = run(Pointer { place, offset });
                let listed = run(image.pointer(core, address)?);
                let (from, to) = if op.scatter { (data, listed) } else { (listed, data) };
                moves.extend(copy_move(image, &from, &to, Combine::OVERWRITE)?);
            }
            Ok(Arc::new(Transfer::new(core, moves, signal.into_iter().collect())))
        })
    })
}

/// On the chip a failed check skips the transfer and the run ends as out of bounds. Here it ends at once.
pub(crate) fn range_check(cx: &mut Lowering, op: &RangeCheck) -> Result<Kernel> {
    let types = [op.src_type, op.base_type, op.length_type];
    modelled!(types == [Dtype::U64; 3] && op.src.elements() == 1, "a range check of other than one u64 in each lane");
    cx.outline().label(cx.site.index, op.label)?;
    let addresses = column(cx, op.src.address, op.lanes)?;
    let mut scalar = |form| match form {
        ScalarForm::Inline(value) => Ok((value, None)),
        ScalarForm::Pointer(address) => Ok((0, Some(column(cx, address, op.lanes)?))),
        _ => Err(cause!(Gap, "a range check whose range comes from a register")),
    };
    let range = [scalar(op.base.form())?, scalar(op.length.form())?];
    let flags = cx.operand(&op.dst, cx.format(op.dst_type)?, op.lanes, Use::Write)?;
    kernel(move |unit| {
        let range = range.map(|(inline, tile)| (inline, tile.map(|tile| values(unit, &tile))));
        for (lane, address) in values(unit, &addresses).into_iter().enumerate() {
            let [base, length] =
                range.each_ref().map(|(inline, each)| each.as_ref().map_or(*inline, |each| each[lane]));
            let offset = address.wrapping_sub(base);
            if offset >= length {
                let image = unit.shared.image;
                let variable = image.variable_at(unit.site.core, base, length);
                let name = variable.map_or("HBM", |window| image.name_of(window));
                let offset = offset as i64;
                return Err(cause!(OutOfBounds, "lane {lane} addresses byte {offset} of {length} in `{name}`"));
            }
        }
        unit.each_group(flags.lanes, Errand::default(), move |group| {
            group.map([], &flags, |_, [], flags| flags.fill(Row::ZERO));
            Ok(())
        })
    })
}
