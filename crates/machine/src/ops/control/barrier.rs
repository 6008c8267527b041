//! Barriers, made of the same waits and updates as the loader's, so that observers see the order that they give.

use hadal_isa::layout::CoreBarrier;
use hadal_isa::{Engine, Update, UpdateMode, Wait, WaitMode};

use crate::base::agent::Blocker;
use crate::base::error::Result;
use crate::datapath::unit::{Flow, Unit};
use crate::lower::kernel::{INSTRUCTION_WORK, Kernel, flow};
use crate::lower::lowering::Lowering;

/// The semaphore that the runtime keeps for the engine barrier.
const TOKEN: u8 = 2;

/// Zeroes each semaphore but the runtime's own.
fn resets() -> impl Iterator<Item = Update> {
    (TOKEN + 1..=u8::MAX).map(|index| update(UpdateMode::WRITE, index))
}

/// The work of a signal to another core, which may have to end a round to get it.
pub(crate) const CROSSING_WORK: u64 = 255 * INSTRUCTION_WORK;

fn wait(mode: WaitMode, index: u8, value: u32) -> Flow {
    Flow::Await(Blocker::Wait(Wait { mode, index, value }))
}

fn update(mode: UpdateMode, index: u8) -> Update {
    Update { mode, index, value: 0 }
}

/// One engine's part in the engine barrier: a count goes from the first engine to the last, and back.
#[derive(Clone, Copy)]
pub(crate) struct TokenPass {
    rank: u32,
    last: u32,
    /// It resets the semaphores when it gets the token, since all engines have then arrived and none has left.
    resets: bool,
}

impl TokenPass {
    /// The engines that take part are those with any instructions.
    pub fn new(cx: &mut Lowering, resets_semaphores: bool) -> Self {
        cx.record.update(cx.site.core, update(UpdateMode::INCREMENT, TOKEN));
        let members = || Engine::ALL.into_iter().filter(|&it| !cx.image.stream(cx.site.core, it).is_empty());
        let (rank, last) = (members().filter(|&it| it < cx.site.engine).count() as u32, members().count() as u32 - 1);
        let this = Self { rank, last, resets: resets_semaphores && rank == last };
        resets().filter(|_| this.resets).for_each(|reset| cx.record.update(cx.site.core, reset));
        this
    }

    /// Takes the next step, and returns what to wait for unless the engine is through.
    pub fn advance(self, unit: &mut Unit) -> Option<Flow> {
        let Self { rank, last, .. } = self;
        if self.resets && (last == 0 || unit.sequencer().phase > 0) {
            resets().for_each(|reset| unit.signal(unit.site.core, reset));
        }
        let (mode, count) = match (rank, unit.sequencer().phase) {
            _ if last == 0 => (None, None),
            (0, 0) => (Some(UpdateMode::INCREMENT), Some(2 * last)),
            (0, _) => (Some(UpdateMode::WRITE), None),
            (_, 0) => (None, Some(rank)),
            (_, 1) if rank < last => (Some(UpdateMode::INCREMENT), Some(2 * last - rank)),
            _ => (Some(UpdateMode::INCREMENT), None),
        };
        if let Some(mode) = mode {
            unit.signal(unit.site.core, update(mode, TOKEN));
        }
        count.map(|count| wait(WaitMode::EQ, TOKEN, count))
    }
}

pub(crate) fn engines(cx: &mut Lowering) -> Result<Kernel> {
    let barrier = TokenPass::new(cx, false);
    flow(move |unit| Ok(barrier.advance(unit).unwrap_or(Flow::Next)))
}

pub(crate) fn cores(cx: &mut Lowering, op: &CoreBarrier) -> Result<Kernel> {
    require!(cx.capabilities().core_pairs, "{} has no barrier between cores", cx.generation);
    let (own, peer) = (cx.site.core, cx.site.core ^ 1);
    require!(peer < cx.image.cores.len(), "a core barrier needs a second core");
    require!(op.semaphore <= u8::MAX.into(), "there is no semaphore {}", op.semaphore);
    let index = op.semaphore as u8;
    cx.record.update(peer, update(UpdateMode::INCREMENT, index));
    cx.record.update(own, update(UpdateMode::DECREMENT, index));
    flow(move |unit| {
        if unit.sequencer().phase == 0 {
            unit.core.work += CROSSING_WORK;
            unit.signal(peer, update(UpdateMode::INCREMENT, index));
            return Ok(wait(WaitMode::GE, index, 1));
        }
        unit.signal(own, update(UpdateMode::DECREMENT, index));
        Ok(Flow::Next)
    })
}
