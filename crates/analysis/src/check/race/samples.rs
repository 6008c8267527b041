//! The values that racing accesses meet, and what follows from them.

use std::collections::{BTreeMap, HashMap};

use hadal_machine::Options;
use hadal_machine::observe::{Observer, Step, View};

use super::pairs::{Pair, Races};
use crate::Error;
use crate::check::experiment::Experiments;
use crate::check::instrument::observers;

/// The bytes that are sampled at most. A race without its samples stays a finding.
const MOST_BYTES: usize = 1 << 28;

/// The shared bytes of a pair, before and after each of its two steps.
pub(super) type Samples = [[Option<Vec<u8>>; 2]; 2];

struct Sampler<'r> {
    pairs: &'r [Pair],
    /// By tick, the positions of a pair and of its access.
    due: BTreeMap<u64, Vec<(usize, usize)>>,
    tick: u64,
    bytes: usize,
    samples: Vec<Samples>,
}

impl Sampler<'_> {
    fn sample(&mut self, view: &View, moment: usize) {
        for &(pair, access) in self.due.get(&self.tick).into_iter().flatten() {
            let spans = self.pairs[pair].shared.iter();
            let read = spans.map(|span| (self.bytes < MOST_BYTES).then(|| view.read(&span.region()))?);
            let sample = read.collect::<Option<Vec<_>>>().map(|parts| parts.concat());
            self.bytes += sample.as_ref().map_or(0, Vec::len);
            self.samples[pair][access][moment] = sample;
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
        false
    }
}

/// Makes a further run, if any pair is wanted, and gives the samples of each pair of each rank.
pub(super) fn take<'t>(
    experiments: &mut Experiments,
    all: &[Races<'t>],
    options: &Options,
    is_wanted: impl Fn(&Races<'t>, &Pair) -> bool,
) -> Result<Vec<Vec<Samples>>, Error> {
    let mut samplers = Vec::from_iter(all.iter().map(|races| {
        let mut due = BTreeMap::<_, Vec<_>>::new();
        for (position, pair) in races.pairs.iter().enumerate().filter(|(_, pair)| is_wanted(races, pair)) {
            (0..2).for_each(|side| due.entry(races.log[pair.accesses[side]].tick).or_default().push((position, side)));
        }
        Sampler { pairs: &races.pairs, due, tick: 0, bytes: 0, samples: vec![Samples::default(); races.pairs.len()] }
    }));
    if experiments.analysis.any(samplers.iter().any(|sampler| !sampler.due.is_empty()))? {
        experiments.observe(options, &mut observers(&mut samplers))?;
    }
    Ok(samplers.into_iter().map(|sampler| sampler.samples).collect())
}

impl Races<'_> {
    fn writes(&self, pair: &Pair) -> [bool; 2] {
        pair.accesses.map(|access| self.log[access].stamp.writes)
    }

    /// What the read would see, or the writes would leave, if the two accesses came in the other order.
    pub(super) fn in_the_other_order<'s>(&self, pair: &Pair, [first, second]: &'s Samples) -> Option<&'s [u8]> {
        match self.writes(pair) {
            [false, _] => second[1].as_deref(),
            [true, false] => first[0].as_deref(),
            [true, true] => first[1].as_deref(),
        }
    }

    /// Takes out, and returns, the races between cores that cannot change a byte because both write the same values.
    /// Kernels do that when each core computes a small result for itself. Within a core, it is likelier to be chance.
    pub(super) fn take_same_values(&mut self, samples: &[Samples]) -> Vec<Pair> {
        let sampled = || self.pairs.iter().zip(samples);
        let agree = |one: &Option<Vec<u8>>, other: &Option<Vec<u8>>| one.is_some() && one == other;
        // By write, the races that it has with a later write of the same values.
        let mut twins = HashMap::<_, Vec<_>>::new();
        for (pair, [one, other]) in sampled() {
            if self.writes(pair) == [true; 2] && agree(&one[1], &other[1]) {
                twins.entry(pair.accesses[0]).or_default().push(pair);
            }
        }
        let is_harmless = |(pair, [one, other]): (&Pair, &Samples)| match self.writes(pair) {
            [true, true] => agree(&one[1], &other[1]),
            [false, _] => agree(&one[0], &other[1]),
            // Had the read come first, it would have seen what was there before, or else a twin that it waits for.
            [true, false] => {
                let [write, read] = pair.accesses;
                let awaited =
                    twins.get(&write).into_iter().flatten().filter(|it| self.completes_by(it.accesses[1], read));
                let covered = Vec::from_iter(awaited.flat_map(|twin| &twin.shared));
                agree(&one[1], &other[0])
                    && (agree(&one[0], &one[1]) || pair.shared.iter().all(|span| span.is_covered_by(&covered)))
            }
        };
        let mut harmless = Vec::from_iter(sampled().map(is_harmless)).into_iter();
        self.pairs.extract_if(.., |_| harmless.next() == Some(true)).collect()
    }
}
