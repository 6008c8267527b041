//! Why a machine returns to its caller.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::error::Site;

/// Why [`Machine::advance`](crate::Machine::advance) has returned. To go on, call it again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// A piece of the run is done, and there is more.
    Running,
    /// The observer has asked for a pause.
    Paused,
    /// This instruction has the breakpoint bit in its header. Its wait holds, and it has not run yet.
    InstructionBreak(Site),
    /// A [`BreakHandle`] has been raised.
    ExternalBreak,
    /// This instruction has put its engine into strong order.
    StrongOrder(Site),
    /// This instruction has halted its engine, which stays so until [`Machine::resume`](crate::Machine::resume).
    Halted(Site),
    /// It is a rank of a [`World`](crate::World), which has to see to its collectives before it goes on.
    Blocked,
    /// Every engine has reached its end or halted, and every transfer has landed.
    Finished,
}

/// Lets any thread, or a signal handler, stop a machine between two instructions.
#[derive(Clone, Debug)]
pub struct BreakHandle(Arc<AtomicBool>);

impl BreakHandle {
    /// Makes the machine return [`Stop::ExternalBreak`], once, from its present or its next advance.
    pub fn raise(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    #[inline]
    pub(crate) fn is_raised(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// Lowers it, and returns whether it was raised.
    pub(crate) fn take(&self) -> bool {
        self.0.swap(false, Ordering::Relaxed)
    }
}
