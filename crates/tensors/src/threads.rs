//! Threads that last for one call. A pool would not survive a `fork`, and the child would wait for it for ever.

use std::cell::Cell;
use std::num::NonZeroUsize;
use std::sync::Mutex;
use std::thread;

/// The items that make it worth starting a thread.
const ITEMS_FOR_A_THREAD: usize = 2;

thread_local!(static MOST: Cell<Option<NonZeroUsize>> = const { Cell::new(None) });

/// Bounds the threads that convert, draw, compare and save tensors for the calling thread. `None`, the default, allows one
/// for each processor.
pub fn limit_threads(most: Option<NonZeroUsize>) {
    MOST.set(most);
}

/// The result of `work` on each item and its position, in order.
pub(crate) fn map<I: ExactSizeIterator + Send, T: Send>(items: I, work: impl Fn(usize, I::Item) -> T + Sync) -> Vec<T> {
    map_on(items.len() / ITEMS_FOR_A_THREAD, items, work)
}

/// The same, for work that is worth so many threads.
pub(crate) fn map_on<I: Iterator + Send, T: Send>(
    useful: usize,
    items: I,
    work: impl Fn(usize, I::Item) -> T + Sync,
) -> Vec<T> {
    let threads = match useful {
        0 | 1 => 1,
        useful => MOST.get().or_else(|| thread::available_parallelism().ok()).map_or(1, usize::from).min(useful),
    };
    let items = Mutex::new(items.enumerate());
    let take = || items.lock().ok()?.next();
    let drain = || Vec::from_iter(std::iter::from_fn(take).map(|(position, item)| (position, work(position, item))));
    let mut results = thread::scope(|scope| {
        let helpers = Vec::from_iter((1..threads).flat_map(|_| thread::Builder::new().spawn_scoped(scope, drain)));
        let mut results = drain();
        for helper in helpers {
            results.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_unstable_by_key(|&(position, _)| position);
    results.into_iter().map(|(_, result)| result).collect()
}
