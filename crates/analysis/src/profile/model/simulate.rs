//! The discrete-event simulation. Engines run as far as the ends of what they await are known; only DMA, which is
//! shared, has to be taken in order of time.

use hadal_machine::Engine;
use hadal_machine::observe::Agent;

use super::bandwidth::Bandwidth;
use super::costs::Costs;
use super::plan::Plan;
use super::price::Price;
use super::tensor::Tensor;
use super::timeline::{Span, Timeline};
use super::variant::Variant;

/// The throttle's phase differs from run to run, and moves a short program by several percent.
const PHASES: usize = 6;

#[derive(Clone, Copy, Default)]
struct Progress {
    done: usize,
    /// When the sequencer and the pipeline can take another instruction, and when all so far have ended.
    sequencer: f64,
    pipeline: f64,
    end: f64,
}

struct Simulation<'a> {
    plan: &'a Plan<'a>,
    variant: &'a Variant<'a>,
    costs: &'a Costs,
    spans: Vec<Span>,
    tracks: Vec<Progress>,
    tensors: Vec<Tensor<'a>>,
    bandwidths: Vec<Bandwidth>,
}

pub struct Prediction {
    /// The mean time over the throttle's phases, in ns.
    pub estimate: f64,
    /// That of the phase which comes nearest to it.
    pub timeline: Timeline,
}

impl Variant<'_> {
    /// What [`Prediction::estimate`] would be, without the work of a timeline.
    #[allow(dead_code)]
    pub fn estimate(&self) -> f64 {
        self.predict().estimate
    }

    pub fn predict(&self) -> Prediction {
        let streams = self.plan.prices.iter().any(|price| matches!(price, Price::Stream { .. }));
        let phases = if streams && self.plan.costs.throttle_window.0 > 0.0 { PHASES } else { 1 };
        let mut timelines = Vec::from_iter((0..phases).map(|it| simulate(self, (it as f64 + 0.5) / phases as f64)));
        let mean = timelines.iter().map(|timeline| timeline.length).sum::<f64>() / phases as f64;
        timelines.sort_by(|one, other| (one.length - mean).abs().total_cmp(&(other.length - mean).abs()));
        Prediction { estimate: mean, timeline: timelines.swap_remove(0) }
    }
}

fn simulate(variant: &Variant, phase: f64) -> Timeline {
    let plan = variant.plan;
    let (costs, cores) = (&plan.costs, plan.program.cores());
    let start = |agent| match agent {
        Agent::Engine(Engine::Pe) => costs.pe_start.0,
        Agent::Engine(Engine::Act) => costs.act_start.0,
        Agent::Engine(Engine::Pool) => costs.pool_start.0,
        Agent::Engine(Engine::Dve) => costs.dve_start.0,
        _ => 0.0,
    };
    let mut simulation = Simulation {
        plan,
        variant,
        costs,
        spans: vec![Span { start: 0.0, end: f64::NAN }; plan.tasks.len()],
        tracks: plan
            .tracks
            .iter()
            .map(|track| Progress { sequencer: start(track.agent), ..Progress::default() })
            .collect(),
        tensors: (0..cores).map(|_| Tensor::new(costs, phase)).collect(),
        bandwidths: (0..cores).map(|_| Bandwidth::default()).collect(),
    };
    while (0..cores * Engine::ALL.len()).fold(false, |any, track| simulation.run(track) | any) || simulation.land() {}

    let Simulation { spans, tracks, tensors, .. } = simulation;
    let engines = || variant.orders.iter().zip(&tracks).take(cores * Engine::ALL.len()).filter(|(_, it)| it.done > 0);
    let origin = engines().map(|(track, _)| spans[track[0] as usize].start).reduce(f64::min).unwrap_or(0.0);
    let end = engines().map(|(_, progress)| progress.end).fold(origin, f64::max);
    let unthrottled = tensors.into_iter().map(|mut tensor| {
        tensor.advance(end);
        tensor.unthrottled
    });
    Timeline::new(plan, spans, unthrottled.collect(), origin..end)
}

impl Simulation<'_> {
    /// Runs an engine as far as it can. Returns whether that is any way at all.
    fn run(&mut self, track: usize) -> bool {
        let (plan, costs, mut at) = (self.plan, self.costs, self.tracks[track]);
        'tasks: while let Some(&id) = self.variant.orders[track].get(at.done) {
            let task = &plan.tasks[id as usize];
            let (price, issues, drains) = (self.variant.prices[id as usize], task.partner, task.drains);
            let is_removed = matches!(price, Price::Removed);
            let wake = if matches!(price, Price::Load { .. }) { costs.wake_load.0 } else { costs.wake.0 };
            let mut ready = if drains { at.sequencer.max(at.end) } else { at.sequencer };
            for &awaited in self.variant.awaits(id) {
                let end = self.spans[awaited as usize].end;
                if end.is_nan() {
                    break 'tasks;
                }
                ready = ready.max(if is_removed { end } else { end + costs.update.0 + wake });
            }
            let tensor = &mut self.tensors[task.site.core];
            at.sequencer = ready + costs.dispatch.0;
            let span = match price {
                Price::Removed | Price::Passage { .. } => {
                    at.sequencer = ready;
                    Span { start: ready, end: ready }
                }
                Price::Control { lead, latency, interval } => {
                    at.sequencer = ready + interval;
                    Span { start: ready + lead, end: ready + lead + latency }
                }
                Price::Compute { latency, interval } => {
                    let start = ready.max(at.pipeline);
                    (at.sequencer, at.pipeline) = (start + costs.dispatch.0, start + interval);
                    Span { start, end: (start + latency).max(at.end) }
                }
                Price::Load { cycles, floor } => Span { start: ready, end: tensor.load(ready, cycles, floor) },
                Price::Stream { cycles } => Span { start: ready, end: tensor.stream(ready, cycles) },
            };
            if let Some(transfer) = issues {
                self.spans[transfer as usize].start = span.start;
                match self.variant.prices[transfer as usize] {
                    Price::Passage { first, service, .. } => {
                        let queue = plan.tasks[transfer as usize].track;
                        self.bandwidths[task.site.core].add(queue, transfer, span.start + first, service);
                    }
                    _ => self.spans[transfer as usize].end = span.start,
                }
            }
            (self.spans[id as usize], at.end, at.done) = (span, at.end.max(span.end), at.done + 1);
        }
        std::mem::replace(&mut self.tracks[track], at).done < at.done
    }

    /// Finishes the transfer whose service ends first. Any that is not issued yet comes later than that.
    fn land(&mut self) -> bool {
        loop {
            let events = self.bandwidths.iter().zip(0..).filter_map(|(it, core)| Some((it.next_event()?, core)));
            let Some((event, core)) = events.min_by(|one, other| one.0.0.total_cmp(&other.0.0)) else { return false };
            let Some(id) = self.bandwidths[core as usize].advance(event) else { continue };
            let task = &self.plan.tasks[id as usize];
            if let Price::Passage { tail, spacing, .. } = self.variant.prices[id as usize] {
                let queue = &mut self.tracks[task.track];
                queue.end = (event.0 + tail).max(queue.end + spacing);
                self.spans[id as usize].end = queue.end;
            }
            return true;
        }
    }
}
