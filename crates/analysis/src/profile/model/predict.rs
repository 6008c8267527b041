//! A program's time over the phases of PE's throttle.

use super::simulate::Simulation;
use super::throttle::Throttle;
use super::timeline::Timeline;
use super::trail::{Marks, Trail};
use super::variant::Variant;

/// The throttle's phase differs from run to run, and moves a short program by several percent.
const PHASES: usize = 6;
/// With more tasks than this, a program passes so many windows that two phases will do.
const LONG: usize = 20_000;

pub struct Prediction {
    /// The mean time over the throttle's phases, in ns.
    pub estimate: f64,
    /// That of the phase which comes nearest to it.
    pub timeline: Timeline,
    pub(super) phase: f64,
    /// The times of the quickest phase and of the slowest.
    pub(super) extremes: [f64; 2],
    pub(super) has_backlog: bool,
}

/// Where in its window the throttle can be at the start, from 0 to 1.
pub(super) fn phases(tasks: usize, is_throttled: bool) -> impl ExactSizeIterator<Item = f64> + Clone {
    let count = if !is_throttled {
        1
    } else if tasks > LONG {
        2
    } else {
        PHASES
    };
    (0..count).map(move |phase| (phase as f64 + 0.5) / count as f64)
}

impl Prediction {
    /// `time` gives the time of a phase, and `finished` its simulation.
    pub(super) fn new<'a>(times: &[(f64, f64)], finished: impl FnOnce(f64) -> Simulation<'a, Marks>) -> Self {
        let lengths = || times.iter().map(|&(_, time)| time);
        let estimate = lengths().sum::<f64>() / times.len() as f64;
        let nearest = times.iter().min_by(|one, other| (one.1 - estimate).abs().total_cmp(&(other.1 - estimate).abs()));
        let phase = nearest.map_or(0.5, |it| it.0);
        let simulation = finished(phase);
        let extremes = [lengths().fold(estimate, f64::min), lengths().fold(estimate, f64::max)];
        Self { estimate, phase, extremes, has_backlog: simulation.has_backlog(), timeline: simulation.into_timeline() }
    }
}

impl Variant<'_> {
    pub(super) fn start<T: Trail>(&self, trail: T, phase: f64) -> Simulation<'_, T> {
        Simulation::new(self, trail, |_| Throttle::new(self.costs, phase))
    }

    pub(super) fn time(&self, phase: f64) -> f64 {
        self.start((), phase).finish().end()
    }

    fn phases(&self) -> impl ExactSizeIterator<Item = f64> {
        phases(self.plan.tasks.len(), self.plan.is_throttled())
    }

    /// What [`Prediction::estimate`] would be, without the work of a timeline.
    pub fn estimate(&self) -> f64 {
        self.phases().map(|phase| self.time(phase)).sum::<f64>() / self.phases().len() as f64
    }

    pub fn predict(&self) -> Prediction {
        let times = Vec::from_iter(self.phases().map(|phase| (phase, self.time(phase))));
        Prediction::new(&times, |phase| self.start(Marks::default(), phase).finish())
    }
}
