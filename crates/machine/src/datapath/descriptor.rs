//! Carries out one descriptor of a transfer.

use super::dma_arithmetic::compute;
use super::mover::Mover;
use crate::base::error::Result;
use crate::base::region::Memory;
use crate::image::transfer::Move;
use crate::state::on_chip::Span;
use crate::state::queues::Staging;

pub(crate) fn carry_out(mover: &mut Mover, step: &Move, staging: &mut Staging) -> Result<()> {
    step.each_side(|side, usage| {
        side.describe(usage, &mut |access| match (access.region.memory, Span::of(&access)) {
            (Memory::OnChip { core, .. }, Some(span)) => mover.sbuf(core).prepare(span),
            _ => mover.shared.hbm.prepare(&access),
        });
    });
    match step {
        Move::Copy { from, to } => mover.copy(from, to, staging),
        Move::Transpose { from, to, tile } => mover.transpose(from, to, *tile, staging),
        Move::Arithmetic(arithmetic) => compute(arithmetic, mover, staging),
    }
}
