//! A device's trace as a timeline of a plan's tasks.

use std::collections::HashMap;

use super::ntff::Trace;
use super::plan::Plan;
use super::timeline::{Span, Timeline};

impl Plan<'_> {
    /// A task that the trace lacks, such as a label, takes no time.
    pub fn measure(&self, trace: &Trace) -> Timeline {
        let (plan, body, mut turns) = (self, trace.body(), HashMap::new());
        let (mut spans, mut latest) =
            (Vec::<Span>::with_capacity(plan.tasks.len()), vec![body.start; plan.tracks.len()]);
        for task in &plan.tasks {
            let instant = |time| Span { start: time, end: time };
            let span = match task.partner.filter(|_| !task.is_instruction()) {
                None => {
                    let turn = turns.entry(task.site).and_modify(|turn| *turn += 1).or_insert(0);
                    let recorded = trace.instructions.get(&task.site).and_then(|spans| spans.get(*turn));
                    recorded.copied().unwrap_or(instant(latest[task.track]))
                }
                Some(issuer) => {
                    let start = spans[issuer as usize].start;
                    let times =
                        task.raises.and_then(|(index, value)| trace.semaphores.get(&(task.site.core, index, value)));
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
        Timeline::new(plan, spans, unthrottled, body)
    }
}
