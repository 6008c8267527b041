//! The two ways in which advice changes a plan: many small tasks become one, or tasks go altogether.

use super::Adviser;
use crate::profile::flow::Gift;
use crate::profile::model::{Route, Variant, Work};

impl<'a> Adviser<'a> {
    /// The instruction that waits on a task's behalf: its issuer, or itself.
    pub(super) fn waiter(&self, task: u32) -> u32 {
        let own = &self.plan.tasks[task as usize];
        own.partner.filter(|_| !own.is_instruction()).unwrap_or(task)
    }

    /// An instruction's own task, and the transfer that it issues.
    pub(super) fn with_transfer(&self, instruction: u32) -> impl Iterator<Item = u32> + use<> {
        [instruction].into_iter().chain(self.plan.tasks[instruction as usize].partner)
    }

    /// The sequencer's own instructions that come just before one: its waits, and the arithmetic on its addresses.
    pub(super) fn prelude(&self, instruction: u32) -> &'a [u32] {
        let tasks = &self.plan.tracks[self.plan.tasks[instruction as usize].track].tasks;
        let earlier = &tasks[..tasks.partition_point(|&it| it < instruction)];
        // What opens the stream is there in any case.
        earlier.iter().rposition(|&it| !self.is_control(it)).map_or(&[], |last| &earlier[last + 1..])
    }

    /// The sequencers' own instructions at the ends of the streams. Their waits say when the program is over.
    pub(super) fn closing(&self) -> impl Iterator<Item = u32> {
        self.plan
            .tracks
            .iter()
            .flat_map(|track| track.tasks.iter().copied().rev().take_while(|&it| self.is_control(it)))
    }

    pub(super) fn is_control(&self, task: u32) -> bool {
        matches!(self.plan.tasks[task as usize].work, Work::Control(_))
    }

    /// Makes one task, which does `large(work)`, of every `parts` tasks of a family.
    pub(super) fn merge(&self, variant: &mut Variant, family: usize, parts: f64, large: impl Fn(Work) -> Work) {
        let (tasks, batch) = (&self.family(family).tasks, parts.round().max(1.0) as usize);
        for (position, &task) in tasks.iter().enumerate() {
            let (work, waiter, from_end) =
                (self.plan.tasks[task as usize].work, self.waiter(task), tasks.len() - position);
            // Each pays its share, except that a pipeline fills with one whole load and drains with one whole store.
            let whole_if = |is_whole| if is_whole { 1.0 } else { f64::INFINITY };
            let parts = match work {
                Work::Transfer(it) if it.route == Route::Store && from_end <= batch => whole_if(from_end == 1),
                Work::Transfer(it) if it.route != Route::Store && position < batch => whole_if(position == 0),
                _ => parts,
            };
            variant.merge(task, large(work), parts);
            let helpers = self.prelude(waiter).iter().copied().chain((waiter != task).then_some(waiter));
            helpers.clone().for_each(|it| variant.merge(it, self.plan.tasks[it as usize].work, parts));
            if position % batch != 0 && (position + 1) % batch != 0 && from_end > 1 {
                // Within one task, nothing waits for its own engine.
                let track = self.plan.tasks[waiter as usize].track;
                for it in helpers.chain((waiter == task).then_some(task)) {
                    variant.rewire(it, |awaited| (self.plan.tasks[awaited as usize].track != track).then_some(awaited));
                }
            }
        }
    }

    /// Takes tasks out. Whatever read their results reads what they read, or what `stand_in` gives for them.
    pub(super) fn remove(&self, variant: &mut Variant, tasks: &[u32], stand_in: impl Fn(u32) -> Option<u32>) {
        let (all, flow) = (&self.plan.tasks, &self.study.flow);
        let mut is_gone = vec![false; all.len()];
        for &task in tasks {
            let waiter = self.waiter(task);
            for instruction in self.prelude(waiter).iter().copied().chain([waiter]) {
                variant.remove(instruction);
                variant.set_awaits(instruction, &[]);
                self.with_transfer(instruction).for_each(|it| is_gone[it as usize] = true);
            }
        }
        // Semaphores count, so a stream that ends with a wait for a task that is gone waits for the last that stays.
        let staying = |task: u32| {
            let tasks = &self.plan.tracks[all[task as usize].track].tasks;
            tasks[..tasks.partition_point(|&it| it <= task)].iter().copied().rfind(|&it| !is_gone[it as usize])
        };
        self.closing().for_each(|task| variant.rewire(task, staying));
        // The waits that are gone may have served later tasks too, so each of those now waits for its own data.
        let mut origins = vec![Vec::new(); all.len()];
        for (own, task) in all.iter().zip(0..) {
            let (waiter, mut needed) = (self.waiter(task), Vec::new());
            // A transpose has its data from its weights.
            let sources = flow.producers(task).iter().filter(|it| it.gives != Gift::State || is_gone[it.task as usize]);
            for source in sources.map(|it| it.task).chain(stand_in(task)).filter(|&it| it < waiter) {
                match is_gone[source as usize] {
                    true => needed.extend(&origins[source as usize]),
                    false => needed.push(source),
                }
            }
            needed.sort_unstable_by_key(|&it: &u32| (all[it as usize].track, std::cmp::Reverse(it)));
            needed.dedup_by_key(|it| all[*it as usize].track);
            if is_gone[task as usize] {
                origins[task as usize] = needed;
                continue;
            }
            needed.retain(|&it| all[it as usize].track != own.track);
            let awaited = variant.awaits(waiter);
            if !needed.is_empty() || awaited.iter().any(|&it| is_gone[it as usize]) {
                needed.extend(awaited.iter().filter(|&&it| !is_gone[it as usize]));
                variant.set_awaits(waiter, &needed);
            }
        }
    }
}
