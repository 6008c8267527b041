//! Static transfers: blocks of descriptors in the NEFF, which an instruction triggers.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use hadal_isa::layout::{DmaRearm, DmaTrigger};
use hadal_isa::{Combine, Dtype, Name, Update, UpdateMode};
use hadal_neff::{Block, Descriptor, DmaOp, Pattern};

use super::arithmetic::Fold;
use super::side::Operand;
use super::transfer::{Move, Tile, Transfer, raise};
use crate::address::Pointer;
use crate::error::Result;
use crate::lowering::{Kernel, Lowering, flow, nothing};
use crate::observe::Axis;

/// A queue, or one of its instances.
type Ring = (usize, Option<usize>);

/// Finds the block that a trigger names, and lowers it once.
pub(super) struct Index {
    rings: HashMap<Vec<u8>, Ring>,
    engines: [EngineBlocks; 5],
}

struct EngineBlocks {
    functions: HashMap<Vec<u8>, usize>,
    /// By ring, function and id.
    positions: HashMap<(Ring, Option<usize>, u32), usize>,
    lowered: Vec<OnceLock<Result<Arc<Transfer>>>>,
}

impl Index {
    pub fn new(core: &hadal_neff::Core) -> Self {
        let mut rings = HashMap::new();
        for (position, queue) in core.queues.iter().enumerate() {
            rings.extend(queue.instances.iter().zip(0..).map(|(name, it)| (name.clone().into(), (position, Some(it)))));
            rings.insert(queue.name.clone().into(), (position, None));
        }
        let engines = core.streams.each_ref().map(|stream| EngineBlocks {
            functions: stream.functions.iter().map(|name| name.clone().into()).zip(0..).collect(),
            positions: stream.blocks.iter().map(|it| ((it.queue, it.instance), it.function, it.id)).zip(0..).collect(),
            lowered: stream.blocks.iter().map(|_| OnceLock::new()).collect(),
        });
        Self { rings, engines }
    }

    fn ring(&self, name: &Name<32>) -> Result<Ring> {
        let ring = self.rings.get(name.as_bytes());
        ring.copied().ok_or_else(|| cause!(IllegalInstruction, "there is no queue {name:?}"))
    }
}

pub(super) fn trigger(cx: &mut Lowering, op: &DmaTrigger) -> Result<Kernel> {
    modelled!(!op.raw_count, "a trigger with a raw count of descriptors");
    let (index, engine) = (&cx.context.dma.blocks, cx.site.engine as usize);
    let (ring, blocks) = (index.ring(&op.queue)?, &index.engines[engine]);
    let function = cx.function().and_then(|name| blocks.functions.get(name.as_bytes()).copied());
    let position = [function, None].into_iter().find_map(|function| blocks.positions.get(&(ring, function, op.block)));
    let Some(&position) = position else {
        modelled!(ring.1.is_some() || cx.core().queues[ring.0].instances.is_empty(), "a trigger of a swapped queue");
        return Err(cause!(IllegalInstruction, "the queue {:?} has no block {}", op.queue, op.block));
    };
    let block = &cx.core().streams[engine].blocks[position];
    let transfer = blocks.lowered[position].get_or_init(|| lower_block(cx, block).map(Arc::new)).clone()?;
    cx.work += transfer.work;
    cx.starts(|_| transfer.footprint(ring.0, true));
    flow(move |unit| unit.issue(ring.0, |_| Ok(transfer.clone())))
}

/// A trigger names its block, so there is no ring pointer to rewind.
pub(super) fn rearm(cx: &mut Lowering, op: &DmaRearm) -> Result<Kernel> {
    cx.context.dma.blocks.ring(&op.queue)?;
    nothing()
}

fn lower_block(cx: &Lowering, block: &Block) -> Result<Transfer> {
    let (core, amount) = (cx.site.core, cx.core().queues[block.queue].num_queues);
    let mut signals: Vec<_> = block.semaphore.iter().map(|&semaphore| (core, raise(semaphore, amount))).collect();
    for &semaphore in &block.remote_semaphores {
        require!(
            cx.capabilities().core_pairs && core ^ 1 < cx.program.cores(),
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
    let (program, sources) = (cx.program, descriptor.sources());
    let sides = || Result::<_>::Ok((operand(cx, &sources[0])?, operand(cx, &descriptor.to)?));
    let (fold, initial) = match descriptor.op {
        DmaOp::Copy => {
            let (from, to) = sides()?;
            return Move::new(program, &from, &Operand { format: from.format, ..to }, Combine::OVERWRITE);
        }
        DmaOp::Cast => return sides().and_then(|(from, to)| Move::new(program, &from, &to, Combine::OVERWRITE)),
        DmaOp::Transpose { shape: [1, 1, rows, columns], element_size } => {
            let tile = Tile { rows: rows as usize, columns: columns as usize, element_bytes: element_size.into() };
            return sides().and_then(|(from, to)| Move::transpose(program, &from, &to, tile));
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
    Move::arithmetic(program, fold, initial.map(|constant| constant as f32), &sources, &operand(cx, &descriptor.to)?)
}

fn operand(cx: &Lowering, pattern: &Pattern) -> Result<Operand> {
    let Pattern { variable, offset, sizes, steps, dtype, .. } = *pattern;
    modelled!(steps[0] == 1 || sizes[0] <= 1, "a descriptor whose innermost step is {}", steps[0]);
    let axes = [1, 2, 3].map(|axis| Axis { count: sizes[axis], step: steps[axis] });
    let pointer = Pointer { place: cx.variable(variable)?, offset };
    Ok(Operand { pointer, run: sizes[0], axes, format: cx.format(Dtype(dtype.code()))?, is_steered: false })
}
