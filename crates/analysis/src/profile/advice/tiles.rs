//! Work that is cut too finely: short runs, small transfers, few partitions and small tiles.

use std::collections::BTreeSet;

use hadal_isa::Timing;

use super::{Adviser, Remedy};
use crate::profile::figures::FULL_MOVING;
use crate::profile::flow::Gift;
use crate::profile::model::{ArrayTile, Compute, Product, Transfer, Variant, Weights, Work};
use crate::profile::study::is_indexed;
use crate::profile::text::size;

const PARTITIONS: u8 = 128;
/// At most this many partitions, or rows or columns of PE's array, leave room for a second tile.
const FEW: u8 = 64;
/// A run is short below these bytes, in HBM and in a partition.
const SHORT_IN_HBM: u64 = 1024;
const SHORT_IN_SBUF: u64 = 512;
/// Below these bytes in each partition, starting a transfer can take longer than moving it.
const SMALL_ROW: u64 = 2048;
/// At most this many elements in each partition make a tile narrow.
const NARROW: u32 = 128;
/// What a repair aims at in each partition: the bytes of a transfer, and the elements of an instruction.
const GOOD_ROW: f64 = 4096.0;
const GOOD_WIDTH: f64 = 2048.0;
/// Fewer rounds than this are no loop that could be cut otherwise.
const LEAST_ROUNDS: usize = 4;

/// How a family's tiles change.
#[derive(Clone, Copy)]
struct Retiling {
    /// This many become one.
    parts: f64,
    /// It comes to fill the partitions, or PE's array.
    fills: bool,
    /// It comes to be contiguous in HBM.
    straightens: bool,
}

/// The bytes that a transfer has for each partition.
fn row(transfer: &Transfer) -> u64 {
    (transfer.bytes / u64::from(if transfer.partitions == 0 { PARTITIONS } else { transfer.partitions })).max(1)
}

/// How many times a tile of this many partitions could be repeated across all.
fn spare(partitions: u8) -> f64 {
    if (1..=FEW).contains(&partitions) { f64::from(PARTITIONS) / f64::from(partitions) } else { 1.0 }
}

fn filled(partitions: u8) -> u8 {
    if spare(partitions) > 1.0 { PARTITIONS } else { partitions }
}

impl Retiling {
    fn apply(self, work: Work) -> Work {
        let (spare, filled) =
            (|it| if self.fills { spare(it) } else { 1.0 }, |it| if self.fills { filled(it) } else { it });
        let tile = |own| if self.fills { ArrayTile::WHOLE } else { own };
        match work {
            Work::Transfer(it) => {
                let (bytes, partitions) = ((it.bytes as f64 * self.parts) as u64, filled(it.partitions));
                let runs = match (self.straightens, partitions) {
                    (true, 0) => bytes.div_ceil(GOOD_ROW as u64).max(it.runs.min(16)),
                    (true, _) => partitions.into(),
                    (false, _) if self.fills => ((it.runs as f64 * self.parts) as u64).max(partitions.into()),
                    (false, _) => it.runs,
                };
                let first_partition = if partitions == it.partitions { it.first_partition } else { 0 };
                let runs_per_line = if self.fills { it.runs_per_line } else { 1 };
                Work::Transfer(Transfer { bytes, partitions, first_partition, runs, runs_per_line, ..it })
            }
            Work::Compute(it) => {
                let elements = (f64::from(it.elements) * self.parts / spare(it.partitions)).ceil() as u32;
                Work::Compute(Compute { elements, partitions: filled(it.partitions), ..it })
            }
            Work::Product(it) => {
                let moving = (f64::from(it.moving) * self.parts / spare(it.rows) / spare(it.columns)).ceil() as u32;
                let (rows, columns) = (filled(it.rows), filled(it.columns));
                Work::Product(Product { moving, rows, columns, tile: tile(it.tile), ..it })
            }
            Work::Weights(it) => {
                Work::Weights(Weights { rows: filled(it.rows), columns: filled(it.columns), tile: tile(it.tile), ..it })
            }
            _ => work,
        }
    }
}

impl<'a> Adviser<'a> {
    /// The transfer that a family makes, if its shape is the kernel's to choose.
    fn plain_transfer(&self, family: usize) -> Option<Transfer> {
        let Work::Transfer(transfer) = self.work(family) else { return None };
        (!transfer.transposes && transfer.bytes > 0 && !is_indexed(self.plan, self.first(family))).then_some(transfer)
    }

    fn lanewise(&self, family: usize) -> Option<Compute> {
        let Work::Compute(compute) = self.work(family) else { return None };
        (!matches!(compute.class, Timing::TableLoad | Timing::Pipeline) && compute.partitions > 0).then_some(compute)
    }

    /// How many tiles of a family make one of a good width.
    fn widening(&self, family: usize) -> f64 {
        match self.work(family) {
            Work::Transfer(it) => GOOD_ROW / row(&it) as f64,
            Work::Compute(it) => GOOD_WIDTH / f64::from(it.elements.max(1)),
            Work::Product(it) if !self.family(family).transposes => {
                f64::from(FULL_MOVING) / f64::from(it.moving.max(1))
            }
            _ => 1.0,
        }
    }

    /// Retiles some families. A tile that grows wider does so for all that make or use it, so those follow.
    fn retile(&self, culprits: &[usize], how: impl Fn(usize) -> (Retiling, f64)) -> Variant<'a> {
        let (mut plans, mut pending) = (vec![None; self.families().len()], Vec::new());
        for &family in culprits {
            let (retiling, wider) = how(family);
            let parts = retiling.parts.min(self.count(family) as f64).max(1.0);
            plans[family] = Some(Retiling { parts, ..retiling });
            pending.push((family, wider.min(parts)));
        }
        pending.reverse();
        while let Some((family, wider)) = pending.pop() {
            let own = self.family(family);
            for &(other, _) in own.producers.iter().chain(&own.consumers).filter(|it| it.1 == Gift::Tile) {
                let parts = wider.min(self.widening(other)).min(self.count(other) as f64);
                // The width of a matmul is a fault of its own.
                if plans[other].is_none() && parts >= 2.0 && !matches!(self.work(other), Work::Product(_)) {
                    plans[other] = Some(Retiling { parts, fills: false, straightens: false });
                    pending.push((other, parts));
                }
            }
        }
        let mut variant = self.plan.variant();
        for (family, retiling) in plans.into_iter().enumerate().filter_map(|(family, it)| Some((family, it?))) {
            self.merge(&mut variant, family, retiling.parts, |work| retiling.apply(work));
            // One load of weights serves the larger product.
            for weights in self.weights(family) {
                let parts = retiling.parts.min(self.count(weights) as f64);
                self.merge(&mut variant, weights, parts, |work| retiling.apply(work));
            }
        }
        variant
    }

    fn lengthen(&self, culprits: &[usize]) -> Variant<'a> {
        self.retile(culprits, |family| {
            let parts = self.widening(family);
            (Retiling { parts, fills: false, straightens: true }, parts)
        })
    }

    fn has_short_runs(&self, family: usize) -> bool {
        self.plain_transfer(family).is_some_and(|it| {
            let in_hbm = self.study.flow.facts(self.first(family)).hbm_run;
            let run = it.bytes / it.runs.max(1);
            let could_be_longer = run < row(&it) || it.partitions == 0 && it.runs > 1 || self.count(family) > 1;
            (run < SHORT_IN_SBUF || run < SHORT_IN_HBM && in_hbm < it.bytes.min(SHORT_IN_HBM)) && could_be_longer
        })
    }

    pub(super) fn short_transfers(&self) -> Option<Remedy<'a>> {
        let culprits = self.culprits(|family| self.has_short_runs(family))?;
        let (worst, transfer) = (culprits[0], self.plain_transfer(culprits[0])?);
        let (bytes, run) = (size(transfer.bytes * self.count(worst) as u64), transfer.bytes / transfer.runs.max(1));
        Some(Remedy {
            kind: "short-transfers",
            problem: format!(
                "in {}, {bytes} move in runs of {run} bytes, and DMA pays for each run",
                self.subject(worst)
            ),
            cure: if run < row(&transfer) {
                "Move whole contiguous rows of 2 KiB or more, and rearrange them on the chip; or lay the tensor out in \
                 the order in which it is used."
            } else {
                "Move wider tiles, with 2 KiB or more of contiguous bytes for each partition, and slice them in SBUF."
            },
            repaired: self.lengthen(&culprits),
            culprits,
        })
    }

    pub(super) fn many_transfers(&self) -> Option<Remedy<'a>> {
        let is_small = |family| self.plain_transfer(family).is_some_and(|it| row(&it) < SMALL_ROW);
        let culprits =
            self.culprits(|it| is_small(it) && self.count(it) >= LEAST_ROUNDS && !self.has_short_runs(it))?;
        let bytes = size(self.plain_transfer(culprits[0])?.bytes);
        Some(Remedy {
            kind: "many-transfers",
            problem: format!("each of {} has only {bytes}, and pays to be started", self.subject(culprits[0])),
            cure: "Move several tiles in one transfer, with 4 KiB or more for each partition.",
            repaired: self.lengthen(&culprits),
            culprits,
        })
    }

    /// Those of a transfer or of an engine other than PE; otherwise 0.
    fn partitions(&self, family: usize) -> u8 {
        let of_transfer = self.plain_transfer(family).map(|it| it.partitions);
        of_transfer.or_else(|| Some(self.lanewise(family)?.partitions)).unwrap_or(0)
    }

    /// A long row is cut across the partitions, and short ones are stacked.
    fn spread(&self, family: usize) -> Retiling {
        let parts = spare(self.partitions(family)) * self.widening(family).min(1.0);
        Retiling { parts, fills: true, straightens: false }
    }

    /// The families that have as few partitions as a product has rows or columns, because they feed it or drain it.
    fn as_shallow(&self, family: usize) -> Vec<usize> {
        let own = self.family(family);
        let (fed, drained) = match self.work(family) {
            Work::Product(it) => (it.rows, it.columns),
            _ => (self.partitions(family), self.partitions(family)),
        };
        let producers = own.producers.iter().chain(self.weights(family).flat_map(|it| &self.family(it).producers));
        let neighbours = producers.map(|it| (it.0, fed)).chain(own.consumers.iter().map(|it| (it.0, drained)));
        neighbours.filter(|&(it, count)| spare(count) > 1.0 && self.partitions(it) == count).map(|it| it.0).collect()
    }

    pub(super) fn few_partitions(&self) -> Option<Remedy<'a>> {
        let culprits = self.culprits(|family| spare(self.partitions(family)) > 1.0)?;
        let idle = match self.work(culprits[0]) {
            Work::Transfer(_) => "one DMA engine serves each 8",
            _ => "the other lanes are idle",
        };
        let (subject, used) = (self.subject(culprits[0]), self.partitions(culprits[0]));
        Some(Remedy {
            kind: "few-partitions",
            problem: format!("in {subject}, only {used} of the 128 partitions have data, and {idle}"),
            cure: "Put a longer axis first in the tile, fold part of the free axis into the partitions, or stack the \
                   tiles of several rounds.",
            repaired: self.retile(&culprits, |family| (self.spread(family), 1.0)),
            culprits,
        })
    }

    pub(super) fn small_tiles(&self) -> Option<Remedy<'a>> {
        let has_wide_tiles = self.families().filter_map(|it| self.lanewise(it)).any(|it| it.elements > NARROW);
        let culprits = self.culprits(|family| {
            let is_small = match (self.work(family), self.lanewise(family)) {
                (Work::Product(it), _) => it.moving > 0 && (it.moving <= NARROW || it.rows.min(it.columns) <= FEW),
                // Beside wide tiles, one element for each partition is a row's sum or scale.
                (_, Some(it)) => it.elements <= NARROW && (it.elements > 1 || !has_wide_tiles),
                _ => false,
            };
            let serves_transposes = || self.family(family).producers.iter().any(|it| self.family(it.0).transposes);
            is_small
                && self.count(family) >= LEAST_ROUNDS
                && !self.family(family).transposes
                && (matches!(self.work(family), Work::Product(_)) || !serves_transposes())
        })?;
        let subject = self.subject(culprits[0]);
        let (problem, cure) = match self.work(culprits[0]) {
            Work::Product(it)
                if f64::from(FULL_MOVING) / f64::from(it.moving) >= spare(it.rows) * spare(it.columns) =>
            {
                (
                    format!(
                        "in {subject}, the moving tile is {} wide, of {FULL_MOVING}, so each load of weights serves little",
                        it.moving
                    ),
                    "Stream more columns in each matmul: join rows or batches in the moving tile, or make the wider operand \
                 the moving one.",
                )
            }
            Work::Product(it) => (
                format!(
                    "in {subject}, the stationary tile is {} × {}, of 128 × 128, so most of PE is idle",
                    it.rows, it.columns
                ),
                "Contract over 128 partitions and produce 128 in each matmul, or put several small ones on tiles of the array.",
            ),
            _ => (
                format!(
                    "in {subject}, each partition has only {} elements, and every instruction pays to start",
                    self.lanewise(culprits[0])?.elements
                ),
                "Work on tiles of 512 elements or more in each partition, by joining the rounds of the loop.",
            ),
        };
        let products = Vec::from_iter(culprits.iter().copied().filter(|&it| matches!(self.work(it), Work::Product(_))));
        let shallow = BTreeSet::from_iter(self.reach(&products, |it| self.as_shallow(it)).split_off(products.len()));
        let repaired = self.retile(&Vec::from_iter(culprits.iter().chain(&shallow).copied()), |family| {
            let (wider, stacked) = match self.work(family) {
                Work::Product(it) => (self.widening(family).max(1.0), spare(it.rows) * spare(it.columns)),
                _ if shallow.contains(&family) => (1.0, self.spread(family).parts),
                _ => (self.widening(family), 1.0),
            };
            let fills = stacked > 1.0 || shallow.contains(&family);
            (Retiling { parts: wider * stacked, fills, straightens: false }, wider)
        });
        Some(Remedy { kind: "small-tiles", problem, cure, repaired, culprits })
    }
}
