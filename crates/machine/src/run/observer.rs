//! What an analysis or a debugger is told of a run.

use hadal_isa::{Overlap, Update, Wait};

use super::view::View;
use crate::base::agent::Agent;
use crate::base::collective::Meeting;
use crate::base::error::Site;
use crate::base::footprint::StateAccess;
use crate::base::region::Access;
use crate::base::values::Values;

/// The body of an instruction, or the landing of a transfer.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Step<'a> {
    /// Who acts.
    pub agent: Agent,
    /// The instruction; for a transfer, the one that issued it.
    pub site: Site,
    /// The memory touched; of a transfer, each descriptor's sources and then its destination. Accesses that depend on
    /// data or on a mask are exact only afterwards.
    pub accesses: &'a [Access],
    /// The engine's state that is used.
    pub state: &'a [StateAccess],
    /// Afterwards, what it has met in its values.
    pub values: Values,
    /// How it overlaps its agent's other steps. In strong order, every instruction drains.
    pub overlap: Overlap,
    /// It is a transfer that transposes.
    pub transposes: bool,
    /// It is a transfer whose accesses are pairs of a source and a destination, which gets the source's elements in the
    /// order of [`View::read`].
    pub keeps_order: bool,
}

/// Is told of everything that happens in a run, in order.
///
/// An instruction gives `passed`, `before`, `after` and `signalled`, in that order; one with further waits, such as a
/// barrier, goes through them again for each. A transfer gives `before`, `after` and `signalled`, and a collective
/// gives `met` first.
#[allow(unused_variables)]
pub trait Observer: Send {
    /// Whether to pause before an instruction whose wait holds. It is not asked again when the run resumes.
    fn breaks_at(&mut self, site: Site, view: &View) -> bool {
        false
    }

    /// Whether it needs the NaNs in each step's [`Values`], if values are watched. The run must then wait for each body,
    /// and so has less use of its threads. [`Machine::nans`](crate::Machine::nans) works either way.
    fn needs_nans(&self) -> bool {
        true
    }

    /// An engine has passed a wait. A register operand has been replaced by its value.
    fn passed(&mut self, site: Site, wait: Wait) {}

    /// A step is about to happen.
    fn before(&mut self, step: &Step, view: &View) {}

    /// An instruction has put a transfer on a queue, where it will land after the earlier ones.
    fn issued(&mut self, site: Site, queue: usize) {}

    /// The next step of a queue is a collective, which the instruction at `site` has issued.
    fn met(&mut self, site: Site, queue: usize, meeting: &Meeting) {}

    /// A step has happened.
    fn after(&mut self, step: &Step, view: &View) {}

    /// An agent of the site's core has changed a semaphore or an event of `core`. The update is in its completion
    /// form, and a register operand has been replaced by its value.
    fn signalled(&mut self, agent: Agent, site: Site, core: usize, update: Update) {}

    /// Whether to pause, now that an instruction or a transfer is complete.
    fn pauses(&mut self, view: &View) -> bool {
        false
    }
}
