//! What a profile says of several ranks: how long each takes, and how much of its communication nothing hides.

use serde::Serialize;

use super::model::{Cause, Plan, Prediction, Timeline, Work};

/// A rank other than the one that a profile describes in detail.
pub(super) struct Peer<'p> {
    pub plan: Plan<'p>,
    pub timeline: Timeline,
}

#[derive(Serialize)]
pub(super) struct Communication {
    /// The rank that the rest of the report describes.
    pub rank: usize,
    /// Of the whole run. If `ranks` has fewer, the others were imagined.
    pub world_size: usize,
    pub ranks: Vec<RankTimes>,
}

#[derive(Serialize)]
pub(super) struct RankTimes {
    pub rank: usize,
    pub time_ns: u64,
    /// The time in which one of its collectives runs, or waits for members.
    pub communication_ns: u64,
    /// The part of that in which it neither computes nor transfers anything.
    pub exposed_ns: u64,
    /// The part of its critical path in which it waits for other ranks.
    pub waiting_ns: u64,
}

impl RankTimes {
    fn new(plan: &Plan, timeline: &Timeline) -> Self {
        let busy = |counts: fn(&Work) -> bool| {
            timeline.busy(plan.tasks.iter().zip(0..).filter(|(task, _)| counts(&task.work)).map(|it| it.1))
        };
        let with = busy(|work| !matches!(work, Work::Control(_) | Work::Issue(_)));
        let without = busy(|work| !matches!(work, Work::Control(_) | Work::Issue(_) | Work::Collective(_)));
        let waits = timeline.path.iter().filter(|link| link.cause == Cause::Peers);
        Self {
            rank: plan.rank,
            time_ns: timeline.length.round() as u64,
            communication_ns: busy(|work| matches!(work, Work::Collective(_))).round() as u64,
            exposed_ns: (with - without).round() as u64,
            waiting_ns: waits.map(|link| link.time()).sum::<f64>().round() as u64,
        }
    }
}

impl Communication {
    /// There is none for one rank without collectives.
    pub fn new(plans: &[Plan], predictions: &[Prediction]) -> Option<Self> {
        if plans.len() == 1 && !plans[0].tracks.iter().any(|track| track.is_stream) {
            return None;
        }
        let ranks = Vec::from_iter(plans.iter().zip(predictions).map(|(plan, it)| RankTimes::new(plan, &it.timeline)));
        // The one with the most of its own to do keeps the others waiting.
        let slowest = ranks.iter().rev().max_by_key(|it| it.time_ns.saturating_sub(it.waiting_ns))?;
        Some(Self { rank: slowest.rank, world_size: plans[0].ranks, ranks })
    }
}
