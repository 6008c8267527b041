//! Gathers and scatters. The issuing engine reads the indices, and makes a descriptor of each.

use std::collections::HashSet;

use hadal_isa::{Addressing, Combine, Engine, Indexing, Location, Space};
use hadal_numerics::{Format, LANES};

use super::descriptor::{Operand, copy_move};
use super::request::{Limit, Request, generated_queue};
use crate::base::error::Result;
use crate::base::region::{Access, Axis, Memory, Region, Use};
use crate::datapath::unit::Unit;
use crate::image::loaded::Image;
use crate::image::placement::Place;
use crate::lower::kernel::{Kernel, flow};
use crate::lower::lowering::Lowering;
use crate::state::layout::{Window, quadrants};

const MOST_RUNS: u64 = 4096;

/// The most descriptors that Hadal makes of one gather-transpose.
const MOST_ROWS: u64 = 1 << 16;

const INDICES_PER_TILE: u64 = 16;

/// The lists of indices, as the instruction gives them.
pub(crate) struct Indices {
    /// Those of the source's and of the destination's.
    pub addresses: [u32; 2],
    pub partitions: u8,
    /// A bad index is an error, and is not skipped.
    pub are_checked: bool,
}

pub(crate) struct Runs {
    pub indexing: Indexing,
    pub dimensions: [u8; 2],
    pub may_repeat: bool,
}

/// A list of u32 indices in SBUF, which runs down the partitions and then along them.
#[derive(Clone, Copy)]
struct List {
    window: Window,
    partitions: usize,
    limit: Option<u64>,
    skips: bool,
}

impl List {
    fn new(cx: &mut Lowering, indices: &Indices, side: usize, count: u64, limit: Option<Limit>) -> Result<Self> {
        require!(cx.site.engine == Engine::Pool, "only POOL can gather or scatter");
        cx.needs_data = true;
        let partitions = u64::from(indices.partitions);
        require!((1..=128).contains(&partitions), "indices cannot lie in {partitions} partitions");
        let Location { space, partition, offset } = cx.locate(Addressing::of(indices.addresses[side]), Use::Read)?;
        require!(space == Space::Sbuf && partition == 0, "indices start in partition 0 of SBUF");
        require!(offset % 4 == 0, "the indices at {offset:#x} are not aligned");
        let (start, size) = (u64::from(offset), cx.generation.geometry().sbuf_bytes);
        ensure!(start + 4 * count.div_ceil(partitions) <= size.into(), OutOfBounds, "the indices run past SBUF's end");

        let (memory, whole) = (Memory::OnChip { core: cx.site.core, space }, 4 * (count / partitions));
        for (lanes, start, run) in [(partitions, start, whole), (count % partitions, start + whole, 4)] {
            if lanes > 0 && run > 0 {
                let region = Region::contiguous(memory, u128::MAX >> (128 - lanes), start, run);
                cx.record.touch(Access { usage: Use::Read, region, format: Format::U32 });
            }
        }
        let skips = !indices.are_checked || limit.is_some_and(|limit| limit.skips);
        let bytes = offset..offset + 4 * count.div_ceil(partitions) as u32;
        let window = Window::new(cx.site.core, space, quadrants(0, partitions as usize), bytes);
        Ok(Self { window, partitions: partitions as usize, limit: limit.map(|it| it.bound), skips })
    }

    /// Its first indices.
    fn read(&self, unit: &Unit, count: u64) -> Vec<u32> {
        let places = (0..count as usize).map(|position| (position % self.partitions, position / self.partitions));
        unit.shared.storage().look(self.window, |quadrants| {
            places.map(|(partition, word)| quadrants[partition / LANES][word].0[partition % LANES]).collect()
        })
    }

    /// The part of a side that the index at a position selects; `None` if it is skipped.
    fn select(
        &self,
        image: &Image,
        side: &Operand,
        axis: usize,
        indices: &[u32],
        position: u64,
    ) -> Result<Option<Operand>> {
        let index = indices[position as usize];
        let part = turn(side, axis, index.into());
        if self.limit.is_none_or(|limit| u64::from(index) < limit) && part.check(image).is_ok() {
            return Ok(Some(part));
        }
        let (name, limit) = (side.memory(image), turns_inside(image, side, axis).min(self.limit.unwrap_or(u64::MAX)));
        ensure!(self.skips, OutOfBounds, "index {index}, at position {position}, is not below {limit} in `{name}`");
        Ok(None)
    }
}

/// One turn of a side's loop.
fn turn(side: &Operand, axis: usize, index: u64) -> Operand {
    let mut part = *side;
    part.pointer.offset = side.pointer.offset.wrapping_add_signed((index as i64).wrapping_mul(side.axes[axis].step));
    part.axes[axis] = Axis::ONCE;
    part
}

/// The number of turns of a loop that stay inside the side's memory.
fn turns_inside(image: &Image, side: &Operand, axis: usize) -> u64 {
    let (mut inside, mut outside) = (0, 1 << 32);
    while inside < outside {
        let middle = u64::midpoint(inside, outside);
        if turn(side, axis, middle).check(image).is_ok() { inside = middle + 1 } else { outside = middle }
    }
    inside
}

pub(crate) fn gather_scatter(cx: &mut Lowering, request: Request, indices: Indices, runs: Runs) -> Result<Kernel> {
    let indexed = match runs.indexing {
        Indexing::GATHER => [true, false],
        Indexing::SCATTER => [false, true],
        Indexing::BOTH => [true, true],
        other => return Err(cause!(IllegalInstruction, "{other} is neither a gather nor a scatter")),
    };
    let (sides, count) = ([request.from, request.to], request.from.axes[0].count);
    let is_flat = runs.dimensions == [0, 0] && sides.iter().all(|side| side.axes[1].count == 1);
    modelled!(is_flat, "a gather or scatter of more than one dimension, which needs a shape register");
    require!(count == request.to.axes[0].count, "{count} runs are read and {} written", request.to.axes[0].count);
    require!(count <= MOST_RUNS, "a gather or scatter has at most {MOST_RUNS} runs, not {count}");
    let must_differ = indexed[1] && request.combine == Combine::ADD;
    require!(!(must_differ && runs.may_repeat), "a scatter that adds cannot have repeated indices");

    let (mut lists, mut count) = ([None; 2], count);
    for side in 0..2 {
        if indexed[side] {
            lists[side] = Some(List::new(cx, &indices, side, count, request.limits[side])?);
        } else if !request.admits(cx, side)? {
            count = 0;
        }
    }
    cx.work += request.from.bytes() / 16 + 16 * count;
    request.record_steered(cx, indexed, false);
    let queue = generated_queue(cx);
    flow(move |unit| {
        unit.issue(queue, |unit| {
            let (mut moves, mut targets) = (Vec::new(), HashSet::new());
            let indices = lists.map(|list| list.map(|list| list.read(unit, count)).unwrap_or_default());
            for position in 0..count {
                let select = |side: usize| match lists[side] {
                    Some(list) => list.select(unit.shared.image, &sides[side], 0, &indices[side], position),
                    None => Ok(Some(turn(&sides[side], 0, position))),
                };
                let (Some(from), Some(to)) = (select(0)?, select(1)?) else { continue };
                let is_new = !must_differ || targets.insert(to.pointer.offset);
                require!(is_new, "a scatter that adds has a repeated index at position {position}");
                moves.extend(copy_move(unit.shared.image, &from, &to, request.combine)?);
            }
            Ok(request.transfer(unit.site.core, moves))
        })
    })
}

/// Each index fetches a row, in as many runs as the source's other loop has. A run becomes a column of partitions.
pub(crate) fn gather_transpose(cx: &mut Lowering, mut request: Request, indices: Indices, axis: u8) -> Result<Kernel> {
    require!(cx.capabilities().hardware_dma, "{} has no gather-transpose", cx.generation);
    modelled!(axis < 2, "a gather-transpose along dimension {axis}, which needs a shape register");
    let (Request { from, to, .. }, axis) = (request, usize::from(axis));
    require!(from.format.bytes() == 2 && from.format == to.format, "a gather-transpose moves one 2-byte type");
    require!(request.combine == Combine::OVERWRITE, "a gather-transpose cannot combine");
    let directed = matches!((from.pointer.place, to.pointer.place), (Place::Hbm(_), Place::Sbuf { .. }));
    require!(directed, "a gather-transpose goes from HBM to SBUF");
    require!(from.run % 2 == 0 && from.run <= 256, "a gather-transpose cannot have rows of {} bytes", from.run);
    let (count, runs) = (from.axes[axis].count, from.axes[1 - axis].count);
    require!(count % INDICES_PER_TILE == 0, "the {count} indices are not a multiple of {INDICES_PER_TILE}");
    require!([count, runs] == [to.axes[0].count, to.axes[1].count], "the counts of a gather-transpose do not agree");
    modelled!(count * runs <= MOST_ROWS, "a gather-transpose of more than {MOST_ROWS} rows");

    let column = Axis { count: from.run / 2, step: cx.generation.geometry().sbuf_stride.into() };
    request.to = Operand { run: 2, axes: [column, to.axes[1], Axis { step: 2, ..to.axes[0] }], ..to };
    let list = List::new(cx, &indices, 0, count, request.limits[0])?;
    let count = if request.admits(cx, 1)? && runs > 0 { count } else { 0 };
    cx.work += from.bytes() / 16 + 16 * count;
    request.record_steered(cx, [true, false], true);
    let queue = generated_queue(cx);
    flow(move |unit| {
        unit.issue(queue, |unit| {
            let (image, indices) = (unit.shared.image, list.read(unit, count));
            let rows = (0..count).map(|position| list.select(image, &from, axis, &indices, position)).collect::<Result<Vec<_>>>()?;
            if let Some(bad) = rows.iter().position(Option::is_none).filter(|_| rows.iter().any(Option::is_some)) {
                let index = indices[bad];
                return Err(cause!(OutOfBounds, "index {index}, at position {bad}, is among good ones, and a gather-transpose can skip only all of its rows"));
            }
            let mut moves = Vec::new();
            for (row, position) in rows.into_iter().flatten().zip(0..) {
                moves.extend(copy_move(image, &row, &turn(&request.to, 2, position), request.combine)?);
            }
            Ok(request.transfer(unit.site.core, moves))
        })
    })
}
