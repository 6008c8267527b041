//! The price of one instruction or one transfer, from its facts.

use hadal_isa::Timing;
use hadal_machine::Engine;
use hadal_machine::observe::Space;

use super::confidence::Topic;
use super::costs::{Basis, Cost, Costs};
use super::network;
use super::price::{Passage, Price, Stage};
use super::trail::Cause;
use super::work::{
    ArrayTile, Collective, Compute, Descriptors, Issue, NEAR, Operand, Product, Route, Transfer, Weights, Work,
};

pub const DMA_ENGINES: f64 = 16.0;
/// The partitions that one DMA engine serves.
const PARTITIONS_PER_ENGINE: u8 = 8;
/// The most runs in a packet of one engine, and the most bytes.
const PACKET_RUNS: f64 = 64.0;
const STATIC_PACKET: f64 = 65536.0;
const GENERATED_PACKET: f64 = 4096.0;
/// Finer turns than these would cost the simulation time, and change little.
const MOST_PACKETS: f64 = 16.0;
/// The most runs that a traced transfer with generated descriptors has.
const MOST_TRACED_RUNS: u64 = 1024;

/// A price, and how far it can be trusted.
#[derive(Clone, Copy)]
pub struct Quote {
    pub price: Price,
    /// The weakest basis of the figures in it.
    pub basis: Basis,
    /// The way in which the work is furthest from anything measured.
    pub topic: Option<Topic>,
}

struct Pricer<'c> {
    costs: &'c Costs,
    basis: Basis,
    topic: Option<Topic>,
}

pub fn quote(costs: &Costs, work: &Work) -> Quote {
    let mut pricer = Pricer { costs, basis: Basis::Measured, topic: None };
    let price = pricer.price(work);
    let by_basis = match pricer.basis {
        Basis::Measured => None,
        Basis::Documented => Some(Topic::Documented),
        Basis::Assumed => Some(Topic::Borrowed),
    };
    Quote { price, basis: pricer.basis, topic: pricer.topic.or(by_basis) }
}

impl Pricer<'_> {
    fn take(&mut self, Cost(value, basis): Cost) -> f64 {
        self.basis = self.basis.max(basis);
        value
    }

    fn documented(&mut self, value: f64) -> f64 {
        self.take(Cost(value, Basis::Documented))
    }

    fn assumed(&mut self, topic: Topic, value: f64) -> f64 {
        self.topic = Some(topic);
        self.take(Cost(value, Basis::Assumed))
    }

    fn price(&mut self, work: &Work) -> Price {
        let costs = self.costs;
        let (wake, dispatch) = (costs.wake.0, costs.dispatch.0);
        let interval = match *work {
            // A run stops at an instruction that is not modelled.
            Work::Control(Timing::Free | Timing::Unmodelled) => return Price { wake, ..Price::FREE },
            Work::Control(Timing::Signal) => self.take(costs.control_interval),
            Work::Control(Timing::Register) => self.take(costs.scalar_interval),
            Work::Control(Timing::ScalarLoad) => self.take(costs.memory_interval),
            Work::Control(Timing::ScalarStore) => self.assumed(Topic::Sequencer, costs.static_interval.0),
            Work::Control(_) => self.assumed(Topic::Sequencer, costs.scalar_interval.0),
            Work::Issue(Issue { descriptors: Descriptors::Static, .. }) => self.take(costs.static_interval),
            Work::Issue(issue) => return self.generation(issue),
            Work::Weights(weights) => return Price { wake: costs.wake_load.0, dispatch, stage: self.load(weights) },
            Work::Product(product) => return Price { wake, dispatch, stage: self.stream(product) },
            Work::Compute(compute) => return Price { wake, dispatch, stage: self.compute(&compute) },
            Work::Collective(collective) => return Price { stage: self.meeting(&collective), ..Price::FREE },
            Work::Transfer(transfer) => return Price { stage: Stage::Passage(self.passage(&transfer)), ..Price::FREE },
        };
        let latency = (interval - costs.control_interval.0).max(0.0) + costs.control_latency.0;
        Price { wake, dispatch: interval, stage: Stage::Sequencer { lead: 0.0, latency, slot: 0.0 } }
    }

    /// The making of a generated transfer's descriptors. The loader puts a move before it for each bound.
    fn generation(&mut self, issue: Issue) -> Price {
        let (costs, short) = (self.costs, self.costs.control_latency.0);
        let mut extra = f64::from(issue.bounds) * costs.scalar_interval.0;
        if issue.indices > 0 {
            extra += f64::from(issue.indices) * self.assumed(Topic::Indices, costs.software_index.0);
        }
        let (interval, stage) = if issue.descriptors == Descriptors::Software {
            let (lead, slot) = (self.take(costs.software_lead) + extra, costs.software_slot.0);
            (costs.software_interval.0, Stage::Sequencer { lead, latency: short, slot })
        } else {
            let interval = self.take(costs.hardware_interval);
            (interval, Stage::Sequencer { lead: extra, latency: (interval - short).max(0.0), slot: 0.0 })
        };
        Price { wake: costs.wake.0, dispatch: interval + extra, stage }
    }

    fn blocks(&mut self, tile: ArrayTile) -> u16 {
        if tile == ArrayTile::WHOLE || self.take(self.costs.pe_tiles) == 0.0 {
            return u16::MAX;
        }
        self.topic = Some(Topic::ArrayTiles);
        let rows = (0..4).filter(|row| tile.row_groups >> row & 1 == 1);
        rows.fold(0, |blocks, row| blocks | u16::from(tile.column_groups) << (4 * row))
    }

    fn load(&mut self, weights: Weights) -> Stage {
        let (costs, columns, blocks) = (self.costs, f64::from(weights.columns), self.blocks(weights.tile));
        let (per_column, floor) = match (weights.is_fp32, weights.transposes) {
            _ if weights.is_special => (self.assumed(Topic::SpecialProducts, 1.0), costs.pe_strided_load),
            (false, _) => (0.25, costs.pe_strided_load),
            (true, false) => (2.0, costs.pe_strided_fp32_load),
            (true, true) => (1.0, costs.pe_strided_transpose_load),
        };
        self.take(costs.pe_clock);
        let floor = if weights.is_scattered { self.take(floor) * columns / 128.0 } else { 0.0 };
        Stage::Load { blocks, cycles: per_column * columns, floor, drain: costs.pe_load_drain.0 }
    }

    fn stream(&mut self, product: Product) -> Stage {
        let (costs, blocks) = (self.costs, self.blocks(product.tile));
        self.take(costs.pe_clock);
        if product.depth > 1 {
            (self.basis, self.topic) = (self.basis.max(Basis::Documented), Some(Topic::SpecialProducts));
        }
        let (least_cycles, gap, drain) = (costs.pe_least_cycles.0, costs.pe_gap.0, costs.pe_drain.0);
        Stage::Stream { blocks, cycles: product.cycles(), least_cycles, gap, drain }
    }

    fn compute(&mut self, work: &Compute) -> Stage {
        let costs = self.costs;
        let (clock, [latency, interval]) = match work.engine {
            _ if work.class == Timing::TableLoad => (1.0, [self.take(costs.table_load); 2]),
            Engine::Act => (self.take(costs.act_clock), self.activation(work)),
            Engine::Dve => (self.take(costs.dve_clock), self.vector(work)),
            _ => (self.take(costs.pool_clock), [self.pool(work); 2]),
        };
        Stage::Pipeline { latency: latency / clock, interval: interval / clock }
    }

    /// The latency and the interval, in cycles.
    fn activation(&mut self, work: &Compute) -> [f64; 2] {
        let costs = self.costs;
        let rate = match work.destination.filter(|it| it.is_scattered) {
            Some(destination) if destination.element_bytes < 4 => self.take(costs.act_scatter_narrow),
            Some(_) => self.take(costs.act_strided),
            None if work.source.is_some_and(|it| it.is_scattered) => self.take(costs.act_strided),
            None if work.element_bytes <= 2 && work.class != Timing::Activation => self.take(costs.act_narrow),
            None => 1.0,
        };
        let in_sbuf = |operand: Option<Operand>| f64::from(operand.is_some_and(|it| it.space == Space::Sbuf));
        let both = f64::from(work.elements) * rate
            + f64::from(work.pointers) * costs.act_pointer.0
            + in_sbuf(work.source) * costs.act_sbuf_source.0;
        let destination = in_sbuf(work.destination) * costs.act_sbuf_destination.0;
        [both + self.take(costs.act_latency) + destination, both + costs.act_interval.0]
    }

    fn vector(&mut self, work: &Compute) -> [f64; 2] {
        let costs = self.costs;
        let mut rate = self.vector_rate(work);
        if let Some(destination) = work.destination.filter(|it| it.is_scattered) {
            rate = rate.max(match (destination.element_bytes < 4, work.reads_psum) {
                (true, true) => self.take(costs.dve_scatter_psum_narrow),
                (false, true) => self.take(costs.dve_scatter_psum),
                (true, false) => self.take(costs.dve_scatter_narrow),
                (false, false) => 1.0,
            });
        }
        let both = f64::from(work.elements) * rate + f64::from(work.pointers) * costs.dve_pointer.0;
        match work.source {
            Some(_) => [both + self.take(costs.dve_latency), both + costs.dve_interval.0],
            None => [both + self.take(costs.dve_fill_latency), both + costs.dve_fill_interval.0],
        }
    }

    /// The cycles for an element.
    fn vector_rate(&mut self, work: &Compute) -> f64 {
        let costs = self.costs;
        let in_sbuf = !work.reads_psum && work.destination.is_none_or(|it| it.space == Space::Sbuf);
        let (is_narrow, is_near) = (work.element_bytes == 2, work.source.is_none_or(|it| !it.is_scattered));
        let is_paired = is_narrow && work.is_contiguous && work.has_fast_mode;
        match work.class {
            Timing::Copy | Timing::Fill => match (in_sbuf, work.is_contiguous) {
                (true, true) if work.element_bytes == 1 => self.take(costs.dve_fast_fp8),
                (true, true) if is_narrow => self.take(costs.dve_fast_narrow),
                (true, true) => self.take(costs.dve_fast),
                (true, false) | (false, true) if is_narrow && is_near => self.take(costs.dve_half_fast),
                _ => 1.0,
            },
            Timing::TwoTensors if work.reads_psum => 1.0,
            Timing::TwoTensors | Timing::Reduce if is_paired => {
                self.take(Cost(costs.dve_half_fast.0, costs.dve_half_fast.1.max(Basis::Documented)))
            }
            Timing::TwoTensors => self.take(costs.dve_two_sources),
            Timing::Reduce => 1.0,
            Timing::ReduceBf16 => self.documented(0.5),
            Timing::Reciprocal => self.take(costs.dve_reciprocal),
            Timing::Scan => self.documented(2.0),
            Timing::Aggregate => self.documented(13.0 / 3.0),
            Timing::FourPerCycle => self.documented(0.25),
            // The documented 2 is that of a tensor-tensor operation, which Trn2 beats.
            _ if work.tensors > 1 && !work.reads_psum => self.assumed(Topic::VectorRates, costs.dve_two_sources.0),
            Timing::Stream | Timing::Pipeline => self.documented(1.0),
            _ => self.assumed(Topic::VectorRates, 1.0),
        }
    }

    fn pool(&mut self, work: &Compute) -> f64 {
        let costs = self.costs;
        let rate = match work.class {
            Timing::TopK => self.documented(4.0),
            Timing::Ramp | Timing::Fill => self.take(costs.pool_ramp),
            _ if work.takes_root => self.take(costs.pool_root),
            _ => self.assumed(Topic::PoolArithmetic, costs.pool_element.0) * f64::from(1 + work.tensors),
        };
        self.take(costs.pool_start_up) + rate * f64::from(work.elements)
    }

    fn meeting(&mut self, collective: &Collective) -> Stage {
        self.take(self.costs.collective_phase);
        let is_near =
            self.basis == Basis::Documented && collective.members <= network::MOST_MEASURED && collective.hosts == 1;
        self.topic = Some(if is_near { Topic::Collectives } else { Topic::LargeCollectives });
        Stage::Meeting { time: if collective.follows { 0.0 } else { network::time(self.costs, collective) } }
    }

    fn passage(&mut self, transfer: &Transfer) -> Passage {
        let costs = self.costs;
        let reads_hbm = matches!(transfer.route, Route::Load | Route::WithinHbm);
        let (first, [load, store]) = match transfer.descriptors {
            Descriptors::Static => (costs.static_first, [costs.static_load, costs.static_store]),
            Descriptors::Hardware => (costs.hardware_first, [costs.hardware_load, costs.hardware_store]),
            Descriptors::Software => (costs.software_first, [costs.software_load, costs.software_store]),
        };
        let (runs, sharers) = (transfer.runs.max(1) as f64, f64::from(transfer.runs_per_line.saturating_sub(1)));
        let run = transfer.bytes as f64 / runs;
        let engines = engines(transfer);
        let idle = (DMA_ENGINES - f64::from(engines.count_ones())) / (DMA_ENGINES - 1.0);

        // The memory reads a line before it writes a part of a word.
        let writes_hbm = matches!(transfer.route, Route::Store | Route::WithinHbm);
        let is_partial = writes_hbm && run < NEAR as f64 && (sharers > 0.0 || reads_hbm);
        let mut moving = run / self.take(costs.dma_rate);
        let least = if is_partial { self.take(costs.dma_partial_write) } else { costs.dma_least_run.0 };
        if transfer.route == Route::WithinHbm && moving > least {
            moving *= self.take(costs.dma_within_hbm);
            self.topic = Some(Topic::WithinHbm);
        }
        let each = (moving + costs.dma_run.0).max(least);

        let (delay, straggler) = match (transfer.crosses_cores, reads_hbm) {
            (true, _) => (costs.between_cores, 0.0),
            (false, true) => (load, costs.dma_load_straggler.0),
            (false, false) => (store, costs.dma_store_straggler.0),
        };
        let fill = f64::from(reads_hbm) * run.min(GENERATED_PACKET) / 1024.0 * costs.dma_load_run.0;
        let turn = if is_partial { costs.dma_shared_write.0 } else { f64::from(reads_hbm) * costs.dma_shared_read.0 };
        let service = runs * each / DMA_ENGINES;
        // The least time of a small transfer holds up the next one, but is a part of its own delay.
        let padding = (costs.dma_least_transfer.0 - service).max(0.0);
        let delay = (self.take(delay) - idle * straggler - padding).max(0.0);
        let first = first.0.min(delay);
        let packet_bytes = if transfer.descriptors == Descriptors::Static { STATIC_PACKET } else { GENERATED_PACKET };
        let passage = Passage {
            first: first + f64::from(transfer.is_first_transpose) * costs.dma_cold_transpose.0,
            service: service + padding,
            own_service: padding + runs * each / f64::from(engines.count_ones()),
            tail: delay - first + sharers * turn + fill,
            packets: (runs / PACKET_RUNS)
                .max(transfer.bytes as f64 / packet_bytes)
                .div_euclid(DMA_ENGINES)
                .clamp(1.0, MOST_PACKETS) as u8,
            engines,
            cause: match () {
                _ if padding > 0.0 => Cause::SmallTransfers,
                _ if 2.0 * moving < each => Cause::ShortRuns,
                _ => Cause::Bandwidth,
            },
        };
        if transfer.descriptors != Descriptors::Static && transfer.runs > MOST_TRACED_RUNS {
            self.assumed(Topic::ManyRuns, 0.0);
        } else if idle > 0.0 && passage.own_service > passage.first {
            (self.basis, self.topic) = (self.basis.max(Basis::Documented), Some(Topic::FewPartitions));
        }
        passage
    }
}

/// A partition is served by one engine, while a run in HBM can be cut anywhere.
fn engines(transfer: &Transfer) -> u16 {
    match transfer.partitions.div_ceil(PARTITIONS_PER_ENGINE) {
        few @ 1..16 => ((1u16 << few) - 1).rotate_left((transfer.first_partition / PARTITIONS_PER_ENGINE).into()),
        _ => u16::MAX,
    }
}
