//! The threads of a run. Each core has a leader, and the other threads take pieces of its instructions.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, OnceLock, PoisonError};

use rayon_core::{ThreadPool, ThreadPoolBuilder, Yield};

/// The least work that pays for being handed to another thread.
const PIECE: u64 = 384;

/// The looks for a piece that an idle thread takes before it offers its processor to others.
const SPINS: u32 = 256;

/// Likewise, the looks of a thread that waits for another to finish a piece.
const PATIENCE: u32 = 1024;

/// An instruction has a piece for each quadrant, so more threads than this for a core would find nothing to do.
const MOST_FOR_A_CORE: usize = 4;

pub(crate) struct Workers {
    wanted: Option<usize>,
    most: usize,
    /// Started by the first round that is worth it; `None` if there is to be only one thread.
    pool: OnceLock<Option<ThreadPool>>,
    /// The threads at work in this round, and the cores that they share.
    threads: AtomicUsize,
    leaders: AtomicUsize,
}

impl Workers {
    pub fn new(threads: Option<usize>, cores: usize) -> Self {
        Self {
            wanted: threads,
            most: MOST_FOR_A_CORE * cores,
            pool: OnceLock::new(),
            threads: AtomicUsize::new(1),
            leaders: AtomicUsize::new(1),
        }
    }

    fn pool(&self) -> Option<&ThreadPool> {
        let start = || {
            let threads = self.wanted.or_else(|| std::thread::available_parallelism().ok().map(usize::from));
            let threads = threads.filter(|&threads| threads > 1)?.min(self.most);
            ThreadPoolBuilder::new().num_threads(threads).thread_name(|_| "hadal".into()).build().ok()
        };
        self.pool.get_or_init(start).as_ref()
    }

    /// Runs each job on a leader of its own, while the remaining threads stay awake to help them.
    pub fn run_cores<T: Send>(&self, jobs: &mut [T], run: impl Fn(&mut T) + Sync) {
        let Some(pool) = self.pool() else { return jobs.iter_mut().for_each(run) };
        self.threads.store(pool.current_num_threads(), Relaxed);
        self.leaders.store(jobs.len(), Relaxed);
        let jobs: Vec<_> = jobs.iter_mut().map(Mutex::new).collect();
        pool.broadcast(|thread| {
            // The same thread leads the same core in every round, which keeps its caches warm.
            for job in jobs.iter().skip(thread.index()).step_by(thread.num_threads()) {
                let _done = Leader(&self.leaders);
                run(&mut job.lock().unwrap_or_else(PoisonError::into_inner));
            }
            self.help();
        });
        self.threads.store(1, Relaxed);
    }

    /// Takes pieces until the round ends. To sleep between them would cost more than most pieces take.
    fn help(&self) {
        let mut idle = 0;
        while self.leaders.load(Relaxed) > 0 {
            idle = if rayon_core::yield_now() == Some(Yield::Executed) { 0 } else { idle + 1 };
            if idle == SPINS {
                idle = 0;
                std::thread::yield_now();
            }
            std::hint::spin_loop();
        }
    }

    /// The number of threads that this much work is worth, of those that a core now has.
    #[inline]
    pub fn width(&self, work: u64) -> usize {
        let share = self.threads.load(Relaxed) / self.leaders.load(Relaxed).max(1);
        share.min((work / PIECE) as usize).max(1)
    }

    /// Does every piece, on as many threads as their total work is worth. The caller takes the first ones.
    #[inline]
    pub fn each<T: Send>(&self, work: u64, pieces: &mut [T], run: &(dyn Fn(&mut T) + Sync)) {
        spread(self.width(work), pieces, run);
    }

    /// The threads that have been started.
    pub fn started(&self) -> usize {
        self.pool.get().and_then(Option::as_ref).map_or(0, ThreadPool::current_num_threads)
    }
}

/// Counts a leading thread out, also if it panics, so that the helpers stop.
struct Leader<'a>(&'a AtomicUsize);

impl Drop for Leader<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

fn spread<T: Send>(threads: usize, pieces: &mut [T], run: &(dyn Fn(&mut T) + Sync)) {
    if threads < 2 || pieces.len() < 2 {
        return pieces.iter_mut().for_each(run);
    }
    let (own, others) = pieces.split_at_mut(pieces.len().div_ceil(2));
    let is_done = &AtomicBool::new(false);
    rayon_core::join(
        move || {
            spread(threads.div_ceil(2), own, run);
            if rayon_core::current_thread_has_pending_tasks() == Some(false) {
                spin_until(is_done);
            }
        },
        move || {
            spread(threads / 2, others, run);
            is_done.store(true, Relaxed);
        },
    );
}

/// Waits briefly for pieces that another thread has taken. `join` would make a system call, which outlasts most waits.
fn spin_until(is_done: &AtomicBool) {
    (0..PATIENCE).take_while(|_| !is_done.load(Relaxed)).for_each(|_| std::hint::spin_loop());
}
