//! The results that hold a comparison's answers for elements that change with the garbage.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use hadal_machine::observe::{Access, Agent, Observer, State, Step, Use, View};
use hadal_machine::{Engine, Site};
use hadal_numerics::Overflow;

use super::samples::{Operands, Sample};
use crate::check::agreement::Local;
use crate::check::injection::Injection;
use crate::check::operands::{elements, only_tests_for_zero, result_lanes, results};
use crate::check::span::Span;
use crate::check::taint::Flow;

/// The answers to try, for the elements that a coin puts into the one half and for those in the other.
pub(super) const PATTERNS: [[bool; 2]; 4] = [[true, true], [false, false], [true, false], [false, true]];

/// One step whose results hold such answers.
#[derive(Clone)]
pub(super) struct Doubt {
    tick: u64,
    /// The comparison, which is an earlier step if its answers have come by way of its engine's state.
    pub test: Site,
    /// It is a sequencer's, whose answers cannot be replaced.
    pub is_in_a_register: bool,
    /// Each result, with the lanes of each of its elements.
    answers: Vec<(Access, Vec<u128>)>,
    /// Of a test for zero the sources are replaced instead, which is exact. It then has the bytes that the step writes.
    written: Option<Vec<Span>>,
}

impl Doubt {
    pub fn injection(&self, pattern: [bool; 2]) -> Injection {
        let (mut spans, mut given) = (Vec::new(), Vec::new());
        for (Access { region, format, .. }, lanes) in &self.answers {
            let codes = pattern.map(|answer| format.encode_f32(answer.into(), Overflow::Infinity).to_le_bytes());
            for (start, lanes) in region.runs().zip(lanes) {
                let partitions = lanes << region.partitions.trailing_zeros() & region.partitions;
                let coins = BuildHasherDefault::<DefaultHasher>::new().hash_one((self.tick, start));
                for lane in 0..partitions.count_ones() {
                    let code = &codes[coins.rotate_right(lane) as usize & 1][..format.bytes()];
                    given.extend(code.iter().cycle().take(region.run as usize));
                }
                spans.extend((partitions != 0).then_some(Span {
                    memory: region.memory,
                    partitions,
                    bytes: start..start + region.run,
                }));
            }
        }
        let mut injection = match &self.written {
            Some(written) => Injection::during(self.tick, spans, written.iter().cloned()),
            None => Injection::after(self.tick, spans),
        };
        injection.given = Some(given);
        injection
    }
}

/// Joins what several runs have found for the same steps.
pub(super) fn merged(mut doubts: Local<Doubt>) -> Local<Doubt> {
    doubts.sort_by_key(|(local, doubt)| (*local, doubt.tick));
    doubts.dedup_by(|(local, next), (last_local, last)| {
        let is_the_same = (local, next.tick, next.test) == (last_local, last.tick, last.test);
        for ((_, all), (_, own)) in last.answers.iter_mut().zip(&next.answers).filter(|_| is_the_same) {
            all.iter_mut().zip(own).for_each(|(all, own)| *all |= own);
        }
        is_the_same
    });
    doubts
}

/// Compares a run's comparisons with their samples.
pub(super) struct Examiner<'s> {
    samples: &'s [Sample],
    tick: u64,
    /// The states that hold answers, each with its comparison and its lanes.
    held: BTreeMap<(usize, Engine, State), (Site, u128)>,
    pub doubts: Vec<Doubt>,
}

impl<'s> Examiner<'s> {
    pub fn new(samples: &'s [Sample]) -> Self {
        Self { samples, tick: 0, held: BTreeMap::new(), doubts: Vec::new() }
    }

    /// For each compared operand, the lanes in which each of its elements has changed. `None` if nothing has.
    fn changes(&self, step: &Step, view: &View) -> Option<Vec<(Access, Vec<u128>)>> {
        let sample = &self.samples[self.samples.binary_search_by_key(&self.tick, |sample| sample.tick).ok()?];
        let now = Operands::of(step, view, sample.with_clamps)
            .filter(|now| sample.site == step.site && now.hash() != sample.hash)?;
        let changes = now.in_memory.iter().enumerate().map(|(position, (access @ Access { region, .. }, bytes))| {
            let before =
                sample.operands.as_ref().and_then(|all| all.get(position)).filter(|it| it.len() == bytes.len());
            let (count, width) = (elements(region) as usize, region.run as usize);
            let Some(before) = before else { return (*access, vec![u128::MAX; count]) };
            let mut lanes = vec![0; count];
            for (at, (one, other)) in bytes.chunks(width).zip(before.chunks(width)).enumerate() {
                lanes[at % count] |= u128::from(one != other) << (at / count);
            }
            (*access, lanes)
        });
        Some(changes.collect())
    }

    /// Follows answers into and out of the engine's state. Returns the comparison and the lanes that reach the results.
    fn carry(&mut self, step: &Step, flow: Option<Flow>, own: u128) -> Option<(Site, u128)> {
        let (mut carried, mut written) = (None, (step.site, own));
        let holds_answers = |state| matches!(state, State::Accumulator | State::MatchValues | State::MatchPositions);
        for access in step.state.iter().filter(|access| holds_answers(access.state)) {
            let held = self.held.entry((step.site.core, step.site.engine, access.state)).or_insert((step.site, 0));
            if access.usage != Use::Write && held.1 != 0 {
                written = (held.0, own | held.1);
                carried = Some(*held).filter(|_| flow != Some(Flow::Along));
            }
            if access.usage != Use::Read {
                let kept = if results(step).next().is_some() { held.1 & !result_lanes(step) } else { 0 };
                *held = (if written.1 == 0 { held.0 } else { written.0 }, written.1 | kept);
            }
        }
        carried
    }
}

impl Observer for Examiner<'_> {
    fn before(&mut self, step: &Step, view: &View) {
        let mut changes = self.changes(step, view);
        let is_zero_test = || view.program().instruction(step.site).is_some_and(|it| only_tests_for_zero(&it.op));
        if let Some(answers) = changes.take_if(|changes| !changes.is_empty() && is_zero_test()) {
            let written = Some(results(step).map(|it| Span::hull(&it.region)).collect());
            self.doubts.push(Doubt { tick: self.tick, test: step.site, is_in_a_register: false, answers, written });
        }
        if changes.is_none() && (self.held.values().all(|held| held.1 == 0) || matches!(step.agent, Agent::Queue(_))) {
            return;
        }
        let (flow, is_changed, changes) = (Flow::of(step, view), changes.is_some(), changes.unwrap_or_default());
        let lanes = changes.iter().flat_map(|(_, lanes)| lanes).fold(0, |all, lanes| all | lanes);
        let carried = self.carry(step, flow, lanes);
        let is_search = step.state.iter().any(|access| access.state == State::MatchValues);
        let answers = results(step).map(|result| {
            let count = elements(&result.region) as usize;
            let mut answers = vec![carried.map_or(0, |(_, lanes)| lanes); count];
            match flow {
                Some(Flow::Along) => {
                    for (own, (at, lanes)) in
                        changes.iter().flat_map(|(_, own)| own.iter().enumerate().map(|it| (own.len(), it)))
                    {
                        answers[at * count / own..((at + 1) * count).div_ceil(own)]
                            .iter_mut()
                            .for_each(|it| *it |= lanes);
                    }
                }
                Some(Flow::Anywhere) | None if lanes != 0 && !is_search => answers.fill(u128::MAX),
                _ => answers.iter_mut().for_each(|it| *it |= lanes),
            }
            (*result, answers)
        });
        if is_changed || carried.is_some() {
            let test = carried.filter(|_| !is_changed).map_or(step.site, |(test, _)| test);
            self.doubts.push(Doubt {
                tick: self.tick,
                test,
                is_in_a_register: step.accesses.is_empty(),
                answers: answers.collect(),
                written: None,
            });
        }
    }

    fn pauses(&mut self, _: &View) -> bool {
        self.tick += 1;
        false
    }
}
