//! Static transfers: blocks of descriptors in the NEFF, which an instruction triggers.

use std::sync::Arc;

use hadal_isa::layout::{DmaRearm, DmaSwapQueueSet, DmaTrigger};
use hadal_isa::{Combine, Dtype, Update, UpdateMode};
use hadal_neff::{Block, Descriptor, DmaOp, Pattern};

use super::descriptor::{Operand, arithmetic_move, copy_move, transpose_move};
use crate::base::error::Result;
use crate::base::region::Axis;
use crate::datapath::unit::Unit;
use crate::image::placement::Pointer;
use crate::image::queues::Ring;
use crate::image::transfer::{Fold, Move, Transfer, TransposeTile, raise};
use crate::lower::kernel::{Kernel, flow, kernel, nothing};
use crate::lower::lowering::Lowering;

pub(crate) fn trigger(cx: &mut Lowering, op: &DmaTrigger) -> Result<Kernel> {
    modelled!(!op.raw_count, "a trigger with a raw count of descriptors");
    let (index, engine) = (&cx.core_image.queues.blocks, cx.site.engine as usize);
    let (ring @ (queue, _), blocks) = (index.ring(&op.queue)?, &index.engines[engine]);
    let positions = blocks.find(ring, cx.outline().function_at(cx.site.index).map(|it| it.head.name), op.block);
    require!(!positions.is_empty(), "the queue {:?} has no block {}", op.queue, op.block);
    let lower = |(instance, position): (_, usize)| {
        let block = &cx.core().streams[engine].blocks[position];
        Ok((instance, blocks.lowered[position].get_or_init(|| lower_block(cx, block).map(Arc::new)).clone()?))
    };
    let transfers = positions.into_iter().map(lower).collect::<Result<Vec<_>>>()?.into_boxed_slice();
    cx.work += transfers.iter().map(|(_, transfer)| transfer.work).max().unwrap_or(0);
    if transfers.len() > 1 {
        cx.record.may_touch_less();
    }
    cx.record.transfer(|| {
        let mut all = transfers[0].1.footprint(queue, true);
        for (_, other) in &transfers[1..] {
            other.describe(&mut all.accesses);
            all.updates.extend(other.signals.iter().filter(|signal| !transfers[0].1.signals.contains(signal)));
        }
        all
    });
    let id = op.block;
    flow(move |unit| unit.issue(queue, |unit| on_present_ring(unit, ring, id, &transfers).cloned()))
}

/// The one of a trigger's transfers that belongs to the instance which its queue has now.
fn on_present_ring<'t>(
    unit: &Unit,
    (queue, named): Ring,
    id: u32,
    transfers: &'t [(Option<usize>, Arc<Transfer>)],
) -> Result<&'t Arc<Transfer>> {
    let present = unit.core.queues.instances[queue].or(named);
    let found = transfers.binary_search_by_key(&present, |(instance, _)| *instance);
    found.map(|position| &transfers[position].1).map_err(|_| {
        let declared = &unit.shared.image.neff.cores[unit.site.core].queues[queue];
        let (name, ring) = (&declared.name, declared.ring(present));
        match (present, named) {
            (None, _) => cause!(Gap, "a trigger of {name:?} before any swap: its first instance is not public"),
            (_, None) => {
                cause!(IllegalInstruction, "the queue {name:?} is swapped to {ring:?}, which has no block {id}")
            }
            _ => cause!(IllegalInstruction, "the queue {name:?} is swapped to {ring:?}, and not to this instance"),
        }
    })
}

pub(crate) fn swap(cx: &mut Lowering, op: &DmaSwapQueueSet) -> Result<Kernel> {
    let (queue, instance) = cx.core_image.queues.blocks.ring(&op.instance)?;
    require!(instance.is_some(), "{:?} is a queue, and not an instance of one", op.instance);
    let semaphores = cx.core().queues[queue].semaphores.iter().filter(|_| op.reset_semaphores);
    let resets = Vec::from_iter(semaphores.map(|&index| Update { mode: UpdateMode::WRITE, index, value: 0 }));
    resets.iter().for_each(|&reset| cx.record.update(cx.site.core, reset));
    kernel(move |unit| {
        resets.iter().for_each(|&reset| unit.signal(unit.site.core, reset));
        unit.core.queues.instances[queue] = instance;
        Ok(())
    })
}

/// A trigger names its block, so there is no ring pointer to rewind.
pub(crate) fn rearm(cx: &mut Lowering, op: &DmaRearm) -> Result<Kernel> {
    cx.core_image.queues.blocks.ring(&op.queue)?;
    nothing()
}

fn lower_block(cx: &Lowering, block: &Block) -> Result<Transfer> {
    let (core, amount) = (cx.site.core, cx.core().queues[block.queue].num_queues);
    let mut signals: Vec<_> = block.semaphore.iter().map(|&semaphore| (core, raise(semaphore, amount))).collect();
    for &semaphore in &block.remote_semaphores {
        require!(
            cx.capabilities().core_pairs && core ^ 1 < cx.image.cores.len(),
            "a remote semaphore needs a second core"
        );
        signals.push((core ^ 1, raise(semaphore, amount)));
    }
    if let Some(event) = block.event {
        let index = u8::try_from(event).ok().filter(|_| cx.capabilities().events);
        let index = index.ok_or_else(|| cause!(IllegalInstruction, "{} has no event {event}", cx.generation))?;
        signals.push((core, Update { mode: UpdateMode::SET_EVENT, index, value: 0 }));
    }
    let mut moves = Vec::with_capacity(block.descriptors.len());
    for descriptor in &block.descriptors {
        moves.extend(lower_descriptor(cx, descriptor)?);
    }
    Ok(Transfer::new(core, moves, signals))
}

fn lower_descriptor(cx: &Lowering, descriptor: &Descriptor) -> Result<Option<Move>> {
    let (image, sources) = (cx.image, descriptor.sources());
    let sides = || Result::<_>::Ok((operand(cx, &sources[0])?, operand(cx, &descriptor.to)?));
    let (fold, initial) = match descriptor.op {
        DmaOp::Copy => {
            let (from, to) = sides()?;
            return copy_move(image, &from, &Operand { format: from.format, ..to }, Combine::OVERWRITE);
        }
        DmaOp::Cast => return sides().and_then(|(from, to)| copy_move(image, &from, &to, Combine::OVERWRITE)),
        DmaOp::Transpose { shape: [1, 1, rows, columns], element_size } => {
            let tile =
                TransposeTile { rows: rows as usize, columns: columns as usize, element_bytes: element_size.into() };
            return sides().and_then(|(from, to)| transpose_move(image, &from, &to, tile));
        }
        DmaOp::Add | DmaOp::Fma => (Fold::Add, None),
        DmaOp::Min(constant) => (Fold::Min, constant),
        DmaOp::Max(constant) => (Fold::Max, constant),
        DmaOp::Transpose { shape, .. } => return Err(cause!(Gap, "a static transpose of the shape {shape:?}")),
        DmaOp::Unknown(ref what) => return Err(cause!(Gap, "a descriptor with {what}")),
        ref other => return Err(cause!(Gap, "the descriptor operation {other:?}")),
    };
    let scale = |source: &Pattern| if descriptor.op == DmaOp::Fma { source.scale } else { 1.0 };
    let sources = sources.iter().map(|source| Ok((operand(cx, source)?, scale(source)))).collect::<Result<Vec<_>>>()?;
    arithmetic_move(image, fold, initial.map(|constant| constant as f32), &sources, &operand(cx, &descriptor.to)?)
}

fn operand(cx: &Lowering, pattern: &Pattern) -> Result<Operand> {
    let Pattern { variable, offset, sizes, steps, dtype, .. } = *pattern;
    modelled!(steps[0] == 1 || sizes[0] <= 1, "a descriptor whose innermost step is {}", steps[0]);
    let axes = [1, 2, 3].map(|axis| Axis { count: sizes[axis], step: steps[axis] });
    let pointer = Pointer { place: cx.variable(variable)?, offset };
    Ok(Operand { pointer, run: sizes[0], axes, format: cx.format(Dtype(dtype.code()))?, is_steered: false })
}
