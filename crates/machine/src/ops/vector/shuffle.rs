//! The lane mask, and the instructions that move bits between the lanes of a group.

use hadal_isa::layout::{LoadMask, Unary};
use hadal_numerics::{LANES, LaneMask, Row};

use super::operands::{Order, input, paired, same_type, tensor};
use crate::base::error::Result;
use crate::base::footprint::State;
use crate::base::region::{Access, Region, Use};
use crate::datapath::group::buffers;
use crate::datapath::tile::Tile;
use crate::datapath::unit::{Errand, Unit};
use crate::lower::kernel::{Kernel, kernel};
use crate::lower::lowering::Lowering;

/// The entries of an output lane that is not written. The compiler has used the second since its release 2.24.
const SKIP: [u8; 2] = [0xff, LANES as u8];

pub(crate) fn load_mask(cx: &mut Lowering, op: &LoadMask) -> Result<Kernel> {
    let mask = op.mask;
    modelled!(mask.iter().all(|lane| SKIP.contains(lane) || usize::from(*lane) < LANES), "a mask entry from 33 to 254");
    cx.record.uses(Use::Write, State::LaneMask);
    kernel(move |unit| {
        unit.core.lane_mask = Some(mask);
        Ok(())
    })
}

/// The loaded mask, and the lanes that it lets an instruction write.
fn mask(unit: &Unit) -> Result<([u8; LANES], LaneMask)> {
    let mask = unit.core.lane_mask.ok_or_else(|| cause!(Gap, "the lane mask before any load_mask"))?;
    Ok((mask, LaneMask::from_fn(|lane| !SKIP.contains(&mask[lane]))))
}

/// Real programs pad these operands with memory that is someone else's, so only what is used counts as accessed.
fn keep_lanes(access: &mut Access, lanes: LaneMask) {
    access.region.keep_lanes(lanes);
    access.usage = if access.usage == Use::Read { Use::Read } else { Use::Write };
}

/// Only the elements that become written lanes are used, and only the lanes that become one of the `results`.
fn narrow_transpose(accesses: &mut Vec<Access>, written: LaneMask, results: usize) {
    let [source, mut destination] = accesses[..] else { return };
    keep_lanes(&mut destination, written);
    accesses.clear();
    let Region { memory, partitions, run, .. } = source.region;
    for (position, start) in source.region.runs().enumerate().take(results.next_multiple_of(LANES)) {
        let mut element = Access { region: Region::contiguous(memory, partitions, start, run), ..source };
        keep_lanes(&mut element, LaneMask::of(0..(results - position / LANES * LANES).min(LANES)));
        match accesses.last_mut().map(|last| &mut last.region) {
            _ if written.0 >> (position % LANES) & 1 == 0 => {}
            Some(last) if (last.partitions, last.start + last.run) == (element.region.partitions, start) => {
                last.run += run
            }
            _ => accesses.push(element),
        }
    }
    accesses.push(destination);
}

fn operands(cx: &mut Lowering, op: &Unary, masked: bool) -> Result<(Tile, Tile)> {
    same_type(op.src_type, op.dst_type)?;
    require!(usize::from(op.lanes) % LANES == 0, "{} lanes are not whole groups of 32", op.lanes);
    let src = input(cx, &op.src, op.src_type, op.lanes)?;
    let dst = tensor(cx, &op.dst, op.dst_type, op.lanes, if masked { Use::Update } else { Use::Write })?;
    modelled!(src.list.is_none() || !masked, "an indirect source under the lane mask");
    if masked {
        cx.record.uses(Use::Read, State::LaneMask);
    }
    if masked || dst.elements() < src.elements() {
        cx.record.may_touch_less();
    }
    Ok((src.bits(), dst.bits()))
}

/// Output lane `i` takes the stream of input lane `mask[i]`.
pub(crate) fn shuffle(cx: &mut Lowering, op: &Unary) -> Result<Kernel> {
    let (src, dst) = operands(cx, op, true)?;
    paired(&[&src], &dst)?;
    let work = cx.work;
    kernel(move |unit| {
        let (from, written) = mask(unit)?;
        unit.narrow_accesses(|accesses| {
            let taken = LaneMask::from_fn(|lane| from.contains(&(lane as u8)));
            for access in accesses.iter_mut().filter(|_| dst.list.is_none()) {
                keep_lanes(access, if access.usage == Use::Read { taken } else { written });
            }
        });
        unit.each_group(dst.lanes, Errand::of(work), move |group| {
            group.port.mask = written;
            group.map([&src], &dst, |_, [rows], results| {
                for (row, result) in rows.iter().zip(results) {
                    *result = Row::from_fn(|lane| row.0[usize::from(from[lane]) % LANES]);
                }
            });
            Ok(())
        })
    })
}

/// In each block of 32 elements, element `j` of lane `i` becomes element `i` of lane `j`.
pub(crate) fn transpose(cx: &mut Lowering, op: &Unary) -> Result<Kernel> {
    let (src, dst) = operands(cx, op, op.masked)?;
    Order::Transposed.check(&src)?;
    require!(dst.elements() <= src.elements(), "the destination is longer than the source");
    let (masked, work) = (op.masked, cx.work);
    kernel(move |unit| {
        let written = if masked { mask(unit)?.1 } else { LaneMask::ALL };
        if src.list.is_none() && dst.list.is_none() && (masked || dst.elements() < src.elements()) {
            unit.narrow_accesses(|accesses| narrow_transpose(accesses, written, dst.elements()));
        }
        unit.each_group(dst.lanes, Errand::of(work), move |group| {
            let ([block, results], mut walk) = (buffers(group.scratch, [LANES, dst.elements()]), src.walk());
            for results in results.chunks_mut(LANES) {
                hadal_numerics::transpose::transpose(group.port.simd, group.port.view(&src, &mut walk, block), results);
            }
            group.port.mask = written;
            group.port.write(&dst, results, &mut group.state.dither);
            Ok(())
        })
    })
}
