//! Takes bodies in their order, and makes tasks of them.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::batch::{Batch, Body, Job, each_slice, planes_of};
use crate::borrow::{Lease, Memories, Memory};
use crate::claim::Claim;
use crate::graph::TaskId;
use crate::hazards::Hazards;
use crate::workers::{Threads, Workers};

/// The most tasks from the oldest that has not ended to the newest. It bounds memory, and how far threads can look ahead.
const WINDOW: TaskId = 2048;

/// By how many tasks a full window moves on before more are submitted.
const STRIDE: TaskId = WINDOW / 8;

/// What the tasks of an executor share.
struct Common<C> {
    memories: Memories,
    context: C,
    /// Nobody will look at the results.
    is_abandoned: AtomicBool,
}

/// Runs bodies that share some memories and a context. Dropping it cancels those that have not begun.
pub struct Executor<C: Send + Sync + 'static> {
    common: Arc<Common<C>>,
    threads: Arc<Threads>,
    hazards: Hazards,
    /// The batches that have not been handed over.
    open: Vec<Batch<C>>,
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
        let common = Arc::new(Common { memories: Memories::new(memories), context, is_abandoned: false.into() });
        Self { common, threads, hazards: Hazards::default(), open: Vec::new(), after: Vec::new(), oldest: 0, end: 0 }
    }

    /// What all its bodies are given.
    #[inline]
    pub fn context(&self) -> &C {
        &self.common.context
    }

    /// Runs a body at some time, on some thread.
    #[inline]
    pub fn submit(&mut self, job: Job, body: impl FnOnce(&C, &Workers, Lease) + Send + 'static) {
        if self.defers(&job) {
            return self.defer(&job, Body::Whole(Box::new(body)));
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
        if self.threads.workers.is_deferring() {
            self.oldest = self.threads.workers.wait(&[], self.end);
        }
    }

    /// Its memories, after all its bodies have ended.
    pub fn memories_mut(&mut self) -> &mut [Memory] {
        self.settle();
        &mut Arc::get_mut(&mut self.common).expect("a task that has ended holds nothing").memories.all
    }

    #[inline]
    fn defers(&self, job: &Job) -> bool {
        !job.is_urgent && self.threads.workers.is_deferring()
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
        if self.end > self.oldest + WINDOW {
            self.flush();
            self.oldest = self.threads.workers.wait(&[], self.end - WINDOW + STRIDE);
        }
        let mut after = std::mem::take(&mut self.after);
        self.hazards.find(&self.common.memories.all, job.claims, self.oldest, &mut after);
        // To join a batch that it must follow anyway saves a wait between two threads.
        let suitable = self.open.iter().enumerate().filter(|(_, batch)| batch.suits(job, &body, &after));
        let chosen = suitable.max_by_key(|(_, batch)| after.contains(&batch.id)).map(|(position, _)| position);
        let mut batch = match chosen {
            Some(position) => self.open.remove(position),
            None => Batch::new(self.threads.workers.reserve(), job.stream, self.threads.workers.grain()),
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

    fn close(&mut self, position: usize) {
        let batch = self.open.remove(position);
        self.hand_over(batch);
    }

    fn hand_over(&mut self, mut batch: Batch<C>) {
        let (id, after, common) = (batch.id, std::mem::take(&mut batch.after), self.common.clone());
        let can_wait = batch.can_wait;
        let task = move |workers: &Workers| {
            if !common.is_abandoned.load(Relaxed) {
                batch.run(&common.context, &common.memories, workers);
            }
        };
        self.oldest = self.threads.workers.add(id, &after, can_wait, Box::new(task));
    }
}

impl<C: Send + Sync + 'static> Drop for Executor<C> {
    // It waits, since a memory's owner may stand for bytes that are only borrowed until now.
    fn drop(&mut self) {
        self.common.is_abandoned.store(true, Relaxed);
        self.settle();
    }
}
