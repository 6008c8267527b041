//! Work that need not be done at all: transposes, reloads and spills.

use std::collections::HashMap;

use hadal_isa::{Function, Op};

use super::{Adviser, Remedy};
use crate::profile::model::{Route, Transfer, Work};
use crate::profile::study::{Family, Waste};
use crate::profile::text::size;

impl<'a> Adviser<'a> {
    /// Whether a task does no more than take a transpose's result out of PSUM.
    fn evicts_transpose(&self, task: u32) -> bool {
        let own = &self.plan.tasks[task as usize];
        let is_transpose = |it: u32| {
            matches!(self.plan.tasks[it as usize].work, Work::Product(_))
                && self.study.family(it).is_some_and(|it| self.family(it).transposes)
        };
        matches!(own.work, Work::Compute(it) if it.reads_psum && it.tensors == 1)
            && self.study.flow.sources(task).max().is_some_and(is_transpose)
            && match self.plan.program.instruction(own.site).map(|it| it.op) {
                Some(Op::Activate(op)) => [Function::COPY, Function::IDENTITY].contains(&op.function),
                op => matches!(op, Some(Op::Copy(_) | Op::Cast(_))),
            }
    }

    pub(super) fn transposes(&self) -> Option<Remedy<'a>> {
        let evicts = |family| self.evicts_transpose(self.first(family));
        let mut culprits =
            self.culprits(|it| evicts(it) || self.family(it).transposes && !matches!(self.work(it), Work::Weights(_)))?;
        culprits.retain(|&it| self.family(it).transposes);
        let (mut repaired, mut needless) = (self.plan.variant(), Vec::new());
        for family in self.families() {
            let Family { tasks, transposes, .. } = self.family(family);
            match self.work(family) {
                // The data must still come from HBM, or go there.
                Work::Transfer(it) if *transposes && it.route != Route::WithinSbuf => {
                    let runs = it.runs.min(if it.partitions == 0 { 128 } else { it.partitions.into() });
                    let plain = Work::Transfer(Transfer {
                        transposes: false,
                        is_first_transpose: false,
                        runs,
                        runs_per_line: 1,
                        ..it
                    });
                    tasks.iter().for_each(|&task| repaired.set(task, plain));
                }
                _ if *transposes || self.is_identity(family) => needless.extend(tasks),
                _ => needless.extend(tasks.iter().filter(|&&task| self.evicts_transpose(task))),
            }
        }
        self.remove(&mut repaired, &needless, |_| None);
        let cost = match self.work(*culprits.first()?) {
            Work::Product(_) => "PE only moves data, which another engine must then copy out of PSUM",
            Work::Transfer(_) => "DMA transposes, which is slower than a copy",
            _ => "DVE only moves data",
        };
        Some(Remedy {
            kind: "transposes",
            problem: format!("in {}, {cost}", self.subject(culprits[0])),
            cure: "Keep the tensor in the layout in which it is used, or swap the operands of the matmul that makes it, \
                   which gives the transpose for nothing.",
            repaired,
            culprits,
        })
    }

    fn bytes(&self, task: u32) -> u64 {
        if let Work::Transfer(it) = self.plan.tasks[task as usize].work { it.hbm_bytes } else { 0 }
    }

    /// The families that have any of some tasks, and the bytes of those in the costliest.
    fn movers(&self, tasks: &[u32]) -> Option<(Vec<usize>, u64)> {
        let mut bytes = vec![0; self.families().len()];
        tasks.iter().for_each(|&task| self.study.family(task).into_iter().for_each(|it| bytes[it] += self.bytes(task)));
        let culprits = self.culprits(|family| bytes[family] > 0)?;
        let own = bytes[culprits[0]];
        Some((culprits, own))
    }

    /// The reloads that SBUF has the room to spare. A tile is kept from its first load to its last, if it fits then.
    fn avoidable_reloads(&self) -> Vec<u32> {
        let (tasks, room) = (0..self.plan.tasks.len() as u32, self.sbuf.size.saturating_sub(self.sbuf.peak));
        let last = HashMap::<_, _>::from_iter(tasks.clone().filter_map(|task| match self.study.waste(task)? {
            Waste::Reload(first) => Some((first?, task)),
            Waste::Spill => None,
        }));
        let (mut held, mut kept, mut avoidable) = (vec![0; self.plan.program.cores()], HashMap::new(), Vec::new());
        for task in tasks {
            let (own, waste) = (&self.plan.tasks[task as usize], self.study.waste(task));
            let Work::Transfer(transfer) = own.work else { continue };
            let (held, row) = (&mut held[own.site.core], transfer.bytes / u64::from(transfer.partitions.max(1)));
            let first = if let Some(Waste::Reload(Some(first))) = waste { first } else { task };
            let is_wanted_again = last.get(&first).is_some_and(|&last| last > task);
            let whole = self.study.flow.facts(task).from.map(|it| self.plan.program.buffers()[it as usize].size / 128);
            if kept.contains_key(&first) || waste == Some(Waste::Reload(None)) && whole <= Some(room) {
                avoidable.push(task);
            } else if is_wanted_again && *held + row <= room {
                *held += row;
                kept.insert(first, row);
            }
            if !is_wanted_again {
                *held -= kept.remove(&first).unwrap_or(0);
            }
        }
        avoidable
    }

    pub(super) fn reloads(&self) -> Option<Remedy<'a>> {
        let reloads = self.avoidable_reloads();
        let ((culprits, again), mut repaired) = (self.movers(&reloads)?, self.plan.variant());
        self.remove(&mut repaired, &reloads, |task| match self.study.waste(task)? {
            Waste::Reload(first) => first,
            Waste::Spill => None,
        });
        let all = size(self.family(culprits[0]).tasks.iter().map(|&task| self.bytes(task)).sum());
        Some(Remedy {
            kind: "reloads",
            problem: format!(
                "of the {all} in {}, {} were loaded before, and SBUF has room for them",
                self.subject(culprits[0]),
                size(again)
            ),
            cure: "Load them once, outside the loop, and keep the tiles.",
            repaired,
            culprits,
        })
    }

    pub(super) fn spills(&self) -> Option<Remedy<'a>> {
        let spills =
            Vec::from_iter((0..self.plan.tasks.len() as u32).filter(|&it| self.study.waste(it) == Some(Waste::Spill)));
        let (culprits, bytes) = self.movers(&spills)?;
        // Where SBUF is full, steps also wait for one another's buffers, and the same cure ends that.
        let is_full = 4 * self.sbuf.peak > 3 * self.sbuf.size;
        let mut repaired = if is_full { self.pipeline(self.pace()) } else { self.plan.variant() };
        self.remove(&mut repaired, &spills, |_| None);
        Some(Remedy {
            kind: "spills",
            problem: format!(
                "in {}, {} of the core's own results pass through HBM on their way back to SBUF",
                self.subject(culprits[0]),
                size(bytes)
            ),
            cure: "Use each tile while it is on the chip: fuse the loop that makes it with the one that reads it, and \
                   keep fewer tiles live at once.",
            repaired,
            culprits,
        })
    }
}
