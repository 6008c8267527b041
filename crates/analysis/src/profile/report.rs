//! The figures of a profile.

use std::collections::HashMap;
use std::hash::Hash;

use hadal_machine::observe::{Agent, Space};
use hadal_machine::{Engine, Generation, Site};
use serde::Serialize;

use super::advice::Advice;
use super::figures::Figures;
use super::model::{Basis, Confidence, DMA_ENGINES, Link, Plan, Prediction, Timeline, Trace, Track, Work};
use super::occupancy::Occupancy;
use super::ranks::Communication;

#[derive(Serialize)]
pub(super) struct Report {
    pub estimated_ns: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub measured_ns: Option<u64>,
    #[serde(flatten)]
    pub range: Confidence,
    pub target: &'static str,
    /// Traces of this chip have tested the model.
    pub validated: bool,
    /// Hadal compiled the program from a NKI kernel, so that the time is not that of AWS's schedule.
    pub scheduled_by_hadal: bool,
    /// The program's data was computed, since it can steer the program.
    pub executed: bool,
    /// The shares of the critical path whose costs are documented, and assumed; the rest are measured.
    pub documented_share: f64,
    pub assumed_share: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advice: Option<Vec<Advice>>,
    #[serde(flatten)]
    pub communication: Option<Communication>,
    pub instructions: usize,
    /// PE's multiplications and additions.
    pub operations: u64,
    pub bytes_moved: u64,
    pub hbm_bytes: u64,
    pub roofline: Roofline,
    pub sbuf: Memory,
    pub psum: Memory,
    pub predicted: Times,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub measured: Option<Times>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub figures: Option<Figures>,
    /// Every execution that a trace has, in ns from the start of its run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub trace: Vec<Record>,
}

#[derive(Serialize)]
pub(super) struct Roofline {
    /// Operations for each byte to or from HBM.
    pub intensity: Option<f64>,
    /// With the program's own mix of types.
    pub peak_tflops: f64,
    pub peak_gb_per_s: f64,
    /// `compute` or `memory`.
    pub bound: &'static str,
    /// The time at that bound.
    pub least_ns: u64,
}

/// In bytes of a partition.
#[derive(Serialize)]
pub(super) struct Memory {
    pub peak: u64,
    pub size: u64,
}

#[derive(Serialize)]
pub(super) struct Times {
    pub time_ns: u64,
    /// For each engine with work, and for DMA, the time in which it has something in flight.
    pub busy: Vec<Part>,
    pub tflops: f64,
    pub pe_share_of_peak: f64,
    /// The part of PE's busy time that is at half rate.
    pub pe_throttled_ns: u64,
    pub dma_share_of_peak: f64,
    pub critical_path: CriticalPath,
}

#[derive(Serialize)]
pub(super) struct CriticalPath {
    pub by_cause: Vec<Part>,
    /// By source line, or else by engine and mnemonic.
    pub by_line: Vec<Part>,
}

#[derive(Serialize)]
pub(super) struct Part {
    pub name: String,
    pub ns: u64,
    pub share: f64,
}

#[derive(Serialize)]
pub(super) struct Record {
    core: usize,
    engine: &'static str,
    index: usize,
    start_ns: f64,
    end_ns: f64,
}

pub(super) fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { (part / whole * 1e4).round() / 1e4 } else { 0.0 }
}

impl Part {
    fn new(name: String, time: f64, whole: f64) -> Self {
        Self { name, ns: time.round() as u64, share: ratio(time, whole) }
    }
}

/// Sums times by key, and then by the keys' names, longest first.
fn summed<K: Hash + Eq>(times: impl Iterator<Item = (K, f64)>, name: impl Fn(K) -> String, whole: f64) -> Vec<Part> {
    let (mut by_key, mut by_name) = (HashMap::new(), HashMap::new());
    times.for_each(|(key, time)| *by_key.entry(key).or_insert(0.0) += time);
    // Whole ps add up alike in any order.
    by_key
        .into_iter()
        .for_each(|(key, time): (_, f64)| *by_name.entry(name(key)).or_insert(0.0) += (time * 1e3).round());
    let mut parts =
        Vec::from_iter(by_name.into_iter().map(|(name, time): (_, f64)| Part::new(name, time / 1e3, whole)));
    parts.retain(|part| part.ns > 0);
    parts.sort_by(|one, other| (other.ns, &one.name).cmp(&(one.ns, &other.name)));
    parts
}

/// What a task is summed under: a source line, or else an engine and a mnemonic.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Origin<'p> {
    Line(&'p str, u32),
    Mnemonic(Engine, u8),
}

impl<'p> Origin<'p> {
    pub fn of(plan: &Plan<'p>, task: u32) -> Self {
        let site = plan.tasks[task as usize].site;
        let mnemonic = || Self::Mnemonic(site.engine, plan.program.instruction(site).map_or(0, |it| it.opcode()));
        plan.program.source_line(site).map_or_else(mnemonic, |line| Self::Line(&line.file, line.line))
    }

    pub fn name(self) -> String {
        match self {
            Self::Line(file, line) => format!("{file}:{line}"),
            Self::Mnemonic(engine, opcode) => {
                format!("{engine} {}", hadal_isa::opcode_name(opcode).unwrap_or_default())
            }
        }
    }
}

fn unit_name(track: &Track) -> &'static str {
    match track.agent {
        Agent::Engine(engine) => engine.name(),
        _ if track.is_stream => "collectives",
        _ => "DMA",
    }
}

/// The cores that do more than open their streams.
fn busy_cores(plan: &Plan) -> Vec<usize> {
    let mut cores = Vec::from_iter(plan.tracks.iter().filter(|it| has_work(plan, &it.tasks)).map(|it| it.core));
    cores.sort_unstable();
    cores.dedup();
    cores
}

pub(super) fn has_work(plan: &Plan, tasks: &[u32]) -> bool {
    let op = |task: u32| plan.program.instruction(plan.tasks[task as usize].site).map(|it| it.op);
    tasks.iter().any(|&task| !matches!(op(task), Some(hadal_isa::Op::SetOrderingMode(_) | hadal_isa::Op::Label(_))))
}

/// The bytes moved in all, and to or from HBM.
fn bytes(plan: &Plan) -> (u64, u64) {
    plan.tasks.iter().fold((0, 0), |(all, hbm), task| match task.work {
        Work::Transfer(transfer) => (all + transfer.bytes, hbm + transfer.hbm_bytes),
        _ => (all, hbm),
    })
}

/// The peak of the busy cores together: PE's cycles and DMA's bytes, in each ns.
fn peaks(plan: &Plan) -> [f64; 2] {
    [plan.costs.pe_clock.0, plan.costs.dma_rate.0 * DMA_ENGINES].map(|peak| peak * busy_cores(plan).len().max(1) as f64)
}

impl Report {
    pub fn new(plan: &Plan, occupancy: &Occupancy, prediction: &Prediction) -> Self {
        let Prediction { estimate, timeline, .. } = prediction;
        let (generation, path, (bytes_moved, hbm_bytes)) = (plan.program.generation(), &timeline.path, bytes(plan));
        let (operations, ideal_cycles) = plan.arithmetic();
        let share = |basis| {
            let links = path.iter().filter(|link| plan.tasks[link.task as usize].basis == basis);
            ratio(links.fold(0.0, |time, link| time + link.time()), timeline.length)
        };
        let memory =
            |space| Memory { peak: occupancy.peak(space), size: generation.geometry().partition_bytes(space).into() };
        let [cycles, bandwidth] = peaks(plan);
        let (computing, moving) = (ideal_cycles / cycles, hbm_bytes as f64 / bandwidth);
        let per_cycle = if operations > 0.0 { operations / ideal_cycles } else { 2.0 * 128.0 * 128.0 };
        Self {
            estimated_ns: estimate.round() as u64,
            measured_ns: None,
            range: plan.confidence(prediction),
            target: generation.product().unwrap_or(generation.name()),
            validated: generation <= Generation::Cayman,
            // Only Hadal's programs name their tiles, and only a kernel's tiles are made within a function.
            scheduled_by_hadal: (plan.program.neff().cores.iter().flat_map(|core| &core.names.tiles))
                .any(|tile| tile.line.as_ref().is_some_and(|line| line.kernel.is_some())),
            executed: plan.program.needs_data(),
            documented_share: share(Basis::Documented),
            assumed_share: share(Basis::Assumed),
            instructions: plan.tasks.iter().filter(|task| task.is_instruction()).count(),
            operations: operations as u64,
            bytes_moved,
            hbm_bytes,
            roofline: Roofline {
                intensity: (hbm_bytes > 0).then(|| ratio(operations, hbm_bytes as f64)),
                peak_tflops: ratio(per_cycle * cycles, 1e3),
                peak_gb_per_s: bandwidth.round(),
                bound: if computing > moving { "compute" } else { "memory" },
                least_ns: computing.max(moving).round() as u64,
            },
            sbuf: memory(Space::Sbuf),
            psum: memory(Space::Psum),
            predicted: Times::new(plan, timeline),
            measured: None,
            advice: None,
            communication: None,
            figures: None,
            trace: Vec::new(),
        }
    }

    pub fn add_measured(&mut self, plan: &Plan, timeline: &Timeline, trace: &Trace) {
        self.measured_ns = Some(timeline.length.round() as u64);
        self.measured = Some(Times::new(plan, timeline));
        let mut sites = Vec::from_iter(&trace.instructions);
        sites.sort_by_key(|(site, _)| **site);
        let records = sites.into_iter().flat_map(|(&Site { core, engine, index }, spans)| {
            spans.iter().map(move |span| Record {
                core,
                engine: engine.name(),
                index,
                start_ns: span.start,
                end_ns: span.end,
            })
        });
        self.trace = records.collect();
    }
}

impl Times {
    fn new(plan: &Plan, timeline: &Timeline) -> Self {
        let (path, (operations, ideal_cycles)) = (&timeline.path, plan.arithmetic());
        let (whole, cores, [cycles, bandwidth]) = (timeline.length, busy_cores(plan), peaks(plan));
        let (mut busy, mut throttled) = (Vec::new(), 0.0);
        for &core in &cores {
            for name in Engine::ALL.map(Engine::name).into_iter().chain(["DMA", "collectives"]) {
                let tracks = || plan.tracks.iter().filter(|track| (track.core, unit_name(track)) == (core, name));
                if tracks().any(|track| has_work(plan, &track.tasks)) {
                    let time = timeline.busy(tracks().flat_map(|track| track.tasks.iter().copied()));
                    busy.push(Part::new(
                        if cores.len() > 1 { format!("core {core} {name}") } else { name.into() },
                        time,
                        whole,
                    ));
                }
            }
            let (full, tasks) =
                (&timeline.unthrottled[core], &plan.tracks[core * Engine::ALL.len() + Engine::Pe as usize].tasks);
            let is_slow = |&task: &u32| {
                let computes = matches!(plan.tasks[task as usize].work, Work::Product(_) | Work::Weights(_));
                let end = timeline.spans[task as usize].end;
                computes && full.get(full.partition_point(|it| it.end < end)).is_none_or(|it| end < it.start)
            };
            let slices = timeline.apart(tasks.iter().copied()).filter(|(task, _)| is_slow(task));
            throttled += slices.map(|(_, slice)| slice.end - slice.start).sum::<u64>() as f64;
        }
        Self {
            time_ns: whole.round() as u64,
            busy,
            tflops: ratio(operations, whole * 1e3),
            pe_share_of_peak: ratio(ideal_cycles, cycles * whole),
            pe_throttled_ns: throttled as u64,
            dma_share_of_peak: ratio(bytes(plan).0 as f64, bandwidth * whole),
            critical_path: CriticalPath {
                by_cause: summed(path.iter().map(|link| (link.cause_key(plan), link.time())), Link::cause_name, whole),
                by_line: summed(
                    path.iter().map(|link| (Origin::of(plan, link.task), link.time())),
                    Origin::name,
                    whole,
                ),
            },
        }
    }
}
