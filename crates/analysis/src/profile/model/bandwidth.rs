//! A core's DMA engines in time. The queues that have work share them equally, and each is served in order.

use std::collections::VecDeque;

use super::price::Passage;
use super::trail::{Cause, Moment, Trail};

struct Job<M> {
    task: u32,
    arrives: M,
    passage: Passage,
    /// The time that it would still take alone.
    left: f64,
}

struct Queue<M> {
    track: usize,
    /// Never empty.
    jobs: VecDeque<Job<M>>,
    /// What the end of the first job follows from, once that has arrived.
    served_from: Option<M>,
}

pub struct Bandwidth<M> {
    now: f64,
    /// Those that are being served come first, in the order in which that began.
    queues: Vec<Queue<M>>,
    served: usize,
    /// The time of the next arrival or departure, and the position of its queue.
    next: (f64, usize),
    /// When each engine is done with the transfers that only it can serve.
    engines: [M; 16],
}

impl<M: Moment> Bandwidth<M> {
    pub fn new(origin: M) -> Self {
        Self { now: 0.0, queues: Vec::new(), served: 0, next: (f64::INFINITY, 0), engines: [origin; 16] }
    }

    pub fn add(&mut self, track: usize, task: u32, arrives: M, passage: Passage) {
        let job = Job { task, arrives, passage, left: passage.service };
        match self.queues.iter_mut().find(|queue| queue.track == track) {
            Some(queue) => queue.jobs.push_back(job),
            None => {
                self.queues.push(Queue { track, jobs: [job].into(), served_from: None });
                self.find_next();
            }
        }
    }

    /// It is infinite if there is none.
    pub fn next_event(&self) -> f64 {
        self.next.0
    }

    fn find_next(&mut self) {
        let when = |queue: &Queue<M>| match queue.served_from {
            Some(_) => self.now + queue.jobs[0].left * self.served as f64,
            None => queue.jobs[0].arrives.at().max(self.now),
        };
        let events = self.queues.iter().map(when).zip(0..);
        self.next = events.min_by(|one, other| one.0.total_cmp(&other.0)).unwrap_or((f64::INFINITY, 0));
    }

    /// Goes on to the next event. If that is a departure, returns the task and the end of its service.
    pub fn advance(&mut self, trail: &mut impl Trail<Moment = M>) -> Option<(u32, Passage, M)> {
        let (time, position) = self.next;
        let share = (time - std::mem::replace(&mut self.now, time)) / self.served as f64;
        for queue in &mut self.queues[..self.served] {
            queue.jobs[0].left = (queue.jobs[0].left - share).max(0.0);
        }
        let departed = match self.queues[position].served_from {
            Some(from) => self.depart(trail, position, from),
            None => {
                self.queues[position].served_from = Some(self.queues[position].jobs[0].arrives);
                self.queues.swap(position, self.served);
                self.served += 1;
                None
            }
        };
        self.find_next();
        departed
    }

    fn depart(&mut self, trail: &mut impl Trail<Moment = M>, position: usize, from: M) -> Option<(u32, Passage, M)> {
        let queue = &mut self.queues[position];
        let Job { task, arrives, passage, .. } = queue.jobs.pop_front()?;
        let mut end = trail.then(from, self.now - from.at(), task, passage.cause);
        queue.served_from = queue.jobs.front().filter(|next| next.arrives.at() <= self.now).map(|_| end);
        if queue.served_from.is_none() {
            let idle = self.queues.remove(position);
            self.served -= 1;
            // The engines lose no time while any queue has work. So once the queue that started first is done, when the
            // next one started no longer matters: its end follows from all the work since then.
            if position == 0 && self.served > 0 {
                self.queues[0].served_from = Some(end);
            }
            self.queues.extend((!idle.jobs.is_empty()).then_some(idle));
        }
        if passage.engines != u16::MAX {
            let own = || (0..16).filter(|engine| passage.engines >> engine & 1 == 1);
            let start = own().fold(arrives, |start, engine| start.later(self.engines[engine]));
            let done = trail.then(start, passage.own_service, task, Cause::FewPartitions);
            own().for_each(|engine| self.engines[engine] = done);
            end = end.later(done);
        }
        Some((task, passage, end))
    }
}
