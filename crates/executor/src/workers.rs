//! What the threads do. They take whole tasks while there are any, and otherwise pieces of the bodies that others are running.

use std::any::Any;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::Duration;

use crate::borrow::Loan;
use crate::graph::{Graph, TaskId};
use crate::recording::Recorder;
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::atomic::{AtomicU64, AtomicUsize};
use crate::sync::{Apart, Condvar, Crowding, Mutex, MutexGuard, held, spin};

/// The least work that pays for being a piece of its own.
const PIECE: u64 = 1 << 11;

/// The least work that is offered to threads which are still busy.
const LONG_BODY: u64 = 1 << 13;

thread_local! {
    /// The end from which this thread takes the pieces of a body. It so tends to get the same ones of consecutive bodies.
    static STARTS_AT_BACK: Cell<bool> = const { Cell::new(false) };
}

/// What a thread takes whole.
pub(crate) trait Task: Send {
    fn run(self: Box<Self>, workers: &Workers);
}

/// What the threads of a pool share. A body can [split](Self::each) itself among those that have nothing else to do.
pub struct Workers {
    state: Mutex<State>,
    alarm: Condvar,
    /// Ends the absence of those that have stepped aside.
    recall: Condvar,
    /// Changes when there is something for an idle thread.
    news: Apart<AtomicU64>,
    /// The threads that each running body can now have, its own included.
    share: Apart<AtomicUsize>,
    next: Apart<std::sync::atomic::AtomicU64>,
    /// Idle threads will take all tasks that are ready, so a thread that ends its own may find nothing to do.
    is_scarce: std::sync::atomic::AtomicBool,
    /// Not counting those that have stepped aside.
    threads: std::sync::atomic::AtomicUsize,
    pub(crate) recorder: Option<Recorder>,
}

struct State {
    graph: Graph<Box<dyn Task>>,
    /// One for each helper that a running body has asked for.
    loans: Vec<Loan>,
    /// The tasks for whose end a thread is waiting.
    awaited: Vec<TaskId>,
    /// The threads that neither run a task nor submit. They may be helping, spinning or asleep.
    idle: usize,
    spinning: usize,
    asleep: usize,
    panic: Option<Box<dyn Any + Send>>,
    is_closing: bool,
}

type Locked<'a> = MutexGuard<'a, State>;

impl Workers {
    pub(crate) fn new() -> Self {
        let (graph, loans, awaited) = (Graph::new(), Vec::new(), Vec::new());
        let state = State { graph, loans, awaited, idle: 0, spinning: 0, asleep: 0, panic: None, is_closing: false };
        Self {
            state: Mutex::new(state),
            alarm: Condvar::new(),
            recall: Condvar::new(),
            news: Apart(AtomicU64::new(0)),
            share: Apart(AtomicUsize::new(1)),
            is_scarce: false.into(),
            next: Apart(Default::default()),
            threads: 1.into(),
            recorder: None,
        }
    }

    /// See [`Threads::recording`](crate::Threads::recording).
    pub(crate) fn recording(threads: usize, cuts: bool) -> Self {
        let share = Apart(AtomicUsize::new(if cuts { threads } else { 1 }));
        Self { threads: threads.into(), share, recorder: Some(Recorder::default()), ..Self::new() }
    }

    /// Counts one more thread among those that take tasks.
    pub(crate) fn enrol(&self) {
        self.threads.fetch_add(1, Relaxed);
    }

    /// Makes every started thread end.
    pub(crate) fn close(&self) {
        let mut state = self.lock();
        state.is_closing = true;
        self.wake_all(&state);
        self.recall.notify_all();
    }

    /// The number of threads that this much work is worth, of those that a body can now have.
    #[inline]
    pub fn width(&self, work: u64) -> usize {
        self.share.0.load(Relaxed).min((work / PIECE) as usize).max(1)
    }

    /// The pieces that it is worth: one more than its width if a thread that is still busy may want to join.
    #[inline]
    pub fn pieces(&self, work: u64) -> usize {
        self.width(work).max(1 + usize::from(work >= LONG_BODY && self.is_scarce.load(Relaxed)))
    }

    /// Does every piece, on as many threads as their total work is worth.
    #[inline]
    pub fn each<T: Send>(&self, work: u64, pieces: &mut [T], run: &(dyn Fn(&mut T) + Sync)) {
        match &self.recorder {
            Some(recorder) => recorder.split(self.width(work).min(pieces.len()), || pieces.iter_mut().for_each(run)),
            None => self.spread(self.pieces(work).min(pieces.len()), pieces, run),
        }
    }

    pub(crate) fn spread<T: Send>(&self, threads: usize, pieces: &mut [T], run: &(dyn Fn(&mut T) + Sync)) {
        if threads < 2 {
            return pieces.iter_mut().for_each(run);
        }
        let left = Mutex::new(pieces.iter_mut());
        let next = || if STARTS_AT_BACK.get() { held(left.lock()).next_back() } else { held(left.lock()).next() };
        let drain = || std::iter::from_fn(next).for_each(run);
        Loan::during(&drain, |loan| {
            let mut state = self.lock();
            state.loans.extend(std::iter::repeat_n(loan, threads - 1).cloned());
            self.unlock(state);
            drain();
            let mut state = self.lock();
            state.loans.retain(|other| !other.is(loan));
            self.unlock(state);
        });
    }

    /// The threads that take tasks, with the one that submits.
    #[inline]
    pub(crate) fn present(&self) -> usize {
        self.threads.load(Relaxed)
    }

    /// The number for a task, which must then be [added](Self::add).
    pub(crate) fn reserve(&self) -> TaskId {
        self.next.0.fetch_add(1, Relaxed)
    }

    /// Hands a task over. Returns the oldest that has not ended.
    pub(crate) fn add(&self, id: TaskId, after: &[TaskId], can_wait: bool, task: Box<dyn Task>) -> TaskId {
        if let Some(recorder) = &self.recorder {
            return recorder.task(id, after, can_wait, || task.run(self));
        }
        let mut state = self.lock();
        state.graph.add(id, after, can_wait, task);
        let oldest = state.graph.oldest;
        self.unlock(state);
        oldest
    }

    /// Works until these tasks have ended, and all that were added with numbers below `before`. Returns the oldest that
    /// has not ended, and passes on a body's panic.
    pub(crate) fn wait(&self, tasks: &[TaskId], before: TaskId) -> TaskId {
        if let Some(recorder) = &self.recorder {
            return recorder.wait(tasks, before);
        }
        let mut state = self.lock();
        // The latest first, since the others have mostly ended by then.
        for id in tasks.iter().copied().chain(state.graph.oldest..before).rev() {
            if state.graph.is_pending(id) {
                state.awaited.push(id);
                state = self.work_until(state, |state| !state.graph.is_pending(id));
                state.awaited.retain(|&other| other != id);
            }
        }
        let (oldest, panic) = (state.graph.oldest, state.panic.take());
        self.unlock(state);
        match panic {
            Some(panic) if !std::thread::panicking() => resume_unwind(panic),
            _ => oldest,
        }
    }

    fn lock(&self) -> Locked<'_> {
        spin(|| self.state.try_lock().ok()).unwrap_or_else(|| held(self.state.lock()))
    }

    /// Tells idle threads of what there is to do, and running ones of who could help them.
    fn unlock(&self, state: Locked) {
        let (threads, on_offer) = (self.threads.load(Relaxed), state.graph.ready() + state.loans.len());
        let share = 1 + state.idle.saturating_sub(on_offer) / threads.saturating_sub(state.idle).max(1);
        if self.share.0.load(Relaxed) != share {
            self.share.0.store(share, Relaxed);
        }
        let is_scarce = state.graph.ready() <= state.idle && threads > 1;
        if self.is_scarce.load(Relaxed) != is_scarce {
            self.is_scarce.store(is_scarce, Relaxed);
        }
        if on_offer > 0 && state.spinning > 0 {
            self.news.0.fetch_add(1, Relaxed);
        }
        // The one that wakes will wake the next.
        let needs_another = on_offer > state.spinning && state.asleep > 0;
        drop(state);
        if needs_another {
            self.alarm.notify_one();
        }
    }

    fn wake_all(&self, state: &State) {
        self.news.0.fetch_add(1, Relaxed);
        if state.asleep > 0 {
            self.alarm.notify_all();
        }
    }

    /// The life of a started thread.
    pub(crate) fn serve(&self, number: usize) {
        STARTS_AT_BACK.set(number % 2 == 1);
        let mut crowding = Crowding::new();
        loop {
            let state = self.work_until(self.lock(), |state| state.is_closing || crowding.is_due());
            if state.is_closing {
                return;
            }
            self.unlock(state);
            crowding.absence().into_iter().for_each(|absence| self.step_aside(absence));
        }
    }

    /// Leaves the work to the others for a while. Once only the thread that submits is left, bodies run at once.
    fn step_aside(&self, absence: Duration) {
        self.threads.fetch_sub(1, Relaxed);
        self.unlock(self.lock());
        let state = self.lock();
        if !state.is_closing {
            drop(held(self.recall.wait_timeout(state, absence)));
        }
        self.enrol();
    }

    fn work_until<'a>(&'a self, mut state: Locked<'a>, is_over: impl Fn(&State) -> bool) -> Locked<'a> {
        let mut kept = None;
        state.idle += 1;
        while !is_over(&state) {
            let has_no_task = kept.is_none() && state.graph.ready() == 0;
            if let Some(loan) = state.loans.pop_if(|_| has_no_task) {
                state = self.outside(state, move || loan.call());
            } else if let Some((id, task)) = state.graph.take(kept) {
                state.idle -= 1;
                state = self.outside(state, || task.run(self));
                state.idle += 1;
                kept = state.graph.end(id);
                if state.awaited.contains(&id) {
                    self.wake_all(&state);
                }
            } else {
                state = self.rest(state);
            }
        }
        state.idle -= 1;
        state.graph.put_back(kept);
        state
    }

    /// Does something without the lock, and keeps its panic for the thread that submits.
    fn outside(&self, state: Locked, work: impl FnOnce()) -> Locked<'_> {
        self.unlock(state);
        let outcome = catch_unwind(AssertUnwindSafe(work));
        let mut state = self.lock();
        state.panic = state.panic.take().or(outcome.err());
        state
    }

    /// Waits for news: awake for a moment, and then asleep.
    fn rest<'a>(&'a self, mut state: Locked<'a>) -> Locked<'a> {
        let seen = self.news.0.load(Relaxed);
        let has_news = || self.news.0.load(Relaxed) != seen;
        state.spinning += 1;
        self.unlock(state);
        spin(|| has_news().then_some(()));
        state = self.lock();
        state.spinning -= 1;
        if !has_news() {
            state.asleep += 1;
            state = held(self.alarm.wait(state));
            state.asleep -= 1;
        }
        state
    }
}
