//! Happens-before: what each agent is certain to come after, under every schedule, as vector clocks.
//!
//! A wait on a count comes after those updates without which the count cannot be reached. That depends on how many
//! others could have come first, which depends on the order in turn. Any consistent answer is sound, by induction on
//! the first wait that would pass too early. The search starts from the order that was observed, and weakens it.

use std::collections::{HashMap, VecDeque};

use hadal_isa::{Op, UpdateMode, WaitMode};
use hadal_machine::Site;
use hadal_machine::observe::{Agent, Update, Wait};

use super::finding::Threshold;
use super::shadow::Stamp;
use super::trace::{Act, Conflict, Event, Trace};

/// Each pass is sound for the races that it finds; later ones only add some.
const MOST_PASSES: usize = 16;
/// How many events after an access are searched for an update that could announce it.
const LOOK_AHEAD: usize = 1 << 16;
/// The semaphores of a core, and its events.
const SEMAPHORES: usize = 256;

/// The life of a semaphore or an event between two updates that do not simply add.
#[derive(Default)]
struct Epoch {
    /// The epoch before, and the release that ended it.
    opening: Option<(usize, usize)>,
    base: u64,
    value: u64,
    sources: Vec<Source>,
}

/// One agent's additions within an epoch: each one's release, and the total up to it.
struct Source {
    agent: u32,
    additions: Vec<(usize, u64)>,
}

impl Source {
    fn total(&self, count: usize) -> u64 {
        count.checked_sub(1).map_or(0, |last| self.additions[last].1)
    }
}

/// The place of a step in the order.
pub(super) struct Moment {
    clock: Vec<u32>,
    /// When its instruction was dispatched, which for a transfer is the one that issued it.
    dispatch: Dispatch,
}

/// A position in a clock, and the time that it has from an instruction's dispatch on.
#[derive(Clone, Copy)]
pub(super) struct Dispatch(usize, u32);

impl Dispatch {
    /// Comes after everything.
    pub const END: Self = Self(0, u32::MAX);

    fn precedes(self, clock: &[u32]) -> bool {
        clock[self.0] >= self.1
    }
}

impl Moment {
    pub fn dispatch(&self) -> Dispatch {
        self.dispatch
    }

    /// Whether an access is certain to be complete by now.
    pub fn follows(&self, access: Stamp) -> bool {
        self.clock[access.agent as usize] >= access.time()
    }

    /// Whether a wait before the instruction of another step would hold this one back too.
    pub fn is_held_back_with(&self, other: &Self) -> bool {
        other.dispatch.precedes(&self.clock)
    }
}

pub(super) struct Order<'t> {
    trace: &'t Trace<'t>,
    epochs: Vec<Epoch>,
    /// For each wait and each update, its epoch.
    epoch_of: Vec<u32>,
    /// The event of each release, which is an update or an issue.
    release_events: Vec<u32>,
    /// For each release, the clock that it passes on. A clock has two times for each agent: up to which it has
    /// completed its accesses, and up to which it has dispatched its instructions.
    releases: Vec<u32>,
    width: usize,
    /// What some engine comes after when the run ends.
    end: Vec<u32>,
    /// The conflicts that nothing orders.
    pub races: Vec<&'t Conflict>,
    /// The collectives that different engines put on one stream, with nothing to say which comes first.
    pub unordered_triggers: Vec<[Site; 2]>,
}

/// What an update adds, if that is all that it does.
fn addend(update: Update) -> Option<u64> {
    match update.mode {
        UpdateMode::INCREMENT => Some(1),
        UpdateMode::ADD => Some(update.value.into()),
        _ => None,
    }
}

fn join(clock: &mut [u32], other: &[u32]) {
    clock.iter_mut().zip(other).for_each(|(own, &other)| *own = other.max(*own));
}

impl<'t> Order<'t> {
    pub fn new(trace: &'t Trace) -> Self {
        let mut order = Self::observed(trace);
        for _ in 0..MOST_PASSES {
            let (mut conflicts, mut races) = (trace.conflicts.iter().peekable(), Vec::new());
            let changed = order.pass(|event, clock, _| {
                while let Some(conflict @ Conflict { earlier, .. }) = conflicts.next_if(|it| it.later.event == event) {
                    races.extend((clock[earlier.agent as usize] < earlier.time()).then_some(conflict));
                }
            });
            order.races = races;
            if !changed {
                break;
            }
        }
        order
    }

    /// Sorts the updates into epochs. Each release starts out as coming after everything.
    fn observed(trace: &'t Trace) -> Self {
        let (mut epochs, mut current) = (Vec::<Epoch>::new(), vec![None; trace.program.cores() * 2 * SEMAPHORES]);
        let (mut epoch_of, mut release_events) = (Vec::with_capacity(trace.events.len()), Vec::new());
        for (event, position) in trace.events.iter().zip(0..) {
            let target = match event.act {
                Act::Pass(Wait { mode, index, .. }) => Some((event.site().core, mode > WaitMode::GE, index)),
                Act::Signal { core, update: Update { mode, index, .. }, .. } => {
                    Some((core.into(), matches!(mode, UpdateMode::SET_EVENT | UpdateMode::CLEAR_EVENT), index))
                }
                _ => None,
            };
            let mut unused = 0;
            let id = target.map_or(&mut unused, |(core, is_event, index)| {
                current[(2 * core + usize::from(is_event)) * SEMAPHORES + usize::from(index)].get_or_insert_with(|| {
                    epochs.push(Epoch::default());
                    epochs.len() - 1
                })
            });
            if let Act::Signal { update, .. } = event.act {
                let (epoch, release) = (&mut epochs[*id], release_events.len());
                if let Some(amount) = addend(update) {
                    epoch.add(event.agent, release, amount);
                } else {
                    let base = epoch.after(update);
                    epochs.push(Epoch { opening: Some((*id, release)), base, value: base, sources: Vec::new() });
                    *id = epochs.len() - 1;
                }
            }
            release_events.extend(matches!(event.act, Act::Signal { .. } | Act::Issue(_)).then_some(position));
            epoch_of.push(*id as u32);
        }
        let width = 2 * trace.agents.len();
        let releases = vec![u32::MAX; release_events.len() * width];
        let (end, races, unordered_triggers) = Default::default();
        Self { trace, epochs, epoch_of, release_events, releases, width, end, races, unordered_triggers }
    }

    /// The moments of some steps, whose events are given in rising order.
    pub fn moments(&mut self, events: impl Iterator<Item = u32>) -> HashMap<u32, Moment> {
        let (mut wanted, mut moments) = (events.peekable(), HashMap::new());
        self.pass(|event, clock, dispatch| {
            while wanted.next_if_eq(&event).is_some() {
                moments.entry(event).or_insert_with(|| Moment { clock: clock.to_vec(), dispatch });
            }
        });
        moments
    }

    /// Whether an access is certain to be complete when all engines have ended.
    pub fn is_awaited(&self, access: Stamp) -> bool {
        self.end[access.agent as usize] >= access.time()
    }

    /// A wait on `core` that proves an access complete under every schedule, and that cannot hang if it is put before
    /// the instruction that is dispatched at `waiter`.
    pub fn wait_for(&self, access: Stamp, core: usize, waiter: Dispatch) -> Option<Threshold> {
        let first = self.release_events.partition_point(|&event| event < access.event);
        let later = self.release_events[first..].iter().zip(first..).take(LOOK_AHEAD);
        let own = later.filter(|&(&event, _)| self.trace.events[event as usize].agent == access.agent);
        own.take_while(|&(_, release)| !waiter.precedes(self.release(release))).find_map(|(&position, release)| {
            let (event, epoch) =
                (self.trace.events[position as usize], &self.epochs[self.epoch_of[position as usize] as usize]);
            let Act::Signal { core: target, update, .. } = event.act else { return None };
            // A barrier takes its count back at once.
            let op = self.trace.program.instruction(event.site())?.op;
            let serves = usize::from(target) == core
                && addend(update).is_some_and(|amount| amount > 0)
                && self.release(release)[access.agent as usize] >= access.time()
                && !matches!(op, Op::EngineBarrier(_) | Op::CoreBarrier(_));
            let share = |source: &Source| {
                source.total(source.additions.partition_point(|&(other, _)| match source.agent == access.agent {
                    true => other <= release,
                    false => !waiter.precedes(self.release(other)),
                }))
            };
            let count = epoch.base + epoch.sources.iter().map(share).sum::<u64>();
            serves.then_some(Threshold { semaphore: update.index, count })
        })
    }

    /// Whether one engine dispatches the instructions of two steps in this order, and waits for nothing between them.
    pub fn follows_with_no_wait(&self, first: &Moment, second: &Moment) -> bool {
        let (Dispatch(slot, from), Dispatch(other_slot, to)) = (first.dispatch, second.dispatch);
        let agent = (slot - self.trace.agents.len()) as u32;
        let is_its_wait = |event: &Event| event.agent == agent && matches!(event.act, Act::Pass(_));
        slot == other_slot
            && from <= to
            && !self.trace.events[from as usize / 2..to as usize / 2].iter().any(is_its_wait)
    }

    fn release(&self, release: usize) -> &[u32] {
        &self.releases[release * self.width..][..self.width]
    }

    /// Goes through the trace once, and shows the clock of each step. Returns whether any release has changed.
    fn pass(&mut self, mut at_step: impl FnMut(u32, &[u32], Dispatch)) -> bool {
        let (trace, agents) = (self.trace, self.trace.agents.len());
        let (mut clocks, mut issued) = (vec![vec![0; self.width]; agents], vec![VecDeque::new(); agents]);
        let (mut released, mut changed, mut given) = (0, false, Vec::new());
        let mut last_triggers = HashMap::new();
        self.unordered_triggers.clear();
        for (position, event) in trace.events.iter().enumerate() {
            let (agent, now, epoch) = (event.agent as usize, 2 * position as u32, self.epoch_of[position] as usize);
            if let Act::Follow(leader) = event.act {
                given.clone_from(&clocks[leader as usize]);
                given[leader as usize] = now;
            }
            let (clock, mut dispatch) = (&mut clocks[agent], Dispatch(agents + agent, now + 1));
            clock[agents + agent] = now + 1;
            match event.act {
                Act::Pass(wait) => {
                    self.acquire(&self.epochs[epoch], wait, dispatch, released, clock);
                    continue;
                }
                Act::Follow(_) => {
                    join(clock, &given);
                    continue;
                }
                Act::Drain => {
                    clock[agent] = now;
                    continue;
                }
                Act::Step { .. } => {
                    if let Some((release, issuer)) = issued[agent].pop_front() {
                        join(clock, self.release(release));
                        dispatch = issuer;
                    }
                    at_step(position as u32, clock, dispatch);
                    continue;
                }
                Act::Issue(queue) => {
                    if trace.streams.contains(&queue)
                        && let Some((last, site)) = last_triggers.insert(queue, (dispatch, event.site()))
                        && !last.precedes(clock)
                    {
                        self.unordered_triggers.push([site, event.site()]);
                    }
                    issued[queue as usize].push_back((released, dispatch));
                    given.clone_from(clock);
                    // A transfer is made of the indices that its instruction has read.
                    let reads = trace.events.get(position + 1).is_some_and(|it| {
                        it.site() == event.site() && it.agent == event.agent && matches!(it.act, Act::Step { .. })
                    });
                    given[agent] = if reads { now + 3 } else { given[agent] };
                }
                Act::Signal { update, is_early, is_offer, .. } => {
                    given.clone_from(clock);
                    given[agent] = if is_offer { given[agent] } else { now - u32::from(is_early) };
                    if let Some((before, _)) = self.epochs[epoch].opening.filter(|_| addend(update).is_none()) {
                        let Epoch { opening, sources, .. } = &self.epochs[before];
                        let lasts = sources.iter().filter_map(|source| source.additions.last()).map(|last| last.0);
                        lasts.chain(opening.map(|it| it.1)).for_each(|last| join(&mut given, self.release(last)));
                    }
                }
            }
            changed |= self.release(released) != given;
            self.releases[released * self.width..][..self.width].copy_from_slice(&given);
            released += 1;
        }
        self.end = vec![0; self.width];
        let engines = clocks.iter().zip(&trace.agents).filter(|(_, (_, agent))| matches!(agent, Agent::Engine(_)));
        engines.for_each(|(clock, _)| join(&mut self.end, clock));
        changed
    }

    /// Joins into a waiter's clock what its wait proves. The releases below `seen` came before it in this run.
    fn acquire(&self, epoch: &Epoch, wait: Wait, waiter: Dispatch, seen: usize, clock: &mut [u32]) {
        epoch.opening.iter().for_each(|&(_, release)| join(clock, self.release(release)));
        let least = match wait.mode {
            WaitMode::GE | WaitMode::EQ => u64::from(wait.value),
            WaitMode::GT => u64::from(wait.value) + 1,
            _ => return,
        };
        let possible = |source: &Source| {
            source.total(source.additions.partition_point(|it| it.0 < seen || !waiter.precedes(self.release(it.0))))
        };
        let most = match &epoch.sources[..] {
            [_] => 0,
            sources => sources.iter().map(possible).sum(),
        };
        for source in &epoch.sources {
            let from_others = if most == 0 { 0 } else { most - possible(source) };
            let proven = match least.saturating_sub(epoch.base + from_others) {
                0 => 0,
                // A transfer's addition arrives in shares, so a count short of the whole can be reached before its end.
                needed if matches!(self.trace.agents[source.agent as usize].1, Agent::Queue(_)) => {
                    source.additions.partition_point(|it| it.1 <= needed)
                }
                needed => 1 + source.additions.partition_point(|it| it.1 < needed),
            };
            let proven = proven.min(source.additions.partition_point(|it| it.0 < seen));
            source.additions[..proven].last().iter().for_each(|last| join(clock, self.release(last.0)));
        }
    }
}

impl Epoch {
    fn add(&mut self, agent: u32, release: usize, amount: u64) {
        let position = self.sources.iter().position(|source| source.agent == agent).unwrap_or_else(|| {
            self.sources.push(Source { agent, additions: Vec::new() });
            self.sources.len() - 1
        });
        let source = &mut self.sources[position];
        if amount > 0 {
            source.additions.push((release, source.total(source.additions.len()) + amount));
        }
        self.value += amount;
    }

    fn after(&self, update: Update) -> u64 {
        let value = match update.mode {
            UpdateMode::DECREMENT => (self.value as u32).wrapping_sub(1),
            UpdateMode::SUBTRACT => (self.value as u32).wrapping_sub(update.value),
            _ => update.value,
        };
        value.into()
    }
}
