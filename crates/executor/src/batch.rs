//! Bodies that are handed over together, as one task.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use crate::borrow::{Lease, Memories};
use crate::claim::{Claim, PLANES};
use crate::graph::TaskId;
use crate::sync::{Apart, held};
use crate::workers::{Task, Workers};

/// The work from which a batch is worth a task. A body in a batch waits for what the others there wait for, so larger ones
/// save hand-overs but leave fewer tasks that can run together.
const GRAIN: u64 = 1 << 9;

/// The most work in a batch of sliced bodies that depend on each other.
const LONGEST_CHAIN: u64 = 1 << 18;

/// The most bodies in any batch, which bounds the memory of those that are waiting.
const MOST_BODIES: usize = 128;

/// What an executor needs to know of a body.
#[derive(Clone, Copy, Debug, Default)]
pub struct Job<'a> {
    /// All that it touches.
    pub claims: &'a [Claim],
    /// An estimate.
    pub work: u64,
    /// Small bodies with the same number are batched, even if they do not depend on each other.
    pub stream: usize,
    /// It prepares something for the next body that depends on it, which should therefore run on the same thread.
    pub is_prelude: bool,
    /// It fills caches for those that depend on it, so it should run shortly before the first of them.
    pub can_wait: bool,
    /// It is to have ended when the call returns.
    pub is_urgent: bool,
}

/// It is called once.
type Whole<C> = dyn FnMut(&C, &Workers, Lease) + Send + Sync;

type Sliced<C> = dyn Fn(&C, usize, Lease) + Send + Sync;

pub(crate) enum Body<C> {
    Whole(Box<Whole<C>>),
    Sliced(usize, Box<Sliced<C>>),
}

impl<C> Body<C> {
    fn slices(&self) -> Option<usize> {
        if let Self::Sliced(slices, _) = self { Some(*slices) } else { None }
    }
}

struct Step<C> {
    body: Body<C>,
    /// Its part of the batch's.
    claims: Range<usize>,
    work: u64,
}

/// Each keeps the box in which it is handed over.
#[allow(clippy::vec_box)]
pub(crate) type Batches<C> = Vec<Box<Batch<C>>>;

/// What the tasks of an executor share.
// Aligned so that its reference count, which every task changes, has cache lines of its own.
#[repr(align(128))]
pub(crate) struct Common<C> {
    pub memories: Memories,
    pub context: C,
    /// Nobody will look at the results.
    pub is_abandoned: AtomicBool,
    /// Batches that have run. They go back to the thread that filled them, since to free memory on another is slow.
    pub spent: Apart<Mutex<Batches<C>>>,
}

/// The planes of one of some slices: every nth, where n is their number, rounded up to a power of two.
#[inline]
pub(crate) fn planes_of(slice: usize, slices: usize) -> u8 {
    [0b1111, 0b0101, 0b0001, 0b0001][slices - 1] << slice
}

#[inline]
pub(crate) fn each_slice(workers: &Workers, slices: usize, work: u64, run: impl Fn(usize) + Sync) {
    let mut all: [usize; PLANES] = std::array::from_fn(|slice| slice);
    workers.each(work, &mut all[..slices], &|slice| run(*slice));
}

/// It takes more bodies only while no other task depends on it, so tasks never wait for each other in a circle.
pub(crate) struct Batch<C> {
    pub id: TaskId,
    pub stream: usize,
    /// The tasks that must end first, in order.
    pub after: Vec<TaskId>,
    pub can_wait: bool,
    claims: Vec<Claim>,
    steps: Vec<Step<C>>,
    work: u64,
    ends_in_prelude: bool,
    /// From when it is handed over until it has run.
    pub common: Option<Arc<Common<C>>>,
}

impl<C> Default for Batch<C> {
    fn default() -> Self {
        let (id, stream, after, can_wait, claims, steps, work, ends_in_prelude, common) = Default::default();
        Self { id, stream, after, can_wait, claims, steps, work, ends_in_prelude, common }
    }
}

impl<C: Sync> Batch<C> {
    /// Makes it an empty one, and keeps its allocations.
    pub fn reopen(&mut self, id: TaskId, stream: usize) {
        self.after.clear();
        self.claims.clear();
        self.steps.clear();
        (self.id, self.stream) = (id, stream);
        (self.can_wait, self.work, self.ends_in_prelude) = (true, 0, false);
    }

    fn last_slices(&self) -> Option<usize> {
        self.steps.last()?.body.slices()
    }

    /// Whether a body should join it that must follow the tasks `after`.
    pub fn suits(&self, job: &Job, body: &Body<C>, after: &[TaskId]) -> bool {
        if !after.contains(&self.id) {
            return self.stream == job.stream && self.work.max(job.work) < GRAIN;
        }
        let continues = body.slices().is_some() && body.slices() == self.last_slices();
        let adds_no_wait = || after.iter().all(|id| *id == self.id || self.after.binary_search(id).is_ok());
        self.work < GRAIN || self.ends_in_prelude || continues && adds_no_wait()
    }

    /// Whether it should be handed over without waiting for another body.
    pub fn is_full(&self) -> bool {
        let can_grow = self.ends_in_prelude || self.last_slices().is_some();
        self.steps.len() >= MOST_BODIES || self.work >= if can_grow { LONGEST_CHAIN } else { GRAIN }
    }

    pub fn push(&mut self, job: &Job, body: Body<C>, after: &[TaskId]) {
        for id in after.iter().filter(|&&id| id != self.id) {
            if let Err(position) = self.after.binary_search(id) {
                self.after.insert(position, *id);
            }
        }
        let claims = self.claims.len()..self.claims.len() + job.claims.len();
        self.claims.extend(job.claims);
        self.can_wait = job.can_wait && (self.can_wait || self.ends_in_prelude);
        (self.work, self.ends_in_prelude) = (self.work + job.work.max(1), job.is_prelude);
        self.steps.push(Step { body, claims, work: job.work });
    }

    /// Consecutive bodies with the same number of slices form a chain, and each slice goes through all of it by itself.
    fn run_steps(&mut self, Common { memories, context, .. }: &Common<C>, workers: &Workers) {
        let claims = |own: &Range<usize>| &self.claims[own.clone()];
        for chain in
            self.steps.chunk_by_mut(|one, next| one.body.slices().is_some_and(|it| next.body.slices() == Some(it)))
        {
            let slices = match &mut chain[0] {
                Step { body: Body::Whole(body), claims: own, .. } => {
                    memories.lease(claims(own), u8::MAX, |lease| body(context, workers, lease));
                    continue;
                }
                Step { body: Body::Sliced(slices, _), .. } => *slices,
            };
            each_slice(workers, slices, chain.iter().map(|step| step.work).sum(), |slice| {
                for step in &*chain {
                    let Body::Sliced(_, body) = &step.body else { continue };
                    memories.lease(claims(&step.claims), planes_of(slice, slices), |lease| body(context, slice, lease));
                }
            });
        }
    }
}

impl<C: Send + Sync> Task for Batch<C> {
    fn run(mut self: Box<Self>, workers: &Workers) {
        let common = self.common.take().expect("it has been handed over");
        if !common.is_abandoned.load(Relaxed) {
            self.run_steps(&common, workers);
        }
        held(common.spent.0.lock()).push(self);
    }
}
