//! Static transfers: blocks of descriptors in the NEFF, which an instruction triggers.

use std::sync::Arc;

use hadal_isa::layout::{DmaRearm, DmaTrigger};
use hadal_isa::{Combine, Dtype, Update, UpdateMode};
use hadal_neff::{Block, Descriptor, DmaOp, Pattern};

use super::descriptor::{Operand, arithmetic_move, copy_move, transpose_move};
use crate::base::error::Result;
use crate::base::region::Axis;
use crate::image::placement::Pointer;
use crate::image::transfer::{Fold, Move, Transfer, TransposeTile, raise};
use crate::lower::kernel::{Kernel, flow, nothing};
use crate::lower::lowering::Lowering;

pub(crate) fn trigger(cx: &mut Lowering, op: &DmaTrigger) -> Result<Kernel> {
    modelled!(!op.raw_count, "a trigger with a raw count of descriptors");
    let (index, engine) = (&cx.core_image.queues.blocks, cx.site.engine as usize);
    let (ring, blocks) = (index.ring(&op.queue)?, &index.engines[engine]);
    let function =
        cx.outline().function_at(cx.site.index).and_then(|it| blocks.functions.get(it.head.name.as_bytes()).copied());
    let position = [function, None].into_iter().find_map(|function| blocks.positions.get(&(ring, function, op.block)));
    let Some(&position) = position else {
        modelled!(ring.1.is_some() || cx.core().queues[ring.0].instances.is_empty(), "a trigger of a swapped queue");
        return Err(cause!(IllegalInstruction, "the queue {:?} has no block {}", op.queue, op.block));
    };
    let block = &cx.core().streams[engine].blocks[position];
    let transfer = blocks.lowered[position].get_or_init(|| lower_block(cx, block).map(Arc::new)).clone()?;
    cx.work += transfer.work;
    cx.record.transfer(|| transfer.footprint(ring.0, true));
    flow(move |unit| unit.issue(ring.0, |_| Ok(transfer.clone())))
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
