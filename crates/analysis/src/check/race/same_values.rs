//! Races between cores that cannot change a byte, because both write the same values. Kernels do that when each core
//! computes a small result for itself and stores it. Within a core equal values are likelier to be chance, and do not count.

use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};

use hadal_machine::observe::{Observer, Step, View};

use super::pairs::{Pair, Races};
use crate::{Analysis, Error};

/// Hashes the bytes of each pair around each of its two steps.
struct Sampler<'r> {
    pairs: &'r [Pair],
    /// By tick, the positions of a pair and of its access.
    due: BTreeMap<u64, Vec<(usize, usize)>>,
    tick: u64,
    /// By pair and by access, before and after the step. `None` if the step's core cannot see the bytes.
    hashes: Vec<[[Option<u64>; 2]; 2]>,
}

impl Sampler<'_> {
    fn sample(&mut self, view: &View, moment: usize) {
        for &(pair, access) in self.due.get(&self.tick).into_iter().flatten() {
            let mut hasher = DefaultHasher::new();
            let read = self.pairs[pair]
                .shared
                .iter()
                .try_for_each(|span| view.read(&span.region()).map(|it| it.hash(&mut hasher)));
            self.hashes[pair][access][moment] = read.map(|()| hasher.finish());
        }
    }
}

impl Observer for Sampler<'_> {
    fn before(&mut self, _: &Step, view: &View) {
        self.sample(view, 0);
    }

    fn after(&mut self, _: &Step, view: &View) {
        self.sample(view, 1);
    }

    fn pauses(&mut self, _: &View) -> bool {
        self.tick += 1;
        self.due.last_key_value().is_none_or(|(&last, _)| self.tick > last)
    }
}

impl Races<'_> {
    /// Takes those races out of the pairs, and returns them.
    pub(super) fn take_same_values(&mut self, analysis: &mut Analysis) -> Result<Vec<Pair>, Error> {
        let mut due = BTreeMap::<_, Vec<_>>::new();
        for (position, pair) in self.pairs.iter().enumerate() {
            let [one, other] = pair.accesses.map(|access| &self.log[access]);
            if self.trace.site(one.stamp).core != self.trace.site(other.stamp).core {
                due.entry(one.tick).or_default().push((position, 0));
                due.entry(other.tick).or_default().push((position, 1));
            }
        }
        if due.is_empty() {
            return Ok(Vec::new());
        }
        let hashes = vec![Default::default(); self.pairs.len()];
        let (mut sampler, mut machine) = (Sampler { pairs: &self.pairs, due, tick: 0, hashes }, analysis.start()?);
        analysis.advance(&mut machine, Some(&mut sampler))?;

        let writes = |pair: &Pair| pair.accesses.map(|access| self.log[access].stamp.writes);
        let sampled = || self.pairs.iter().zip(&sampler.hashes);
        let agree = |one: Option<u64>, other| one.is_some() && one == other;
        // By write, the races that it has with a write of the same values.
        let mut twins = HashMap::<_, Vec<_>>::new();
        for (pair, _) in sampled().filter(|(pair, [one, other])| writes(pair) == [true; 2] && agree(one[1], other[1])) {
            twins.entry(pair.accesses[0]).or_default().push(pair);
        }
        let is_harmless = |(pair, &[one, other]): (&Pair, &[[Option<u64>; 2]; 2])| match writes(pair) {
            [true, true] => agree(one[1], other[1]),
            [false, _] => agree(one[0], other[1]),
            // Had the read come first, it would have seen what was there before, or else a twin that it waits for.
            [true, false] => {
                let [write, read] = pair.accesses;
                let awaited =
                    twins.get(&write).into_iter().flatten().filter(|it| self.completes_by(it.accesses[1], read));
                let covered = Vec::from_iter(awaited.flat_map(|twin| &twin.shared));
                agree(one[1], other[0])
                    && (agree(one[0], one[1]) || pair.shared.iter().all(|span| span.is_covered_by(&covered)))
            }
        };
        let mut harmless = Vec::from_iter(sampled().map(is_harmless)).into_iter();
        Ok(self.pairs.extract_if(.., |_| harmless.next() == Some(true)).collect())
    }
}
