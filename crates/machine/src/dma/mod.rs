//! DMA: instructions describe transfers and put them on queues, which land them in order.

mod address_list;
mod arithmetic;
mod blocks;
mod generated;
mod indexed;
mod kernels;
mod mover;
mod queue;
mod shape;
mod side;
mod transfer;

use hadal_isa::{Engine, Op};

pub(crate) use self::queue::{Queues, land};
use crate::error::Result;
use crate::lowering::{Kernel, Lowering};

/// A core's queues and static blocks, indexed for lowering.
pub(crate) struct Context {
    pub queue_names: Vec<String>,
    /// The queue on which each engine's generated transfers go.
    generated: [usize; Engine::ALL.len()],
    /// The queue that serves address lists.
    address_lists: Option<usize>,
    blocks: blocks::Index,
}

impl Context {
    pub fn new(core: &hadal_neff::Core) -> Self {
        let mut queue_names: Vec<String> = core.queues.iter().map(|queue| queue.name.clone()).collect();
        let generated = Engine::ALL.map(|engine| {
            let owned = core.queues.iter().position(|it| it.kind == "dynamic" && it.owner == Some(engine as usize));
            owned.unwrap_or_else(|| {
                queue_names.push(format!("{engine} generated"));
                queue_names.len() - 1
            })
        });
        let address_lists = core.queues.iter().position(|queue| queue.indirect_memcpy);
        Self { queue_names, generated, address_lists, blocks: blocks::Index::new(core) }
    }
}

pub(crate) fn lower(cx: &mut Lowering, op: &Op) -> Option<Result<Kernel>> {
    Some(match op {
        Op::DmaTrigger(op) => blocks::trigger(cx, op),
        Op::DmaRearm(op) => blocks::rearm(cx, op),
        Op::Dma(op) => generated::pseudo(cx, op),
        Op::Extension(_) => generated::extension(cx),
        Op::DmaMemcpy(op) => generated::memcpy(cx, op),
        Op::DmaIndirect(op) => generated::indirect(cx, op),
        Op::DmaTranspose(op) => generated::transpose(cx, op),
        Op::DmaGatherTranspose(op) => generated::gather_transpose(cx, op),
        Op::DmaMemcpy2(op) => generated::memcpy2(cx, op),
        Op::DmaImmediate(_) => Err(cause!(Gap, "dma_immediate: the format of a raw descriptor is not public")),
        Op::DmaAddressList(op) => address_list::transfer(cx, op),
        Op::RangeCheck(op) => address_list::range_check(cx, op),
        _ => return None,
    })
}
