//! Carries out the descriptors of a transfer, each as a body of its own.

use std::sync::Arc;

use hadal_executor::Claim;

use super::dma_arithmetic::compute;
use super::mover::Mover;
use super::unit::{Errand, Unit};
use crate::base::error::Result;
use crate::base::region::Use;
use crate::image::side::{Side, Store};
use crate::image::transfer::{Move, Transfer};
use crate::state::layout::locate;
use crate::state::scratch::STAGING;

/// How much longer a unit of a transfer's work takes than another, since it seldom finds its bytes in a cache.
const SLOWNESS: u64 = 3;

pub(crate) fn carry_out(unit: &mut Unit, queue: usize, transfer: &Arc<Transfer>) -> Result<()> {
    let (core, cores, mut claims) = (unit.site.core, unit.shared.image.cores.len(), Vec::new());
    for (position, step) in transfer.moves.iter().enumerate() {
        let (mut errand, mut prepared) = (Errand { queue: Some(queue), ..Errand::default() }, Ok(()));
        let mut storage = unit.shared.storage();
        claims.clear();
        step.each_side(|side, usage| {
            side.describe(usage, &mut |access| {
                prepared = prepared.clone().and_then(|()| storage.prepare(&access, errand.stream(unit.site)));
            });
            claims.push(Claim { writes: usage != Use::Read, ..locate(side, cores).0 });
            errand.work += SLOWNESS * side.work();
        });
        drop(storage);
        errand.can_wait = matches!(step, Move::Copy { from: Side { store: Store::Hbm { .. }, .. }, .. });
        prepared?;
        let transfer = transfer.clone();
        unit.compute(Errand { claims: &claims, ..errand }, move |engines, workers, lease| {
            let mut mover = Mover::new(engines, workers, lease, core);
            STAGING.with_borrow_mut(|staging| match &transfer.moves[position] {
                Move::Copy { from, to } => mover.copy(from, to, staging),
                Move::Transpose { from, to, tile } => mover.transpose(from, to, *tile, staging),
                Move::Arithmetic(arithmetic) => compute(arithmetic, &mut mover, staging),
                Move::Simultaneous(copies) => mover.copy_simultaneously(copies, staging),
            });
            Ok(mover.values)
        })?;
    }
    Ok(())
}
