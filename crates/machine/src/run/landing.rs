//! The turn of a DMA queue.

use super::environment::Environment;
use super::view::View;
use super::watch::{Actor, Watch};
use crate::base::agent::Agent;
use crate::base::error::{Error, Result};
use crate::base::values::Values;
use crate::datapath::descriptor::carry_out;
use crate::datapath::mover::Mover;
use crate::datapath::unit::Unit;
use crate::state::core::Core;

/// Lands the oldest transfer of a queue. `peers` must have any other core whose SBUF it touches.
pub(crate) fn land(
    core: &mut Core,
    peers: &mut [&mut Core],
    run: &Environment,
    mut watch: Option<&mut Watch>,
    queue: usize,
) -> Result<(), Error> {
    let shared = &run.shared;
    let Some((site, transfer)) = core.queues.pop(queue, &shared.options) else { return Ok(()) };
    let actor = || Actor::of_queue(queue, site, &transfer);
    if let Some(watch) = &mut watch {
        watch.record.accesses.clear();
        watch.record.state.clear();
        transfer.describe(&mut watch.record.accesses);
        watch.before(actor(), &View { core, run });
    }

    let overflow = shared.image.cores[core.index].overflow();
    let mut mover = Mover { shared, own: &mut core.memory, peers, overflow, values: Values::default() };
    for step in transfer.moves.iter().filter(|_| !shared.dry) {
        carry_out(&mut mover, step, &mut core.queues.staging).map_err(|cause| run.program.error_at(site, cause))?;
    }
    let values = mover.values;
    Unit { core, shared, site, record: watch.as_mut().map(|watch| &mut watch.record) }.note(values);
    if let Some(watch) = &mut watch {
        watch.after(actor(), &View { core, run });
    }

    let mut unit = Unit { core, shared, site, record: watch.as_mut().map(|watch| &mut watch.record) };
    transfer.signals.iter().for_each(|&(core, update)| unit.signal(core, update));
    if let Some(watch) = watch {
        watch.complete(Agent::Queue(queue), site, &View { core, run });
    }
    Ok(())
}
