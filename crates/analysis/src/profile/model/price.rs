//! A task's times, in the form that the simulation takes them. They are in ns, but for PE's cycles.

use super::costs::Costs;
use super::trail::Cause;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Price {
    /// From the end of what it waits for to its start.
    pub wake: f64,
    /// How long it holds its sequencer.
    pub dispatch: f64,
    pub stage: Stage,
}

/// Where a task goes from its sequencer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    /// Nowhere. It counts as started after `lead`, and keeps the semaphores busy for `slot`.
    Sequencer {
        lead: f64,
        latency: f64,
        slot: f64,
    },
    /// Down the pipeline of DVE, ACT or POOL.
    Pipeline {
        interval: f64,
        latency: f64,
    },
    /// Into these 32 × 32 blocks of PE's array, for at least `floor`.
    Load {
        blocks: u16,
        cycles: f64,
        floor: f64,
        drain: f64,
    },
    /// Through them. The next stream starts `least_cycles` later or more, and at the full rate after a `gap`.
    Stream {
        blocks: u16,
        cycles: f64,
        least_cycles: f64,
        gap: f64,
        drain: f64,
    },
    Passage(Passage),
    /// To the other ranks, which takes `time` once all are there.
    Meeting {
        time: f64,
    },
}

/// The way of a transfer: a delay, its turn on the DMA engines, and another delay.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Passage {
    pub first: f64,
    /// What it takes of all 16 engines, and how long its own ones are at it.
    pub service: f64,
    pub own_service: f64,
    /// The turns in which it is served.
    pub packets: u8,
    pub tail: f64,
    /// A bit for each engine that it can use.
    pub engines: u16,
    /// What its service is put down to.
    pub cause: Cause,
}

impl Price {
    pub const FREE: Self =
        Self { wake: 0.0, dispatch: 0.0, stage: Stage::Sequencer { lead: 0.0, latency: 0.0, slot: 0.0 } };

    pub fn scaled(mut self, factor: f64) -> Self {
        let times: &mut [&mut f64] = match &mut self.stage {
            Stage::Sequencer { lead, latency, slot } => &mut [lead, latency, slot],
            Stage::Meeting { time } => &mut [time],
            Stage::Pipeline { interval, latency } => &mut [interval, latency],
            Stage::Load { cycles, floor, drain, .. } => &mut [cycles, floor, drain],
            Stage::Stream { cycles, least_cycles, gap, drain, .. } => &mut [cycles, least_cycles, gap, drain],
            Stage::Passage(Passage { first, service, own_service, tail, .. }) => {
                &mut [first, service, own_service, tail]
            }
        };
        times.iter_mut().for_each(|time| **time *= factor);
        Self { wake: self.wake * factor, dispatch: self.dispatch * factor, ..self }
    }

    /// How long it holds its engine, with PE at the full rate, or its DMA engines.
    pub fn occupies(&self, costs: &Costs) -> f64 {
        match self.stage {
            Stage::Sequencer { .. } => self.dispatch,
            Stage::Pipeline { interval, .. } => interval,
            Stage::Load { cycles, floor, .. } => floor.max(cycles / costs.pe_clock.0),
            Stage::Stream { cycles, least_cycles, .. } => cycles.max(least_cycles) / costs.pe_clock.0,
            Stage::Passage(passage) => passage.own_service,
            Stage::Meeting { time } => time,
        }
    }

    /// A bound on what it can add to a critical path.
    pub fn longest(&self, costs: &Costs) -> f64 {
        let delay = match self.stage {
            Stage::Sequencer { lead, latency, slot } => lead + latency + slot,
            Stage::Pipeline { latency, .. } => latency,
            Stage::Load { drain, .. } | Stage::Stream { drain, .. } => self.occupies(costs) + drain,
            Stage::Passage(Passage { first, tail, .. }) => first + tail,
            Stage::Meeting { .. } => 0.0,
        };
        self.wake + self.occupies(costs) + delay
    }
}
