//! A core's DMA engines in time. The queues that have work share them equally, and each is served in order.

use std::collections::VecDeque;

struct Job {
    task: u32,
    arrives: f64,
    /// The time that it would still take alone.
    left: f64,
}

#[derive(Default)]
pub(super) struct Bandwidth {
    now: f64,
    /// By track, none of them empty.
    queues: Vec<(usize, VecDeque<Job>)>,
}

impl Bandwidth {
    pub fn add(&mut self, track: usize, task: u32, arrives: f64, service: f64) {
        let job = Job { task, arrives, left: service };
        match self.queues.iter_mut().find(|queue| queue.0 == track) {
            Some((_, jobs)) => jobs.push_back(job),
            None => self.queues.push((track, [job].into())),
        }
    }

    fn active(&self) -> f64 {
        self.queues.iter().filter(|(_, jobs)| jobs[0].arrives <= self.now).count() as f64
    }

    /// The time of the next arrival or departure, and the position of its queue.
    pub fn next_event(&self) -> Option<(f64, usize)> {
        let active = self.active();
        let when = |job: &Job| if job.arrives > self.now { job.arrives } else { self.now + job.left * active };
        self.queues.iter().map(|(_, jobs)| when(&jobs[0])).zip(0..).min_by(|one, other| one.0.total_cmp(&other.0))
    }

    /// Goes on to that event. Returns the task that has been served, if it is a departure.
    pub fn advance(&mut self, (time, queue): (f64, usize)) -> Option<u32> {
        let (share, departs) = ((time - self.now) / self.active(), self.queues[queue].1[0].arrives <= self.now);
        for job in self.queues.iter_mut().map(|(_, jobs)| &mut jobs[0]).filter(|job| job.arrives <= self.now) {
            job.left = (job.left - share).max(0.0);
        }
        self.now = time;
        let job = departs.then(|| self.queues[queue].1.pop_front()).flatten()?;
        self.queues.retain(|(_, jobs)| !jobs.is_empty());
        Some(job.task)
    }
}
