//! A program's time over the phases of PE's throttle.

use super::ensemble;
use super::plan::Plan;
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
fn phases(ranks: &[Variant]) -> impl ExactSizeIterator<Item = f64> + use<> {
    let count = match ranks.iter().map(|rank| rank.plan.tasks.len()).max() {
        _ if !ranks.iter().any(|rank| rank.plan.is_throttled()) => 1,
        Some(LONG..) => 2,
        _ => PHASES,
    };
    (0..count).map(move |phase| (phase as f64 + 0.5) / count as f64)
}

fn simulate<'a, T: Trail + Default>(ranks: &'a [Variant], phase: f64) -> Vec<Simulation<'a, T>> {
    let start = |rank: &'a Variant| Simulation::new(rank, T::default(), |_| Throttle::new(rank.costs, phase));
    let mut simulations = Vec::from_iter(ranks.iter().map(start));
    ensemble::finish(&mut simulations);
    simulations
}

/// Until the last rank ends.
fn time(ranks: &[Variant], phase: f64) -> f64 {
    simulate::<()>(ranks, phase).iter().map(Simulation::end).fold(0.0, f64::max)
}

/// Simulates ranks together. Each gets its own timeline, and the estimate of the whole run.
pub fn predict(plans: &[Plan]) -> Vec<Prediction> {
    let ranks = Vec::from_iter(plans.iter().map(Plan::variant));
    let times = Vec::from_iter(phases(&ranks).map(|phase| (phase, time(&ranks, phase))));
    let lengths = || times.iter().map(|&(_, time)| time);
    let estimate = lengths().sum::<f64>() / times.len() as f64;
    let extremes = [lengths().fold(estimate, f64::min), lengths().fold(estimate, f64::max)];
    let nearest = times.iter().min_by(|one, other| (one.1 - estimate).abs().total_cmp(&(other.1 - estimate).abs()));
    let phase = nearest.map_or(0.5, |it| it.0);
    let prediction = |rank: Simulation<Marks>| Prediction {
        estimate,
        phase,
        extremes,
        has_backlog: rank.has_backlog(),
        timeline: rank.into_timeline(),
    };
    simulate(&ranks, phase).into_iter().map(prediction).collect()
}

impl Variant<'_> {
    pub(super) fn time(&self, phase: f64) -> f64 {
        time(std::slice::from_ref(self), phase)
    }

    /// The mean time over the throttle's phases, in ns, if no other rank keeps this one waiting.
    pub fn estimate(&self) -> f64 {
        let phases = || phases(std::slice::from_ref(self));
        phases().map(|phase| self.time(phase)).sum::<f64>() / phases().len() as f64
    }
}
