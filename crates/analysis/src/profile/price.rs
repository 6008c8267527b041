//! The cost of one instruction or one transfer, from its operands.

use hadal_isa::{AluOp, Bound, Fp32Mode, Op, PerformanceMode, Timing};
use hadal_machine::Engine;
use hadal_machine::observe::{Access, Memory, Region, Space, Use};

use super::costs::{Basis, Cost, Costs};

pub(super) const DMA_ENGINES: f64 = 16.0;
/// The widest step, in bytes, at which a memory keeps its full rate.
const NEAR: u64 = 16;
const CELLS: f64 = 128.0 * 128.0;

/// Times are in ns.
#[derive(Clone, Copy, Debug)]
pub(super) enum Price {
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
}

impl Price {
    pub const FREE: Self = Self::Control { lead: 0.0, latency: 0.0, interval: 0.0 };
}

/// The way of a transfer: a delay, its turn on the DMA engines, and another delay.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Passage {
    pub first: f64,
    pub service: f64,
    pub tail: f64,
    pub bytes: u64,
    pub hbm_bytes: u64,
}

/// Works out one cost, and keeps the weakest basis of the figures that it uses.
pub(super) struct Pricer<'c> {
    costs: &'c Costs,
    pub basis: Basis,
}

pub(super) fn timing(op: &Op) -> Timing {
    op.form().map_or(Timing::Unmodelled, |form| form.timing())
}

fn is_in(access: &Access, wanted: Space) -> bool {
    matches!(access.region.memory, Memory::OnChip { space, .. } if space == wanted)
}

fn elements(access: &Access) -> f64 {
    (access.region.bytes() / access.format.bytes() as u64) as f64
}

fn step(access: &Access) -> u64 {
    access.region.axes.iter().find(|axis| axis.count > 1).map_or(access.region.run, |axis| axis.step.unsigned_abs())
}

/// The operands of a lane-by-lane instruction.
struct Shape<'a> {
    source: Option<&'a Access>,
    destination: Option<&'a Access>,
    elements: f64,
    /// The sources that are as long as the longest, and the scalars in memory.
    tensors: usize,
    pointers: usize,
    reads_psum: bool,
    is_narrow: bool,
    is_contiguous: bool,
}

impl<'a> Shape<'a> {
    fn new(accesses: &'a [Access]) -> Self {
        let sources = || accesses.iter().filter(|access| access.usage == Use::Read);
        let (source, destination) = (sources().next(), accesses.iter().find(|access| access.usage != Use::Read));
        let longest = accesses.iter().map(elements).fold(1.0, f64::max);
        let pointers = sources().skip(1).filter(|it| it.region.axes[0].step == 0 && elements(it) == 1.0).count();
        let streams = || accesses.iter().filter(|access| elements(access) == longest);
        Self {
            source,
            destination,
            elements: longest,
            tensors: sources().count() - pointers,
            pointers,
            reads_psum: sources().any(|access| is_in(access, Space::Psum)),
            is_narrow: streams().all(|access| access.format.bytes() == 2 && !access.format.is_integer()),
            is_contiguous: streams().all(|access| step(access) == access.region.run),
        }
    }

    /// Whether it writes far apart, and if so, whether in less than words.
    fn scatters(&self) -> Option<bool> {
        self.destination.filter(|it| step(it) > NEAR && elements(it) == self.elements).map(|it| it.format.bytes() < 4)
    }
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

    pub fn instruction(&mut self, engine: Engine, op: &Op, accesses: &[Access]) -> Price {
        let costs = self.costs;
        let interval = match timing(op) {
            // A run stops at an instruction that is not modelled.
            Timing::Free | Timing::Unmodelled => return Price::FREE,
            Timing::Signal => costs.control_interval,
            Timing::Register => costs.scalar_interval,
            Timing::Control => Cost(costs.scalar_interval.0, Basis::Assumed),
            Timing::ScalarLoad => costs.memory_interval,
            Timing::ScalarStore => Cost(costs.static_interval.0, Basis::Assumed),
            Timing::Trigger => costs.static_interval,
            Timing::Descriptors => {
                let bounds = if let Op::Dma(op) = op { [op.src_bound, op.dst_bound] } else { Default::default() };
                return self.generation(engine, bounds, accesses);
            }
            Timing::ArrayLoad => return self.array_load(op, accesses),
            Timing::Product => {
                self.take(costs.pe_clock);
                return Price::Stream { cycles: Product::of(op, accesses).map_or(0.0, |product| product.cycles) };
            }
            Timing::TableLoad => {
                let time = self.take(costs.table_load);
                return Price::Compute { latency: time, interval: time };
            }
            Timing::Pipeline if engine == Engine::Pe => return Price::Stream { cycles: 0.0 },
            Timing::Pipeline if engine == Engine::Sp => Cost(costs.scalar_interval.0, Basis::Assumed),
            Timing::Pipeline
            | Timing::Activation
            | Timing::Copy
            | Timing::Fill
            | Timing::Ramp
            | Timing::TwoTensors
            | Timing::Reduce
            | Timing::ReduceBf16
            | Timing::Reciprocal
            | Timing::Scan
            | Timing::Aggregate
            | Timing::FourPerCycle
            | Timing::TopK
            | Timing::Stream
            | Timing::LikeStream => return self.compute(engine, op, accesses),
        };
        let interval = self.take(interval);
        Price::Control { lead: 0.0, latency: interval - (costs.control_interval.0 - costs.control_latency.0), interval }
    }

    /// The making of a generated transfer's descriptors. The loader puts a move before it for each bound.
    fn generation(&mut self, engine: Engine, bounds: [Bound; 2], indices: &[Access]) -> Price {
        let costs = self.costs;
        let mut extra = bounds.iter().filter(|bound| bound.is_enabled()).count() as f64 * costs.scalar_interval.0;
        for list in indices {
            extra += elements(list) * f64::from(list.region.partitions.count_ones()) * self.take(costs.software_index);
        }
        if engine == Engine::Pool {
            let lead = self.take(costs.software_lead) + extra;
            return Price::Control {
                lead,
                latency: costs.control_latency.0,
                interval: self.take(costs.software_interval) + extra,
            };
        }
        let interval = self.take(costs.hardware_interval);
        Price::Control { lead: extra, latency: interval - costs.control_latency.0, interval: interval + extra }
    }

    fn load(&mut self, accesses: &[Access], columns: u8, is_fp32: bool, transposes: bool) -> Price {
        let (per_column, floor) = match (is_fp32, transposes) {
            (false, _) => (0.25, self.costs.pe_strided_load),
            (true, false) => (2.0, self.costs.pe_strided_fp32_load),
            (true, true) => (1.0, self.costs.pe_strided_transpose_load),
        };
        self.take(self.costs.pe_clock);
        let is_strided = accesses.first().is_some_and(|source| step(source) > NEAR);
        let floor = if is_strided { self.take(floor) * f64::from(columns) / 128.0 } else { 0.0 };
        Price::Load { cycles: per_column * f64::from(columns), floor }
    }

    fn array_load(&mut self, op: &Op, accesses: &[Access]) -> Price {
        let columns = match op {
            Op::Ldweights(op) => return self.load(accesses, op.columns, op.fp32_mode != Fp32Mode::NONE, op.transpose),
            Op::LdweightsMx(op) => op.columns,
            Op::LdTags(op) => op.columns / 4,
            _ => 128,
        };
        Price::Load { cycles: self.take(Cost(columns.into(), Basis::Assumed)), floor: 0.0 }
    }

    fn compute(&mut self, engine: Engine, op: &Op, accesses: &[Access]) -> Price {
        let (shape, costs) = (Shape::new(accesses), self.costs);
        let (clock, [latency, interval]) = match engine {
            Engine::Act => (costs.act_clock, self.activation(op, &shape)),
            Engine::Dve => (costs.dve_clock, self.vector(op, &shape)),
            _ => (costs.pool_clock, [self.pool(op, &shape); 2]),
        };
        let clock = self.take(clock);
        Price::Compute { latency: latency / clock, interval: interval / clock }
    }

    fn activation(&mut self, op: &Op, shape: &Shape) -> [f64; 2] {
        let costs = self.costs;
        let rate = match shape.scatters() {
            Some(true) => costs.act_scatter_narrow,
            Some(false) => costs.act_strided,
            None if shape.source.is_some_and(|source| step(source) > NEAR) => costs.act_strided,
            None if shape.is_narrow && timing(op) != Timing::Activation => costs.act_narrow,
            None => Cost(1.0, Basis::Measured),
        };
        // The chip fetches a slope that is marked as being in memory, whatever the function.
        let slope = matches!(op, Op::Activate(op) if op.alpha.source != 0 && op.function != hadal_isa::Function::PARAMETRIC_RELU);
        let in_sbuf = |access: Option<&Access>| f64::from(access.is_some_and(|access| is_in(access, Space::Sbuf)));
        let both = shape.elements * self.take(rate)
            + (shape.pointers + usize::from(slope)) as f64 * self.take(costs.act_pointer)
            + in_sbuf(shape.source) * costs.act_sbuf_source.0;
        let destination = in_sbuf(shape.destination) * costs.act_sbuf_destination.0;
        [both + self.take(costs.act_latency) + destination, both + self.take(costs.act_interval)]
    }

    fn vector(&mut self, op: &Op, shape: &Shape) -> [f64; 2] {
        let (costs, one) = (self.costs, Cost(1.0, Basis::Measured));
        let in_sbuf = !shape.reads_psum && shape.destination.is_none_or(|it| is_in(it, Space::Sbuf));
        let is_paired = shape.is_narrow && shape.is_contiguous;
        let rate = match timing(op) {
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
            Timing::Reduce if is_paired && !matches!(op, Op::TensorReduce(op) if op.op == AluOp::MULTIPLY) => {
                self.take(costs.dve_half_fast)
            }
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
        let rate = match (shape.scatters(), shape.reads_psum) {
            (Some(true), true) => rate.max(self.take(costs.dve_scatter_psum_narrow)),
            (Some(false), true) => rate.max(self.take(costs.dve_scatter_psum)),
            (Some(true), false) => rate.max(self.take(costs.dve_scatter_narrow)),
            _ => rate,
        };
        let both = shape.elements * rate + shape.pointers as f64 * self.take(costs.dve_pointer);
        // Without a source, there is no read to start.
        let latency = if shape.source.is_some() { costs.dve_latency } else { costs.dve_interval };
        [both + self.take(latency), both + self.take(costs.dve_interval)]
    }

    fn pool(&mut self, op: &Op, shape: &Shape) -> f64 {
        if let Op::TopK(op) = op {
            return self.take(self.costs.pool_start_up) + self.documented(4.0 * f64::from(op.n) + f64::from(op.k));
        }
        let per_element = match timing(op) {
            Timing::Ramp | Timing::Fill => self.take(self.costs.pool_ramp),
            _ => self.take(self.costs.pool_element) * (1 + shape.tensors) as f64,
        };
        self.take(self.costs.pool_start_up) + per_element * shape.elements
    }

    /// `accesses` has each descriptor's sources, and then its destination.
    pub fn transfer(&mut self, issuer: Engine, is_static: bool, accesses: &[Access]) -> Passage {
        let (costs, in_hbm) = (self.costs, |access: &Access| matches!(access.region.memory, Memory::Hbm(_)));
        let (first, tail) = match (is_static, issuer == Engine::Pool, accesses.first().is_some_and(in_hbm)) {
            (true, _, true) => (costs.static_first, costs.static_load_tail),
            (true, _, false) => (costs.static_first, costs.static_store_tail),
            (false, true, _) => (costs.software_first, costs.software_tail),
            (false, false, true) => (costs.hardware_first, costs.hardware_load_tail),
            (false, false, false) => (costs.hardware_first, costs.hardware_store_tail),
        };
        let mut passage = Passage { first: self.take(first), tail: self.take(tail), ..Passage::default() };
        for descriptor in accesses.chunk_by(|one, next| one.usage == Use::Read || next.usage != Use::Read) {
            let mut sides = [(0, 0); 2];
            for access @ Access { usage, region, .. } in descriptor {
                let (side, bytes) = (&mut sides[usize::from(*usage != Use::Read)], total_bytes(region));
                *side = (side.0 + bytes, side.1 + bytes / region.run.max(1));
                passage.hbm_bytes += if in_hbm(access) { bytes } else { 0 };
            }
            let (bytes, runs) = (sides[0].0.max(sides[1].0), sides[0].1.max(sides[1].1).max(1) as f64);
            let is_partial = descriptor.iter().all(in_hbm) && (bytes as f64) < runs * NEAR as f64;
            let least = if is_partial { self.take(costs.dma_partial_write) } else { costs.dma_least_run.0 };
            let each = (bytes as f64 / runs / self.take(costs.dma_rate) + costs.dma_run.0).max(least);
            // A partition is served by one engine, while a run in HBM can be cut anywhere.
            let partitions =
                descriptor.iter().filter(|it| !in_hbm(it)).map(|it| it.region.partitions).reduce(|a, b| a | b);
            let engines = match partitions.map(|partitions| f64::from(partitions.count_ones())) {
                Some(few) if few < DMA_ENGINES => self.take(Cost(few, Basis::Assumed)),
                _ => DMA_ENGINES,
            };
            passage.service += runs * each / engines;
            passage.bytes += bytes;
        }
        passage
    }
}

fn total_bytes(region: &Region) -> u64 {
    region.bytes() * u64::from(region.partitions.count_ones())
}

/// What a Matmul does.
pub(super) struct Product {
    pub cycles: f64,
    /// The share of the array that it uses.
    pub cells: f64,
    /// Multiplications and additions.
    pub operations: f64,
}

impl Product {
    pub fn of(op: &Op, accesses: &[Access]) -> Option<Self> {
        let (rows, columns, mode, products) = match op {
            Op::Matmul(op) if op.transpose => (op.rows, op.columns, op.fp32_mode, 0),
            Op::Matmul(op) => {
                (op.rows, op.columns, op.fp32_mode, 1 + u16::from(op.performance == PerformanceMode::DOUBLE_ROW))
            }
            Op::MatmulMx(op) => (op.rows, op.columns, Fp32Mode::NONE, 4),
            Op::MatmulSparse(op) => (op.rows, op.columns, op.fp32_mode, op.src.counts[3]),
            _ => return None,
        };
        let results: f64 = accesses.iter().filter(|access| access.usage != Use::Read).map(elements).sum();
        let (cells, passes) =
            (f64::from(rows) * f64::from(columns), if mode == Fp32Mode::LOW_HIGH { 2.0 } else { 1.0 });
        Some(Self {
            cycles: results * passes,
            cells: cells / CELLS,
            operations: 2.0 * cells * results * f64::from(products),
        })
    }
}
