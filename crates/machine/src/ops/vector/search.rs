//! The top-8 search: the eight largest values of each lane, where they are, and their removal.

use hadal_isa::layout::{MatchReplace8, MatchValueLoad, ReadIndices, Summary};
use hadal_isa::{Dtype, Pattern};
use hadal_numerics::Row;
use hadal_numerics::alu::{Largest, Matches, SLOTS};

use super::operands::{Order, STREAM, holds, input, output, paired, stream};
use crate::base::error::Result;
use crate::base::footprint::State;
use crate::base::region::Use;
use crate::datapath::group::buffers;
use crate::datapath::tile::Tile;
use crate::lower::kernel::{Kernel, grouped};
use crate::lower::lowering::Lowering;

const LONGEST: usize = 16_384;

fn haystack(cx: &mut Lowering, at: &Pattern<4>, dtype: Dtype, lanes: u8) -> Result<Tile> {
    let src = input(cx, at, dtype, lanes)?;
    let elements = src.elements();
    require!((SLOTS..=LONGEST).contains(&elements), "a search takes {SLOTS} to {LONGEST} elements, not {elements}");
    cx.work += SLOTS as u64 * src.work();
    Ok(src)
}

fn positions<const N: usize>(cx: &mut Lowering, at: &Pattern<N>, dtype: Dtype, lanes: u8) -> Result<Tile> {
    require!(matches!(dtype, Dtype::U16 | Dtype::U32), "positions are u16 or u32, not {dtype}");
    let dst = output(cx, at, dtype, lanes)?.bits();
    holds(&dst, SLOTS, "the destination")?;
    Ok(dst)
}

/// The order is ascending: the compiler gives the destination a negative step.
pub(crate) fn max8(cx: &mut Lowering, op: &Summary) -> Result<Kernel> {
    let src = haystack(cx, &op.src, op.src_type, op.lanes)?;
    let dst = output(cx, &op.dst, op.dst_type, op.lanes)?;
    holds(&dst, SLOTS, "the destination")?;
    grouped(op.lanes, move |group| {
        let ([buffer], mut largest) = (buffers(group.scratch, [STREAM]), Largest::default());
        stream(&group.port, &src, Order::Straight, buffer, |rows| largest.insert(group.port.simd, rows));
        group.port.write(&dst, &largest.values(), &mut group.state.dither);
    })
}

/// The first value read goes to the last slot.
pub(crate) fn match_value_load(cx: &mut Lowering, op: &MatchValueLoad) -> Result<Kernel> {
    let src = input(cx, &op.src, op.dtype, op.lanes)?;
    holds(&src, SLOTS, "the source")?;
    cx.record.uses(Use::Write, State::MatchValues);
    grouped(op.lanes, move |group| {
        let mut values = [Row::ZERO; SLOTS];
        group.port.read(&src, &mut values);
        for (slot, value) in group.state.matches.values.iter_mut().rev().zip(&values) {
            group.port.mask.merge(slot, value);
        }
    })
}

pub(crate) fn find_index8(cx: &mut Lowering, op: &Summary) -> Result<Kernel> {
    let src = haystack(cx, &op.src, op.src_type, op.lanes)?;
    let dst = positions(cx, &op.dst, op.dst_type, op.lanes)?;
    cx.record.uses(Use::Read, State::MatchValues);
    cx.record.uses(Use::Write, State::MatchPositions);
    grouped(op.lanes, move |group| {
        let ([rows], matches) = (buffers(group.scratch, [src.elements()]), &mut group.state.matches);
        group.port.read(&src, rows);
        matches.positions.fill(Row::splat(Matches::FREE));
        matches.claim(group.port.simd, rows, 0, 0);
        group.port.write(&dst, &matches.positions, &mut group.state.dither);
    })
}

pub(crate) fn match_replace8(cx: &mut Lowering, op: &MatchReplace8) -> Result<Kernel> {
    let src = haystack(cx, &op.src, op.src_type, op.lanes)?;
    let (dst, replacement) = (output(cx, &op.dst, op.dst_type, op.lanes)?, op.value.to_bits());
    paired(&[&src], &dst)?;
    cx.record.uses(Use::Read, State::MatchValues);
    cx.record.uses(Use::Write, State::MatchPositions);
    grouped(op.lanes, move |group| {
        let (simd, mut position) = (group.port.simd, 0);
        group.state.matches.positions.fill(Row::splat(Matches::FREE));
        group.map([&src], &dst, |state, [x], results| {
            results.copy_from_slice(x);
            state.matches.claim(simd, results, position, replacement);
            position += x.len() as u32;
        });
    })
}

pub(crate) fn read_indices(cx: &mut Lowering, op: &ReadIndices) -> Result<Kernel> {
    let dst = positions(cx, &op.dst, op.dtype, op.lanes)?;
    require!(op.count as usize == SLOTS, "the count is {}, and must be {SLOTS}", op.count);
    cx.record.uses(Use::Read, State::MatchPositions);
    grouped(op.lanes, move |group| {
        group.port.write(&dst, &group.state.matches.positions, &mut group.state.dither);
    })
}
