//! A plan with some of its costs or waits repaired.

use std::borrow::Cow;
use std::ops::Range;

use super::plan::Plan;
use super::price::{Price, Pricer};
use super::work::Work;

/// A plan's prices and waits, which can be changed and simulated again.
#[derive(Clone)]
pub struct Variant<'a> {
    pub(super) plan: &'a Plan<'a>,
    pub(super) prices: Cow<'a, [Price]>,
    /// By task, its part of `awaited`.
    awaits: Cow<'a, [Range<u32>]>,
    awaited: Cow<'a, [u32]>,
    /// By track.
    pub(super) orders: Vec<Cow<'a, [u32]>>,
}

impl Plan<'_> {
    /// A variant in which nothing has been changed yet.
    pub fn variant(&self) -> Variant<'_> {
        Variant {
            plan: self,
            prices: Cow::Borrowed(&self.prices),
            awaits: Cow::Borrowed(&self.awaits),
            awaited: Cow::Borrowed(&self.awaited),
            orders: self.tracks.iter().map(|track| Cow::Borrowed(&track.tasks[..])).collect(),
        }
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

    /// Makes a task one of `parts` equal shares of a single task that does `work`.
    pub fn merge(&mut self, task: u32, work: Work, parts: f64) {
        self.set(task, work);
        self.prices.to_mut()[task as usize].scale(1.0 / parts);
    }

    /// Makes an instruction wait for these tasks, and no others.
    pub fn set_awaits(&mut self, task: u32, awaited: &[u32]) {
        let start = self.awaited.len() as u32;
        self.awaited.to_mut().extend(awaited.iter().filter(|&&it| it != task));
        self.awaits.to_mut()[task as usize] = start..self.awaited.len() as u32;
    }

    /// Replaces each task that one waits for with what `instead` gives.
    pub fn rewire(&mut self, task: u32, instead: impl FnMut(u32) -> Option<u32>) {
        self.set_awaits(task, &Vec::from_iter(self.awaits(task).iter().copied().filter_map(instead)));
    }

    /// Gives an engine its tasks in another order, which must not make a cycle of waits. Queues follow their issuers.
    pub fn reorder(&mut self, track: usize, tasks: Vec<u32>) {
        self.orders[track] = tasks.into();
    }

    pub fn awaits(&self, task: u32) -> &[u32] {
        let own = &self.awaits[task as usize];
        &self.awaited[own.start as usize..own.end as usize]
    }

    /// The ns for which a task holds its engine, with PE at its full rate, or the DMA engines.
    pub fn occupies(&self, task: u32) -> f64 {
        self.prices[task as usize].occupies(&self.plan.costs)
    }
}
