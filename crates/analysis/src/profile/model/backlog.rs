//! The backlog of semaphore updates that a long stream of POOL's transfers builds up.
//!
//! Each such transfer makes 16 updates, and POOL can issue them faster than the semaphores take them. Once the backlog
//! is full, POOL has to wait for room, and the updates of the other engines are late.

use std::collections::VecDeque;
use std::ops::Range;

use super::trail::{Cause, Moment, Trail};

/// The transfers whose updates can be outstanding.
pub const DEPTH: usize = 12;

pub struct Backlog<M> {
    /// When the updates of each of the latest transfers will have been taken.
    drained: VecDeque<M>,
    /// The stretches in which it is full.
    full: Vec<Range<f64>>,
}

impl<M: Moment> Backlog<M> {
    pub fn new() -> Self {
        Self { drained: VecDeque::new(), full: Vec::new() }
    }

    /// Returns when there is room for a transfer that is ready.
    pub fn admit(&mut self, trail: &mut impl Trail<Moment = M>, task: u32, ready: M, slot: f64) -> M {
        let room = if self.drained.len() == DEPTH { self.drained.pop_front() } else { None };
        let start = room.map_or(ready, |room| ready.later(room));
        if start.at() > ready.at() {
            match self.full.last_mut().filter(|last| last.end + slot > start.at()) {
                Some(last) => last.end = start.at() + slot,
                None => self.full.push(start.at()..start.at() + slot),
            }
        }
        let taken = self.drained.back().map_or(start, |&last| start.later(last));
        self.drained.push_back(trail.then(taken, slot, task, Cause::Busy));
        start
    }

    #[inline]
    pub fn is_full_at(&self, time: f64) -> bool {
        self.full.get(self.full.partition_point(|it| it.end <= time)).is_some_and(|it| it.start <= time)
    }

    pub fn has_filled(&self) -> bool {
        !self.full.is_empty()
    }
}
