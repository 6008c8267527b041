//! Moments of a simulation that remember what decided them. Followed back from the end, they are the critical path.

use hadal_machine::Engine;

use super::price::Passage;
use super::timeline::Link;

/// What a stretch of the critical path is spent on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cause {
    /// The engine works on the task.
    Busy,
    /// The update of this engine, or of a transfer, is on its way to the task.
    Wait(Option<Engine>),
    /// The update is held up on that way.
    Late,
    /// A transfer's fixed delay.
    Latency,
    /// The DMA engines move bytes at half their peak or more.
    Bandwidth,
    /// They spend more time between runs than on them.
    ShortRuns,
    /// Only some of them can reach the transfer's partitions.
    FewPartitions,
    /// They spend on a transfer the least time that they can.
    SmallTransfers,
    /// A collective runs.
    Collective,
    /// It waits for a rank that comes later.
    Peers,
}

/// The start or the end of a task.
#[derive(Clone, Copy, PartialEq)]
pub enum Edge {
    Start,
    End,
}

pub trait Moment: Copy {
    /// In ns.
    fn at(self) -> f64;

    /// The same cause, taking until another time.
    fn moved_to(self, at: f64) -> Self;

    #[inline]
    fn later(self, other: Self) -> Self {
        if other.at() > self.at() { other } else { self }
    }
}

/// What a simulation keeps of its moments.
#[allow(unused_variables)]
pub trait Trail {
    type Moment: Moment;
    const ORIGIN: Self::Moment;
    /// Whether the starts of the tasks are wanted.
    const KEEPS_STARTS: bool = false;

    /// The moment at which a task has spent `time` more.
    fn then(&mut self, from: Self::Moment, time: f64, task: u32, cause: Cause) -> Self::Moment;

    /// Is told when the model has an edge of a task, and returns the time from which it is to go on.
    #[inline]
    fn settle(&mut self, task: u32, edge: Edge, at: f64) -> f64 {
        at
    }

    /// The end of a transfer, if that is known when it is issued. `previous` is the one before it on its queue.
    #[inline]
    fn foresee(
        &mut self,
        task: u32,
        passage: &Passage,
        issued: Self::Moment,
        previous: Self::Moment,
    ) -> Option<Self::Moment> {
        None
    }
}

impl Moment for f64 {
    #[inline]
    fn at(self) -> f64 {
        self
    }

    #[inline]
    fn moved_to(self, at: f64) -> f64 {
        at
    }
}

/// Keeps only the times.
impl Trail for () {
    type Moment = f64;
    const ORIGIN: f64 = 0.0;

    #[inline]
    fn then(&mut self, from: f64, time: f64, _: u32, _: Cause) -> f64 {
        from + time
    }
}

/// The end of a stretch that a task spends on one cause.
#[derive(Clone, Copy)]
pub struct Mark {
    at: f64,
    /// The position in [`Marks`] of the stretch before it.
    after: u32,
    task: u32,
    cause: Cause,
}

const NONE: u32 = u32::MAX;

impl Moment for Mark {
    #[inline]
    fn at(self) -> f64 {
        self.at
    }

    #[inline]
    fn moved_to(self, at: f64) -> Self {
        Self { at, ..self }
    }
}

/// Keeps every stretch that another follows.
#[derive(Default)]
pub struct Marks(Vec<Mark>);

impl Trail for Marks {
    type Moment = Mark;
    const ORIGIN: Mark = Mark { at: 0.0, after: NONE, task: NONE, cause: Cause::Busy };
    const KEEPS_STARTS: bool = true;

    #[inline]
    fn then(&mut self, from: Mark, time: f64, task: u32, cause: Cause) -> Mark {
        if (from.task, from.cause) == (task, cause) {
            return from.moved_to(from.at + time);
        }
        self.0.push(from);
        Mark { at: from.at + time, after: self.0.len() as u32 - 1, task, cause }
    }
}

impl Marks {
    /// The stretches from time 0 to `last`. A trace's stamps can be slightly out of order, so they are cut to fit.
    pub fn path(&self, last: Mark) -> Vec<Link> {
        let (mut path, mut mark, mut end) = (Vec::new(), last, last.at);
        while mark.task != NONE {
            let before = self.0[mark.after as usize];
            let start = if before.task == NONE { 0.0 } else { before.at.min(end).max(0.0) };
            if start < end {
                path.push(Link { task: mark.task, cause: mark.cause, start, end });
            }
            (mark, end) = (before, start);
        }
        path.reverse();
        path
    }
}
