//! The cost of one instruction or one transfer, from its operands.

use hadal_isa::Timing;
use hadal_machine::Engine;
use hadal_machine::observe::Space;

use super::costs::{Basis, Cost, Costs};
use super::work::{Compute, Descriptors, Issue, NEAR, Operand, Route, Transfer, Weights, Work};

pub const DMA_ENGINES: f64 = 16.0;

/// Times are in ns.
#[derive(Clone, Copy, Debug)]
pub(super) enum Price {
    /// A variant has taken the task out.
    Removed,
    /// The sequencer runs it itself. It counts as started `lead` after the sequencer has come to it.
    Control {
        lead: f64,
        latency: f64,
        interval: f64,
    },
    /// It goes down the pipeline of DVE, ACT or POOL.
    Compute {
        latency: f64,
        interval: f64,
    },
    /// PE takes this many cycles to load, and at least `floor`.
    Load {
        cycles: f64,
        floor: f64,
    },
    Stream {
        cycles: f64,
    },
    /// The way of a transfer: a delay, its turn on the DMA engines, and another delay.
    Passage {
        first: f64,
        service: f64,
        tail: f64,
        spacing: f64,
    },
}

impl Price {
    pub const FREE: Self = Self::Control { lead: 0.0, latency: 0.0, interval: 0.0 };

    pub fn scale(&mut self, factor: f64) {
        let times: &mut [&mut f64] = match self {
            Self::Removed => &mut [],
            Self::Control { lead, latency, interval } => &mut [lead, latency, interval],
            Self::Compute { latency, interval } => &mut [latency, interval],
            Self::Load { cycles, floor } => &mut [cycles, floor],
            Self::Stream { cycles } => &mut [cycles],
            Self::Passage { first, service, tail, spacing } => &mut [first, service, tail, spacing],
        };
        times.iter_mut().for_each(|time| **time *= factor);
    }

    pub fn occupies(&self, costs: &Costs) -> f64 {
        match *self {
            Self::Removed => 0.0,
            Self::Control { interval, .. } | Self::Compute { interval, .. } => interval,
            Self::Load { cycles, floor } => floor.max(cycles / costs.pe_clock.0),
            Self::Stream { cycles } => cycles / costs.pe_clock.0,
            Self::Passage { service, spacing, .. } => service.max(spacing),
        }
    }
}

/// Works out one cost, and keeps the weakest basis of the figures that it uses.
pub(super) struct Pricer<'c> {
    costs: &'c Costs,
    pub basis: Basis,
}

impl<'c> Pricer<'c> {
    pub fn new(costs: &'c Costs) -> Self {
        Self { costs, basis: Basis::Measured }
    }

    fn take(&mut self, Cost(value, basis): Cost) -> f64 {
        self.basis = self.basis.max(basis);
        value
    }

    fn documented(&mut self, value: f64) -> f64 {
        self.take(Cost(value, Basis::Documented))
    }

    pub fn price(&mut self, work: &Work) -> Price {
        let costs = self.costs;
        let interval = match *work {
            Work::Control(Timing::Free | Timing::Unmodelled) => return Price::FREE,
            Work::Control(Timing::Signal) => costs.control_interval,
            Work::Control(Timing::Register) => costs.scalar_interval,
            Work::Control(Timing::ScalarLoad) => costs.memory_interval,
            Work::Control(Timing::ScalarStore) => Cost(costs.static_interval.0, Basis::Assumed),
            Work::Control(_) => Cost(costs.scalar_interval.0, Basis::Assumed),
            Work::Issue(Issue { descriptors: Descriptors::Static, .. }) => costs.static_interval,
            Work::Issue(issue) => return self.generation(issue),
            Work::Weights(weights) => return self.load(weights),
            Work::Product(product) => {
                self.take(costs.pe_clock);
                return Price::Stream { cycles: product.cycles() };
            }
            Work::Compute(compute) => return self.compute(&compute),
            Work::Transfer(transfer) => return self.transfer(&transfer),
        };
        let interval = self.take(interval);
        Price::Control { lead: 0.0, latency: interval - (costs.control_interval.0 - costs.control_latency.0), interval }
    }

    /// The making of a generated transfer's descriptors. The loader puts a move before it for each bound.
    fn generation(&mut self, issue: Issue) -> Price {
        let costs = self.costs;
        let mut extra = f64::from(issue.bounds) * costs.scalar_interval.0;
        if issue.indices > 0 {
            extra += f64::from(issue.indices) * self.take(costs.software_index);
        }
        if issue.descriptors == Descriptors::Software {
            let lead = self.take(costs.software_lead) + extra;
            let interval = self.take(costs.software_interval) + extra;
            return Price::Control { lead, latency: costs.control_latency.0, interval };
        }
        let interval = self.take(costs.hardware_interval);
        Price::Control { lead: extra, latency: interval - costs.control_latency.0, interval: interval + extra }
    }

    fn load(&mut self, weights: Weights) -> Price {
        let columns = f64::from(weights.columns);
        if weights.is_special {
            return Price::Load { cycles: self.take(Cost(columns, Basis::Assumed)), floor: 0.0 };
        }
        let (per_column, floor) = match (weights.is_fp32, weights.transposes) {
            (false, _) => (0.25, self.costs.pe_strided_load),
            (true, false) => (2.0, self.costs.pe_strided_fp32_load),
            (true, true) => (1.0, self.costs.pe_strided_transpose_load),
        };
        self.take(self.costs.pe_clock);
        let floor = if weights.is_scattered { self.take(floor) * columns / 128.0 } else { 0.0 };
        Price::Load { cycles: per_column * columns, floor }
    }

    fn compute(&mut self, shape: &Compute) -> Price {
        let costs = self.costs;
        if shape.class == Timing::TableLoad {
            let time = self.take(costs.table_load);
            return Price::Compute { latency: time, interval: time };
        }
        let (clock, [latency, interval]) = match shape.engine {
            Engine::Act => (costs.act_clock, self.activation(shape)),
            Engine::Dve => (costs.dve_clock, self.vector(shape)),
            _ => (costs.pool_clock, [self.pool(shape); 2]),
        };
        let clock = self.take(clock);
        Price::Compute { latency: latency / clock, interval: interval / clock }
    }

    fn activation(&mut self, shape: &Compute) -> [f64; 2] {
        let costs = self.costs;
        let rate = match scatters(shape) {
            Some(true) => costs.act_scatter_narrow,
            Some(false) => costs.act_strided,
            None if shape.source.is_some_and(|source| source.is_scattered) => costs.act_strided,
            None if shape.element_bytes == 2 && shape.class != Timing::Activation => costs.act_narrow,
            None => Cost(1.0, Basis::Measured),
        };
        let in_sbuf = |operand: Option<Operand>| f64::from(operand.is_some_and(|it| it.space == Space::Sbuf));
        let both = f64::from(shape.elements) * self.take(rate)
            + f64::from(shape.pointers) * self.take(costs.act_pointer)
            + in_sbuf(shape.source) * costs.act_sbuf_source.0;
        let destination = in_sbuf(shape.destination) * costs.act_sbuf_destination.0;
        [both + self.take(costs.act_latency) + destination, both + self.take(costs.act_interval)]
    }

    fn vector(&mut self, shape: &Compute) -> [f64; 2] {
        let (costs, one) = (self.costs, Cost(1.0, Basis::Measured));
        let in_sbuf = !shape.reads_psum && shape.destination.is_none_or(|it| it.space == Space::Sbuf);
        let is_paired = shape.element_bytes == 2 && shape.is_contiguous;
        let rate = match shape.class {
            Timing::Copy | Timing::Fill => match in_sbuf {
                true if is_paired => self.take(costs.dve_fast_narrow),
                true if shape.is_contiguous => self.take(costs.dve_fast),
                false if is_paired => self.take(costs.dve_half_fast),
                _ => 1.0,
            },
            Timing::TwoTensors => match shape.reads_psum {
                false if is_paired => self.take(costs.dve_half_fast),
                false => self.take(costs.dve_two_sources),
                true => 1.0,
            },
            Timing::Reduce if is_paired => self.take(costs.dve_half_fast),
            Timing::Reduce => self.take(one),
            Timing::ReduceBf16 => self.documented(0.5),
            Timing::Reciprocal => self.take(costs.dve_reciprocal),
            Timing::Scan => self.documented(2.0),
            Timing::Aggregate => self.documented(13.0 / 3.0),
            Timing::FourPerCycle => self.documented(0.25),
            // The documented 2 is that of a tensor-tensor operation, which Trn2 beats.
            _ if shape.tensors > 1 && !shape.reads_psum => self.take(Cost(costs.dve_two_sources.0, Basis::Assumed)),
            Timing::Stream | Timing::Pipeline => self.documented(1.0),
            _ => self.take(Cost(1.0, Basis::Assumed)),
        };
        let rate = match (scatters(shape), shape.reads_psum) {
            (Some(true), true) => rate.max(self.take(costs.dve_scatter_psum_narrow)),
            (Some(false), true) => rate.max(self.take(costs.dve_scatter_psum)),
            (Some(true), false) => rate.max(self.take(costs.dve_scatter_narrow)),
            _ => rate,
        };
        let both = f64::from(shape.elements) * rate + shape.pointers as f64 * self.take(costs.dve_pointer);
        // Without a source, there is no read to start.
        let latency = if shape.source.is_some() { costs.dve_latency } else { costs.dve_interval };
        [both + self.take(latency), both + self.take(costs.dve_interval)]
    }

    fn pool(&mut self, shape: &Compute) -> f64 {
        if shape.class == Timing::TopK {
            return self.take(self.costs.pool_start_up) + self.documented(4.0 * f64::from(shape.elements));
        }
        let per_element = match shape.class {
            Timing::Ramp | Timing::Fill => self.take(self.costs.pool_ramp),
            _ => self.take(self.costs.pool_element) * (1 + shape.tensors) as f64,
        };
        self.take(self.costs.pool_start_up) + per_element * f64::from(shape.elements)
    }

    fn transfer(&mut self, transfer: &Transfer) -> Price {
        let costs = self.costs;
        let (first, tail) = match (transfer.descriptors, matches!(transfer.route, Route::Load | Route::WithinHbm)) {
            (Descriptors::Static, true) => (costs.static_first, costs.static_load_tail),
            (Descriptors::Static, false) => (costs.static_first, costs.static_store_tail),
            (Descriptors::Software, _) => (costs.software_first, costs.software_tail),
            (Descriptors::Hardware, true) => (costs.hardware_first, costs.hardware_load_tail),
            (Descriptors::Hardware, false) => (costs.hardware_first, costs.hardware_store_tail),
        };
        let (bytes, runs) = (transfer.bytes as f64, transfer.runs.max(1) as f64);
        let is_partial = transfer.route == Route::WithinHbm && bytes < runs * NEAR as f64;
        let least = if is_partial { self.take(costs.dma_partial_write) } else { costs.dma_least_run.0 };
        let each = (bytes / runs / self.take(costs.dma_rate) + costs.dma_run.0).max(least);
        let engines = match transfer.partitions {
            few @ 1..16 => self.take(Cost(few.into(), Basis::Assumed)),
            _ => DMA_ENGINES,
        };
        let first = self.take(first) + f64::from(transfer.is_first_transpose) * costs.first_transpose.0;
        Price::Passage { first, service: runs * each / engines, tail: self.take(tail), spacing: costs.dma_spacing.0 }
    }
}

/// Whether it writes far apart, and if so, whether in less than words.
fn scatters(shape: &Compute) -> Option<bool> {
    shape.destination.filter(|it| it.is_scattered).map(|it| it.element_bytes < 4)
}
