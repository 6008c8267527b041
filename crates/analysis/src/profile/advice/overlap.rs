//! Steps that wait although their data is there: for a buffer, for a coarse semaphore, or behind another instruction.

use std::collections::BTreeMap;

use super::{Adviser, Remedy};
use crate::profile::flow::Gift;
use crate::profile::model::{Span, Variant, Work};

/// If one engine, or DMA, has work for this share of the time, a better order has little to gain.
const SATURATED: f64 = 0.9;
/// Two stages take turns if they run together for less than this share of the shorter one's time.
const APART: f64 = 0.3;
/// A task is put after the others of its engine for this many times what its data takes, so that it seldom holds them up.
const SLACK: f64 = 2.0;
/// A step of over this many ns, about the delay of a transfer, is worth cutting into this many pieces.
const LONG: f64 = 2000.0;
const PIECES: f64 = 8.0;

impl<'a> Adviser<'a> {
    fn span(&self, task: u32) -> Span {
        self.timeline.spans[task as usize]
    }

    /// The share of the time that the busiest engine, or a core's DMA engines, would need with nothing to wait for.
    pub(super) fn pace(&self) -> f64 {
        let (variant, tracks) = (self.plan.variant(), self.plan.tracks.len());
        let mut busy = vec![0.0; tracks + self.plan.program.cores()];
        for (task, id) in self.plan.tasks.iter().zip(0..) {
            busy[if task.is_instruction() { task.track } else { tracks + task.site.core }] += variant.occupies(id);
        }
        busy.into_iter().fold(0.0, f64::max) / self.timeline.length
    }

    /// The plan as a software pipeline: each task waits for its data alone, and comes where that has arrived, in a
    /// schedule that runs `pace` times as long as the present one.
    pub(super) fn pipeline(&self, pace: f64) -> Variant<'a> {
        let (tasks, flow, mut variant) = (&self.plan.tasks, &self.study.flow, self.plan.variant());
        let mut due = vec![0.0; tasks.len()];
        self.closing().for_each(|it| due[it as usize] = f64::INFINITY);
        for (task, id) in tasks.iter().zip(0..).filter(|(task, _)| task.is_instruction()) {
            if due[id as usize].is_infinite() {
                continue;
            }
            let (mut when, mut awaited) = (pace * self.span(id).start, Vec::new());
            for reader in self.with_transfer(id) {
                for producer in flow.producers(reader).iter().map(|it| it.task).filter(|&it| it < id) {
                    let (Span { start, end }, track) = (self.span(producer), tasks[producer as usize].track);
                    let is_in_order = track == tasks[reader as usize].track;
                    let delay = if is_in_order { 0.0 } else { SLACK * (end - start) };
                    when = when.max(due[self.waiter(producer) as usize] + delay);
                    awaited.extend((!is_in_order || self.plan.awaits(task).contains(&producer)).then_some(producer));
                }
            }
            due[id as usize] = when;
            variant.set_awaits(id, &awaited);
        }
        for (track, own) in self.plan.tracks.iter().enumerate() {
            if own.tasks.first().is_none_or(|&it| !tasks[it as usize].is_instruction()) {
                continue;
            }
            // Weights stay just before their product.
            for pair in own.tasks.windows(2).rev() {
                if let Work::Weights(_) = tasks[pair[0] as usize].work {
                    let user = own.tasks[own.tasks.partition_point(|&it| it < pair[1])..]
                        .iter()
                        .find(|&&it| !self.is_control(it));
                    let uses = |user: u32| flow.producers(user).iter().any(|it| it.task == pair[0]);
                    user.into_iter().filter(|&&it| uses(it)).for_each(|&it| due[pair[0] as usize] = due[it as usize]);
                }
            }
            let mut order = own.tasks.clone();
            order.sort_by(|&one, &other| due[one as usize].total_cmp(&due[other as usize]));
            variant.reorder(track, order);
        }
        variant
    }

    /// The two stages of a loop, one feeding the other, that have most of the critical path.
    fn chief_stages(&self) -> Option<[usize; 2]> {
        // A product stands for the loads of its weights.
        let pairs = self.families().filter(|&it| !matches!(self.work(it), Work::Weights(_))).flat_map(|consumer| {
            let fed = [consumer].into_iter().chain(self.weights(consumer));
            let producers = fed.flat_map(|it| &self.family(it).producers).filter(|it| it.1 != Gift::State);
            producers.map(move |it| [it.0, consumer])
        });
        let track = |family| self.plan.tasks[self.first(family) as usize].track;
        let loops =
            pairs.filter(|&[one, other]| self.count(one).min(self.count(other)) > 1 && track(one) != track(other));
        let critical = Vec::from_iter(self.families().map(|it| self.critical(it)));
        loops.max_by(|one, other| {
            (critical[one[0]] + critical[one[1]]).total_cmp(&(critical[other[0]] + critical[other[1]]))
        })
    }

    /// Whether two stages seldom run together, and not merely because the few rounds that are under way keep in step.
    fn take_turns(&self, producer: usize, consumer: usize) -> bool {
        let [made, used] = [producer, consumer].map(|it| &self.family(it).tasks);
        let [one, other] = [made, used].map(|tasks| self.timeline.busy(tasks.iter().copied()));
        let together = one + other - self.timeline.busy(made.iter().chain(used).copied());
        let flow = &self.study.flow;
        let is_just_ahead = |&&task: &&u32| {
            let sources = flow.producers(task).iter().flat_map(|it| flow.sources(it.task).chain([it.task]));
            let own = sources.filter(|&it| self.study.family(it) == Some(producer)).max();
            let later = &made[made.partition_point(|&it| Some(it) <= own)..];
            let Span { start, end } = self.span(task);
            later.first().is_some_and(|&it| self.span(it).start < end)
                && later.get(1).is_none_or(|&it| self.span(it).end > start)
        };
        together < APART * one.min(other) && 3 * used.iter().filter(is_just_ahead).count() < used.len()
    }

    /// A kernel without a loop, whose long steps each hand one whole tile to the next. Cut into pieces, they would run
    /// side by side, and an engine would only have to wait for the first piece to come and for the last to go.
    fn one_piece(&self) -> Option<Remedy<'a>> {
        let mut repaired = self.plan.variant();
        let is_long = |family| self.count(family) == 1 && repaired.occupies(self.first(family)) > LONG;
        let pairs =
            self.families().flat_map(|to| self.family(to).producers.iter().map(move |&(from, gift)| (from, to, gift)));
        let pairs =
            Vec::from_iter(pairs.filter(|&(from, to, gift)| gift == Gift::Tile && is_long(from) && is_long(to)));
        let (&(first, second, _), last) = (pairs.first()?, self.closing().max()?);
        let mut delays = BTreeMap::new();
        for pair in pairs.iter().map(|&(from, to, _)| [from, to].map(|it| self.first(it))) {
            let (waiter, [from, _]) = (self.waiter(pair[1]), pair);
            for task in self.prelude(waiter).iter().copied().chain([waiter]) {
                repaired.rewire(task, |awaited| (awaited != from).then_some(awaited));
            }
            repaired.set_awaits(last, &[repaired.awaits(last), &[from]].concat());
            for [own, other] in [pair, [pair[1], from]] {
                let (Span { start, end }, busy) = (self.span(other), repaired.occupies(other));
                *delays.entry(own).or_insert(0.0) += (end - start - busy).clamp(0.0, LONG) + busy / PIECES;
            }
        }
        for (task, delay) in delays.into_iter().filter(|&(task, _)| self.waiter(task) == task) {
            let busy = repaired.occupies(task);
            repaired.merge(task, self.plan.tasks[task as usize].work, busy / (busy + delay));
        }
        Some(Remedy {
            kind: "no-overlap",
            problem: format!("{} cannot start until {} has ended", self.subject(second), self.subject(first)),
            cure: "Cut the work into about eight tiles and loop over them, so that one moves while another is computed on.",
            culprits: vec![first, second],
            repaired,
        })
    }

    pub(super) fn overlap(&self) -> Option<Remedy<'a>> {
        let pace = self.pace();
        if pace >= SATURATED {
            return None;
        }
        let Some([producer, consumer]) = self.chief_stages() else { return self.one_piece() };
        let (first, second) = (self.subject(producer), self.subject(consumer));
        let (kind, problem, cure) = if self.take_turns(producer, consumer) {
            (
                "no-overlap",
                format!("{first} and {second}, which take their data, run in turns and not at the same time"),
                "Give each round tiles of its own, or two sets that take turns; wait for no more than a step needs; and \
                 start the next round's loads before this round's stores.",
            )
        } else {
            (
                "stalls",
                format!(
                    "{first} and {second} overlap, but no engine has work for more than {:.0}% of the time",
                    100.0 * pace
                ),
                "Work further ahead: give the loop more buffers, and put the next rounds' early steps before this \
                 round's late ones.",
            )
        };
        Some(Remedy { kind, problem, cure, culprits: vec![producer, consumer], repaired: self.pipeline(pace) })
    }
}
