//! A record of what an executor gives its threads, with the time that each part takes on one. A replay of it shows how
//! the run would go on any number.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::graph::TaskId;
use crate::sync::held;

/// A stretch of a task, or of the submitting thread's own work.
#[derive(Clone, Copy, Debug)]
pub struct Stage {
    /// Its time on one thread.
    pub time: Duration,
    /// The threads that it was cut for.
    pub width: usize,
}

/// What the submitting thread does.
#[derive(Clone, Debug)]
pub enum Event {
    /// It works by itself.
    Work(Vec<Stage>),
    /// It hands a task over.
    Task {
        /// The task's number.
        id: u64,
        /// The tasks that must end first.
        after: Vec<u64>,
        /// It goes by the number of its first successor, and not by its own.
        can_wait: bool,
        /// What the task does.
        stages: Vec<Stage>,
    },
    /// It works like any other thread, until some tasks have ended.
    Wait {
        /// These tasks.
        tasks: Vec<u64>,
        /// And all with a lower number than this.
        before: u64,
    },
}

pub(crate) struct Recorder(Mutex<Log>);

struct Log {
    events: Vec<Event>,
    stages: Vec<Stage>,
    since: Instant,
    /// Only a wait shows that a task has ended, since on other hosts it could still be running.
    oldest: TaskId,
}

impl Log {
    fn end_stage(&mut self, width: usize) {
        self.stages.push(Stage { time: self.since.elapsed(), width });
        self.since = Instant::now();
    }

    fn end_event(&mut self, event: impl FnOnce(Vec<Stage>) -> Event) {
        self.end_stage(1);
        self.events.push(event(std::mem::take(&mut self.stages)));
        self.since = Instant::now();
    }
}

impl Default for Recorder {
    fn default() -> Self {
        Self(Mutex::new(Log { events: Vec::new(), stages: Vec::new(), since: Instant::now(), oldest: 0 }))
    }
}

impl Recorder {
    pub fn split(&self, width: usize, pieces: impl FnOnce()) {
        held(self.0.lock()).end_stage(1);
        pieces();
        held(self.0.lock()).end_stage(width);
    }

    pub fn task(&self, id: TaskId, after: &[TaskId], can_wait: bool, task: impl FnOnce()) -> TaskId {
        held(self.0.lock()).end_event(Event::Work);
        task();
        let mut log = held(self.0.lock());
        log.end_event(|stages| Event::Task { id, after: after.to_vec(), can_wait, stages });
        log.oldest
    }

    pub fn wait(&self, tasks: &[TaskId], before: TaskId) -> TaskId {
        let mut log = held(self.0.lock());
        log.end_event(Event::Work);
        log.events.push(Event::Wait { tasks: tasks.to_vec(), before });
        log.oldest = log.oldest.max(before);
        log.oldest
    }

    pub fn take(&self) -> Vec<Event> {
        let mut log = held(self.0.lock());
        log.end_event(Event::Work);
        std::mem::take(&mut log.events)
    }
}
