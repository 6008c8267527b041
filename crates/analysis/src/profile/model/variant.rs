//! A plan with some of its costs or waits changed.

use std::borrow::Cow;

use hadal_machine::Engine;

use super::costs::Costs;
use super::plan::{Node, Plan};
use super::price::Price;
use super::pricer::quote;
use super::work::Work;

/// A plan's prices and waits, which can be changed and simulated again.
#[derive(Clone)]
pub struct Variant<'a> {
    pub(super) plan: &'a Plan<'a>,
    pub(super) costs: &'a Costs,
    /// At first, by the plan's distinct works.
    pub(super) prices: Vec<Price>,
    pub(super) nodes: Cow<'a, [Node]>,
    awaited: Cow<'a, [u32]>,
    /// By track.
    pub(super) orders: Vec<Cow<'a, [u32]>>,
}

impl Plan<'_> {
    /// A variant in which nothing has been changed yet.
    pub fn variant(&self) -> Variant<'_> {
        self.with_prices(&self.costs, self.quotes.iter().map(|quote| quote.price).collect())
    }

    pub(super) fn at_costs<'a>(&'a self, costs: &'a Costs) -> Variant<'a> {
        self.with_prices(costs, self.works.iter().map(|work| quote(costs, work).price).collect())
    }

    fn with_prices<'a>(&'a self, costs: &'a Costs, prices: Vec<Price>) -> Variant<'a> {
        let orders = self.tracks.iter().map(|track| Cow::Borrowed(&track.tasks[..])).collect();
        let (nodes, awaited) = (Cow::Borrowed(&self.nodes[..]), Cow::Borrowed(&self.awaited[..]));
        Variant { plan: self, costs, prices, nodes, awaited, orders }
    }
}

impl Variant<'_> {
    /// Gives a task other work. A transfer stays a transfer, and an instruction an instruction.
    pub fn set(&mut self, task: u32, work: Work) {
        self.merge(task, work, 1.0);
    }

    /// Makes a task one of `parts` equal shares of a single task that does `work`.
    pub fn merge(&mut self, task: u32, work: Work, parts: f64) {
        assert_eq!(
            self.plan.tasks[task as usize].is_instruction(),
            !matches!(work, Work::Transfer(_) | Work::Collective(_))
        );
        self.set_price(task, quote(self.costs, &work).price.scaled(1.0 / parts));
    }

    /// Takes a task out, and with it the transfer that it issues or the instruction that issues it. What waited for it
    /// now waits for what it did.
    pub fn remove(&mut self, task: u32) {
        for task in [task].into_iter().chain(self.plan.tasks[task as usize].partner) {
            self.set_price(task, Price::FREE);
        }
    }

    pub(super) fn set_price(&mut self, task: u32, price: Price) {
        // Repairs come in long runs of a few kinds.
        let recent = self.prices.iter().rev().take(4).position(|it| *it == price);
        self.prices.extend(recent.is_none().then_some(price));
        self.nodes.to_mut()[task as usize].price = (self.prices.len() - 1 - recent.unwrap_or(0)) as u32;
    }

    /// Makes an instruction wait for these tasks, and no others.
    pub fn set_awaits(&mut self, task: u32, awaited: &[u32]) {
        let start = self.awaited.len() as u32;
        self.awaited.to_mut().extend(awaited.iter().filter(|&&it| it != task));
        self.nodes.to_mut()[task as usize].awaits = start..self.awaited.len() as u32;
    }

    /// Replaces each task that one waits for with what `instead` gives.
    pub fn rewire(&mut self, task: u32, instead: impl FnMut(u32) -> Option<u32>) {
        self.set_awaits(task, &Vec::from_iter(self.awaits(task).iter().copied().filter_map(instead)));
    }

    /// Gives an engine its tasks in another order. Queues follow their issuers. A cycle of waits takes for ever.
    pub fn reorder(&mut self, track: usize, tasks: Vec<u32>) {
        self.orders[track] = tasks.into();
    }

    #[inline]
    pub fn awaits(&self, task: u32) -> &[u32] {
        let own = &self.nodes[task as usize].awaits;
        &self.awaited[own.start as usize..own.end as usize]
    }

    /// The ns for which a task holds its engine, with PE at its full rate, or its DMA engines.
    pub fn occupies(&self, task: u32) -> f64 {
        self.price(task).occupies(self.costs)
    }

    #[inline]
    pub(super) fn price(&self, task: u32) -> &Price {
        &self.prices[self.nodes[task as usize].price as usize]
    }

    /// The engine that runs a task, unless that is a transfer.
    #[inline]
    pub(super) fn engine(&self, task: u32) -> Option<Engine> {
        let track = self.nodes[task as usize].track as usize;
        (track < self.plan.engines()).then(|| Engine::ALL[track % Engine::ALL.len()])
    }
}
