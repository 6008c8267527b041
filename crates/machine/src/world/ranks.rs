//! A run of several ranks.
//!
//! The ranks advance in lock-step. In a round each runs until it is blocked or has done a fixed amount of work. Then
//! all tell each other where they are, and carry out the collectives that are complete. So the order of events depends
//! on the schedule alone, whatever the number of threads or the transport.

use std::num::NonZeroUsize;
use std::sync::Arc;

use hadal_executor::Threads;
use hadal_tensors::Tensor;

use super::link::Link;
use super::matching::{Match, matches};
use super::meeting::{Peers, Venue};
use super::status::{Course, Status};
use super::verdict::Verdict;
use crate::base::error::Error;
use crate::base::options::Options;
use crate::base::stop::{BreakHandle, Stop};
use crate::image::groups::Seat;
use crate::run::machine::{Machine, ROUND, Setting};
use crate::run::observer::Observer;
use crate::run::program::Program;

/// The ranks of one run: all of them, or the one that is in this process. Each is a [`Machine`].
///
/// ```
/// use hadal_machine::{Options, Tensor, World};
///
/// let program = hadal_loader::load("../../examples/all_reduce.hasm")?;
/// let rank = |value: f32| {
///     let x = Tensor::from_bytes(program.inputs()[0].clone(), value.to_le_bytes().repeat(1024))?;
///     Ok::<_, Box<dyn std::error::Error>>((&program, vec![x]))
/// };
/// let outputs = World::new(vec![rank(1.0)?, rank(2.0)?], &Options::default())?.run()?;
/// assert_eq!(outputs[1][0].as_bytes()[..4], 3f32.to_le_bytes());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct World<'p> {
    venue: Venue<'p>,
    ranks: usize,
    /// The machine that has the turn, and its work when that began.
    turn: (usize, u64),
    /// The machine that the last stop came from.
    active: usize,
    rounds: u64,
    end: Option<Result<(), Error>>,
}

impl<'p> World<'p> {
    /// The most ranks of a run.
    pub const MOST_RANKS: usize = 1024;

    /// All ranks in this process, each with its program and its inputs. [`Tensor::share`] gives several ranks one input
    /// without a copy.
    pub fn new(ranks: Vec<(&'p Program, Vec<Tensor>)>, options: &Options) -> Result<Self, Error> {
        let seat = Seat { rank: 0, ranks: ranks.len() };
        Self::start(
            ranks.into_iter().map(|(program, inputs)| (program, Some(inputs))).collect(),
            seat,
            Peers::Here,
            options,
        )
    }

    /// The same with [dry](Machine::dry) machines.
    pub fn dry(programs: &[&'p Program], options: &Options) -> Result<Self, Error> {
        let seat = Seat { rank: 0, ranks: programs.len() };
        Self::start(programs.iter().map(|&program| (program, None)).collect(), seat, Peers::Here, options)
    }

    /// One rank of `ranks`, whose peers are imagined: they are always there, and give what it gives. That is enough to
    /// time it, but its outputs mean nothing. Without inputs it is dry.
    pub fn alone(
        program: &'p Program,
        inputs: Option<Vec<Tensor>>,
        rank: usize,
        ranks: usize,
        options: &Options,
    ) -> Result<Self, Error> {
        Self::start(vec![(program, inputs)], Seat { rank, ranks }, Peers::Imagined, options)
    }

    /// The rank at this end of a link. It returns when all ranks have joined, and fails on all if one cannot start.
    pub fn join(program: &'p Program, inputs: Vec<Tensor>, link: &Link, options: &Options) -> Result<Self, Error> {
        let seat = Seat { rank: link.rank(), ranks: link.ranks() };
        let world = Self::start(vec![(program, Some(inputs))], seat, Peers::Linked(link.clone()), options);
        link.all_gather(world.as_ref().err().cloned())?.into_iter().flatten().next().map_or(world, Err)
    }

    fn start(
        locals: Vec<(&'p Program, Option<Vec<Tensor>>)>,
        Seat { rank: first, ranks }: Seat,
        peers: Peers,
        options: &Options,
    ) -> Result<Self, Error> {
        ensure!(
            (1..=Self::MOST_RANKS).contains(&ranks),
            Input,
            "a run has 1 to {} ranks, not {ranks}",
            Self::MOST_RANKS
        );
        ensure!(first < ranks, Input, "there is no rank {first} among {ranks}");
        let (neighbours, threads) =
            (locals.len(), if locals[0].1.is_none() { Some(NonZeroUsize::MIN) } else { options.threads });
        let (threads, external_break) = (Arc::new(Threads::new(threads)), BreakHandle::new());
        let machine = |((program, inputs), rank): ((&'p Program, _), usize)| {
            let needed = program.ranks();
            ensure!(
                needed <= ranks,
                Input,
                "the program names rank {}, so it needs {needed} ranks and not {ranks}",
                needed - 1
            );
            let (threads, external_break) = (threads.clone(), external_break.clone());
            let setting = Setting { seat: Some(Seat { rank, ranks }), neighbours, threads, external_break };
            Machine::start(program, inputs, options, setting).map_err(|error| blame(error, rank, ranks))
        };
        let machines = locals.into_iter().zip(first..).map(machine).collect::<Result<_, Error>>()?;
        Ok(Self { venue: Venue::new(machines, peers), ranks, turn: (0, 0), active: 0, rounds: 0, end: None })
    }

    /// Runs for a few hundredths of a second, or until the run ends or something stops it. `observers` is empty, or has
    /// one for each of the [machines](Self::machines).
    ///
    /// A stop is that of the [active](Self::active) machine, and changes no order of events. [`Stop::Finished`] and
    /// errors are those of the whole run, and come in all its processes alike.
    pub fn advance(&mut self, observers: &mut [&mut dyn Observer]) -> Result<Stop, Error> {
        if let Some(end) = self.end.clone() {
            return end.map(|()| Stop::Finished);
        }
        let mut spent = 0;
        while let Some(machine) = self.venue.machines.get_mut(self.turn.0) {
            let (index, before) = (self.turn.0, machine.work_done());
            if machine.ends_turn(self.turn.1) {
                // After a fault the other ranks need not go on.
                let next = if machine.failure.is_some() { self.venue.machines.len() } else { index + 1 };
                self.give_turn(next);
                continue;
            }
            if spent >= ROUND {
                return Ok(Stop::Running);
            }
            let stop = machine.advance(observers.get_mut(index).map(|it| &mut **it as _));
            (self.active, spent) = (index, spent + machine.work_done() - before);
            if let Some(stop) = stop.ok().filter(|stop| !matches!(stop, Stop::Running | Stop::Blocked | Stop::Finished))
            {
                return Ok(stop);
            }
        }
        self.give_turn(0);
        self.rounds += 1;
        let outcome = self.close_round(observers).map_err(|error| self.failure_of_a_body().unwrap_or(error));
        self.end = outcome.map(|has_finished| has_finished.then_some(())).transpose();
        match (self.end.clone(), self.venue.paused.take()) {
            (Some(end), _) => end.map(|()| Stop::Finished),
            (None, Some(index)) => {
                self.active = index;
                Ok(Stop::Paused)
            }
            (None, None) => Ok(Stop::Running),
        }
    }

    /// Runs to the end, and returns the outputs of each of the machines.
    pub fn run(mut self) -> Result<Vec<Vec<Tensor>>, Error> {
        while self.advance(&mut [])? != Stop::Finished {}
        Ok(self.into_machines().into_iter().map(Machine::into_outputs).collect())
    }

    /// How many ranks the run has, here and elsewhere.
    pub fn ranks(&self) -> usize {
        self.ranks
    }

    /// The ranks that are in this process, in order.
    pub fn machines(&self) -> &[Machine<'p>] {
        &self.venue.machines
    }

    /// The same, to step or to change.
    pub fn machines_mut(&mut self) -> &mut [Machine<'p>] {
        &mut self.venue.machines
    }

    /// The same, for their outputs.
    pub fn into_machines(self) -> Vec<Machine<'p>> {
        self.venue.machines
    }

    /// The position among the machines of the one that the last stop came from.
    pub fn active(&self) -> usize {
        self.active
    }

    /// The rounds that have ended. All processes count the same, whatever their observers do.
    pub fn rounds(&self) -> u64 {
        self.rounds
    }

    /// An estimate of how much of the run is done, from 0 to 1.
    pub fn progress(&self) -> f64 {
        self.machines().iter().map(Machine::progress).sum::<f64>() / self.machines().len() as f64
    }

    /// A handle with which another thread can stop the machines of this process.
    pub fn break_handle(&self) -> BreakHandle {
        self.machines()[0].break_handle()
    }

    fn give_turn(&mut self, index: usize) {
        self.turn = (index, self.venue.machines.get(index).map_or(0, Machine::work_done));
    }

    /// One that no status has shown yet. It came before whatever else has ended the run.
    fn failure_of_a_body(&mut self) -> Option<Error> {
        let (ranks, is_linked) = (self.ranks, self.venue.peers.link().is_some());
        let mut unseen = self.venue.machines.iter_mut().filter(|machine| !is_linked && machine.failure.is_none());
        unseen.find_map(|machine| machine.settle().err().map(|error| blame(error, machine.rank(), ranks)))
    }

    /// Returns whether all ranks have finished.
    fn close_round(&mut self, observers: &mut [&mut dyn Observer]) -> Result<bool, Error> {
        // A body's failure becomes its machine's, and so a part of the status. Ranks that share threads do not wait for
        // their bodies until the end, so that those of all can run together.
        let is_linked = self.venue.peers.link().is_some();
        let is_due = |machine: &&mut Machine| machine.has_finished() || is_linked && machine.is_blocked();
        self.venue.machines.iter_mut().filter(is_due).for_each(|machine| _ = machine.settle());
        let status = |machine: &Machine| Status::of(machine).map_err(|error| blame(error, machine.rank(), self.ranks));
        let mut statuses = Vec::from_iter(self.machines().iter().map(status));
        if let Some(link) = self.venue.peers.link() {
            statuses = link.all_gather(statuses.remove(0))?;
        }
        let statuses = statuses.into_iter().collect::<Result<Vec<_>, _>>()?;

        let (rank, is_alone) = (self.machines()[0].rank(), matches!(self.venue.peers, Peers::Imagined));
        let found = match is_alone {
            true => statuses[0].arrivals.iter().map(|arrival| Match { arrivals: vec![(rank, arrival)] }).collect(),
            false => matches(&statuses, &self.venue.mail),
        };
        let is = |course| statuses.iter().filter(|status| status.course == course).count();
        let has_finished = is(Course::Finished) == statuses.len();
        let verdict = match &found[..] {
            [] if has_finished => Verdict::on_end(&self.venue.mail),
            [] if is(Course::Running) > 0 => None,
            [] if self.ranks == 1 || is_alone => return Err(blame(self.machines()[0].deadlock(), rank, self.ranks)),
            [] => Some(Verdict::on_stall(&statuses)),
            found => found.iter().find_map(|found| Verdict::on_match(found, &self.venue.mail)),
        };
        verdict.map_or(Ok(()), |verdict| Err(verdict.into_error(&self.venue)))?;
        found.iter().try_for_each(|found| self.venue.carry_out(found, observers))?;
        Ok(has_finished)
    }
}

/// With one rank there is no need to say which.
fn blame(error: Error, rank: usize, ranks: usize) -> Error {
    if ranks > 1 { error.on_rank(rank) } else { error }
}

// It is here because a world needs a program, and the two files must not need each other.
impl Program {
    /// Runs to the end as the only rank, and returns the outputs in their declared order. Inputs are bound by name.
    ///
    /// It passes over breakpoints, leaves a halted engine halted, and drops the notices. A [`Machine`] shows all three.
    pub fn run(&self, inputs: Vec<Tensor>, options: &Options) -> Result<Vec<Tensor>, Error> {
        Ok(World::new(vec![(self, inputs)], options)?.run()?.remove(0))
    }
}
