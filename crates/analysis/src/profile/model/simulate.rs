//! The discrete-event simulation of one rank. Engines run as far as the ends of what they await are known; only DMA,
//! which is shared, has to be taken in order of time.

use std::collections::VecDeque;

use hadal_machine::Engine;
use hadal_machine::observe::Agent;

use super::backlog::{self, Backlog};
use super::bandwidth::Bandwidth;
use super::ensemble;
use super::plan::{Part, Plan};
use super::price::{Price, Stage};
use super::tensor::Tensor;
use super::throttle::Throttle;
use super::timeline::{Span, Timeline};
use super::trail::{Cause, Edge, Marks, Moment, Trail};
use super::variant::Variant;

/// How far, in ns, the engines may run ahead of POOL while its transfers can hold their updates up.
const STRIDE: f64 = 2000.0;

/// A traced instruction that starts this many ns after it could have, and that has a wait, was held by that wait.
const PROMPT: f64 = 300.0;

/// An engine or a queue.
#[derive(Clone, Copy)]
struct Progress<M> {
    done: usize,
    /// When the sequencer and the pipeline can take another instruction, and when all so far have ended.
    sequencer: M,
    pipeline: M,
    end: M,
    /// When its next instruction is ready, if that is beyond the horizon.
    parked: f64,
}

struct Core<'a, M> {
    tensor: Tensor<'a, M>,
    bandwidth: Bandwidth<M>,
    backlog: Backlog<M>,
}

/// A stream of collectives, which runs them in order.
struct Stream<M> {
    track: usize,
    /// Those that have been issued and have not ended, and when.
    pending: VecDeque<(u32, M)>,
    /// The first of them waits for its members.
    has_arrived: bool,
}

pub struct Simulation<'a, T: Trail> {
    variant: &'a Variant<'a>,
    pub trail: T,
    /// By task. An end is NaN until it is known.
    starts: Vec<f64>,
    ends: Vec<T::Moment>,
    tracks: Vec<Progress<T::Moment>>,
    cores: Vec<Core<'a, T::Moment>>,
    horizon: f64,
    streams: Vec<Stream<T::Moment>>,
    /// The collectives that have become ready, for whoever brings the members together: each one's stream, part and time.
    pub arrivals: Vec<(usize, Part, f64)>,
}

impl<'a, T: Trail> Simulation<'a, T> {
    /// Runs the engines up to their first waits. `throttle` gives that of each core.
    pub fn new(variant: &'a Variant<'a>, mut trail: T, throttle: impl Fn(usize) -> Throttle<'a>) -> Self {
        let (plan, costs) = (variant.plan, variant.costs);
        let offset = |track: usize| match plan.tracks[track].agent {
            Agent::Engine(Engine::Pe) => costs.pe_start.0,
            Agent::Engine(Engine::Act) => costs.act_start.0,
            Agent::Engine(Engine::Pool) => costs.pool_start.0,
            Agent::Engine(Engine::Dve) => costs.dve_start.0,
            _ => 0.0,
        };
        let first = |track: usize| variant.orders[track].first().filter(|_| track < plan.engines());
        let origin = (0..plan.engines()).filter(|&it| first(it).is_some()).map(offset).fold(f64::INFINITY, f64::min);
        let progress = |track| {
            let start = |&task| trail.then(T::ORIGIN, offset(track) - origin, task, Cause::Busy);
            let sequencer = first(track).map_or(T::ORIGIN, start);
            Progress { done: 0, sequencer, pipeline: T::ORIGIN, end: T::ORIGIN, parked: f64::INFINITY }
        };
        let core = |core| Core {
            tensor: Tensor::new(throttle(core), T::ORIGIN),
            bandwidth: Bandwidth::new(T::ORIGIN),
            backlog: Backlog::new(),
        };
        let can_fill = costs.software_slot.0 > 0.0 && plan.software_transfers > backlog::DEPTH;
        let mut simulation = Self {
            variant,
            starts: vec![0.0; if T::KEEPS_STARTS { plan.tasks.len() } else { 0 }],
            ends: vec![T::ORIGIN.moved_to(f64::NAN); plan.tasks.len()],
            tracks: (0..plan.tracks.len()).map(progress).collect(),
            cores: (0..plan.program.cores()).map(core).collect(),
            horizon: if can_fill { 0.0 } else { f64::INFINITY },
            streams: (0..plan.tracks.len())
                .filter(|&track| plan.tracks[track].is_stream)
                .map(|track| Stream { track, pending: VecDeque::new(), has_arrived: false })
                .collect(),
            arrivals: Vec::new(),
            trail,
        };
        simulation.run_engines();
        simulation
    }

    /// Runs to the end without other ranks.
    pub fn finish(mut self) -> Self {
        ensemble::finish(std::slice::from_mut(&mut self));
        self
    }

    pub fn plan(&self) -> &'a Plan<'a> {
        self.variant.plan
    }

    /// Nothing that is still to be decided happens before this time. It is infinite at the end.
    pub fn next_event(&self) -> f64 {
        self.next_unparking().min(self.next_in_dma().0)
    }

    fn next_unparking(&self) -> f64 {
        self.tracks[..self.variant.plan.engines()].iter().map(|it| it.parked).fold(f64::INFINITY, f64::min)
    }

    fn next_in_dma(&self) -> (f64, usize) {
        let events = self.cores.iter().map(|core| core.bandwidth.next_event()).zip(0..);
        events.fold((f64::INFINITY, 0), |first, event| if event.0 < first.0 { event } else { first })
    }

    /// Takes the next event, and perhaps further ones up to `limit`.
    pub fn advance(&mut self, limit: f64) {
        let (parked, (time, core)) = (self.next_unparking(), self.next_in_dma());
        if parked < time {
            self.horizon = parked + STRIDE;
        } else {
            let others = self.cores.iter().zip(0..).filter(|it| it.1 != core).map(|it| it.0.bandwidth.next_event());
            let limit = others.fold(limit.min(parked), f64::min);
            let Some((task, passage, served)) = self.cores[core].bandwidth.advance(&mut self.trail, limit) else {
                return;
            };
            let queue = &mut self.tracks[self.variant.nodes[task as usize].track as usize];
            let end = self.trail.then(served, passage.tail, task, Cause::Latency).later(queue.end);
            queue.end = end;
            self.trail.settle(task, Edge::End, end.at());
            if self.ends[task as usize].at().is_nan() {
                self.ends[task as usize] = end;
            }
        }
        self.run_engines();
    }

    fn run_engines(&mut self) {
        // POOL goes first, since what it does can delay the others.
        let order = [Engine::Pool, Engine::Sp, Engine::Pe, Engine::Act, Engine::Dve];
        let cores = self.cores.len();
        let engines = || (0..cores).flat_map(|core| order.map(|engine| (core, engine)));
        while engines().fold(false, |any, (core, engine)| self.run(core, engine) | any)
            | (0..self.streams.len()).fold(false, |any, stream| self.run_stream(stream) | any)
        {}
    }

    /// Makes a stream's next collective ready, if that can be. Returns whether it has ended, as one without a part does.
    fn run_stream(&mut self, stream: usize) -> bool {
        let Stream { track, pending, has_arrived } = &mut self.streams[stream];
        let next = self.variant.orders[*track].get(self.tracks[*track].done).filter(|_| !*has_arrived);
        let Some((task, ready)) = pending.front_mut().filter(|first| Some(&first.0) == next) else { return false };
        let awaited = self.variant.awaits(*task).iter().map(|&it| self.ends[it as usize]);
        if awaited.clone().any(|end| end.at().is_nan()) {
            return false;
        }
        (*ready, *has_arrived) = (awaited.fold(ready.later(self.tracks[*track].end), Moment::later), true);
        let part = self.variant.plan.parts.get(task);
        match part {
            Some(&part) => self.arrivals.push((stream, part, ready.at())),
            None => self.end_collective(stream, 0.0),
        }
        part.is_none()
    }

    /// Lets the collective that has arrived on a stream begin, since all its members are there at `start`.
    pub fn release(&mut self, stream: usize, start: f64) {
        self.end_collective(stream, start);
        self.run_engines();
    }

    fn end_collective(&mut self, stream: usize, start: f64) {
        let Stream { track, pending, has_arrived } = &mut self.streams[stream];
        let Some((task, ready)) = pending.pop_front() else { return };
        let met = self.trail.then(ready, (start - ready.at()).max(0.0), task, Cause::Peers);
        let end = self.trail.then(met, self.variant.occupies(task), task, Cause::Collective);
        let end = end.moved_to(self.trail.settle(task, Edge::End, end.at()));
        (self.ends[task as usize], self.tracks[*track].end, *has_arrived) = (end, end, false);
        self.tracks[*track].done += 1;
        self.keep_start(task, ready);
    }

    /// Runs an engine as far as it can. Returns whether that is any way at all.
    fn run(&mut self, core: usize, engine: Engine) -> bool {
        let (variant, track) = (self.variant, core * Engine::ALL.len() + engine as usize);
        let (order, done) = (&variant.orders[track][..], self.tracks[track].done);
        self.tracks[track].parked = f64::INFINITY;
        while let Some(&task) = order.get(self.tracks[track].done) {
            let price = variant.price(task);
            let Some(ready) = self.ready(core, track, task, price.wake) else { break };
            if ready.at() > self.horizon && engine != Engine::Pool {
                self.tracks[track].parked = ready.at();
                break;
            }
            self.execute(core, track, task, price, ready);
        }
        done < self.tracks[track].done
    }

    /// When the sequencer has come to a task and has passed its waits, if that is known yet.
    #[inline]
    fn ready(&mut self, core: usize, track: usize, task: u32, wake: f64) -> Option<T::Moment> {
        let (variant, at) = (self.variant, &self.tracks[track]);
        let free = if variant.nodes[task as usize].drains { at.sequencer.later(at.end) } else { at.sequencer };
        let (mut latest, mut releaser) = (free.at(), None);
        for &awaited in variant.awaits(task) {
            let end = self.ends[awaited as usize].at();
            if end.is_nan() {
                return None;
            }
            let is_late = wake > 0.0 && self.cores[core].backlog.is_full_at(end) && variant.engine(awaited).is_some();
            let delay = wake + if is_late { variant.costs.software_slot.0 } else { 0.0 };
            if end + delay > latest {
                (latest, releaser) = (end + delay, Some((awaited, is_late)));
            }
        }
        let Some((awaited, is_late)) = releaser else { return Some(free) };
        let woken = self.trail.then(self.ends[awaited as usize], wake, task, Cause::Wait(variant.engine(awaited)));
        Some(if is_late { self.trail.then(woken, variant.costs.software_slot.0, task, Cause::Late) } else { woken })
    }

    #[inline]
    fn execute(&mut self, core: usize, track: usize, task: u32, price: &Price, mut ready: T::Moment) {
        let (trail, at, Core { tensor, backlog, .. }) =
            (&mut self.trail, &mut self.tracks[track], &mut self.cores[core]);
        let mut lead = 0.0;
        match price.stage {
            Stage::Sequencer { lead: own, slot, .. } => {
                lead = own;
                ready = if slot > 0.0 { backlog.admit(trail, task, ready, slot) } else { ready };
            }
            Stage::Pipeline { .. } => ready = ready.later(at.pipeline),
            _ => {}
        }
        // PE's instructions start once its queue has room, which says nothing of their time.
        if matches!(price.stage, Stage::Sequencer { .. } | Stage::Pipeline { .. }) {
            let start = trail.settle(task, Edge::Start, ready.at() + lead) - lead;
            if start > ready.at() + PROMPT && !self.variant.awaits(task).is_empty() {
                ready = trail.then(ready, 0.0, task, Cause::Late);
            }
            ready = ready.moved_to(start);
        }
        let begun = trail.then(ready, 0.0, task, Cause::Busy);
        let after = |time: f64| begun.moved_to(begun.at() + time);
        let settled = |trail: &mut T, end: T::Moment| end.moved_to(trail.settle(task, Edge::End, end.at()));
        let end = match price.stage {
            Stage::Sequencer { latency, .. } => settled(trail, after(lead + latency)),
            Stage::Pipeline { interval, latency } => {
                at.pipeline = after(interval);
                settled(trail, after(latency).later(at.end))
            }
            Stage::Load { blocks, cycles, floor, drain } => {
                tensor.load(trail, task, begun, blocks, [cycles, floor, drain])
            }
            Stage::Stream { blocks, cycles, least_cycles, gap, drain } => {
                // Products on different tiles still signal in order.
                at.pipeline =
                    tensor.stream(trail, task, begun, blocks, [cycles, least_cycles, gap, drain]).later(at.pipeline);
                at.pipeline
            }
            Stage::Passage(_) | Stage::Meeting { .. } => unreachable!("these are on queues"),
        };
        (at.sequencer, at.end, at.done) = (after(price.dispatch), at.end.later(end), at.done + 1);
        self.ends[task as usize] = end;
        self.keep_start(task, after(lead));
        if let Some(transfer) = self.variant.nodes[task as usize].issues {
            self.issue(core, transfer.get(), after(lead));
        }
    }

    fn issue(&mut self, core: usize, task: u32, issued: T::Moment) {
        self.keep_start(task, issued);
        let track = self.variant.nodes[task as usize].track as usize;
        if let Some(stream) = self.streams.iter_mut().find(|stream| stream.track == track) {
            // Two engines can share a stream, and one of them can be simulated ahead of the other.
            return stream.pending.insert(stream.pending.partition_point(|it| it.0 < task), (task, issued));
        }
        let Stage::Passage(passage) = self.variant.price(task).stage else { return self.ends[task as usize] = issued };
        if let Some(end) = self.trail.foresee(task, &passage, issued, self.tracks[track].pipeline) {
            (self.ends[task as usize], self.tracks[track].pipeline) = (end, end);
        }
        let arrives = self.trail.then(issued, passage.first, task, Cause::Latency);
        self.cores[core].bandwidth.add(track, task, arrives, passage);
    }

    #[inline]
    fn keep_start(&mut self, task: u32, start: T::Moment) {
        if T::KEEPS_STARTS {
            self.starts[task as usize] = start.at();
        }
    }

    /// The end of the instruction or the collective that ends last. It is infinite if the waits have a cycle.
    pub fn end(&self) -> T::Moment {
        let (plan, tracks) = (self.variant.plan, self.tracks.iter().zip(&self.variant.orders).enumerate());
        let awaited = tracks.filter(|&(track, _)| track < plan.engines() || plan.tracks[track].is_stream);
        awaited.map(|(_, track)| track).fold(T::ORIGIN, |end, (at, order)| {
            if at.done < order.len() { end.moved_to(f64::INFINITY) } else { end.later(at.end) }
        })
    }

    /// Whether POOL's transfers have held up other updates.
    pub fn has_backlog(&self) -> bool {
        self.cores.iter().any(|core| core.backlog.has_filled())
    }
}

impl Simulation<'_, Marks> {
    pub fn into_timeline(self) -> Timeline {
        let last = self.end();
        let spans = self.starts.iter().zip(&self.ends).map(|(&start, end)| Span { start, end: end.at() });
        let unthrottled = self.cores.into_iter().map(|Core { tensor: Tensor { mut throttle, .. }, .. }| {
            throttle.advance(last.at().min(f64::MAX));
            throttle.unthrottled
        });
        let mut timeline = Timeline::new(spans.collect(), unthrottled.collect(), 0.0..last.at());
        timeline.path = self.trail.path(last);
        timeline
    }
}
