//! What a step notes down for an observer.

use hadal_isa::{Update, Wait};

use crate::base::footprint::StateAccess;
use crate::base::region::Access;
use crate::base::values::Values;

/// Something that a step does to the order of the agents.
#[derive(Clone, Copy)]
pub(crate) enum Event {
    Passed(Wait),
    /// It has put a transfer on this queue.
    Issued(usize),
    /// It has made an update on this core.
    Signalled(usize, Update),
}

/// The step in progress. Handlers add to it, and never call the observer themselves.
#[derive(Default)]
pub(crate) struct Record {
    pub accesses: Vec<Access>,
    pub state: Vec<StateAccess>,
    pub values: Values,
    /// The observer does not need the NaNs among them.
    pub skips_nans: bool,
    /// Those of which the observer has not been told.
    pub events: Vec<Event>,
}
