//! The figures of each source line and of each tensor.

use serde::Serialize;

use super::model::{Plan, Product, Timeline, Transfer, Work};
use super::report::ratio;
use super::study::{Study, Waste};

/// The columns of a moving tile whose fp32 sums fill a bank of PSUM.
pub(super) const FULL_MOVING: u32 = 512;

/// Some transfers.
#[derive(Default, Serialize)]
pub(super) struct Traffic {
    pub transfers: u64,
    pub bytes: u64,
    pub mean_transfer_bytes: u64,
    /// A run is a contiguous piece, on the side that has more of them.
    pub mean_run_bytes: u64,
    pub reloaded_bytes: u64,
    pub spilled_bytes: u64,
    #[serde(skip)]
    runs: u64,
}

#[derive(Default, Serialize)]
pub(super) struct Line {
    /// `FILE:LINE`, or else an engine and a mnemonic.
    pub name: String,
    pub critical_ns: u64,
    /// On all engines and queues together.
    pub busy_ns: u64,
    pub instructions: u64,
    #[serde(flatten)]
    pub traffic: Traffic,
    /// The mean share of a full tile that its matmuls have, transposes aside.
    pub tile_fill: Option<f64>,
    /// The share of its cycles on PE that transposes take.
    pub transpose_share: Option<f64>,
}

#[derive(Default, Serialize)]
pub(super) struct Tensor {
    pub name: String,
    pub read_bytes: u64,
    pub written_bytes: u64,
    /// The bytes that are read, over those that are no reload.
    pub times_loaded: Option<f64>,
    #[serde(flatten)]
    pub traffic: Traffic,
}

#[derive(Serialize)]
pub(super) struct Figures {
    /// Those of the whole program.
    pub traffic: Traffic,
    pub tile_fill: Option<f64>,
    pub transpose_share: Option<f64>,
    /// Longest on the critical path first.
    pub lines: Vec<Line>,
    /// Most bytes first.
    pub tensors: Vec<Tensor>,
}

#[derive(Clone, Default)]
struct Products {
    count: f64,
    fill: f64,
    cycles: f64,
    transposing: f64,
}

impl Traffic {
    fn add(&mut self, transfer: &Transfer, waste: Option<Waste>) {
        self.transfers += 1;
        self.bytes += transfer.bytes;
        self.runs += transfer.runs;
        self.mean_transfer_bytes = self.bytes / self.transfers;
        self.mean_run_bytes = self.bytes / self.runs.max(1);
        match waste {
            Some(Waste::Reload(_)) => self.reloaded_bytes += transfer.hbm_bytes,
            Some(Waste::Spill) => self.spilled_bytes += transfer.hbm_bytes,
            None => {}
        }
    }
}

impl Products {
    fn add(&mut self, product: &Product, transposes: bool) {
        self.cycles += product.cycles();
        if transposes {
            self.transposing += product.cycles();
        } else {
            self.count += 1.0;
            self.fill += product.cells() * f64::from(product.moving.min(FULL_MOVING)) / f64::from(FULL_MOVING);
        }
    }

    fn shares(&self) -> (Option<f64>, Option<f64>) {
        let share = |part, whole: f64| (whole > 0.0).then(|| ratio(part, whole));
        (share(self.fill, self.count), share(self.transposing, self.cycles))
    }
}

impl Figures {
    pub fn new(plan: &Plan, study: &Study, timeline: &Timeline) -> Self {
        let mut lines = Vec::from_iter(study.origins.iter().map(|it| Line { name: it.name(), ..Line::default() }));
        let mut tensors =
            Vec::from_iter(study.tensors.iter().map(|it| Tensor { name: it.clone(), ..Tensor::default() }));
        let (mut products, mut critical) = (vec![Products::default(); lines.len()], vec![0.0; lines.len()]);
        let (mut traffic, mut all_products) = (Traffic::default(), Products::default());
        timeline.path.iter().for_each(|link| critical[study.origin(link.task)] += link.time());
        for (task, slice) in plan.tracks.iter().flat_map(|track| timeline.apart(track.tasks.iter().copied())) {
            let (origin, own) = (study.origin(task), &plan.tasks[task as usize]);
            lines[origin].busy_ns += slice.end - slice.start;
            lines[origin].instructions += u64::from(own.is_instruction());
            match &own.work {
                Work::Product(product) if product.moving > 0 => {
                    let transposes = study.family(task).is_some_and(|it| study.families[it].transposes);
                    [&mut products[origin], &mut all_products].into_iter().for_each(|it| it.add(product, transposes));
                }
                Work::Transfer(transfer) => {
                    let (waste, [from, to]) = (study.waste(task), study.ends(task));
                    [&mut lines[origin].traffic, &mut traffic].into_iter().for_each(|it| it.add(transfer, waste));
                    let each = transfer.hbm_bytes / if from.is_some() && to.is_some() { 2 } else { 1 };
                    from.into_iter().for_each(|it| tensors[it].read_bytes += each);
                    to.into_iter().for_each(|it| tensors[it].written_bytes += each);
                    let ends = from.into_iter().chain(to.filter(|_| to != from));
                    ends.for_each(|it| tensors[it].traffic.add(transfer, waste));
                }
                _ => {}
            }
        }
        for ((line, products), critical) in lines.iter_mut().zip(&products).zip(critical) {
            (line.tile_fill, line.transpose_share) = products.shares();
            line.critical_ns = f64::round(critical) as u64;
        }
        lines.retain(|line| line.busy_ns + line.critical_ns > 0);
        lines.sort_by_key(|line| std::cmp::Reverse((line.critical_ns, line.busy_ns)));
        tensors.retain(|tensor| tensor.traffic.transfers > 0);
        tensors.sort_by_key(|tensor| std::cmp::Reverse(tensor.traffic.bytes));
        for tensor in tensors.iter_mut().filter(|tensor| tensor.read_bytes > 0) {
            let once = tensor.read_bytes.saturating_sub(tensor.traffic.reloaded_bytes);
            tensor.times_loaded = Some(ratio(tensor.read_bytes as f64, once as f64));
        }
        let (tile_fill, transpose_share) = all_products.shares();
        Self { traffic, tile_fill, transpose_share, lines, tensors }
    }
}
