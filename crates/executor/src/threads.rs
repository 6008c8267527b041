//! Starts and ends the threads.

use std::num::NonZeroUsize;
use std::sync::Arc;

use crate::recording::{Event, Recorder};
use crate::sync::{held, thread};
use crate::workers::Workers;

/// More threads than this would only wait for the one that submits.
const MOST_THREADS: usize = 64;

/// A pool of threads, which any number of executors on one thread can share. That thread counts as one of them.
pub struct Threads {
    pub(crate) workers: Arc<Workers>,
    wanted: std::sync::OnceLock<usize>,
    started: std::sync::Mutex<Vec<thread::JoinHandle<()>>>,
}

impl Threads {
    /// With room for this many, by default one for each processor. None is started yet.
    pub fn new(wanted: Option<NonZeroUsize>) -> Self {
        Self::with(wanted, Workers::new())
    }

    /// A pool that starts no thread, but runs each task at once and [records](crate::recording) what so many `threads`
    /// would be given. Its bodies are either all cut for them, or all left whole.
    pub fn recording(threads: NonZeroUsize, cuts: bool) -> Self {
        Self::with(Some(NonZeroUsize::MIN), Workers::recording(threads.get(), cuts))
    }

    fn with(wanted: Option<NonZeroUsize>, workers: Workers) -> Self {
        let wanted = wanted.map_or_else(Default::default, |wanted| wanted.get().into());
        Self { workers: Arc::new(workers), wanted, started: Default::default() }
    }

    /// Starts threads until there are this many, or as many as are wanted. While there is one, bodies run at once.
    pub fn start(&self, count: usize) {
        let wanted = || *self.wanted.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from));
        let mut started = held(self.started.lock());
        while started.len() + 1 < count.min(MOST_THREADS) && started.len() + 1 < wanted() {
            let (workers, number) = (self.workers.clone(), started.len() + 1);
            let serve = move || workers.serve(number);
            let Ok(handle) = thread::Builder::new().name("hadal".into()).spawn(serve) else { return };
            started.push(handle);
            self.workers.enrol();
        }
    }

    /// Does every piece, on all of them.
    pub fn each<T: Send>(&self, pieces: &mut [T], run: impl Fn(&mut T) + Sync) {
        self.workers.spread(self.count().min(pieces.len()), pieces, &run);
        self.workers.wait(&[], 0);
    }

    /// How many there now are.
    pub fn count(&self) -> usize {
        held(self.started.lock()).len() + 1
    }

    /// What has been recorded since the last call.
    pub fn take_recording(&self) -> Vec<Event> {
        self.workers.recorder.as_ref().map(Recorder::take).unwrap_or_default()
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.workers.close();
        held(self.started.get_mut()).drain(..).for_each(|handle| drop(handle.join()));
    }
}
