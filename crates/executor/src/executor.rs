//! Takes bodies in their order, and makes tasks of them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use crate::batch::{Batch, Batches, Body, Common, Job, each_slice, planes_of};
use crate::borrow::{Lease, Memories, Memory};
use crate::claim::Claim;
use crate::graph::TaskId;
use crate::hazards::Hazards;
use crate::sync::held;
use crate::threads::Threads;
use crate::workers::Workers;

/// For each thread, the most tasks from the oldest that has not ended to the newest. It bounds how far threads can look
/// ahead. More would make conflicts slower to find, and let tasks grow cold in the caches before they run.
const WINDOW: TaskId = 128;

/// The same for all threads together.
const WIDEST_WINDOW: TaskId = 2048;

/// Runs bodies that share some memories and a context. Dropping it cancels those that have not begun.
pub struct Executor<C: Send + Sync + 'static> {
    common: Arc<Common<C>>,
    threads: Arc<Threads>,
    hazards: Hazards,
    /// The batches that have not been handed over.
    open: Batches<C>,
    /// Spent ones, to be used again.
    spare: Batches<C>,
    /// Working space for what a body must follow.
    after: Vec<TaskId>,
    /// No task before this is running or waiting.
    oldest: TaskId,
    /// Nor is any of this executor's from this on.
    end: TaskId,
}

impl<C: Send + Sync + 'static> Executor<C> {
    /// A claim names a memory by its position here.
    pub fn new(threads: Arc<Threads>, memories: Vec<Memory>, context: C) -> Self {
        let (is_abandoned, spent, hazards, open, spare, after) = Default::default();
        let common = Arc::new(Common { memories: Memories::new(memories), context, is_abandoned, spent });
        Self { common, threads, hazards, open, spare, after, oldest: 0, end: 0 }
    }

    /// What all its bodies are given.
    #[inline]
    pub fn context(&self) -> &C {
        &self.common.context
    }

    /// Runs a body at some time, on some thread.
    #[inline]
    pub fn submit(&mut self, job: Job, body: impl FnOnce(&C, &Workers, Lease) + Send + Sync + 'static) {
        if self.defers(&job) {
            let mut body = Some(body);
            let once = move |context: &C, workers: &Workers, lease: Lease| {
                if let Some(body) = body.take() {
                    body(context, workers, lease);
                }
            };
            return self.defer(&job, Body::Whole(Box::new(once)));
        }
        self.now(job.claims, body);
    }

    /// Likewise for a body that is called for each of 1 to 4 slices, with a lease on that slice's planes. Of one slice
    /// these are all, of two every second, and otherwise one.
    #[inline]
    pub fn submit_sliced(&mut self, job: Job, slices: usize, body: impl Fn(&C, usize, Lease) + Send + Sync + 'static) {
        if self.defers(&job) {
            return self.defer(&job, Body::Sliced(slices, Box::new(body)));
        }
        self.wait_for(job.claims);
        let Common { memories, context, .. } = &*self.common;
        each_slice(&self.threads.workers, slices, job.work, |slice| {
            memories.lease(job.claims, planes_of(slice, slices), |lease| body(context, slice, lease));
        });
    }

    /// Runs a body on this thread, as soon as those that it conflicts with have ended.
    #[inline]
    pub fn now<R>(&mut self, claims: &[Claim], body: impl FnOnce(&C, &Workers, Lease) -> R) -> R {
        self.wait_for(claims);
        self.common.memories.lease(claims, u8::MAX, |lease| body(self.context(), &self.threads.workers, lease))
    }

    /// Hands over the bodies that are waiting for others to share a batch with.
    pub fn flush(&mut self) {
        while !self.open.is_empty() {
            self.close(0);
        }
    }

    /// Waits for all its bodies.
    ///
    /// # Panics
    /// If a body has.
    pub fn settle(&mut self) {
        self.flush();
        if self.oldest < self.end {
            self.oldest = self.threads.workers.wait(&[], self.end).max(self.end);
        }
    }

    /// Its memories, after all its bodies have ended.
    pub fn memories_mut(&mut self) -> &mut [Memory] {
        self.settle();
        &mut Arc::get_mut(&mut self.common).expect("a task that has ended holds nothing").memories.all
    }

    #[inline]
    fn defers(&mut self, job: &Job) -> bool {
        let is_deferring = self.threads.workers.present() > 1;
        // The other threads have stepped aside, and left their tasks.
        if !is_deferring && self.oldest < self.end {
            self.settle();
        }
        is_deferring && !job.is_urgent
    }

    #[inline]
    fn wait_for(&mut self, claims: &[Claim]) {
        if self.oldest < self.end {
            self.hazards.find(&self.common.memories.all, claims, self.oldest, &mut self.after);
            if !self.after.is_empty() {
                self.flush();
                self.oldest = self.threads.workers.wait(&self.after, 0);
            }
        }
    }

    fn defer(&mut self, job: &Job, body: Body<C>) {
        let window = WIDEST_WINDOW.min(WINDOW * self.threads.workers.present() as TaskId);
        if self.end > self.oldest + window {
            self.flush();
            // It moves on by an eighth before more are submitted.
            self.oldest = self.threads.workers.wait(&[], self.end - window + window / 8);
        }
        let mut after = std::mem::take(&mut self.after);
        self.hazards.find(&self.common.memories.all, job.claims, self.oldest, &mut after);
        // To join a batch that it must follow anyway saves a wait between two threads.
        let suitable = self.open.iter().enumerate().filter(|(_, batch)| batch.suits(job, &body, &after));
        let chosen = suitable.max_by_key(|(_, batch)| after.contains(&batch.id)).map(|(position, _)| position);
        let mut batch = match chosen {
            Some(position) => self.open.remove(position),
            None => self.begin(job.stream),
        };
        while let Some(other) = self.open.iter().position(|it| it.stream == batch.stream || after.contains(&it.id)) {
            self.close(other);
        }
        self.end = self.end.max(batch.id + 1);
        self.hazards.note(&self.common.memories.all, job.claims, self.oldest, batch.id);
        batch.push(job, body, &after);
        self.after = after;
        if batch.is_full() { self.hand_over(batch) } else { self.open.push(batch) }
    }

    fn begin(&mut self, stream: usize) -> Box<Batch<C>> {
        if self.spare.is_empty() {
            self.spare.append(&mut *held(self.common.spent.0.lock()));
        }
        let mut batch = self.spare.pop().unwrap_or_default();
        batch.reopen(self.threads.workers.reserve(), stream);
        batch
    }

    fn close(&mut self, position: usize) {
        let batch = self.open.remove(position);
        self.hand_over(batch);
    }

    fn hand_over(&mut self, mut batch: Box<Batch<C>>) {
        let after = SmallVec::<[TaskId; 16]>::from_slice(&batch.after);
        batch.common = Some(self.common.clone());
        self.oldest = self.threads.workers.add(batch.id, &after, batch.can_wait, batch);
    }
}

impl<C: Send + Sync + 'static> Drop for Executor<C> {
    // It waits, since a memory's owner may stand for bytes that are only borrowed until now.
    fn drop(&mut self) {
        self.common.is_abandoned.store(true, Relaxed);
        self.settle();
    }
}
