//! The primitives of the standard library, or in this crate's unit tests those of loom, which tries their interleavings.

#[cfg(not(test))]
pub(crate) use std::{
    sync::{Condvar, Mutex, MutexGuard, RwLock, atomic},
    thread,
};
use std::{
    sync::{LockResult, PoisonError},
    time::{Duration, Instant},
};

#[cfg(test)]
pub(crate) use loom::{
    sync::{Condvar, Mutex, MutexGuard, RwLock, atomic},
    thread,
};

#[cfg(not(test))]
pub(crate) use crate::crowding::Crowding;
#[cfg(test)]
pub(crate) use crate::model::Crowding;

/// How long a thread stays awake for something to happen: about as long as it takes to wake one that sleeps.
const PATIENCE: Duration = if cfg!(test) { Duration::ZERO } else { Duration::from_micros(100) };

/// The looks that it takes between two offers of its processor to other threads.
const LOOKS: usize = 64;

/// A value with cache lines of its own.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Apart<T>(pub T);

/// A body's panic is passed on by other means, and leaves no lock's contents half changed.
pub(crate) fn held<T>(guard: LockResult<T>) -> T {
    guard.unwrap_or_else(PoisonError::into_inner)
}

/// Looks for something again and again, for a short while.
pub(crate) fn spin<T>(mut look: impl FnMut() -> Option<T>) -> Option<T> {
    if let Some(found) = look() {
        return Some(found);
    }
    let started = Instant::now();
    while started.elapsed() < PATIENCE {
        for _ in 0..LOOKS {
            if let Some(found) = look() {
                return Some(found);
            }
            std::hint::spin_loop();
        }
        thread::yield_now();
    }
    None
}
