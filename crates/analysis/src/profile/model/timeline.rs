//! When each task ran, in a simulation or on a chip, and the chain of tasks that decided the whole.

use std::ops::Range;

use hadal_machine::Engine;
use hadal_machine::observe::Agent;

use super::plan::Plan;
use super::price::Price;

/// A task that starts this soon after what it awaits has ended, in ns, was held back by it.
const PROMPT: f64 = 100.0;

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

/// Why a task of the critical path did not end sooner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cause {
    /// Its engine, or the DMA engines, had the task before it to do.
    Busy,
    /// It waited for this agent's semaphore.
    Wait(Agent),
    /// It is a transfer, which took this long from its issue.
    Latency,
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
        let agent_name = |agent| if let Agent::Engine(engine) = agent { Engine::name(engine) } else { "DMA" };
        match (agent_name(agent), cause) {
            ("DMA", Cause::Busy) => "DMA bandwidth".into(),
            (_, Cause::Latency) => "a transfer that nothing overlaps".into(),
            (name, Cause::Busy) => format!("{name} is busy"),
            (name, Cause::Wait(other)) if other == agent => format!("{name} waits for its own result"),
            (name, Cause::Wait(other)) => format!("{name} waits for {}", agent_name(other)),
        }
    }
}

impl Timeline {
    pub(super) fn new(
        plan: &Plan,
        mut spans: Vec<Span>,
        mut unthrottled: Vec<Vec<Range<f64>>>,
        body: Range<f64>,
    ) -> Self {
        spans.iter_mut().for_each(|span| *span = Span { start: span.start - body.start, end: span.end - body.start });
        let inside = |time: f64| time.clamp(body.start, body.end) - body.start;
        unthrottled.iter_mut().flatten().for_each(|range| *range = inside(range.start)..inside(range.end));
        let mut timeline = Self { spans, unthrottled, length: body.end - body.start, path: Vec::new() };
        timeline.path = timeline.critical_path(plan);
        timeline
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
    fn releaser(&self, plan: &Plan, task: u32) -> Option<u32> {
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
                match plan.prices[task as usize] {
                    Price::Passage { .. } => transfers[track.core].push(task),
                    Price::Compute { .. } | Price::Stream { .. } => last = [Some(task); 2],
                    _ => last[0] = Some(task),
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
    fn critical_path(&self, plan: &Plan) -> Vec<Link> {
        let (before, mut seen, mut path) = (self.predecessors(plan), vec![false; plan.tasks.len()], Vec::new());
        let instructions = (0..plan.tasks.len() as u32).filter(|&it| plan.tasks[it as usize].is_instruction());
        let (mut next, mut now) = (instructions.max_by(|&a, &b| self.end(a).total_cmp(&self.end(b))), self.length);
        while let Some(task) = next {
            seen[task as usize] = true;
            let (cause, from) = self.holder(plan, task, before[task as usize]);
            next = from.filter(|&from| !seen[from as usize]);
            let then = next.map_or(0.0, |from| self.end(from).clamp(0.0, now));
            path.push(Link { task, cause, start: then, end: now });
            now = then;
        }
        path.reverse();
        path
    }

    fn holder(&self, plan: &Plan, task: u32, [previous, worker]: [Option<u32>; 2]) -> (Cause, Option<u32>) {
        let (Span { start, end }, costs) = (self.spans[task as usize], &plan.costs);
        let (queued_until, lead) = match plan.prices[task as usize] {
            Price::Passage { first, tail, .. } => {
                let is_queued = worker.is_some_and(|it| self.end(it) > start + first + tail);
                return if is_queued {
                    (Cause::Busy, worker)
                } else {
                    (Cause::Latency, plan.tasks[task as usize].partner)
                };
            }
            // PE's instructions start at once, and then queue.
            Price::Stream { .. } => {
                let loaded =
                    previous.filter(|&it| Some(it) != worker).map_or(0.0, |it| self.end(it) - costs.pe_load_drain.0);
                (start.max(loaded) + costs.pe_drain.0, 0.0)
            }
            Price::Load { .. } => (end, 0.0),
            Price::Control { lead, .. } => {
                (if plan.tasks[task as usize].drains { start - PROMPT } else { f64::INFINITY }, lead)
            }
            Price::Compute { .. } | Price::Removed => (f64::INFINITY, 0.0),
        };
        let releaser = self.releaser(plan, task).filter(|&it| {
            let is_last = [previous, worker].iter().flatten().all(|&other| self.end(other) < self.end(it));
            is_last || self.end(it) + PROMPT + lead >= start
        });
        let computes = matches!(plan.prices[task as usize], Price::Compute { .. });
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
