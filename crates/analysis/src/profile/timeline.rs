//! When each task ran, in a simulation or on a chip, and the chain of tasks that decided the whole.

use std::ops::Range;

use hadal_machine::observe::Agent;

use super::plan::{Plan, Work};
use super::price::Price;

/// A task that starts this soon after what it awaits has ended, in ns, was held back by it.
const PROMPT: f64 = 100.0;

/// In ns.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Span {
    pub start: f64,
    pub end: f64,
}

/// Times count from the start of the body.
pub(super) struct Timeline {
    /// By task.
    pub spans: Vec<Span>,
    /// By core, the stretches in which PE had its full rate.
    pub unthrottled: Vec<Vec<Range<f64>>>,
    pub length: f64,
}

/// Why a task of the critical path did not end sooner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Cause {
    /// Its engine, or the DMA engines, had the task before it to do.
    Busy,
    /// It waited for this agent's semaphore.
    Wait(Agent),
    /// It is a transfer, which took this long from its issue.
    Latency,
}

/// A task of the critical path, and the time from the end of the one before it to its own.
#[derive(Clone, Copy)]
pub(super) struct Link {
    pub task: u32,
    pub cause: Cause,
    pub time: f64,
}

impl Timeline {
    pub fn new(mut spans: Vec<Span>, mut unthrottled: Vec<Vec<Range<f64>>>, body: Range<f64>) -> Self {
        spans.iter_mut().for_each(|span| *span = Span { start: span.start - body.start, end: span.end - body.start });
        let inside = |time: f64| time.clamp(body.start, body.end) - body.start;
        unthrottled.iter_mut().flatten().for_each(|range| *range = inside(range.start)..inside(range.end));
        Self { spans, unthrottled, length: body.end - body.start }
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

    /// The task, of those that one awaits, that ended last.
    pub fn releaser(&self, plan: &Plan, task: u32) -> Option<u32> {
        plan.awaits(&plan.tasks[task as usize])
            .iter()
            .copied()
            .filter(|&it| it != task)
            .max_by(|&a, &b| self.end(a).total_cmp(&self.end(b)))
    }

    fn end(&self, task: u32) -> f64 {
        self.spans[task as usize].end
    }

    /// For each task, the one before it on its track, and the one that had its datapath or the DMA engines before it.
    fn predecessors(&self, plan: &Plan) -> Vec<[Option<u32>; 2]> {
        let (mut before, mut transfers) = (vec![[None; 2]; plan.tasks.len()], vec![Vec::new(); plan.program.cores()]);
        for track in &plan.tracks {
            let mut last = [None; 2];
            for &task in &track.tasks {
                before[task as usize] = last;
                match plan.tasks[task as usize].work {
                    Work::Transfer { .. } => transfers[track.core].push(task),
                    Work::Instruction { price: Price::Compute { .. } | Price::Stream { .. }, .. } => {
                        last = [Some(task); 2]
                    }
                    Work::Instruction { .. } => last[0] = Some(task),
                }
            }
        }
        for transfers in &mut transfers {
            transfers.sort_by(|&one, &other| self.end(one).total_cmp(&self.end(other)));
            transfers.windows(2).for_each(|pair| before[pair[1] as usize][1] = Some(pair[0]));
        }
        before
    }

    /// From the first task to the instruction that ends last. The times add up to the whole.
    pub fn critical_path(&self, plan: &Plan) -> Vec<Link> {
        let (before, mut seen, mut path) = (self.predecessors(plan), vec![false; plan.tasks.len()], Vec::new());
        let instructions =
            (0..plan.tasks.len() as u32).filter(|&it| matches!(plan.tasks[it as usize].work, Work::Instruction { .. }));
        let (mut next, mut now) = (instructions.max_by(|&a, &b| self.end(a).total_cmp(&self.end(b))), self.length);
        while let Some(task) = next {
            seen[task as usize] = true;
            let (cause, from) = self.holder(plan, task, before[task as usize]);
            next = from.filter(|&from| !seen[from as usize]);
            let then = next.map_or(0.0, |from| self.end(from).clamp(0.0, now));
            path.push(Link { task, cause, time: now - then });
            now = then;
        }
        path.reverse();
        path
    }

    fn holder(&self, plan: &Plan, task: u32, [previous, worker]: [Option<u32>; 2]) -> (Cause, Option<u32>) {
        let (Span { start, end }, costs) = (self.spans[task as usize], &plan.costs);
        let (queued_until, lead) = match plan.tasks[task as usize].work {
            Work::Transfer { passage, issuer, .. } => {
                let is_queued = worker.is_some_and(|it| self.end(it) > start + passage.first + passage.tail);
                return if is_queued { (Cause::Busy, worker) } else { (Cause::Latency, Some(issuer)) };
            }
            // PE's instructions start at once, and then queue.
            Work::Instruction { price: Price::Stream { .. }, .. } => {
                let loaded =
                    previous.filter(|&it| Some(it) != worker).map_or(0.0, |it| self.end(it) - costs.pe_load_drain.0);
                (start.max(loaded) + costs.pe_drain.0, 0.0)
            }
            Work::Instruction { price: Price::Load { .. }, .. } => (end, 0.0),
            Work::Instruction { price: Price::Control { lead, .. }, drains, .. } => {
                (if drains { start - PROMPT } else { f64::INFINITY }, lead)
            }
            Work::Instruction { price: Price::Compute { .. }, .. } => (f64::INFINITY, 0.0),
        };
        let releaser = self.releaser(plan, task).filter(|&it| {
            let is_last = [previous, worker].iter().flatten().all(|&other| self.end(other) < self.end(it));
            is_last || self.end(it) + PROMPT + lead >= start
        });
        let computes = matches!(plan.tasks[task as usize].work, Work::Instruction { price: Price::Compute { .. }, .. });
        match (worker.map(|it| self.end(it)), releaser) {
            (Some(until), _) if until > queued_until => (Cause::Busy, worker),
            (_, Some(releaser)) => {
                (Cause::Wait(plan.tracks[plan.tasks[releaser as usize].track].agent), Some(releaser))
            }
            (Some(until), None) if computes && until > start => (Cause::Busy, worker),
            _ => (Cause::Busy, previous),
        }
    }
}
