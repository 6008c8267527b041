//! Every pair of accesses that races. Shadow memory keeps only the latest accesses of each byte, so a further run
//! logs all those of the bytes that are known to have a race.

use std::collections::{HashMap, HashSet};

use hadal_machine::observe::{Observer, Region, Step, Use, View};

use crate::Error;
use crate::check::experiment::Experiments;
use crate::check::finding::grouped;
use crate::check::instrument::observers;
use crate::check::order::{Moment, Order};
use crate::check::shadow::Stamp;
use crate::check::span::{Span, intersection};
use crate::check::trace::{Act, Trace, is_logged, needs_a_wait_for_itself};

/// Limits that keep the work on a program with little order in proportion to its length.
const MOST_SPANS: usize = 1 << 8;
const MOST_LOGGED: usize = 1 << 18;
const MOST_PAIRS: usize = 1 << 15;
const MOST_COMPARISONS: usize = 1 << 27;

pub(super) struct Logged {
    pub stamp: Stamp,
    /// The instructions and transfers that were complete before it.
    pub tick: u64,
    pub region: Region,
    pub hull: Span,
}

/// Two positions in the log, in the order of this run, and the bytes that both touch.
pub(super) struct Pair {
    pub accesses: [usize; 2],
    pub shared: Vec<Span>,
}

pub(super) struct Races<'t> {
    pub trace: &'t Trace<'t>,
    pub order: &'t Order<'t>,
    /// In the order of the run.
    pub log: Vec<Logged>,
    moments: HashMap<u32, Moment>,
    /// For the logged steps of instructions that run more than once, which time it is, from 1.
    rounds: HashMap<u32, u32>,
    pub pairs: Vec<Pair>,
    /// No limit was reached, so every access to the bytes of a race is in the log, and every race among the pairs.
    pub is_complete: bool,
}

struct Logger<'t> {
    trace: &'t Trace<'t>,
    spans: Vec<Span>,
    /// The steps that are known to race, which are logged in any case.
    known: HashSet<u32>,
    next_event: usize,
    tick: u64,
    log: Vec<Logged>,
}

impl<'t> Logger<'t> {
    fn new(trace: &'t Trace, order: &Order) -> Self {
        let mut spans = Vec::from_iter(HashSet::<_>::from_iter(order.races.iter().map(|race| race.at.clone())));
        if spans.len() > MOST_SPANS {
            spans = grouped(spans, |span| span.memory).iter().map(|same| Span::covering(same)).collect();
        }
        let first_races = order.races.iter().take(MOST_PAIRS);
        let known = first_races.flat_map(|race| [race.earlier.event, race.later.event]).collect();
        Self { trace, spans, known, next_event: 0, tick: 0, log: Vec::new() }
    }
}

impl Observer for Logger<'_> {
    fn after(&mut self, step: &Step, _: &View) {
        if !is_logged(step) {
            return;
        }
        let mut later = self.trace.events[self.next_event..].iter().zip(self.next_event as u32..);
        let next =
            later.find_map(|(it, event)| if let Act::Step { turn } = it.act { Some((it, event, turn)) } else { None });
        let Some((it, event, turn)) = next else { return };
        self.next_event = event as usize + 1;
        if self.log.len() >= MOST_LOGGED && !self.known.contains(&event) {
            return;
        }
        // An indirect transfer can visit one row, such as that for padding, many times.
        let mut seen = HashSet::new();
        for access in step.accesses {
            let (hull, writes) = (Span::hull(&access.region), access.usage != Use::Read);
            if self.spans.iter().any(|span| span.overlaps(&hull)) && seen.insert((access.region, writes)) {
                let stamp = Stamp { event, turn, agent: it.agent, writes };
                self.log.push(Logged { stamp, tick: self.tick, region: access.region, hull });
            }
        }
    }

    fn pauses(&mut self, _: &View) -> bool {
        self.tick += 1;
        false
    }
}

fn rounds(trace: &Trace, logged: &HashMap<u32, Moment>) -> HashMap<u32, u32> {
    let (mut counts, mut rounds) = (HashMap::new(), HashMap::new());
    let actor = |event: u32| (trace.events[event as usize].agent, trace.events[event as usize].site());
    for (_, event) in trace.events.iter().zip(0..).filter(|(it, _)| matches!(it.act, Act::Step { .. })) {
        let count = counts.entry(actor(event)).and_modify(|count| *count += 1).or_insert(1);
        rounds.extend(logged.contains_key(&event).then_some((event, *count)));
    }
    rounds.retain(|&event, _| counts[&actor(event)] > 1);
    rounds
}

impl<'t> Races<'t> {
    /// Those of each rank.
    pub fn find<'o: 't>(
        experiments: &mut Experiments,
        traces: &'t [Trace],
        orders: &'t mut [Order<'o>],
    ) -> Result<Vec<Self>, Error> {
        let mut loggers = Vec::from_iter(traces.iter().zip(&*orders).map(|(trace, order)| Logger::new(trace, order)));
        experiments.observe(&experiments.analysis.options.clone(), &mut observers(&mut loggers))?;
        Ok(loggers.into_iter().zip(orders).map(|(logger, order)| Self::new(logger, order)).collect())
    }

    fn new<'o: 't>(Logger { trace, known, log, .. }: Logger<'t>, order: &'t mut Order<'o>) -> Self {
        let is_complete = log.len() < MOST_LOGGED && order.races.len() < MOST_PAIRS;
        let moments = order.moments(log.iter().map(|it| it.stamp.event));
        let mut races =
            Self { trace, order, log, rounds: rounds(trace, &moments), moments, pairs: Vec::new(), is_complete };
        races.pair_up(&known);
        races
    }

    pub fn is_between_cores(&self, pair: &Pair) -> bool {
        let [one, other] = pair.accesses.map(|access| self.trace.site(self.log[access].stamp).core);
        one != other
    }

    pub fn moment(&self, access: usize) -> &Moment {
        &self.moments[&self.log[access].stamp.event]
    }

    pub fn round(&self, access: usize) -> Option<u32> {
        self.rounds.get(&self.log[access].stamp.event).copied()
    }

    /// Whether the first of two accesses is complete by the time that the second is.
    pub fn completes_by(&self, first: usize, second: usize) -> bool {
        let [one, other] = [first, second].map(|access| self.log[access].stamp);
        one.agent == other.agent && one.event <= other.event || self.moment(second).follows(one)
    }

    /// Compares each access that races with all others, starting from those of the known steps.
    fn pair_up(&mut self, known: &HashSet<u32>) {
        let mut racing = Vec::from_iter((0..self.log.len()).filter(|&it| known.contains(&self.log[it].stamp.event)));
        let mut place = vec![usize::MAX; self.log.len()];
        racing.iter().enumerate().for_each(|(position, &access)| place[access] = position);
        let mut done = 0;
        while let Some(&one) = racing.get(done) {
            if self.pairs.len() >= MOST_PAIRS || !self.pairs.is_empty() && done * self.log.len() > MOST_COMPARISONS {
                self.is_complete = false;
                break;
            }
            for (other, place) in place.iter_mut().enumerate().filter(|(_, place)| **place > done) {
                let Some(pair) = self.race(one.min(other), one.max(other)) else { continue };
                self.pairs.push(pair);
                if *place == usize::MAX {
                    *place = racing.len();
                    racing.push(other);
                }
            }
            done += 1;
        }
        self.pairs.sort_by_key(|Pair { accesses: [earlier, later], .. }| (*later, *earlier));
    }

    fn race(&self, first: usize, second: usize) -> Option<Pair> {
        let (one, other) = (&self.log[first], &self.log[second]);
        let (earlier, later) = (one.stamp, other.stamp);
        let is_unordered = one.hull.overlaps(&other.hull)
            && (earlier.writes || later.writes)
            && earlier.event != later.event
            && (earlier.agent != later.agent || needs_a_wait_for_itself(self.trace.agent(later), earlier, later))
            && !self.moment(second).follows(earlier);
        let shared = is_unordered.then(|| intersection(&one.region, &other.region))?;
        (!shared.is_empty()).then_some(Pair { accesses: [first, second], shared })
    }
}
