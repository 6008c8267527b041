//! POOL's look-ups along the free axis.

use hadal_isa::Pattern;
use hadal_isa::layout::{Gather, IndirectCopy, PoolBufferLoad};
use hadal_numerics::{LANES, LaneMask, Row};

use super::operands::{holds, input, output, paired, same_type, tensor};
use crate::base::error::Result;
use crate::base::footprint::State;
use crate::base::region::Use;
use crate::datapath::group::buffers;
use crate::datapath::index_list::SHARED_BY;
use crate::datapath::unit::{Errand, Failure};
use crate::lower::kernel::{Kernel, kernel};
use crate::lower::lowering::Lowering;
use crate::state::lanes::GatherTable;

/// The size of each lane's buffer.
const ENTRIES: usize = 512;

pub(crate) fn buffer_load(cx: &mut Lowering, op: &PoolBufferLoad) -> Result<Kernel> {
    let src = input(cx, &op.src, op.dtype, op.lanes)?.bits();
    require!(src.elements() <= ENTRIES, "the buffer holds {ENTRIES} entries, not {}", src.elements());
    modelled!((op.index_mask as usize) < ENTRIES, "the index mask {:#x}, which reaches past the buffer", op.index_mask);
    cx.record.uses(Use::Write, State::GatherBuffer);
    let (table, work) =
        (GatherTable { format: src.format, first_index: op.first_index, index_mask: op.index_mask }, cx.work);
    kernel(move |unit| {
        unit.core.gather_table = Some(table);
        unit.each_group(src.lanes, Errand::of(work), move |group| {
            let ([loaded], [entries]) =
                (buffers(group.scratch, [src.elements()]), buffers(&mut group.state.gather_buffer, [ENTRIES]));
            group.port.read(&src, loaded);
            entries.iter_mut().zip(loaded).for_each(|(entry, loaded)| group.port.mask.merge(entry, loaded));
            Ok(())
        })
    })
}

/// Looks each index up in its own lane's buffer.
pub(crate) fn gather(cx: &mut Lowering, op: &Gather) -> Result<Kernel> {
    require!(op.index_type.is_integer(), "indices are integers, not {}", op.index_type);
    let src = input(cx, &op.indices, op.index_type, op.lanes)?.bits();
    let dst = tensor(cx, &op.dst, op.dtype, op.lanes, if op.skip_misses { Use::Update } else { Use::Write })?.bits();
    paired(&[&src], &dst)?;
    cx.record.uses(if op.release { Use::Update } else { Use::Read }, State::GatherBuffer);
    let (Gather { fill, skip_misses, release, .. }, work) = (*op, cx.work);
    kernel(move |unit| {
        let Some(GatherTable { format, first_index, index_mask }) = unit.core.gather_table else {
            return Err(cause!(IllegalInstruction, "no pool_buffer_load has filled the buffer"));
        };
        modelled!(format.bits() == dst.format.bits(), "a gather of {} from a table of {format}", dst.format);
        unit.core.gather_table.take_if(|_| release);
        unit.each_group(dst.lanes, Errand::of(work), move |group| {
            let [indices, values] = buffers(group.scratch, [dst.elements(); 2]);
            let [entries] = buffers(&mut group.state.gather_buffer, [ENTRIES]);
            group.port.read(&src, indices);
            let hits = |index: u32| index & !index_mask == first_index;
            for (Row(indices), value) in indices.iter().zip(&mut *values) {
                let entry = |lane: usize| entries[(indices[lane] & index_mask) as usize].0[lane];
                *value = Row::from_fn(|lane| if hits(indices[lane]) { entry(lane) } else { fill });
            }
            let written = indices.iter().map(|row| LaneMask::from_fn(|lane| !skip_misses || hits(row.0[lane])));
            group.port.write_where(&dst, values.iter().zip(written), &mut group.state.dither);
            Ok(())
        })
    })
}

/// For each entry of a list that 16 lanes share, each lane copies a run from its own table.
pub(crate) fn indirect_copy(cx: &mut Lowering, op: &IndirectCopy) -> Result<Kernel> {
    same_type(op.src_type, op.dst_type)?;
    let (run, count, size) = (usize::from(op.run), usize::from(op.count), usize::from(op.table_size));
    require!(usize::from(op.lanes) % SHARED_BY == 0, "{} lanes are not whole groups of {SHARED_BY}", op.lanes);
    require!(run > 0 && count % run == 0, "{count} elements are not whole runs of {run}");
    let dst = output(cx, &op.dst, op.dst_type, op.lanes)?.bits();
    holds(&dst, count, "the destination")?;
    let table = input(cx, &Pattern { address: op.data, steps: [1], counts: [op.table_size] }, op.src_type, op.lanes)?;
    let (list, table, work) = (cx.index_list(op.index, count / run, op.lanes)?, table.bits(), cx.work);
    kernel(move |unit| {
        unit.each_group(dst.lanes, Errand { failure: Failure::AtOnce, ..Errand::of(work) }, move |group| {
            let [entries, results] = buffers(group.scratch, [size, count]);
            group.port.read(&table, entries);
            for (position, results) in results.chunks_mut(run).enumerate() {
                for (lanes, index) in group.port.indices(list, position) {
                    let (first, last) = (group.port.group * LANES + lanes.start, index + run - 1);
                    ensure!(last < size, OutOfBounds, "lane {first} copies element {last} of a table of {size}");
                    for (result, entry) in results.iter_mut().zip(&entries[index..]) {
                        result.0[lanes.clone()].copy_from_slice(&entry.0[lanes.clone()]);
                    }
                }
            }
            group.port.write(&dst, results, &mut group.state.dither);
            Ok(())
        })
    })
}
