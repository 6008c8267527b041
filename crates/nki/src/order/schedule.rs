//! Orders each engine's bundles, so that one which has to wait does not hold up others that could run.
//!
//! It is a list scheduler: whenever an engine is free, it takes the first bundle in program order whose inputs are
//! ready by then. Its times only steer that choice; `hadal profile` makes the prediction.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use hadal_isa::{Engine, Op};
use hadal_machine::observe::{Access, Footprint};

use super::dependences::{Graph, Need};
use crate::code::{Agent, Code, Step};
use crate::error::{Error, Result};
use crate::kernel::Call;

/// Rough times of a step, in ns.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Timing {
    /// Until its engine can take the next.
    busy: u64,
    /// The time for which it needs the DMA engines, after that.
    service: u64,
    /// The rest of the time until it is complete.
    delay: u64,
}

impl Timing {
    pub fn of(step: &Step, footprint: &Footprint) -> Self {
        if step.agent == Agent::Collectives {
            return Self { busy: 80, service: 0, delay: 10_000 };
        }
        if let Some(transfer) = &footprint.transfer {
            let bytes = |it: &Access| it.region.bytes() * u64::from(it.region.partitions.count_ones());
            let bytes = transfer.accesses.iter().map(bytes).min().unwrap_or(0) * transfer.accesses.len() as u64 / 2;
            let busy = if matches!(step.agent, Agent::Generated(_)) { 600 } else { 80 };
            return Self { busy, service: bytes / 300, delay: 2000 };
        }
        let elements = |it: &Access| it.region.bytes() / it.format.bytes() as u64;
        let elements = footprint.accesses.iter().map(elements).max().filter(|_| footprint.is_exact).unwrap_or(0);
        let (busy, delay) = match (step.engine, &step.op) {
            _ if step.is_extension() => (0, 0),
            (Engine::Pe, Op::Ldweights(_) | Op::LdweightsMx(_)) => (10, 0),
            (Engine::Pe, _) => (elements / 2, 200),
            _ => (80 + elements, 120),
        };
        Self { busy, service: 0, delay }
    }
}

/// Every step, in an order in which each comes after those that it depends on.
pub(crate) fn run(code: &Code, graph: &Graph, calls: &[Call]) -> Result<Vec<u32>> {
    let mut order = Vec::with_capacity(code.steps.len());
    for region in &code.regions {
        order.extend(order.len() as u32..region.start as u32);
        if let Some(stuck) = schedule(&code.steps, graph, region.clone(), &mut order) {
            let message =
                "the scheduling edges make this instruction wait for one that needs its result; remove an edge";
            return Err(Error::kernel(calls[code.steps[stuck].call as usize].line, message));
        }
    }
    order.extend(order.len() as u32..code.steps.len() as u32);
    Ok(order)
}

#[derive(Default)]
struct Lane {
    free: u64,
    /// The bundles whose predecessors are all placed, by the time at which their inputs are ready.
    pending: BinaryHeap<Reverse<(u64, u32)>>,
    ready: BinaryHeap<Reverse<u32>>,
}

impl Lane {
    fn next_start(&self) -> Option<u64> {
        let pending = self.pending.peek().map(|Reverse((time, _))| self.free.max(*time));
        if self.ready.is_empty() { pending } else { Some(self.free) }
    }

    fn take(&mut self, now: u64) -> Option<u32> {
        while let Some(&Reverse((_, bundle))) = self.pending.peek().filter(|Reverse((time, _))| *time <= now) {
            self.pending.pop();
            self.ready.push(Reverse(bundle));
        }
        self.ready.pop().map(|Reverse(bundle)| bundle)
    }
}

/// Returns a step that can never run, if the edges have a cycle. Steps and bundles count from the region's start here.
fn schedule(steps: &[Step], graph: &Graph, region: Range<usize>, order: &mut Vec<u32>) -> Option<usize> {
    let (base, steps) = (region.start, &steps[region.clone()]);
    let mut leaders = Vec::with_capacity(steps.len());
    for (position, step) in (0..).zip(steps) {
        leaders.push(leaders.last().copied().filter(|_| step.joins).unwrap_or(position));
    }
    let edges = || {
        let inside =
            region.clone().flat_map(|step| graph.before(step)).filter(|edge| region.contains(&(edge.from as usize)));
        let local = inside.map(|edge| (edge.from as usize - base, leaders[edge.to as usize - base], edge.need));
        local.filter(|&(from, to, _)| leaders[from] != to)
    };
    let (mut waiting, mut starts) = (vec![0u32; steps.len()], vec![0; steps.len() + 1]);
    edges()
        .for_each(|(from, to, _)| (waiting[to as usize], starts[from]) = (waiting[to as usize] + 1, starts[from] + 1));
    (1..starts.len()).for_each(|step| starts[step] += starts[step - 1]);
    let mut successors = vec![(0, Need::Order); starts[steps.len()]];
    for (from, to, need) in edges() {
        starts[from] -= 1;
        successors[starts[from]] = (to, need);
    }

    let (mut lanes, mut inputs_ready, mut dma_free) = (<[Lane; 5]>::default(), vec![0; steps.len()], 0);
    for (bundle, step) in
        (0..).zip(steps).filter(|&(bundle, _)| leaders[bundle as usize] == bundle && waiting[bundle as usize] == 0)
    {
        lanes[step.engine as usize].ready.push(Reverse(bundle));
    }
    while let Some((mut now, engine)) = (0..5).filter_map(|engine| Some((lanes[engine].next_start()?, engine))).min() {
        let bundle = lanes[engine].take(now)?;
        for step in (bundle as usize..steps.len()).take_while(|&step| leaders[step] == bundle) {
            let Timing { busy, service, delay } = graph.timings[base + step];
            now += busy;
            if service > 0 {
                dma_free = dma_free.max(now) + service;
            }
            let complete = if service > 0 { dma_free } else { now } + delay;
            order.push((base + step) as u32);
            for &(next, need) in &successors[starts[step]..starts[step + 1]] {
                let (time, left) = (&mut inputs_ready[next as usize], &mut waiting[next as usize]);
                (*time, *left) = ((*time).max(if need == Need::Order { 0 } else { complete }), *left - 1);
                if *left == 0 {
                    lanes[steps[next as usize].engine as usize].pending.push(Reverse((*time, next)));
                }
            }
        }
        lanes[engine].free = now;
    }
    waiting.iter().position(|&left| left > 0).map(|step| base + step)
}
