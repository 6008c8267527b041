//! A core's DMA engines in time. They take a packet in turn from each queue that has work, and serve each queue in order.

use std::collections::VecDeque;

use super::price::Passage;
use super::trail::{Cause, Moment, Trail};

struct Job<M> {
    task: u32,
    arrives: M,
    passage: Passage,
    /// The packets that are left.
    packets: u8,
}

pub struct Bandwidth<M> {
    /// The end of the latest packet.
    free: M,
    /// By track, none of them empty, the next in turn first.
    queues: VecDeque<(usize, VecDeque<Job<M>>)>,
    /// When the next packet starts. It is infinite if there is none.
    next: f64,
    /// When each engine is done with the transfers that only it can serve.
    engines: [M; 16],
}

impl<M: Moment> Bandwidth<M> {
    pub fn new(origin: M) -> Self {
        Self { free: origin, queues: VecDeque::new(), next: f64::INFINITY, engines: [origin; 16] }
    }

    pub fn add(&mut self, track: usize, task: u32, arrives: M, passage: Passage) {
        let job = Job { task, arrives, passage, packets: passage.packets };
        match self.queues.iter_mut().find(|queue| queue.0 == track) {
            Some((_, jobs)) => jobs.push_back(job),
            None => {
                self.queues.push_front((track, [job].into()));
                self.next = self.next.min(arrives.at().max(self.free.at()));
            }
        }
    }

    pub fn next_event(&self) -> f64 {
        self.next
    }

    /// Serves a packet, and more while they start by `limit`, up to the last of a transfer. Returns that transfer and
    /// the end of its service.
    pub fn advance(&mut self, trail: &mut impl Trail<Moment = M>, limit: f64) -> Option<(u32, Passage, M)> {
        loop {
            let turn = self.queues.iter().position(|(_, jobs)| jobs[0].arrives.at() <= self.next)?;
            let (track, mut jobs) = self.queues.remove(turn)?;
            let Job { task, arrives, passage, packets } = &mut jobs[0];
            let time = passage.service / f64::from(passage.packets);
            self.free = trail.then(self.free.later(*arrives), time, *task, passage.cause);
            *packets -= 1;
            let done = jobs.pop_front_if(|job| job.packets == 0);
            self.queues.extend((!jobs.is_empty()).then_some((track, jobs)));
            let arrivals = self.queues.iter().map(|(_, jobs)| jobs[0].arrives.at());
            self.next = arrivals.fold(f64::INFINITY, f64::min).max(self.free.at());
            match done {
                Some(job) => return Some((job.task, job.passage, self.end(trail, &job))),
                None if self.next > limit => return None,
                None => {}
            }
        }
    }

    fn end(&mut self, trail: &mut impl Trail<Moment = M>, Job { task, arrives, passage, .. }: &Job<M>) -> M {
        if passage.engines == u16::MAX {
            return self.free;
        }
        let own = || (0..16).filter(|engine| passage.engines >> engine & 1 == 1);
        let start = own().fold(*arrives, |start, engine| start.later(self.engines[engine]));
        let done = trail.then(start, passage.own_service, *task, Cause::FewPartitions);
        own().for_each(|engine| self.engines[engine] = done);
        self.free.later(done)
    }
}
