//! How far an estimate can be trusted.
//!
//! Work that lies far from anything measured has a topic. The program is simulated again with that work slower and
//! faster, so it counts whether or not it is on the critical path.

use serde::Serialize;

use super::plan::Plan;
use super::predict::Prediction;
use super::price::Stage;

/// The factor within which the model has the time of every traced program.
const SCATTER: f64 = 1.1;
/// A doubt that cannot move the time by this share is not worth a simulation or a sentence.
const SLIGHT: f64 = 0.02;

/// A way in which work differs from all that has been measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Topic {
    Documented,
    Borrowed,
    Sequencer,
    Indices,
    ArrayTiles,
    SpecialProducts,
    VectorRates,
    PoolArithmetic,
    FewPartitions,
    ManyRuns,
    WithinHbm,
    TwoCores,
    Backlog,
    Collectives,
    LargeCollectives,
}

impl Topic {
    /// The factors on its time that are still plausible, and why.
    fn doubt(self) -> ([f64; 2], &'static str) {
        match self {
            Self::Documented => ([0.85, 1.2], "some rates come from AWS's documentation, and no trace has tested them"),
            Self::Borrowed => {
                ([0.7, 1.3], "some costs have not been measured on this chip, and are those of Trainium2")
            }
            Self::Sequencer => ([0.5, 3.0], "no trace has branches, barriers between cores, or a sequencer's stores"),
            Self::Indices => ([0.5, 3.0], "no trace has a transfer that gathers or scatters by indices"),
            Self::ArrayTiles => {
                ([0.9, 2.0], "no trace has matmuls on a part of PE's array, which are taken to overlap")
            }
            Self::SpecialProducts => ([0.9, 1.3], "no trace has microscaled, sparse or double-row matmuls"),
            Self::VectorRates => ([0.5, 2.0], "some of DVE's instructions have neither a traced nor a documented rate"),
            Self::PoolArithmetic => ([0.5, 3.0], "arithmetic on POOL has neither a traced nor a documented rate"),
            Self::FewPartitions => ([0.7, 1.3], "no trace has a long transfer on few partitions"),
            Self::ManyRuns => ([0.9, 2.0], "no trace has an engine generate the descriptors of over 1,024 runs"),
            Self::WithinHbm => ([0.5, 1.2], "no trace has a copy within HBM in long runs"),
            Self::TwoCores => {
                ([1.0, 1.25], "no trace has two cores that use HBM at once, and they may slow each other")
            }
            Self::Collectives => {
                ([0.6, 1.7], "collectives are timed from one published benchmark, and no trace has any")
            }
            Self::LargeCollectives => {
                ([0.5, 3.0], "collectives are scaled from a benchmark of up to 8 ranks of Trainium2")
            }
            Self::Backlog => (
                [0.0, 1.25],
                "POOL issues transfers faster than the semaphores keep up, which delays every engine; \
                 traces show this, but recording a trace may be what causes it",
            ),
        }
    }
}

/// The range in which the time on a chip is likely to lie.
#[derive(Serialize)]
pub struct Confidence {
    pub low_ns: u64,
    pub high_ns: u64,
    /// The largest first.
    pub doubts: Vec<Doubt>,
}

#[derive(Serialize)]
pub struct Doubt {
    pub topic: Topic,
    pub message: &'static str,
    /// How much less or more time it could mean, alone.
    pub less_ns: u64,
    pub more_ns: u64,
}

impl Doubt {
    /// The larger of the two.
    pub fn ns(&self) -> u64 {
        self.less_ns.max(self.more_ns)
    }
}

impl Plan<'_> {
    pub fn confidence(&self, prediction: &Prediction) -> Confidence {
        let estimate = prediction.estimate;
        // The doubts are found on this rank alone, which does not wait for others.
        let length =
            if self.parts.is_empty() { prediction.timeline.length } else { self.variant().time(prediction.phase) };
        let mut doubts = Vec::from_iter(self.topics(prediction).into_iter().map(|topic| {
            let ([low, high], message) = topic.doubt();
            let change = |factor| self.time_with(topic, factor, prediction.phase) - length;
            let [less_ns, more_ns] = [-change(low), change(high)].map(|time| time.round() as u64);
            Doubt { topic, message, less_ns, more_ns }
        }));
        doubts.retain(|doubt| doubt.ns() as f64 > SLIGHT * length);
        doubts.sort_by_key(|doubt| std::cmp::Reverse(doubt.ns()));

        // The doubts are independent of each other, so they add in squares.
        let combined = |phase: f64, scatter: f64, side: fn(&Doubt) -> u64| {
            doubts.iter().map(|doubt| side(doubt) as f64).fold(phase.hypot(scatter * estimate), f64::hypot)
        };
        let [quickest, slowest] = prediction.extremes;
        let less = combined(estimate - quickest, 1.0 - 1.0 / SCATTER, |doubt| doubt.less_ns);
        let more = combined(slowest - estimate, SCATTER - 1.0, |doubt| doubt.more_ns);
        Confidence { low_ns: (estimate - less).round() as u64, high_ns: (estimate + more).round() as u64, doubts }
    }

    /// Those that could matter.
    fn topics(&self, prediction: &Prediction) -> Vec<Topic> {
        let (mut counts, mut topics) = (vec![0u32; self.quotes.len()], Vec::<(Topic, f64)>::new());
        self.nodes.iter().for_each(|node| counts[node.price as usize] += 1);
        for (quote, count) in self.quotes.iter().zip(counts) {
            let Some(topic) = quote.topic else { continue };
            let [low, high] = topic.doubt().0;
            let most = (1.0 - low).max(high - 1.0) * quote.price.longest(&self.costs) * f64::from(count);
            match topics.iter_mut().find(|it| it.0 == topic) {
                Some((_, total)) => *total += most,
                None => topics.push((topic, most)),
            }
        }
        topics.retain(|&(_, most)| most > SLIGHT * prediction.timeline.length);
        let queues = &self.tracks[self.engines()..];
        let has_two_cores = queues.iter().any(|queue| queue.core != queues[0].core);
        let others = [(has_two_cores, Topic::TwoCores), (prediction.has_backlog, Topic::Backlog)];
        topics.into_iter().map(|it| it.0).chain(others.into_iter().filter(|it| it.0).map(|it| it.1)).collect()
    }

    fn time_with(&self, topic: Topic, factor: f64, phase: f64) -> f64 {
        let mut costs = self.costs.clone();
        if topic == Topic::Backlog {
            costs.software_slot.0 *= factor;
        }
        let mut variant = self.at_costs(&costs);
        for (price, quote) in variant.prices.iter_mut().zip(&self.quotes) {
            match &mut price.stage {
                Stage::Passage(passage) if topic == Topic::TwoCores => passage.service *= factor,
                _ if quote.topic == Some(topic) => *price = price.scaled(factor),
                _ => {}
            }
        }
        variant.time(phase)
    }
}
