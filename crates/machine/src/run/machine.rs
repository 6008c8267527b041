//! One run of a program.
//!
//! The cores run in rounds, each of a fixed amount of work, and what one does to another arrives between rounds. So
//! the order of events depends on the schedule alone. All of that happens on the caller's thread, while the executor
//! computes the bodies behind it.

use std::collections::HashMap;
use std::fmt::Write;
use std::num::NonZeroUsize;
use std::sync::Arc;

use hadal_executor::Threads;
use hadal_files::one_line;
use hadal_isa::Engine;
use hadal_tensors::Tensor;

use super::environment::Environment;
use super::landing::land;
use super::observer::Observer;
use super::program::Program;
use super::scheduler::Scheduler;
use super::view::View;
use super::watch::Watch;
use crate::base::agent::{Agent, Blocker};
use crate::base::error::{Cause, Error, Result, Site};
use crate::base::lock::lock;
use crate::base::options::Options;
use crate::base::region::{Memory, Region};
use crate::base::stop::{BreakHandle, Stop};
use crate::base::unconfirmed::Unconfirmed;
use crate::base::values::Nans;
use crate::image::groups::Seat;
use crate::image::placement::{Buffer, Contents};
use crate::state::core::Core;
use crate::state::generators::Generators;
use crate::state::shared::{Offers, Shared};
use crate::state::storage::Storage;

/// The work of a round: a few hundredths of a second.
pub(crate) const ROUND: u64 = 1 << 25;

/// The work of the first round, and the least that pays for starting threads.
const SHORT_RUN: u64 = 1 << 20;

/// The threads that each such amount of work pays for.
const THREADS_FOR_A_SHORT_RUN: usize = 4;

/// The work from which huge pages pay for being zeroed.
const HUGE_PAGE_WORK: u64 = 1 << 21;

/// With more ranks than this in a process, huge pages would cost too much memory that nothing touches.
const MOST_WITH_HUGE_PAGES: usize = 8;

/// What a machine gets from its world.
pub(crate) struct Setting {
    pub seat: Option<Seat>,
    /// The ranks in this process.
    pub neighbours: usize,
    pub threads: Arc<Threads>,
    pub external_break: BreakHandle,
}

impl Setting {
    fn solitary(threads: Arc<Threads>) -> Self {
        Self { seat: None, neighbours: 1, threads, external_break: BreakHandle::new() }
    }
}

/// Where a machine stands with its world.
#[derive(Default)]
struct Standing {
    /// Its last round has ended in a way that the world must look at.
    yields: bool,
    /// The world has had a chance to carry out the collectives that it holds.
    has_offered: bool,
    last_collective: Option<Site>,
}

/// One run of a program, or one rank of a [`World`](crate::World).
pub struct Machine<'p> {
    pub(crate) run: Environment<'p>,
    pub(crate) cores: Vec<Scheduler>,
    pub(crate) failure: Option<Error>,
    /// The ranks of a process share them.
    threads: Arc<Threads>,
    neighbours: usize,
    in_round: bool,
    standing: Standing,
}

impl<'p> Machine<'p> {
    /// A machine at the start of a run. Inputs are bound by name, and are never written. For a program with
    /// [collectives](Program::collectives), use a [`World`](crate::World).
    pub fn new(program: &'p Program, inputs: Vec<Tensor>, options: &Options) -> Result<Self, Error> {
        Self::on_threads(program, inputs, options, Arc::new(Threads::new(options.threads)))
    }

    /// The same on a given pool, which is how the benchmark records a schedule.
    #[doc(hidden)]
    pub fn on_threads(
        program: &'p Program,
        inputs: Vec<Tensor>,
        options: &Options,
        threads: Arc<Threads>,
    ) -> Result<Self, Error> {
        Self::start(program, Some(inputs), options, Setting::solitary(threads))
    }

    /// A machine that goes through the same events as any run would, but computes and moves no data. It is for
    /// programs without [need of data](Program::needs_data), and has no outputs.
    pub fn dry(program: &'p Program, options: &Options) -> Result<Self, Error> {
        Self::start(program, None, options, Setting::solitary(Arc::new(Threads::new(Some(NonZeroUsize::MIN)))))
    }

    /// Without inputs it is dry.
    pub(crate) fn start(
        program: &'p Program,
        inputs: Option<Vec<Tensor>>,
        options: &Options,
        Setting { seat, neighbours, threads, external_break }: Setting,
    ) -> Result<Self, Error> {
        let dry = inputs.is_none();
        ensure!(!dry || !program.needs_data(), Input, "the program's course depends on its data, so it needs inputs");
        let has_huge_pages = |core| !dry && neighbours <= MOST_WITH_HUGE_PAGES && program.work(core) >= HUGE_PAGE_WORK;
        let storage = Storage::new(&program.image, inputs, options, threads.clone(), has_huge_pages)?.into();
        let core = |index| Scheduler::new(Core::new(&program.image, index), options.schedule);
        let cores = (0..program.cores()).map(core).collect();
        let shared = Shared {
            image: &program.image,
            options: options.clone(),
            dry,
            storage,
            external_break,
            seat,
            offers: Offers::default(),
        };
        let (run, standing) = (Environment { program, shared }, Standing::default());
        Ok(Self { run, cores, threads, neighbours, in_round: false, failure: None, standing })
    }

    /// The program that it runs.
    pub fn program(&self) -> &'p Program {
        self.run.program
    }

    /// Its number among the ranks of its world; 0 if it runs by itself.
    pub fn rank(&self) -> usize {
        self.run.shared.seat.map_or(0, |seat| seat.rank)
    }

    /// Runs for a few hundredths of a second, or until the run ends or something stops it. A stop does not change a
    /// core's order of events. After an error the machine can still be looked at, and gives that error again.
    ///
    /// Other threads may go on computing after it returns. Whatever shows data waits for them.
    pub fn advance(&mut self, observer: Option<&mut dyn Observer>) -> Result<Stop, Error> {
        let stop = self.watched(observer, |machine, mut watch| {
            if let Some(stop) = machine.take_stop() {
                return Ok(stop);
            }
            if !machine.in_round {
                machine.open_round();
            }
            machine.run_round(watch.as_deref_mut())?;
            if machine.cores.iter().all(|core| core.round_end.is_none()) {
                machine.close_round(watch.as_deref_mut())?;
            }
            if watch.is_some_and(|watch| watch.paused) {
                return Ok(Stop::Paused);
            }
            let unfinished = if machine.standing.yields { Stop::Blocked } else { Stop::Running };
            Ok(machine.take_stop().unwrap_or(if machine.has_finished() { Stop::Finished } else { unfinished }))
        })?;
        match stop {
            Stop::Running | Stop::Blocked | Stop::Paused => Ok(stop),
            // Its world settles it, after the other ranks have been sequenced too.
            Stop::Finished if self.run.shared.seat.is_some() => Ok(stop),
            _ => self.settle().map(|()| stop),
        }
    }

    /// Waits for all bodies. The failure of one has come before any of the sequencers', and so replaces that.
    pub(crate) fn settle(&mut self) -> Result<(), Error> {
        let failure = lock(&self.run.shared.storage().settled().findings).failure();
        self.failure = failure.map(|(site, cause)| self.run.program.error_at(site, cause)).or(self.failure.take());
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// Lets a halted engine go on with its next instruction. Returns whether it was halted.
    pub fn resume(&mut self, core: usize, engine: Engine) -> bool {
        self.cores.get_mut(core).is_some_and(|it| std::mem::take(&mut it.core.sequencer_mut(engine).halted))
    }

    /// A handle with which another thread can stop this machine.
    pub fn break_handle(&self) -> BreakHandle {
        self.run.shared.external_break.clone()
    }

    /// Lets one agent take one step, whatever the schedule would choose and despite a breakpoint bit. Returns whether it
    /// was ready. A collective never is, since only its world can carry it out.
    pub fn step(&mut self, core: usize, agent: Agent, observer: Option<&mut dyn Observer>) -> Result<bool, Error> {
        self.watched(observer, |machine, watch| {
            let Some(scheduler) = machine.cores.get_mut(core) else { return Ok(false) };
            match agent {
                Agent::Engine(engine) if machine.run.is_ready(&scheduler.core, engine) => {
                    scheduler.core.sequencer_mut(engine).past_breakpoint = true;
                    scheduler.act(&machine.run, watch, agent, scheduler.core.work + 1)?;
                    scheduler.core.stop = None;
                }
                Agent::Queue(queue) if scheduler.core.queues.with_transfers().any(|it| it == queue) => {
                    machine.land(core, queue, watch)?
                }
                _ => return Ok(false),
            }
            machine.deliver();
            machine.settle().map(|()| true)
        })
    }

    /// An estimate of how much of the run is done, from 0 to 1. It counts each instruction of a loop once.
    pub fn progress(&self) -> f64 {
        (self.work_done() as f64 / self.work_expected().max(1) as f64).min(1.0)
    }

    /// A look at one core, and at HBM.
    ///
    /// # Panics
    /// If the program has no such core.
    pub fn view(&self, core: usize) -> View<'_> {
        View { core: &self.cores[core].core, run: &self.run }
    }

    /// Overwrites a region with bytes in the order of [`View::read`].
    pub fn write(&mut self, region: &Region, bytes: &[u8]) -> Result<(), Error> {
        let core = if let Memory::OnChip { core, .. } = region.memory { core } else { 0 };
        let fits = core < self.cores.len() && self.view(core).size(region) == Some(bytes.len());
        if !fits {
            return Err(Error::input("the region leaves its memory, or has another size than the bytes given"));
        }
        if !bytes.is_empty() {
            self.run.shared.storage().write(region, bytes)?;
        }
        Ok(())
    }

    /// The positions of the outputs to which nothing has been written. An output that is empty, or that starts as an
    /// input, is never among them.
    pub fn unwritten_outputs(&self) -> Vec<usize> {
        let buffers = self.run.program.buffers().iter().enumerate();
        let unwritten =
            buffers.filter(|&(position, buffer)| buffer.size > 0 && !self.run.shared.storage().is_written(position));
        let output = |(_, buffer): (_, &Buffer)| match buffer.contents {
            Contents::Output { output, input: None } => Some(output),
            _ => None,
        };
        unwritten.filter_map(output).collect()
    }

    /// The threads that the run has started so far. A short run starts none.
    pub fn threads(&self) -> usize {
        Some(self.threads.count()).filter(|&count| count > 1).unwrap_or(0)
    }

    /// Where the run has computed NaNs so far, under [`Options::watch_values`].
    pub fn nans(&self) -> Nans {
        lock(&self.run.shared.storage().settled().findings).nans()
    }

    /// The first activation so far with an argument [out of range](crate::observe::OutOfRange), under
    /// [`Options::watch_ranges`].
    pub fn out_of_range(&self) -> Option<Site> {
        lock(&self.run.shared.storage().settled().findings).out_of_range()
    }

    /// The present state of the random generators.
    pub fn generators(&self) -> Generators {
        Generators::of(&mut self.run.shared.storage())
    }

    /// Makes the random generators go on from where those of another run were.
    pub fn set_generators(&mut self, generators: &Generators) {
        generators.restore(&mut self.run.shared.storage());
    }

    /// The instructions that have been executed at least once, by core, engine and position.
    pub fn executed(&self) -> impl Iterator<Item = Site> {
        let engines = self.cores.iter().flat_map(|scheduler| Engine::ALL.map(|engine| (&scheduler.core, engine)));
        engines.flat_map(|(core, engine)| {
            let executed = core.sequencer(engine).executed.iter().enumerate().filter(|(_, executed)| **executed);
            executed.map(move |(index, _)| Site { core: core.index, engine, index })
        })
    }

    /// The instructions and the fields, among those executed, that no real program has confirmed.
    pub fn unconfirmed(&self) -> Vec<Unconfirmed> {
        let (program, mut found, mut positions) = (self.run.program, Vec::new(), HashMap::new());
        // By stream and operation, those that are known to have no doubt.
        let mut confirmed = vec![<[Vec<bool>; 5]>::default(); self.cores.len()];
        for site @ Site { core, engine, index } in self.executed() {
            let (stream, confirmed) = (program.stream(core, engine), &mut confirmed[core][engine as usize]);
            confirmed.resize(stream.operations.len(), false);
            let is_confirmed = &mut confirmed[stream.slots[index].operation as usize];
            if std::mem::replace(is_confirmed, true) {
                continue;
            }
            for doubt in hadal_isa::doubts(program.generation(), &program.image.stream(core, engine)[index]) {
                *is_confirmed = false;
                let position = *positions.entry(doubt).or_insert_with(|| {
                    found.push(Unconfirmed { what: doubt.to_string(), site, count: 0 });
                    found.len() - 1
                });
                found[position].count += 1;
            }
        }
        found
    }

    /// The outputs as they now are, in their declared order.
    pub fn into_outputs(self) -> Vec<Tensor> {
        self.run.shared.storage().take_outputs(self.run.program.outputs().len())
    }

    fn watched<T>(
        &mut self,
        observer: Option<&mut dyn Observer>,
        run: impl FnOnce(&mut Self, Option<&mut Watch>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.failure.clone().map_or(Ok(()), Err)?;
        let outcome = run(self, observer.map(Watch::new).as_mut());
        self.run.shared.storage().executor.flush();
        outcome.map_err(|error| {
            self.failure = Some(error.clone());
            self.settle().err().unwrap_or(error)
        })
    }

    fn take_stop(&mut self) -> Option<Stop> {
        let own = self.cores.iter_mut().find_map(|scheduler| scheduler.core.stop.take());
        own.or_else(|| self.run.shared.external_break.take().then_some(Stop::ExternalBreak))
    }

    pub(crate) fn work_done(&self) -> u64 {
        self.cores.iter().map(|scheduler| scheduler.core.work).sum()
    }

    fn work_expected(&self) -> u64 {
        (0..self.cores.len()).map(|core| self.run.program.work(core)).sum()
    }

    pub(crate) fn is_dry(&self) -> bool {
        self.run.shared.dry
    }

    /// Whether its turn in a round of the world, which began at this much work, is over. No pause can change that.
    pub(crate) fn ends_turn(&mut self, since: u64) -> bool {
        let is_quiet = !self.in_round && self.cores.iter().all(|scheduler| scheduler.core.stop.is_none());
        let is_spent = self.work_done() - since >= ROUND;
        self.failure.is_some()
            || is_quiet && (std::mem::take(&mut self.standing.yields) || is_spent || self.has_finished())
    }

    pub(crate) fn note_collective(&mut self, site: Site) {
        (self.standing.has_offered, self.standing.last_collective) = (false, Some(site));
    }

    pub(crate) fn last_collective(&self) -> Option<Site> {
        self.standing.last_collective
    }

    pub(crate) fn fail(&mut self, site: Site, cause: Cause) {
        self.failure.get_or_insert_with(|| self.run.program.error_at(site, cause));
    }

    /// Whether nothing but a collective can let it go on.
    pub(crate) fn is_blocked(&self) -> bool {
        self.is_stalled() && self.cores.iter().all(|scheduler| scheduler.core.queues.with_transfers().next().is_none())
    }

    pub(crate) fn has_finished(&self) -> bool {
        self.cores.iter().all(|Scheduler { core, .. }| {
            core.queues.in_flight() == 0 && Engine::ALL.iter().all(|&engine| self.run.has_finished(core, engine))
        })
    }

    fn open_round(&mut self) {
        let length = if self.work_done() == 0 { SHORT_RUN } else { ROUND };
        for scheduler in &mut self.cores {
            scheduler.round_end = Some(scheduler.core.work + length);
        }
        (self.in_round, self.standing.yields) = (true, false);
    }

    fn run_round(&mut self, mut watch: Option<&mut Watch>) -> Result<(), Error> {
        let work = self.work_done().max(self.work_expected()).saturating_mul(self.neighbours as u64);
        self.threads.start(THREADS_FOR_A_SHORT_RUN * (work / SHORT_RUN) as usize);
        self.cores.iter_mut().try_for_each(|core| core.run_round(&self.run, watch.as_deref_mut()))
    }

    /// Does what involves more than one core, and what no engine is waiting for.
    fn close_round(&mut self, mut watch: Option<&mut Watch>) -> Result<(), Error> {
        // A new collective goes before the transfers that nothing waits for, which exposes a missing wait for them.
        let offers = !self.standing.has_offered && self.cores.iter().any(|it| it.core.queues.has_collective());
        while let Some((core, queue)) = self.overdue_transfer(!offers && self.is_stalled()) {
            if watch.as_ref().is_some_and(|watch| watch.paused) {
                return Ok(());
            }
            self.land(core, queue, watch.as_deref_mut())?;
            self.deliver();
        }
        self.deliver();
        self.in_round = false;
        let is_stuck = self.is_blocked() && !self.has_finished();
        if is_stuck && self.run.shared.seat.is_none() {
            return Err(self.deadlock());
        }
        self.standing.yields = offers || is_stuck;
        self.standing.has_offered |= offers;
        Ok(())
    }

    /// A transfer that its own core's round leaves: one that reaches into another core, one that a loop may be
    /// polling for, or any at all once no engine can go on.
    fn overdue_transfer(&self, stalled: bool) -> Option<(usize, usize)> {
        let mut queues = self.cores.iter().flat_map(|Scheduler { core, .. }| {
            let is_looping = core.work > self.run.program.work(core.index) + ROUND;
            let is_due = move |&queue: &usize| stalled || is_looping || core.queues.needs_peer(queue);
            core.queues.with_transfers().filter(is_due).map(|queue| (core.index, queue))
        });
        queues.next()
    }

    fn is_stalled(&self) -> bool {
        let is_idle = |core: &Core| Engine::ALL.iter().all(|&engine| !self.run.is_ready(core, engine));
        self.cores.iter().all(|Scheduler { core, .. }| core.outbox.is_empty() && is_idle(core))
    }

    fn land(&mut self, core: usize, queue: usize, watch: Option<&mut Watch>) -> Result<(), Error> {
        land(&mut self.cores[core].core, &self.run, watch, queue)
    }

    fn deliver(&mut self) {
        for sender in 0..self.cores.len() {
            for (site, core, update) in std::mem::take(&mut self.cores[sender].core.outbox) {
                self.cores[core].core.apply(site, update);
            }
        }
    }

    pub(crate) fn deadlock(&self) -> Error {
        Error::deadlock(&self.who_waits("").0)
    }

    /// A line or two for each engine that waits, and their instructions. `rank` goes before each core.
    pub(crate) fn who_waits(&self, rank: &str) -> (String, Vec<Site>) {
        let (program, mut text, mut sites) = (self.run.program, String::new(), Vec::new());
        for (view, engine) in (0..self.cores.len()).flat_map(|core| Engine::ALL.map(|it| (self.view(core), it))) {
            if view.is_halted(engine) {
                let _ = write!(text, "\n  {rank}core {} {engine} has halted", view.core.index);
            }
            let (Some(site), Some(blocker)) = (view.position(engine), view.blocker(engine)) else { continue };
            let awaited = match blocker {
                Blocker::Wait(wait) => view.explain(wait),
                Blocker::Credit(queue) => format!("credit on {}", one_line(&program.queues(site.core)[queue])),
            };
            let place = program.describe(site);
            let _ = write!(text, "\n  {rank}core {} {engine} waits for {awaited}\n    at {rank}{place}", site.core);
            sites.push(site);
        }
        for site in self.unpaired_collectives() {
            let (core, place) = (site.core, program.describe(site));
            let _ = write!(
                text,
                "\n  {rank}core {core} has started a collective, and the other core has not\n    at {rank}{place}"
            );
            sites.push(site);
        }
        (text, sites)
    }

    /// Those at the head of a stream that another core of this rank must start too.
    fn unpaired_collectives(&self) -> Vec<Site> {
        let streams = |core: usize| self.run.program.image.cores[core].queues.streams.clone();
        let head = |core: usize, stream| Some(self.cores[core].core.queues.head(streams(core).nth(stream)?)?.0);
        let needed = || (0..self.cores.len()).filter(|&core| core == 0 || !streams(core).is_empty());
        let heads =
            needed().flat_map(|core| (0..streams(core).len()).filter_map(move |it| Some((it, head(core, it)?))));
        heads.filter(|&(stream, _)| needed().any(|core| head(core, stream).is_none())).map(|(_, site)| site).collect()
    }
}
