//! The lane mask, and the instructions that move bits between the lanes of a group.

use hadal_isa::layout::{LoadMask, Unary};
use hadal_numerics::{LANES, LaneMask, Row};

use super::operands::{Order, input, paired, same_type, tensor};
use crate::error::Result;
use crate::lanes::buffers;
use crate::lowering::{Kernel, Lowering, kernel};
use crate::observe::Use;
use crate::state::Unit;
use crate::tile::Tile;

/// The entry of an output lane that is not written.
const SKIP: u8 = 0xff;

pub(super) fn load_mask(op: &LoadMask) -> Result<Kernel> {
    let mask = op.mask;
    modelled!(mask.iter().all(|&lane| lane == SKIP || usize::from(lane) < LANES), "a mask entry from 32 to 254");
    kernel(move |unit| {
        unit.core.vector.mask = Some(mask);
        Ok(())
    })
}

/// The loaded mask, and the lanes that it lets an instruction write.
fn mask(unit: &Unit) -> Result<([u8; LANES], LaneMask)> {
    let mask = unit.core.vector.mask.ok_or_else(|| cause!(Gap, "the lane mask before any load_mask"))?;
    Ok((mask, LaneMask::from_fn(|lane| mask[lane] != SKIP)))
}

fn operands(cx: &mut Lowering, op: &Unary, masked: bool) -> Result<(Tile, Tile)> {
    same_type(op.src_type, op.dst_type)?;
    require!(usize::from(op.lanes) % LANES == 0, "{} lanes are not whole groups of 32", op.lanes);
    let src = input(cx, &op.src, op.src_type, op.lanes)?;
    let dst = tensor(cx, &op.dst, op.dst_type, op.lanes, if masked { Use::Update } else { Use::Write })?;
    modelled!(src.list.is_none() || !masked, "an indirect source under the lane mask");
    Ok((src.bits(), dst.bits()))
}

/// Output lane `i` takes the stream of input lane `mask[i]`.
pub(super) fn shuffle(cx: &mut Lowering, op: &Unary) -> Result<Kernel> {
    let (src, dst) = operands(cx, op, true)?;
    paired(&[&src], &dst)?;
    let work = cx.work;
    kernel(move |unit| {
        let (from, written) = mask(unit)?;
        unit.each_group(dst.lanes, work, &|group| {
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
pub(super) fn transpose(cx: &mut Lowering, op: &Unary) -> Result<Kernel> {
    let (src, dst) = operands(cx, op, op.masked)?;
    Order::Transposed.check(&src)?;
    require!(dst.elements() <= src.elements(), "the destination is longer than the source");
    let (masked, work) = (op.masked, cx.work);
    kernel(move |unit| {
        let written = if masked { mask(unit)?.1 } else { LaneMask::ALL };
        unit.each_group(dst.lanes, work, &|group| {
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
