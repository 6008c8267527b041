//! Finds the earlier tasks whose claims conflict with a new one.

use std::ops::Range;

use crate::borrow::Memory;
use crate::claim::Claim;
use crate::graph::TaskId;

/// The part of a task's claim that lies in one stretch, less what later writes have covered.
#[derive(Clone, Copy)]
struct Entry {
    start: usize,
    end: usize,
    planes: u8,
    task: TaskId,
}

impl Entry {
    #[inline]
    fn meets(&self, claim: &Claim) -> bool {
        self.start < claim.end && claim.start < self.end && self.planes & claim.planes != 0
    }

    /// Cuts off what a later write covers, where the rest has the same form, and returns whether anything is left.
    /// Whoever conflicts with that part waits for the write, and so for this task too.
    #[inline]
    fn trim(&mut self, write: &Claim) -> bool {
        let (has_start, has_end) = (write.start <= self.start, self.end <= write.end);
        if has_start && has_end {
            self.planes &= !write.planes;
        } else if self.planes & !write.planes == 0 && self.meets(write) {
            self.start = if has_start { write.end } else { self.start };
            self.end = if has_end { write.start } else { self.end };
        }
        self.planes != 0
    }
}

#[derive(Default)]
struct Stretch {
    reads: Vec<Entry>,
    writes: Vec<Entry>,
}

/// By memory and stretch, the claims of the tasks that may not have ended.
#[derive(Default)]
pub(crate) struct Hazards(Vec<Vec<Stretch>>);

/// The stretches that a claim touches. Nothing conflicts in a memory that cannot be written.
#[inline]
fn stretches(memory: &Memory, claim: &Claim) -> Range<usize> {
    match memory.is_writable && claim.start < claim.end {
        true => claim.start >> memory.shift..((claim.end - 1) >> memory.shift) + 1,
        false => 0..0,
    }
}

impl Hazards {
    /// Lists the tasks from `oldest` on that must end before these claims are used, in order.
    pub fn find(&self, memories: &[Memory], claims: &[Claim], oldest: TaskId, found: &mut Vec<TaskId>) {
        found.clear();
        for claim in claims {
            let Some(all) = self.0.get(claim.memory as usize) else { continue };
            let Range { start, end } = stretches(&memories[claim.memory as usize], claim);
            for Stretch { reads, writes } in &all[start.min(all.len())..end.min(all.len())] {
                for entry in writes.iter().chain(if claim.writes { &reads[..] } else { &[] }) {
                    if entry.meets(claim) && entry.task >= oldest && found.last() != Some(&entry.task) {
                        found.push(entry.task);
                    }
                }
            }
        }
        found.sort_unstable();
        found.dedup();
    }

    /// Files the claims of a task that waits for all that was found for them.
    pub fn note(&mut self, memories: &[Memory], claims: &[Claim], oldest: TaskId, task: TaskId) {
        self.0.resize_with(memories.len(), Vec::new);
        for claim in claims {
            let (memory, all) = (&memories[claim.memory as usize], &mut self.0[claim.memory as usize]);
            let touched = stretches(memory, claim);
            all.resize_with(all.len().max(touched.end), Stretch::default);
            for (index, Stretch { reads, writes }) in touched.clone().zip(&mut all[touched]) {
                let (start, end) = (claim.start.max(index << memory.shift), claim.end.min((index + 1) << memory.shift));
                let own = Entry { start, end, planes: claim.planes, task };
                if claim.writes {
                    reads.retain_mut(|entry| entry.task >= oldest && entry.trim(claim));
                    writes.retain_mut(|entry| entry.task >= oldest && entry.trim(claim));
                    writes.push(own);
                } else {
                    push_read(reads, own, oldest);
                }
            }
        }
    }
}

#[inline]
fn push_read(reads: &mut Vec<Entry>, own: Entry, oldest: TaskId) {
    match reads.last_mut() {
        Some(last)
            if (last.task, last.planes) == (own.task, own.planes) && own.start <= last.end && last.start <= own.end =>
        {
            (last.start, last.end) = (last.start.min(own.start), last.end.max(own.end));
        }
        _ => {
            if reads.len() == reads.capacity() {
                reads.retain(|entry| entry.task >= oldest);
                reads.reserve(reads.len());
            }
            reads.push(own);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn claim() -> impl Strategy<Value = Claim> {
        (0..2u32, 1..16u8, any::<bool>(), 0..40usize, 0..20usize).prop_map(|(memory, planes, writes, start, length)| {
            Claim { memory, planes, writes, start, end: start + length }
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_task_follows_all_that_it_conflicts_with(tasks in prop::collection::vec([claim(), claim()], 60), window in 1..70usize) {
            let (memories, mut hazards) = ([Memory::tokens(), Memory::tokens().claimed_by(8)], Hazards::default());
            // For each task, a bit for each that it waits for, directly or not.
            let (mut ancestors, mut found) = (Vec::<u64>::new(), Vec::new());
            for (task, claims) in tasks.iter().enumerate() {
                let oldest = task.saturating_sub(window);
                let conflicts = |other: usize| tasks[other].iter().any(|one| claims.iter().any(|own| own.conflicts(one)));
                hazards.find(&memories, claims, oldest as TaskId, &mut found);
                hazards.note(&memories, claims, oldest as TaskId, task as TaskId);
                ancestors.push(found.iter().fold(0, |all, &other| all | 1 << other | ancestors[other as usize]));
                prop_assert!(found.iter().all(|&other| conflicts(other as usize)));
                prop_assert!((oldest..task).all(|other| !conflicts(other) || ancestors[task] >> other & 1 != 0));
            }
        }
    }
}
