//! A device's trace as a timeline of a plan's tasks.
//!
//! A trace has times but no causes. To find them, the simulation is replayed with each time replaced by the traced one.
//! That also shows how far the model is off at each single step.

use std::collections::HashMap;

use super::costs::{Cost, Costs};
use super::ntff::Trace;
use super::plan::Plan;
use super::price::Passage;
use super::simulate::Simulation;
use super::throttle::Throttle;
use super::timeline::{Span, Timeline};
use super::trail::{Cause, Edge, Marks, Moment, Trail};
use super::variant::Variant;

/// What a trace has of a plan's tasks, with times from the start of the body.
pub(super) struct Traced {
    /// A time that the trace lacks is NaN: a label has none, and a busy chip drops records of semaphores.
    pub timeline: Timeline,
}

struct Replay<'t, T> {
    inner: T,
    spans: &'t [Span],
    /// For each edge that the trace has, how much later the model puts it.
    errors: Vec<f64>,
    /// The transfers whose ends the trace lacks, with their likely ones.
    inferred: Vec<(u32, f64)>,
}

impl<T: Trail> Trail for Replay<'_, T> {
    type Moment = T::Moment;
    const ORIGIN: T::Moment = T::ORIGIN;

    fn then(&mut self, from: T::Moment, time: f64, task: u32, cause: Cause) -> T::Moment {
        self.inner.then(from, time, task, cause)
    }

    fn settle(&mut self, task: u32, edge: Edge, at: f64) -> f64 {
        let Span { start, end } = self.spans[task as usize];
        let traced = if edge == Edge::Start { start } else { end };
        if traced.is_nan() {
            return at;
        }
        self.errors[2 * task as usize + edge as usize] = at - traced;
        traced
    }

    fn foresee(&mut self, task: u32, passage: &Passage, issued: T::Moment, previous: T::Moment) -> Option<T::Moment> {
        let (fixed, service) = (passage.first + passage.tail, passage.own_service);
        let mut end = self.spans[task as usize].end;
        if end.is_nan() {
            end = (issued.at() + fixed + service).max(previous.at());
            self.inferred.push((task, end));
        }
        let is_queued = previous.at() > issued.at() + fixed;
        let from =
            if is_queued { previous } else { self.then(issued, fixed.min(end - issued.at()), task, Cause::Latency) };
        let cause = if service > 2.0 * passage.service { Cause::FewPartitions } else { passage.cause };
        Some(self.then(from, end - from.at(), task, cause))
    }
}

impl Costs {
    /// The times of a trace already have what a backlog has added.
    fn without_backlog(&self) -> Self {
        Self { software_slot: Cost(0.0, self.software_slot.1), ..self.clone() }
    }
}

impl Traced {
    pub fn new(plan: &Plan, trace: &Trace) -> Self {
        let (body, mut turns, mut spans) = (trace.body(), HashMap::new(), Vec::<Span>::with_capacity(plan.tasks.len()));
        for task in &plan.tasks {
            let span = match task.partner.filter(|_| !task.is_instruction()) {
                None => {
                    let turn = turns.entry(task.site).and_modify(|turn| *turn += 1).or_insert(0);
                    let recorded = trace.instructions.get(&task.site).and_then(|spans| spans.get(*turn));
                    recorded
                        .copied()
                        .filter(|it| body.contains(&it.start) || it.end == body.end)
                        .unwrap_or(Span { start: f64::NAN, end: f64::NAN })
                }
                Some(issuer) => {
                    let start = spans[issuer as usize].start;
                    let reached = |(index, value)| trace.semaphores.get(&(task.site.core, index, value));
                    let end = task.raises.and_then(reached).and_then(|times| times.iter().find(|&&time| time >= start));
                    Span { start, end: end.copied().unwrap_or(f64::NAN) }
                }
            };
            spans.push(span);
        }
        let mut unthrottled = trace.unthrottled.clone();
        if plan.costs.throttle_window.0 == 0.0 {
            unthrottled.fill(Vec::from_iter([body.clone()]));
        }
        Self { timeline: Timeline::new(spans, unthrottled, body) }
    }

    fn replay<'a, T: Trail>(&'a self, variant: &'a Variant, inner: T) -> Simulation<'a, Replay<'a, T>> {
        let Timeline { spans, unthrottled, .. } = &self.timeline;
        let replay = Replay { inner, spans, errors: vec![0.0; 2 * spans.len()], inferred: Vec::new() };
        Simulation::new(variant, replay, |core| Throttle::given(variant.costs, unthrottled[core].clone())).finish()
    }

    /// For the start and the end of each task, how much later the model has it, given all that was traced before it.
    pub fn errors(&self, plan: &Plan, costs: &Costs) -> Vec<f64> {
        let (spans, mut errors) =
            (&self.timeline.spans, self.replay(&plan.at_costs(&costs.without_backlog()), ()).trail.errors);
        // DMA is not reset to the trace, so a transfer that is queued behind another inherits its error.
        for pair in plan.tracks[plan.engines()..].iter().flat_map(|queue| queue.tasks.windows(2).rev()) {
            let (previous, own) = (pair[0] as usize, pair[1] as usize);
            if spans[previous].end > spans[own].start && !spans[own].end.is_nan() {
                errors[2 * own + Edge::End as usize] -= errors[2 * previous + Edge::End as usize];
            }
        }
        errors
    }
}

impl Plan<'_> {
    pub fn measure(&self, trace: &Trace) -> Timeline {
        let (traced, costs) = (Traced::new(self, trace), self.costs.without_backlog());
        let variant = self.at_costs(&costs);
        let replay = traced.replay(&variant, Marks::default());
        let path = replay.trail.inner.path(replay.end().moved_to(traced.timeline.length));
        let inferred = replay.trail.inferred;

        let mut timeline = Timeline { path, ..traced.timeline };
        inferred.into_iter().for_each(|(task, end)| timeline.spans[task as usize].end = end);
        // An instruction that the trace lacks takes no time.
        for track in &self.tracks {
            let mut latest = 0.0;
            for &task in &track.tasks {
                let Span { start, end } = &mut timeline.spans[task as usize];
                *start = if start.is_nan() { latest } else { *start };
                *end = end.max(*start);
                latest = *end;
            }
        }
        timeline
    }
}
