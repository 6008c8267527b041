//! Races, grouped by the missing wait that causes them, and tested for whether they reach an output.

mod advice;
mod pairs;
mod samples;

use std::collections::{HashMap, HashSet};

use hadal_machine::Fill;
use hadal_machine::observe::{Contents, Memory};

use self::pairs::{Pair, Races};
use super::experiment::{Experiments, Garbage, Injection};
use super::finding::{Cause, Findings, cause, grouped};
use super::order::Order;
use super::span::Span;
use super::trace::{Conflict, Keep, Trace};
use crate::Error;

/// The causes that are reported.
const MOST_CAUSES: usize = 64;
/// How many pairs take part in the choice of one cause.
const WINDOW: usize = 512;

/// A wait that the program may lack, between two accesses of the log that race.
#[derive(Clone, Copy)]
struct Edge<'r> {
    pair: &'r Pair,
    awaited: usize,
    waiter: usize,
}

/// The races of one cause.
struct Group<'r> {
    /// The wait that would end the most of them.
    edge: Edge<'r>,
    pairs: Vec<&'r Pair>,
}

/// Reports the races of a trace.
pub(super) fn report(
    experiments: &mut Experiments,
    trace: &Trace,
    order: &mut Order,
    report: &mut Findings,
) -> Result<(), Error> {
    let mut found = judge(experiments, trace, order)?;
    let is_in_one_core = |race: &&Conflict| trace.site(race.earlier).core == trace.site(race.later).core;
    if found.findings.is_empty() && order.races.iter().any(is_in_one_core) {
        // A harmless race can hide another between the same agents.
        let (mut full, mut machine) = (Trace::new(trace.program, Keep::All), experiments.analysis.start()?);
        if !experiments.analysis.advance(&mut machine, Some(&mut full))? {
            return Err(Error::TooLong);
        }
        drop(machine);
        let mut full_order = Order::new(&full);
        if full_order.races.len() > order.races.len() {
            found = judge(experiments, &full, &mut full_order)?;
        }
    }
    report.findings.extend(found.findings);
    report.notes.extend(found.notes);
    Ok(())
}

fn judge(experiments: &mut Experiments, trace: &Trace, order: &mut Order) -> Result<Findings, Error> {
    let (mut races, mut report) = (Races::find(experiments.analysis, trace, order)?, Findings::default());
    if let [first, ..] = &races.take_same_values(experiments.analysis)?[..] {
        let [one, other] = first.accesses.map(|access| trace.name(races.log[access].stamp));
        let at = Span::covering(&first.shared).text(trace.program);
        report.notes.push(format!("the cores race where they have the same values, first {one} and {other} at {at}"));
    }
    let (groups, left) = races.groups();
    let is_complete = races.is_complete && left == 0;
    let reach = if is_complete { races.which_reach_an_output(experiments, &groups)? } else { vec![true; groups.len()] };
    groups.iter().zip(reach).for_each(|(group, reaches)| report.add(races.describe(group), reaches));
    if !is_complete && report.findings.is_empty() {
        return Err(Error::TooLong);
    }
    report.notes.extend((!is_complete).then(|| "the program has too many races for all to be reported".into()));
    Ok(report)
}

impl Races<'_> {
    fn which_reach_an_output(&self, experiments: &mut Experiments, groups: &[Group]) -> Result<Vec<bool>, Error> {
        let (mut owners, mut suspects, mut reach) = (Vec::new(), Vec::new(), vec![false; groups.len()]);
        for (owner, group) in groups.iter().enumerate() {
            for repeats in grouped(&group.pairs, |pair| self.key(pair)) {
                owners.push(owner);
                suspects.push(repeats.iter().map(|pair| self.injection(pair)).collect());
            }
        }
        for (owner, reaches) in owners.into_iter().zip(experiments.which_reach_an_output(&suspects)?) {
            reach[owner] |= reaches;
        }
        // Such a read sees the caller's data or the other core's, and never leftovers, so a weight of zero does hide it.
        if reach.contains(&true) && self.pairs.iter().all(|pair| self.rewrites_an_input(pair)) {
            let all = Vec::from_iter(self.pairs.iter().map(|pair| self.injection(pair)));
            if experiments.effect(&all, Garbage::Finite)?.is_none() {
                reach.fill(false);
            }
        }
        if !reach.is_empty() && !reach.contains(&true) && self.does_the_order_matter(experiments)? {
            reach.fill(true);
        }
        Ok(reach)
    }

    /// Garbage shows nothing where this run's order has already given a value as wrong as any, as in a test for
    /// equality. So the values of the other order, and other schedules, are tried too.
    fn does_the_order_matter(&self, experiments: &mut Experiments) -> Result<bool, Error> {
        let options = experiments.filled_with(Fill::ZEROS);
        let samples = self.sample(experiments.analysis, &options, |_| true)?;
        let swapped = self.pairs.iter().zip(&samples).map(|(pair, samples)| {
            let mut injection = self.injection(pair);
            injection.given = Some(self.in_the_other_order(pair, samples)?.to_vec());
            Some(injection)
        });
        let Some(swapped) = swapped.collect::<Option<Vec<_>>>() else { return Ok(true) };
        Ok(experiments.effect(&swapped, Garbage::Given)?.is_some() || experiments.depends_on_the_schedule()?)
    }

    /// Whether one core reads bytes of an input that the other updates in place, as with a cache of keys and values.
    fn rewrites_an_input(&self, pair: &Pair) -> bool {
        let [one, other] = pair.accesses.map(|access| self.log[access].stamp);
        let is_in_place = |span: &Span| {
            let Memory::Hbm(buffer) = span.memory else { return false };
            matches!(self.trace.program.buffers()[buffer].contents, Contents::Output { input: Some(_), .. })
        };
        self.trace.site(one).core != self.trace.site(other).core
            && one.writes != other.writes
            && pair.shared.iter().all(is_in_place)
    }

    /// Lets a read's wait also serve the reads that follow it with no wait between, if they race with the same agent.
    fn extended<'r>(&self, mut edge: Edge<'r>, others: impl Iterator<Item = &'r Pair>) -> Edge<'r> {
        let stamp = |access: usize| self.log[access].stamp;
        for other in others.flat_map(|pair| self.edges(pair)) {
            let is_alike = !stamp(edge.waiter).writes
                && !stamp(other.waiter).writes
                && stamp(other.awaited).agent == stamp(edge.awaited).agent
                && other.awaited > edge.awaited;
            if is_alike
                && self.order.follows_with_no_wait(self.moment(edge.waiter), self.moment(other.waiter))
                && !self.moment(other.awaited).is_held_back_with(self.moment(edge.waiter))
                && !self.has_earlier_contents(other.waiter, &other.pair.shared)
            {
                edge.awaited = other.awaited;
            }
        }
        edge
    }

    /// Whether a wait would order a pair, in either direction.
    fn orders(&self, edge: Edge, pair: &Pair) -> bool {
        let in_turn = |first, second| {
            self.moment(second).is_held_back_with(self.moment(edge.waiter)) && self.completes_by(first, edge.awaited)
        };
        let [one, other] = pair.accesses;
        in_turn(one, other) || in_turn(other, one)
    }

    /// The waits that would order a pair directly. An engine's own instructions have only one possible order.
    fn edges<'r>(&self, pair: &'r Pair) -> impl Iterator<Item = Edge<'r>> {
        let [one, other] = pair.accesses;
        let directions = if self.log[one].stamp.agent == self.log[other].stamp.agent { 1 } else { 2 };
        [(one, other), (other, one)]
            .map(|(awaited, waiter)| Edge { pair, awaited, waiter })
            .into_iter()
            .take(directions)
    }

    /// Pairs with the same key are repeats, as the turns of a loop make them.
    fn key(&self, pair: &Pair) -> [(u32, bool, Cause<'_>); 2] {
        let stamps = pair.accesses.map(|access| self.log[access].stamp);
        let mut key = stamps.map(|it| (it.agent, it.writes, cause(self.trace.program, self.trace.site(it))));
        key.sort();
        key
    }

    /// Takes the earliest pair, finds the wait that orders it or a repeat of it and the most others, and goes on with
    /// what is left. Also returns how many pairs are in no group.
    fn groups(&self) -> (Vec<Group<'_>>, usize) {
        // Each pair that is left, with a number for its key.
        let (mut groups, mut left, mut numbers) = (Vec::new(), Vec::new(), HashMap::new());
        for pair in &self.pairs {
            let next = numbers.len();
            left.push((pair, *numbers.entry(self.key(pair)).or_insert(next)));
        }
        while let Some(&(_, first)) = left.first().filter(|_| groups.len() < MOST_CAUSES) {
            let window = &left[..left.len().min(WINDOW)];
            let likelihood = |&edge: &Edge| {
                let [awaited, waiter] = [edge.awaited, edge.waiter].map(|access| self.log[access].stamp);
                let mut keys = Vec::from_iter(window.iter().filter(|(pair, _)| self.orders(edge, pair)).map(|it| it.1));
                let pairs = keys.len();
                keys.sort_unstable();
                keys.dedup();
                let has_room = self.has_room_for_a_wait(self.trace.site(waiter));
                let reads = [awaited.writes != waiter.writes, !waiter.writes];
                (keys.len(), has_room, pairs, reads, edge.awaited < edge.waiter)
            };
            let orders_the_first =
                |&edge: &Edge| window.iter().any(|&(pair, key)| key == first && self.orders(edge, pair));
            let edges = window.iter().flat_map(|(pair, _)| self.edges(pair)).filter(orders_the_first);
            let edge = edges.max_by_key(likelihood).expect("a pair's own edge orders it");
            let edge = self.extended(edge, window.iter().filter(|(pair, _)| !self.orders(edge, pair)).map(|it| it.0));
            let keys: HashSet<_> = left.iter().filter(|(pair, _)| self.orders(edge, pair)).map(|it| it.1).collect();
            let pairs = left.extract_if(.., |(_, key)| keys.contains(key)).map(|(pair, _)| pair).collect();
            groups.push(Group { edge, pairs });
        }
        (groups, left.len())
    }

    /// Garbage in what the race leaves open: what the read sees, or what the two writes leave behind.
    fn injection(&self, pair: &Pair) -> Injection {
        let Some(&read) = pair.accesses.iter().find(|&&access| !self.log[access].stamp.writes) else {
            return Injection::after(self.log[pair.accesses[1]].tick, pair.shared.clone());
        };
        let event = self.log[read].stamp.event;
        let step = self.log[self.log.partition_point(|it| it.stamp.event < event)..].iter();
        let writes = step.take_while(|it| it.stamp.event == event).filter(|it| it.stamp.writes);
        Injection::during(self.log[read].tick, pair.shared.clone(), writes.map(|it| it.hull.clone()))
    }
}
