//! A plan with some of its costs or waits repaired.

use std::borrow::Cow;

use super::plan::Plan;
use super::price::{Price, Pricer};
use super::work::Work;

/// A plan's prices and waits, which can be changed and simulated again.
#[derive(Clone)]
pub struct Variant<'a> {
    pub(super) plan: &'a Plan<'a>,
    pub(super) prices: Cow<'a, [Price]>,
    /// A task that awaits itself does not wait.
    awaited: Cow<'a, [u32]>,
}

impl Plan<'_> {
    /// A variant in which nothing has been changed yet.
    pub fn variant(&self) -> Variant<'_> {
        Variant { plan: self, prices: Cow::Borrowed(&self.prices), awaited: Cow::Borrowed(&self.awaited) }
    }
}

#[allow(dead_code)]
impl Variant<'_> {
    /// Gives a task other work. A transfer stays a transfer, and an instruction an instruction.
    pub fn set(&mut self, task: u32, work: Work) {
        assert_eq!(self.plan.tasks[task as usize].is_instruction(), !matches!(work, Work::Transfer(_)));
        self.prices.to_mut()[task as usize] = Pricer::new(&self.plan.costs).price(&work);
    }

    /// Takes a task out, and with it the transfer that it issues or the instruction that issues it. What waited for it
    /// now waits for what it did.
    pub fn remove(&mut self, task: u32) {
        for task in [task].into_iter().chain(self.plan.tasks[task as usize].partner) {
            self.prices.to_mut()[task as usize] = Price::Removed;
        }
    }

    /// Replaces each task that one waits for with what `instead` gives: itself, an earlier task, or none.
    pub fn rewire(&mut self, task: u32, mut instead: impl FnMut(u32) -> Option<u32>) {
        let own = &self.plan.tasks[task as usize].awaits;
        for awaited in &mut self.awaited.to_mut()[own.start as usize..own.end as usize] {
            if *awaited != task {
                *awaited = instead(*awaited).filter(|&earlier| earlier < task).unwrap_or(task);
            }
        }
    }

    pub(super) fn awaits(&self, task: u32) -> impl Iterator<Item = u32> {
        let own = &self.plan.tasks[task as usize].awaits;
        self.awaited[own.start as usize..own.end as usize].iter().copied().filter(move |&it| it != task)
    }
}
