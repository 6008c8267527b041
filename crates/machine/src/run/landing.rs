//! The turn of a DMA queue.

use super::environment::Environment;
use super::view::View;
use super::watch::{Actor, Watch};
use crate::base::agent::Agent;
use crate::base::error::{Error, Result};
use crate::datapath::descriptor::carry_out;
use crate::datapath::unit::Unit;
use crate::state::core::Core;

/// Lands the oldest transfer of a queue.
pub(crate) fn land(
    core: &mut Core,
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

    if !shared.dry {
        let mut unit = Unit { core, shared, site, record: watch.as_mut().map(|watch| &mut watch.record) };
        carry_out(&mut unit, queue, &transfer).map_err(|cause| run.program.error_at(site, cause))?;
    }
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
