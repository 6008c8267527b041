//! POOL's instructions that find positions. Each of its eight processors works alone, on its own 16 lanes.

use hadal_isa::Dtype;
use hadal_isa::layout::{NonzeroWithCount, SequenceBounds, TopK};
use hadal_numerics::{Format, LaneMask, Row, canonical};

use super::operands::{holds, input, output};
use crate::base::error::Result;
use crate::datapath::group::{Group, buffers};
use crate::datapath::index_list::SHARED_BY;
use crate::lower::kernel::{Kernel, grouped};
use crate::lower::lowering::Lowering;

/// The first lane of each processor in a group.
const FIRST_LANES: [usize; 2] = [0, SHARED_BY];

fn is_word(dtype: Dtype) -> bool {
    matches!(dtype, Dtype::I32 | Dtype::FP32)
}

/// Writes the positions of the elements that are not zero, then padding, then the number of those elements.
pub(crate) fn nonzero_with_count(cx: &mut Lowering, op: &NonzeroWithCount) -> Result<Kernel> {
    require!(is_word(op.src_type), "the source is i32 or fp32, not {}", op.src_type);
    require!(op.dst_type == Dtype::I32, "the results are i32, not {}", op.dst_type);
    let src = input(cx, &op.src, op.src_type, op.lanes)?;
    let dst = output(cx, &op.dst, op.dst_type, op.lanes)?.bits();
    holds(&dst, src.elements() + 1, "the destination")?;
    modelled!(src.list.is_none() && dst.list.is_none(), "an indirect operand in nonzero_with_count");
    let base = cx.per_lane(op.base.form(), Format::I32, op.lanes)?.bits();
    let padding = cx.per_lane(op.padding.form(), Format::I32, op.lanes)?.bits();
    let used = LaneMask::from_fn(|lane| FIRST_LANES.contains(&lane));
    cx.record.keep_lanes(used);
    grouped(op.lanes, move |group| {
        group.port.mask.0 &= used.0;
        let (base, padding) = (base.row(group), padding.row(group));
        let [values, results] = buffers(group.scratch, [src.elements(), dst.elements()]);
        group.port.read(&src, values);
        results.fill(padding);
        for lane in FIRST_LANES {
            let mut count = 0;
            for (_, position) in values.iter().zip(0..).filter(|(row, _)| row.floats()[lane] != 0.0) {
                results[count].0[lane] = base.0[lane].wrapping_add(position);
                count += 1;
            }
            results[values.len()].0[lane] = count as u32;
        }
        group.port.write(&dst, results, &mut group.state.dither);
    })
}

/// For each id, writes where its run of equal ids starts, and in the second half the position just past its end.
pub(crate) fn sequence_bounds(cx: &mut Lowering, op: &SequenceBounds) -> Result<Kernel> {
    require!(op.lanes == 1, "sequence bounds take one partition, not {}", op.lanes);
    require!(is_word(op.src_type) && is_word(op.dst_type), "the ids and the bounds are i32 or fp32");
    // Integers are compared as bits, since fp32 would make neighbouring large ones equal.
    let src = input(cx, &op.src, op.src_type, op.lanes)?.bits();
    let dst = output(cx, &op.dst, op.dst_type, op.lanes)?;
    holds(&dst, 2 * src.elements(), "the destination")?;
    grouped(op.lanes, move |Group { port, state, scratch, .. }| {
        let count = src.elements();
        let [ids, results] = buffers(scratch, [count, 2 * count]);
        port.read(&src, ids);
        let id = |row: &Row| if src.format == Format::F32 { canonical(row.floats()[0] + 0.0) } else { row.0[0] };
        let mut start = 0;
        for run in ids.chunk_by(|one, next| id(one) == id(next)) {
            let end = start + run.len();
            let bounds = if id(&run[0]) == 0 { [count as f32, -1.0] } else { [start as f32, end as f32] };
            for (half, bound) in results.chunks_mut(count).zip(bounds) {
                half[start..end].fill(Row::splat(bound.to_bits()));
            }
            start = end;
        }
        port.write(&dst, results, &mut state.dither);
    })
}

/// Finds the `k` largest of the `n` values that each 16 lanes hold, and gives each of those lanes all of them.
pub(crate) fn top_k(cx: &mut Lowering, op: &TopK) -> Result<Kernel> {
    let (n, k) = (op.n as usize, op.k as usize);
    require!(op.dtype == Dtype::BF16, "the values are bf16, not {}", op.dtype);
    require!(usize::from(op.lanes) % SHARED_BY == 0, "{} lanes are not whole groups of {SHARED_BY}", op.lanes);
    require!((8..1 << 16).contains(&n), "top_k takes 8 to 65535 values, not {n}");
    require!((1..1 << 15).contains(&k) && k <= n, "top_k cannot give {k} of {n} values");
    let src = input(cx, &op.src, op.dtype, op.lanes)?.bits();
    let values = output(cx, &op.values, op.dtype, op.lanes)?.bits();
    let indices = output(cx, &op.indices, Dtype::U32, op.lanes)?.bits();
    require!(src.elements() * SHARED_BY >= n, "16 lanes of {} elements do not hold {n}", src.elements());
    holds(&values, k, "the destination of the values")?;
    holds(&indices, k, "the destination of the indices")?;
    cx.work += (n * src.groups()) as u64;
    grouped(op.lanes, move |Group { port, state, scratch, .. }| {
        let [codes, largest, positions] = buffers(scratch, [n.div_ceil(SHARED_BY), k, k]);
        port.read(&src, codes);
        for first in FIRST_LANES {
            let code = |index: u32| codes[index as usize / SHARED_BY].0[first + index as usize % SHARED_BY];
            // As in `max8`, a NaN is the largest. The sort is stable, so of equal values the earlier ranks higher.
            let key = |index: u32| f32::from_bits(canonical(f32::from_bits(code(index) << 16) + 0.0));
            let mut ranking = Vec::from_iter(0..n as u32);
            ranking.sort_by(|&one, &other| key(other).total_cmp(&key(one)));
            let lanes = first..first + SHARED_BY;
            for ((value, position), &index) in largest.iter_mut().zip(&mut *positions).zip(ranking[..k].iter().rev()) {
                value.0[lanes.clone()].fill(code(index));
                position.0[lanes.clone()].fill(index);
            }
        }
        port.write(&values, largest, &mut state.dither);
        port.write(&indices, positions, &mut state.dither);
    })
}
