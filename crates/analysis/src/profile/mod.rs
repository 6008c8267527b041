//! Predicts a program's time on the chip, and reads what a chip has measured.

mod bandwidth;
mod costs;
mod html;
mod ntff;
mod occupancy;
mod perfetto;
mod plan;
mod price;
mod report;
mod simulate;
mod tensor;
mod text;
mod timeline;

use std::collections::HashMap;

use hadal_machine::{Engine, Machine, Schedule};

use self::ntff::Trace;
use self::plan::{Plan, Work};
use self::report::Report;
use self::timeline::{Span, Timeline};
use crate::session::MOST_EVENTS;
use crate::{Analysis, Error};

/// The tasks that loops may add before a profile makes sure that they end.
const LOOP_TASKS: usize = 1 << 20;

/// A program's predicted time, and where that goes. It serialises to the JSON of `hadal profile`, and displays as its
/// text.
pub struct Profile<'p> {
    plan: Plan<'p>,
    report: Report,
    predicted: Timeline,
    measured: Option<Timeline>,
}

impl<'p> Analysis<'p> {
    /// Predicts the program's time. It computes nothing unless data can steer the program.
    pub fn profile(&mut self) -> Result<Profile<'p>, Error> {
        // The chip's own order is nearest to this one.
        self.options.schedule = Schedule::Eager;
        let program = self.program;
        let streams = (0..program.cores()).flat_map(|core| Engine::ALL.map(|it| program.instruction_count(core, it)));
        // Without loops, an instruction makes a task and perhaps a second, for its transfer or its next wait.
        let mut plan = Plan::new(program, (2 * streams.sum::<usize>() + LOOP_TASKS).min(MOST_EVENTS));
        let mut machine = self.start_for_timing()?;
        if !self.advance(&mut machine, Some(&mut plan))? {
            // A run without an observer keeps no record, and so finds an endless loop in bounded memory.
            let mut unobserved = self.start_for_timing()?;
            self.advance(&mut unobserved, None)?;
            plan.most_tasks = MOST_EVENTS;
            if !self.advance(&mut machine, Some(&mut plan))? {
                return Err(Error::TooLong);
            }
        }
        let (estimate, predicted) = simulate::predict(&plan);
        Ok(Profile { report: Report::new(&plan, estimate, &predicted), plan, predicted, measured: None })
    }

    fn start_for_timing(&mut self) -> Result<Machine<'p>, Error> {
        if self.program.needs_data() { self.start() } else { Ok(Machine::dry(self.program, &self.options)?) }
    }
}

impl Profile<'_> {
    /// The predicted time from the start of the program's first instruction to the end of its last.
    pub fn estimated_ns(&self) -> u64 {
        self.report.estimated_ns
    }

    /// The same time in a device trace, once one has been added.
    pub fn measured_ns(&self) -> Option<u64> {
        self.report.measured_ns
    }

    /// Sets the contents of a device trace (an NTFF file) beside the prediction.
    pub fn add_trace(&mut self, file: &[u8]) -> Result<(), Error> {
        let trace = Trace::read(file, self.plan.program)?;
        let measured = self.measure(&trace);
        self.report.add_measured(&self.plan, &measured, &trace);
        self.measured = Some(measured);
        Ok(())
    }

    /// A task that the trace lacks, such as a label, takes no time.
    fn measure(&self, trace: &Trace) -> Timeline {
        let (plan, body, mut turns) = (&self.plan, trace.body(), HashMap::new());
        let (mut spans, mut latest) =
            (Vec::<Span>::with_capacity(plan.tasks.len()), vec![body.start; plan.tracks.len()]);
        for task in &plan.tasks {
            let instant = |time| Span { start: time, end: time };
            let span = match task.work {
                Work::Instruction { .. } => {
                    let turn = turns.entry(task.site).and_modify(|turn| *turn += 1).or_insert(0);
                    let recorded = trace.instructions.get(&task.site).and_then(|spans| spans.get(*turn));
                    recorded.copied().unwrap_or(instant(latest[task.track]))
                }
                Work::Transfer { issuer, raises, .. } => {
                    let start = spans[issuer as usize].start;
                    let times = raises.and_then(|(index, value)| trace.semaphores.get(&(task.site.core, index, value)));
                    let end = times.and_then(|times| times.get(times.partition_point(|&time| time < start)));
                    Span { start, end: end.copied().unwrap_or(start) }
                }
            };
            latest[task.track] = span.end;
            spans.push(span);
        }
        let mut unthrottled = trace.unthrottled.clone();
        if plan.costs.throttle_window.0 == 0.0 {
            unthrottled.fill(Vec::from_iter([body.clone()]));
        }
        Timeline::new(spans, unthrottled, body)
    }

    fn timelines(&self) -> impl Iterator<Item = (&'static str, &Timeline)> {
        [("predicted", &self.predicted)].into_iter().chain(self.measured.iter().map(|it| ("measured", it)))
    }
}

impl serde::Serialize for Profile<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.report.serialize(serializer)
    }
}
