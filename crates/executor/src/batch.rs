//! Bodies that are handed over together, as one task.

use std::ops::Range;

use crate::borrow::{Lease, Memories};
use crate::claim::{Claim, PLANES};
use crate::graph::TaskId;
use crate::workers::Workers;

/// The most work in a batch of sliced bodies that depend on each other.
const LONGEST_CHAIN: u64 = 1 << 17;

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

pub(crate) type Whole<C> = dyn FnOnce(&C, &Workers, Lease) + Send;

pub(crate) type Sliced<C> = dyn Fn(&C, usize, Lease) + Send + Sync;

/// Consecutive bodies with the same number of slices. Each slice goes through all of them by itself.
pub(crate) struct Chain<C> {
    slices: usize,
    work: u64,
    bodies: Vec<(Range<usize>, Box<Sliced<C>>)>,
}

enum Step<C> {
    Whole(Range<usize>, Box<Whole<C>>),
    Chain(Chain<C>),
}

pub(crate) enum Body<C> {
    Whole(Box<Whole<C>>),
    Sliced(usize, Box<Sliced<C>>),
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
    /// The work from which it is worth a task.
    grain: u64,
    ends_in_prelude: bool,
}

impl<C: Sync> Batch<C> {
    pub fn new(id: TaskId, stream: usize, grain: u64) -> Self {
        Self {
            id,
            stream,
            after: Vec::with_capacity(8),
            can_wait: true,
            claims: Vec::with_capacity(12),
            steps: Vec::new(),
            work: 0,
            grain,
            ends_in_prelude: false,
        }
    }

    /// Whether a body should join it that must follow the tasks `after`.
    pub fn suits(&self, job: &Job, body: &Body<C>, after: &[TaskId]) -> bool {
        if !after.contains(&self.id) {
            return self.stream == job.stream && self.work.max(job.work) < self.grain;
        }
        let continues = match (self.steps.last(), body) {
            (Some(Step::Chain(chain)), Body::Sliced(slices, _)) => chain.slices == *slices,
            _ => false,
        };
        let adds_no_wait = || after.iter().all(|id| *id == self.id || self.after.binary_search(id).is_ok());
        self.work < self.grain || self.ends_in_prelude || continues && adds_no_wait()
    }

    /// Whether it should be handed over without waiting for another body.
    pub fn is_full(&self) -> bool {
        let can_grow = self.ends_in_prelude || matches!(self.steps.last(), Some(Step::Chain(_)));
        self.work >= if can_grow { LONGEST_CHAIN } else { self.grain }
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
        match (body, self.steps.last_mut()) {
            (Body::Whole(body), _) => self.steps.push(Step::Whole(claims, body)),
            (Body::Sliced(slices, body), Some(Step::Chain(chain))) if chain.slices == slices => {
                chain.work += job.work;
                chain.bodies.push((claims, body));
            }
            (Body::Sliced(slices, body), _) => {
                self.steps.push(Step::Chain(Chain { slices, work: job.work, bodies: vec![(claims, body)] }));
            }
        }
    }

    pub fn run(self, context: &C, memories: &Memories, workers: &Workers) {
        for step in self.steps {
            match step {
                Step::Whole(own, body) => memories.lease(&self.claims[own], u8::MAX, |it| body(context, workers, it)),
                Step::Chain(Chain { slices, work, bodies }) => each_slice(workers, slices, work, |slice| {
                    for (own, body) in &bodies {
                        let (claims, planes) = (&self.claims[own.clone()], planes_of(slice, slices));
                        memories.lease(claims, planes, |lease| body(context, slice, lease));
                    }
                }),
            }
        }
    }
}
