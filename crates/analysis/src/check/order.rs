//! Happens-before: what each agent is certain to come after, under every schedule.
//!
//! A wait on a count comes after those updates without which the count cannot be reached. That depends on how many
//! others could have come first, which depends on the order in turn. Any consistent answer is sound, by induction on
//! the first wait that would pass too early. The search starts from the order that was observed, and weakens it.

use std::collections::{HashMap, VecDeque};

use hadal_isa::{UpdateMode, WaitMode};
use hadal_machine::observe::{Update, Wait};

use super::history::{Act, Conflict, History};

/// Each pass is sound for the races that it finds; later ones only add some.
const MOST_PASSES: usize = 16;

/// The life of a semaphore or an event between two updates that do not simply add.
#[derive(Default)]
struct Epoch {
    /// The epoch before, and the mark of the update that ended it.
    opening: Option<(usize, usize)>,
    base: u64,
    value: u64,
    sources: Vec<Source>,
}

/// One agent's additions within an epoch: each one's mark, and the total up to it.
struct Source {
    agent: u32,
    additions: Vec<(usize, u64)>,
}

impl Source {
    fn total(&self, count: usize) -> u64 {
        count.checked_sub(1).map_or(0, |last| self.additions[last].1)
    }
}

pub(super) struct Order<'h> {
    history: &'h History<'h>,
    epochs: Vec<Epoch>,
    /// For each wait and each update, its epoch.
    epoch_of: Vec<u32>,
    /// For each update and each issue, the clock that it passes on. A clock has two times for each agent: up to which
    /// it has completed its accesses, and up to which it has passed its waits.
    marks: Vec<u32>,
    width: usize,
    /// For each addition, the value that it left in this run.
    pub values: HashMap<u32, u64>,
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

impl<'h> Order<'h> {
    pub fn new(history: &'h History) -> Self {
        let (mut epochs, mut current, mut values) = (Vec::<Epoch>::new(), HashMap::new(), HashMap::new());
        let (mut epoch_of, mut marks) = (Vec::with_capacity(history.events.len()), 0);
        for (event, position) in history.events.iter().zip(0..) {
            let key = match event.act {
                Act::Pass(Wait { mode, index, .. }) => Some((event.site.core, mode > WaitMode::GE, index)),
                Act::Signal { core, update: Update { mode, index, .. }, .. } => {
                    Some((core.into(), matches!(mode, UpdateMode::SET_EVENT | UpdateMode::CLEAR_EVENT), index))
                }
                _ => None,
            };
            let mut unused = 0;
            let id = key.map_or(&mut unused, |key| {
                current.entry(key).or_insert_with(|| {
                    epochs.push(Epoch::default());
                    epochs.len() - 1
                })
            });
            if let Act::Signal { update, .. } = event.act {
                let epoch = &mut epochs[*id];
                if let Some(amount) = addend(update) {
                    epoch.add(event.agent, marks, amount);
                    values.insert(position, epoch.value);
                } else {
                    let base = epoch.after(update);
                    epochs.push(Epoch { opening: Some((*id, marks)), base, value: base, sources: Vec::new() });
                    *id = epochs.len() - 1;
                }
            }
            marks += usize::from(matches!(event.act, Act::Signal { .. } | Act::Issue(_)));
            epoch_of.push(*id as u32);
        }
        let width = 2 * history.agents.len();
        Self { history, epochs, epoch_of, marks: vec![u32::MAX; marks * width], width, values }
    }

    /// The conflicts that nothing orders.
    pub fn races(&mut self) -> Vec<&'h Conflict> {
        let mut races = Vec::new();
        for _ in 0..MOST_PASSES {
            races.clear();
            if !self.pass(&mut races) {
                break;
            }
        }
        races
    }

    fn mark(&self, mark: usize) -> &[u32] {
        &self.marks[mark * self.width..][..self.width]
    }

    /// Goes through the history once. Returns whether any mark has changed.
    fn pass(&mut self, races: &mut Vec<&'h Conflict>) -> bool {
        let (history, agents) = (self.history, self.history.agents.len());
        let (mut clocks, mut issued) = (vec![vec![0; self.width]; agents], vec![VecDeque::new(); agents]);
        let (mut conflicts, mut marks, mut changed) = (history.conflicts.iter().peekable(), 0, false);
        let mut given = Vec::new();
        for (position, event) in history.events.iter().enumerate() {
            let (agent, now, epoch) = (event.agent as usize, 2 * position as u32, self.epoch_of[position] as usize);
            let clock = &mut clocks[agent];
            match event.act {
                Act::Pass(wait) => {
                    self.acquire(&self.epochs[epoch], wait, (agents + agent, now + 1), marks, clock);
                    clock[agents + agent] = now + 1;
                    continue;
                }
                Act::Drain => {
                    clock[agent] = now;
                    continue;
                }
                Act::Step => {
                    issued[agent].pop_front().into_iter().for_each(|mark| join(clock, self.mark(mark)));
                    while let Some(conflict) = conflicts.next_if(|it| it.later.event as usize == position) {
                        races.extend(
                            (clock[conflict.earlier.agent as usize] < conflict.earlier.time()).then_some(conflict),
                        );
                    }
                    continue;
                }
                Act::Issue(queue) => {
                    issued[queue as usize].push_back(marks);
                    given.clone_from(clock);
                    // A transfer is made of the indices that its instruction has read.
                    let reads = history.events.get(position + 1).is_some_and(|it| {
                        it.site == event.site && it.agent == event.agent && matches!(it.act, Act::Step)
                    });
                    given[agent] = if reads { now + 3 } else { given[agent] };
                }
                Act::Signal { update, is_early, .. } => {
                    given.clone_from(clock);
                    given[agent] = now - u32::from(is_early);
                    if let Some((before, _)) = self.epochs[epoch].opening.filter(|_| addend(update).is_none()) {
                        let Epoch { opening, sources, .. } = &self.epochs[before];
                        let lasts = sources.iter().filter_map(|source| source.additions.last()).map(|last| last.0);
                        lasts.chain(opening.map(|it| it.1)).for_each(|mark| join(&mut given, self.mark(mark)));
                    }
                }
            }
            changed |= self.mark(marks) != given;
            self.marks[marks * self.width..][..self.width].copy_from_slice(&given);
            marks += 1;
        }
        changed
    }

    /// Joins into a waiter's clock what its wait proves. A mark comes after the wait if it has `time` in `slot`; those
    /// below `seen` came before it in this run.
    fn acquire(&self, epoch: &Epoch, wait: Wait, (slot, time): (usize, u32), seen: usize, clock: &mut [u32]) {
        epoch.opening.iter().for_each(|&(_, mark)| join(clock, self.mark(mark)));
        let least = match wait.mode {
            WaitMode::GE | WaitMode::EQ => u64::from(wait.value),
            WaitMode::GT => u64::from(wait.value) + 1,
            _ => return,
        };
        let possible =
            |source: &Source| source.additions.partition_point(|it| it.0 < seen || self.mark(it.0)[slot] < time);
        let most: u64 = epoch.base + epoch.sources.iter().map(|source| source.total(possible(source))).sum::<u64>();
        // What the count can lack and still let the wait pass.
        let slack = most.saturating_sub(least);
        for source in &epoch.sources {
            let proven = match source.total(possible(source)).saturating_sub(slack) {
                0 => 0,
                needed => 1 + source.additions.partition_point(|it| it.1 < needed),
            };
            let proven = proven.min(source.additions.partition_point(|it| it.0 < seen));
            source.additions[..proven].last().iter().for_each(|last| join(clock, self.mark(last.0)));
        }
    }
}

impl Epoch {
    fn add(&mut self, agent: u32, mark: usize, amount: u64) {
        let position = self.sources.iter().position(|source| source.agent == agent).unwrap_or_else(|| {
            self.sources.push(Source { agent, additions: Vec::new() });
            self.sources.len() - 1
        });
        let source = &mut self.sources[position];
        if amount > 0 {
            source.additions.push((mark, source.total(source.additions.len()) + amount));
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
