//! An execution unit: a queue of requests, which a thread of its own carries out in order.

use std::collections::VecDeque;
use std::ffi::c_int;
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

use crate::status::{Failure, Outcome, Status, ensure};

/// A sequence number has its unit's id above this bit, and a count of the unit's requests below.
pub const ID_SHIFT: u32 = 48;

/// Carries a request out and reports its status. It is given its sequence number.
pub type Work = Box<dyn FnOnce(u64) + Send>;

/// Who is told when one request is complete.
pub enum Waiter {
    Eventfd(c_int),
    /// The caller polls the other end. Unlike a pipe, it raises no signal if that has been closed.
    Socket(UnixStream),
}

impl Waiter {
    fn tell(&self) {
        // A caller that has closed its descriptor no longer wants to know.
        match self {
            // SAFETY: it reads the eight bytes of the count, and the descriptor is the caller's to give.
            Self::Eventfd(eventfd) => _ = unsafe { libc::write(*eventfd, [1u64].as_ptr().cast(), 8) },
            Self::Socket(socket) => _ = (&*socket).write(&[1]),
        }
    }
}

pub struct Unit {
    /// The sequence number before the first.
    origin: u64,
    state: Mutex<State>,
    progress: Condvar,
}

/// The unit has a thread for as long as it has issued more than it has completed.
#[derive(Default)]
struct State {
    issued: u64,
    completed: u64,
    queue: VecDeque<Work>,
    /// Told of each completion.
    listener: Option<Waiter>,
    waiters: Vec<(u64, Waiter)>,
}

impl Unit {
    pub fn new(id: u64) -> Self {
        let origin = id << ID_SHIFT;
        let state = State { issued: origin, completed: origin, ..State::default() };
        Self { origin, state: Mutex::new(state), progress: Condvar::new() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Queues a request, and hands its sequence number to `announce` before it can start.
    pub fn schedule(self: &Arc<Self>, work: Work, announce: impl FnOnce(u64) -> Outcome) -> Outcome {
        let mut state = self.state();
        announce(state.issued + 1)?;
        if state.issued == state.completed {
            let (unit, thread) = (self.clone(), thread::Builder::new().name("hadal-unit".into()));
            thread.spawn(move || unit.serve()).map_err(|why| Failure::new(Status::RESOURCE, why))?;
        }
        state.issued += 1;
        state.queue.push_back(work);
        Ok(())
    }

    fn serve(&self) {
        let mut state = self.state();
        while let Some(work) = state.queue.pop_front() {
            let sequence = state.completed + 1;
            drop(state);
            work(sequence);
            // Under the lock, so that a descriptor is never written once its caller has taken it back.
            state = self.state();
            state.completed = sequence;
            state.listener.iter().for_each(Waiter::tell);
            state.waiters.extract_if(.., |(awaited, _)| *awaited == sequence).for_each(|(_, waiter)| waiter.tell());
            self.progress.notify_all();
        }
    }

    /// Waits for the requests that have been scheduled so far.
    pub fn drain(&self) {
        let state = self.state();
        let last = state.issued;
        drop(self.progress.wait_while(state, |state| state.completed < last));
    }

    pub fn last_completed(&self) -> u64 {
        self.state().completed
    }

    fn state_for(&self, sequence: u64) -> Outcome<MutexGuard<'_, State>> {
        let state = self.state();
        ensure!(self.origin < sequence && sequence <= state.issued, INVALID, "no request has the number {sequence:#x}");
        Ok(state)
    }

    pub fn is_completed(&self, sequence: u64) -> Outcome<bool> {
        Ok(sequence <= self.state_for(sequence)?.completed)
    }

    pub fn set_listener(&self, listener: Option<Waiter>) {
        self.state().listener = listener;
    }

    /// Tells the waiter at once if the request is complete. With no waiter, takes back the request's eventfds.
    pub fn on_completion(&self, sequence: u64, waiter: Option<Waiter>) -> Outcome {
        let mut state = self.state_for(sequence)?;
        match waiter {
            Some(waiter) if sequence <= state.completed => waiter.tell(),
            Some(waiter) => state.waiters.push((sequence, waiter)),
            None => state.waiters.retain(|(awaited, it)| *awaited != sequence || matches!(it, Waiter::Socket(_))),
        }
        Ok(())
    }
}
