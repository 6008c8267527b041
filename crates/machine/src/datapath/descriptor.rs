//! Carries out one descriptor of a transfer.

use super::dma_arithmetic::compute;
use super::mover::Mover;
use crate::base::error::Result;
use crate::image::transfer::Move;
use crate::state::queues::Staging;

pub(crate) fn carry_out(mover: &mut Mover, step: &Move, staging: &mut Staging) -> Result<()> {
    step.each_side(|side, usage| side.describe(usage, &mut |access| mover.prepare(&access)));
    match step {
        Move::Copy { from, to } => mover.copy(from, to, staging),
        Move::Transpose { from, to, tile } => mover.transpose(from, to, *tile, staging),
        Move::Arithmetic(arithmetic) => compute(arithmetic, mover, staging),
        Move::Simultaneous(copies) => mover.copy_simultaneously(copies, staging),
    }
}
