//! Races, grouped by the missing wait that causes them, and tested for whether they reach an output.

mod advice;
mod pairs;
mod samples;

use std::collections::{HashMap, HashSet};

use hadal_machine::Fill;
use hadal_machine::observe::{Contents, Memory};

use self::pairs::{Pair, Races};
use super::agreement::Local;
use super::draft::Draft;
use super::experiment::Experiments;
use super::finding::{Cause, cause, grouped};
use super::injection::{Garbage, Injection};
use super::order::Order;
use super::span::Span;
use super::trace::{Keep, Trace};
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

/// Reports the races of each rank's trace.
pub(super) fn report(experiments: &mut Experiments, traces: &[Trace], orders: &mut [Order]) -> Result<Draft, Error> {
    let found = judge(experiments, traces, orders)?;
    let is_in_one_core = traces.iter().zip(&*orders).any(|(trace, order)| {
        order.races.iter().any(|race| trace.site(race.earlier).core == trace.site(race.later).core)
    });
    if found.has_findings(experiments.analysis)? || !experiments.analysis.any(is_in_one_core)? {
        return Ok(found);
    }
    // A harmless race can hide another between the same agents.
    let (mut full, world) = (experiments.analysis.traces(Keep::All), experiments.analysis.start()?);
    experiments.conduct(world, &mut full, &mut [])?;
    if experiments.analysis.any(full.iter().any(Trace::is_full))? {
        return Err(Error::TooLong);
    }
    let mut full_orders = Vec::from_iter(full.iter().map(Order::new));
    let has_more = full_orders.iter().zip(orders).any(|(full, order)| full.races.len() > order.races.len());
    if experiments.analysis.any(has_more)? { judge(experiments, &full, &mut full_orders) } else { Ok(found) }
}

fn judge(experiments: &mut Experiments, traces: &[Trace], orders: &mut [Order]) -> Result<Draft, Error> {
    let (mut all, mut draft) = (Races::find(experiments, traces, orders)?, Draft::default());
    let options = experiments.analysis.options.clone();
    for (samples, races) in samples::take(experiments, &all, &options, Races::is_between_cores)?.iter().zip(&mut all) {
        if let [first, ..] = &races.take_same_values(samples)[..] {
            let [one, other] = first.accesses.map(|access| races.trace.name(races.log[access].stamp));
            let at = Span::covering(&first.shared).text(races.trace.program);
            let note = format!("the cores race where they have the same values, first {one} and {other} at {at}");
            draft.notes.push((races.trace.rank, note));
        }
    }
    let (groups, left): (Vec<_>, Vec<_>) = all.iter().map(Races::groups).unzip();
    let is_partial = all.iter().zip(left).any(|(races, left)| !races.is_complete || left > 0);
    let is_partial = experiments.analysis.any(is_partial)?;
    let reach = match is_partial {
        true => groups.iter().map(|groups| vec![true; groups.len()]).collect(),
        false => which_reach_an_output(experiments, &all, &groups)?,
    };
    for ((races, groups), reach) in all.iter().zip(&groups).zip(reach) {
        groups
            .iter()
            .zip(reach)
            .for_each(|(group, reaches)| draft.add(races.describe(group).on(races.trace.rank), reaches));
    }
    if is_partial && !draft.has_findings(experiments.analysis)? {
        return Err(Error::TooLong);
    }
    draft.notes.extend(is_partial.then(|| (None, "the program has too many races for all to be reported".into())));
    Ok(draft)
}

/// Says it of each group of each rank.
fn which_reach_an_output(
    experiments: &mut Experiments,
    all: &[Races],
    groups: &[Vec<Group>],
) -> Result<Vec<Vec<bool>>, Error> {
    let (mut suspects, mut reach) = (Vec::new(), vec![Vec::new(); all.len()]);
    for (local, (races, groups)) in all.iter().zip(groups).enumerate() {
        for (owner, group) in groups.iter().enumerate() {
            // On the chip a collective takes its time, and may use its buffers in ways that no run here shows.
            let has_collective = group.pairs.iter().any(|pair| races.has_a_collective(pair));
            reach[local].push(has_collective);
            let repeats = grouped(group.pairs.iter().copied().filter(|_| !has_collective), |pair| races.key(pair));
            suspects.extend(repeats.into_iter().map(|pairs| (local, (owner, pairs))));
        }
    }
    let suspects = experiments.analysis.pool(suspects, |local, (owner, pairs)| {
        let mut key = all[local]
            .key(pairs[0])
            .map(|(agent, writes, cause)| (all[local].trace.agents[agent as usize], writes, cause));
        key.sort_by_key(|&((core, _), writes, cause)| (core, writes, cause));
        (*owner, key)
    })?;
    let injections = |suspect: &Local<(usize, Vec<&Pair>)>| {
        let pairs = suspect.iter().flat_map(|(local, (_, pairs))| pairs.iter().map(|pair| (*local, *pair)));
        Vec::from_iter(pairs.map(|(local, pair)| (local, all[local].injection(pair))))
    };
    let injections = Vec::from_iter(suspects.iter().map(injections));
    let mut verdicts = experiments.which_reach_an_output(&injections)?;

    // Such a read sees the caller's data or the other core's, and never leftovers, so a weight of zero does hide it.
    let has_others = all.iter().any(|races| !races.pairs.iter().all(|pair| races.rewrites_an_input(pair)));
    if verdicts.contains(&true) && !experiments.analysis.any(has_others)? {
        let reaches = experiments.effect(&injections.concat(), Garbage::Finite)?.is_some();
        verdicts.iter_mut().for_each(|verdict| *verdict &= reaches);
    }
    if !verdicts.is_empty() && !verdicts.contains(&true) && does_the_order_matter(experiments, all)? {
        verdicts.fill(true);
    }
    for (suspect, reaches) in suspects.iter().zip(verdicts) {
        suspect.iter().for_each(|(local, (owner, _))| reach[*local][*owner] |= reaches);
    }
    Ok(reach)
}

/// Garbage shows nothing where this run's order has already given a value as wrong as any, as in a test for
/// equality. So the values of the other order, and other schedules, are tried too.
fn does_the_order_matter(experiments: &mut Experiments, all: &[Races]) -> Result<bool, Error> {
    let samples = samples::take(experiments, all, &experiments.filled_with(Fill::ZEROS), |_, _| true)?;
    let swapped = all.iter().zip(&samples).enumerate().flat_map(|(local, (races, samples))| {
        races.pairs.iter().zip(samples).map(move |(pair, samples)| {
            let mut injection = races.injection(pair);
            injection.given = Some(races.in_the_other_order(pair, samples)?.to_vec());
            Some((local, injection))
        })
    });
    let swapped = swapped.collect::<Option<Vec<_>>>();
    Ok(experiments.analysis.any(swapped.is_none())?
        || experiments.effect(&swapped.unwrap_or_default(), Garbage::Given)?.is_some()
        || experiments.depends_on_the_schedule()?)
}

impl Races<'_> {
    fn has_a_collective(&self, pair: &Pair) -> bool {
        pair.accesses.iter().any(|&access| self.trace.is_collective(self.log[access].stamp))
    }

    /// Whether one core reads bytes of an input that the other updates in place, as with a cache of keys and values.
    fn rewrites_an_input(&self, pair: &Pair) -> bool {
        let [one, other] = pair.accesses.map(|access| self.log[access].stamp);
        let is_in_place = |span: &Span| {
            let Memory::Hbm(buffer) = span.memory else { return false };
            matches!(self.trace.program.buffers()[buffer].contents, Contents::Output { input: Some(_), .. })
        };
        self.is_between_cores(pair) && one.writes != other.writes && pair.shared.iter().all(is_in_place)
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
