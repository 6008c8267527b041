//! Simulates a run on many threads, for hosts that have few processors.
//!
//! `cargo run --release --example replay -- NEFF THREADS` prints the seconds of a real run on one thread, and then those
//! on so many threads, as simulated.
//!
//! It records the executor's tasks twice on one thread, with their dependences and times: once whole, and once with
//! every body cut for them all. It then replays them under the executor's rules, at hand-over costs that it measures on
//! two real threads. It knows nothing of caches, of the memory's bandwidth, or of threads that compete for a lock, and
//! it lets no thread join a body that has begun.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::error::Error;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use hadal_executor::recording::{Event, Stage};
use hadal_executor::{Executor, Job, Threads};
use hadal_machine::{Machine, Options, Program, Stop, Tensor};

/// Longer than a thread stays awake without work.
const NAP: Duration = Duration::from_micros(100);

/// The time from offering work to an idle thread until that has begun it.
struct HandOver {
    awake: Duration,
    asleep: Duration,
}

impl HandOver {
    fn measure() -> Self {
        let threads = Arc::new(Threads::new(NonZeroUsize::new(2)));
        threads.start(2);
        let mut executor = Executor::new(threads, Vec::new(), AtomicU64::new(0));
        let mut median = |pause: Duration| {
            let mut times = Vec::from_iter((0..201).map(|_| {
                let (count, paused) = (executor.context().load(Relaxed), Instant::now());
                while paused.elapsed() < pause {}
                let started = Instant::now();
                executor.submit(Job { work: 1 << 20, ..Job::default() }, |count, _, _| _ = count.fetch_add(1, Relaxed));
                while executor.context().load(Relaxed) == count {}
                started.elapsed()
            }));
            times.sort_unstable();
            times[times.len() / 2]
        };
        Self { awake: median(NAP / 10), asleep: median(5 * NAP) }
    }
}

/// A stage as it was recorded whole, and as it was cut.
type Stages = std::vec::IntoIter<(Stage, Stage)>;

#[derive(Default)]
struct Task {
    stages: Stages,
    missing: usize,
    successors: Vec<usize>,
    /// Lower ones go first.
    rank: usize,
}

/// What a busy thread is at: a task, or else the sequencing.
struct Runner {
    task: Option<usize>,
    stages: Stages,
    helpers: Vec<usize>,
}

/// Thread 0 sequences.
struct Replay {
    cost: HandOver,
    now: Duration,
    events: std::iter::Zip<std::vec::IntoIter<Event>, std::vec::IntoIter<Event>>,
    tasks: Vec<Task>,
    pending: BTreeSet<usize>,
    /// By rank and number.
    ready: BTreeSet<(usize, usize)>,
    /// What thread 0 is waiting for, unless it is sequencing.
    wait: Option<(Vec<u64>, u64)>,
    runners: Vec<Option<Runner>>,
    /// Each with the time since when, the latest last.
    idle: Vec<(usize, Duration)>,
    stage_ends: BinaryHeap<Reverse<(Duration, usize)>>,
}

fn paired(whole: Vec<Stage>, cut: Vec<Stage>) -> Stages {
    // A body can have other stages when it is cut. Then its parts count as they were measured that way.
    let whole = if whole.len() == cut.len() { whole } else { cut.clone() };
    Vec::from_iter(whole.into_iter().zip(cut)).into_iter()
}

impl Replay {
    fn run([whole, cut]: [Vec<Event>; 2], threads: usize, cost: HandOver) -> Duration {
        let (tasks, pending, ready, wait, stage_ends) = Default::default();
        let (runners, idle) =
            ((0..threads).map(|_| None).collect(), (1..threads).map(|it| (it, Duration::ZERO)).collect());
        let (now, events) = (Duration::ZERO, whole.into_iter().zip(cut));
        let mut replay = Self { cost, now, events, tasks, pending, ready, wait, runners, idle, stage_ends };
        replay.sequence();
        replay.dispatch();
        while let Some(Reverse((now, thread))) = replay.stage_ends.pop() {
            replay.now = now;
            replay.go_on(thread);
            replay.dispatch();
        }
        assert!(replay.pending.is_empty() && replay.events.len() == 0, "the replay is stuck");
        replay.now
    }

    /// Takes an idle thread, and gives the time that it needs to get going.
    fn rouse(&mut self) -> Option<(usize, Duration)> {
        let (thread, since) = self.idle.pop()?;
        Some((thread, if self.now - since > NAP { self.cost.asleep } else { self.cost.awake }))
    }

    fn dispatch(&mut self) {
        if let Some(position) = self.idle.iter().position(|&(thread, _)| thread == 0).filter(|_| self.wait_is_over()) {
            self.idle.remove(position);
            self.sequence();
        }
        while let Some(&(_, task)) = self.ready.first()
            && let Some((thread, delay)) = self.rouse()
        {
            self.begin(thread, task, delay);
        }
    }

    fn wait_is_over(&self) -> bool {
        self.wait.as_ref().is_some_and(|(tasks, before)| {
            self.pending.first().is_none_or(|&first| first as u64 >= *before)
                && tasks.iter().all(|&task| !self.pending.contains(&(task as usize)))
        })
    }

    fn begin(&mut self, thread: usize, task: usize, delay: Duration) {
        self.ready.remove(&(self.tasks[task].rank, task));
        let stages = std::mem::take(&mut self.tasks[task].stages);
        self.runners[thread] = Some(Runner { task: Some(task), stages, helpers: Vec::new() });
        self.stage_ends.push(Reverse((self.now + delay, thread)));
    }

    /// Takes thread 0 through its events, until it has work of its own or must wait.
    fn sequence(&mut self) {
        self.wait = None;
        while let Some(events) = self.events.next() {
            match events {
                (Event::Work(whole), Event::Work(cut)) => {
                    self.runners[0] = Some(Runner { task: None, stages: paired(whole, cut), helpers: Vec::new() });
                    // It pays for a hand-over too.
                    return self.stage_ends.push(Reverse((self.now + self.cost.awake / 2, 0)));
                }
                (Event::Task { id, after, can_wait, stages: whole }, Event::Task { stages: cut, .. }) => {
                    self.add(id as usize, &after, can_wait, paired(whole, cut))
                }
                (Event::Wait { tasks, before }, _) => {
                    self.wait = Some((tasks, before));
                    if !self.wait_is_over() {
                        break;
                    }
                    self.wait = None;
                }
                _ => panic!("the two recordings differ"),
            }
        }
        self.idle.push((0, self.now));
    }

    fn add(&mut self, id: usize, after: &[u64], can_wait: bool, stages: Stages) {
        self.tasks.resize_with(self.tasks.len().max(id + 1), Task::default);
        for predecessor in after.iter().map(|&it| it as usize).filter(|it| self.pending.contains(it)) {
            self.tasks[predecessor].successors.push(id);
            self.tasks[id].missing += 1;
            if self.tasks[predecessor].rank == usize::MAX {
                self.tasks[predecessor].rank = id;
                let was_ready = self.ready.remove(&(usize::MAX, predecessor));
                self.ready.extend(was_ready.then_some((id, predecessor)));
            }
        }
        let rank = if can_wait { usize::MAX } else { id };
        (self.tasks[id].stages, self.tasks[id].rank) = (stages, rank);
        self.pending.insert(id);
        self.ready.extend((self.tasks[id].missing == 0).then_some((rank, id)));
    }

    /// Starts a thread's next stage, or ends its task.
    fn go_on(&mut self, thread: usize) {
        let mut runner = self.runners[thread].take().expect("it is busy");
        self.idle.extend(runner.helpers.drain(..).map(|helper| (helper, self.now)));
        let Some((whole, cut)) = runner.stages.next() else {
            return match runner.task {
                Some(task) => self.end(thread, task),
                None => self.sequence(),
            };
        };
        let running = self.runners.iter().flatten().count() + 1;
        let share = (self.runners.len() - running).saturating_sub(self.ready.len()) / running;
        let mut delays = Duration::ZERO;
        while runner.helpers.len() < share.min(cut.width - 1)
            && let Some((helper, delay)) = self.rouse()
        {
            runner.helpers.push(helper);
            delays += delay;
        }
        let time = match runner.helpers.len() as u32 {
            0 => whole.time,
            // Few pieces are dealt out whole. Many are those of a product, whose threads take from each other.
            helpers => {
                let (pieces, threads) = (cut.width as u32, helpers + 1);
                let busiest =
                    if pieces <= 4 { cut.time * pieces.div_ceil(threads) / pieces } else { cut.time / threads };
                (busiest + delays / threads).min(cut.time) + 2 * self.cost.awake
            }
        };
        self.runners[thread] = Some(runner);
        self.stage_ends.push(Reverse((self.now + time, thread)));
    }

    fn end(&mut self, thread: usize, task: usize) {
        self.pending.remove(&task);
        let mut kept = None;
        for successor in std::mem::take(&mut self.tasks[task].successors) {
            self.tasks[successor].missing -= 1;
            if self.tasks[successor].missing == 0 {
                let rank = self.tasks[successor].rank;
                self.ready.insert((rank, successor));
                kept = kept.or((rank == successor).then_some(successor));
            }
        }
        match kept {
            Some(task) if thread > 0 || !self.wait_is_over() => self.begin(thread, task, self.cost.awake),
            _ => self.idle.push((thread, self.now)),
        }
    }
}

/// A run that was pre-empted has a few stages that took far too long, so each gets the least of several times.
fn keep_least(events: &mut [Event], others: &[Event]) {
    for pair in events.iter_mut().zip(others) {
        if let (
            Event::Work(stages) | Event::Task { stages, .. },
            Event::Work(others) | Event::Task { stages: others, .. },
        ) = pair
        {
            stages.iter_mut().zip(others).for_each(|(stage, other)| stage.time = stage.time.min(other.time));
        }
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let [_, path, threads] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: replay NEFF THREADS".into());
    };
    let (program, threads) = (Program::load(path)?, threads.parse::<NonZeroUsize>()?);
    let inputs = program.inputs().iter().map(|spec| Tensor::random(spec.clone(), 0));
    let mut inputs = inputs.collect::<Result<Vec<_>, _>>()?;
    let mut run = |pool: Threads| {
        let (started, pool, inputs) = (Instant::now(), Arc::new(pool), inputs.iter_mut().map(Tensor::share).collect());
        let mut machine = Machine::on_threads(&program, inputs, &Options::default(), pool.clone())?;
        while machine.advance(None)? != Stop::Finished {}
        drop(machine.into_outputs());
        Ok::<_, hadal_machine::Error>((started.elapsed(), pool.take_recording()))
    };
    let mut round = || {
        let alone = run(Threads::new(Some(NonZeroUsize::MIN)))?.0;
        let recordings = [run(Threads::recording(threads, false))?.1, run(Threads::recording(threads, true))?.1];
        Ok::<_, hadal_machine::Error>((alone, recordings))
    };
    let ((alone, mut recordings), (again, others)) = (round()?, round()?);
    recordings.iter_mut().zip(&others).for_each(|(events, others)| keep_least(events, others));
    let simulated = Replay::run(recordings, threads.get(), HandOver::measure());
    println!("{} {}", alone.min(again).as_secs_f64(), simulated.as_secs_f64());
    Ok(())
}
