//! When each task ran, in a simulation or on a chip, and the chain of tasks that decided the whole.

use std::ops::Range;

use hadal_machine::Engine;
use hadal_machine::observe::Agent;

use super::plan::Plan;
use super::trail::Cause;

/// In ns.
#[derive(Clone, Copy, Debug, Default)]
pub struct Span {
    pub start: f64,
    pub end: f64,
}

/// Times count from the start of the body.
pub struct Timeline {
    /// By task.
    pub spans: Vec<Span>,
    /// By core, the stretches in which PE had its full rate.
    pub unthrottled: Vec<Vec<Range<f64>>>,
    pub length: f64,
    /// The critical path, from time 0 to `length` without a gap.
    pub path: Vec<Link>,
}

/// A stretch of the critical path, and the task that fills it.
#[derive(Clone, Copy)]
pub struct Link {
    pub task: u32,
    pub cause: Cause,
    pub start: f64,
    pub end: f64,
}

impl Link {
    pub fn time(&self) -> f64 {
        self.end - self.start
    }

    /// What links are summed under, with [`Self::cause_name`].
    pub fn cause_key(&self, plan: &Plan) -> (Agent, Cause) {
        (plan.agent(self.task), self.cause)
    }

    pub fn cause_name((agent, cause): (Agent, Cause)) -> String {
        let engine = if let Agent::Engine(engine) = agent { Some(engine) } else { None };
        let name = |engine: Option<Engine>| engine.map_or("DMA", Engine::name);
        match cause {
            Cause::Busy => format!("{} is busy", name(engine)),
            Cause::Wait(other) if other == engine => format!("{} waits for its own result", name(engine)),
            Cause::Wait(other) => format!("{} waits for {}", name(engine), name(other)),
            Cause::Late => format!("{} waits for a late semaphore", name(engine)),
            Cause::Latency => "a transfer that nothing overlaps".into(),
            Cause::Collective => "a collective that nothing overlaps".into(),
            Cause::Peers => "a collective waits for another rank".into(),
            Cause::Bandwidth => "DMA bandwidth".into(),
            Cause::ShortRuns => "DMA in short runs".into(),
            Cause::FewPartitions => "DMA on few partitions".into(),
            Cause::SmallTransfers => "DMA in small transfers".into(),
        }
    }
}

impl Timeline {
    pub(super) fn new(mut spans: Vec<Span>, mut unthrottled: Vec<Vec<Range<f64>>>, body: Range<f64>) -> Self {
        spans.iter_mut().for_each(|span| *span = Span { start: span.start - body.start, end: span.end - body.start });
        let inside = |time: f64| time.clamp(body.start, body.end) - body.start;
        unthrottled.iter_mut().flatten().for_each(|range| *range = inside(range.start)..inside(range.end));
        Self { spans, unthrottled, length: body.end - body.start, path: Vec::new() }
    }

    /// Some tasks' spans in whole ns, cut so that none overlaps the one before it.
    pub fn apart(&self, tasks: impl IntoIterator<Item = u32>) -> impl Iterator<Item = (u32, Range<u64>)> {
        tasks.into_iter().scan(0, |free, task| {
            let Span { start, end } = self.spans[task as usize];
            let start = (start.round() as u64).max(*free);
            *free = (end.round() as u64).max(start);
            Some((task, start..*free))
        })
    }

    /// The time in which any of some tasks runs.
    pub fn busy(&self, tasks: impl Iterator<Item = u32>) -> f64 {
        let mut spans = Vec::from_iter(tasks.map(|task| self.spans[task as usize]));
        spans.sort_by(|one, other| one.start.total_cmp(&other.start));
        let add = |(total, free): (f64, f64), span: &Span| {
            let end = span.end.min(self.length).max(free);
            (total + (end - span.start.max(free)).max(0.0), end)
        };
        spans.iter().fold((0.0, 0.0), add).0
    }
}
