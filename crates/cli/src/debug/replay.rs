//! A run that remembers how it was driven. Runs are deterministic, so going back is going forward again, less far.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use hadal_machine::observe::{Agent, Observer, Region, Step, Use, View};
use hadal_machine::{Engine, Error, Machine, Options, Program, Site, Stop, Tensor};

use super::breakpoint::{Breakpoint, overlap};

#[derive(Clone, Copy)]
enum Move {
    /// The schedule has taken so many steps, and has perhaps gone on to the brink of another.
    Scheduled {
        steps: u64,
        to_the_brink: bool,
    },
    Forced(usize, Agent),
    Resumed(usize, Engine),
    /// The last step has failed.
    Failed,
}

/// An instruction, or the transfer that it issued, with the number of its step.
pub type Deed = (u64, Agent, Site);

#[derive(Default)]
pub struct Watcher {
    pub breakpoints: Vec<Option<Breakpoint>>,
    /// The position of the breakpoint that was hit.
    pub hit: Option<usize>,
    pub last: Option<Deed>,
    pub interrupted: Arc<AtomicBool>,
    pub steps: u64,
    until: u64,
    to_the_brink: bool,
    /// The instruction that the run has stopped before.
    pub brink: Option<Site>,
    /// Bytes to follow, and their last writer.
    followed: Option<(Region, Option<Deed>)>,
}

impl Watcher {
    fn test(&mut self, mut holds: impl FnMut(&mut Breakpoint) -> bool) -> bool {
        for (number, breakpoint) in self.breakpoints.iter_mut().enumerate() {
            self.hit = self.hit.or(breakpoint.as_mut().is_some_and(&mut holds).then_some(number));
        }
        self.hit.is_some()
    }
}

impl Observer for Watcher {
    fn breaks_at(&mut self, site: Site, view: &View) -> bool {
        let breaks = self.steps >= self.until || self.test(|it| it.is_before(site, view.program()));
        self.brink = breaks.then_some(site);
        breaks
    }

    fn after(&mut self, step: &Step, _: &View) {
        self.last = Some((self.steps + 1, step.agent, step.site));
        let writes =
            |region: &Region| step.accesses.iter().any(|it| it.usage != Use::Read && overlap(&it.region, region));
        if let Some((_, writer)) = self.followed.as_mut().filter(|(region, _)| writes(region)) {
            *writer = self.last;
        }
        self.test(|breakpoint| matches!(breakpoint, Breakpoint::Write(_, region) if writes(region)));
    }

    fn pauses(&mut self, view: &View) -> bool {
        self.steps += 1;
        let is_hit = self.test(|breakpoint| breakpoint.has_come_true(view));
        is_hit || self.steps >= self.until && !self.to_the_brink || self.interrupted.load(Ordering::Relaxed)
    }
}

pub struct Replay<'p> {
    pub program: &'p Program,
    pub machine: Machine<'p>,
    pub watcher: Watcher,
    /// The exit status of the first fault or gap that a step has met, even if that step has been undone.
    pub failed: Option<u8>,
    inputs: Vec<Tensor>,
    options: Options,
    moves: Vec<Move>,
}

impl<'p> Replay<'p> {
    pub fn new(program: &'p Program, mut inputs: Vec<Tensor>, options: Options) -> Result<Self, Error> {
        let machine = Machine::new(program, inputs.iter_mut().map(Tensor::share).collect(), &options)?;
        Ok(Self { program, machine, watcher: Watcher::default(), failed: None, inputs, options, moves: Vec::new() })
    }

    fn arm(&mut self, until: u64) {
        let Self { watcher, machine, .. } = self;
        (watcher.hit, watcher.until, watcher.brink) = (None, until, None);
        watcher.interrupted.store(false, Ordering::Relaxed);
        watcher.breakpoints.iter_mut().flatten().for_each(|breakpoint| breakpoint.arm(machine));
    }

    fn note<T>(&mut self, result: Result<T, Error>) -> Result<T, Error> {
        self.failed = self.failed.or(result.as_ref().err().map(|error| error.kind().exit_status()));
        if result.is_err() && !matches!(self.moves.last(), Some(Move::Failed)) {
            self.moves.push(Move::Failed);
        }
        result
    }

    /// Lets the schedule take up to so many steps.
    pub fn advance(&mut self, steps: u64) -> Result<Stop, Error> {
        let before = self.watcher.steps;
        self.arm(before.saturating_add(steps));
        let stop = loop {
            match self.machine.advance(Some(&mut self.watcher)) {
                Ok(Stop::Running) => {}
                stop => break stop,
            }
        };
        let steps = self.watcher.steps - before;
        let to_the_brink = self.watcher.brink.is_some() || matches!(stop, Ok(Stop::InstructionBreak(_)));
        self.moves.extend((steps > 0 || to_the_brink).then_some(Move::Scheduled { steps, to_the_brink }));
        self.note(stop)
    }

    /// Lets one agent take a step. Returns whether it could.
    pub fn force(&mut self, core: usize, agent: Agent) -> Result<bool, Error> {
        // A step that is asked for by name passes over breakpoints.
        let breakpoints = std::mem::take(&mut self.watcher.breakpoints);
        self.arm(u64::MAX);
        let moved = self.machine.step(core, agent, Some(&mut self.watcher));
        self.watcher.breakpoints = breakpoints;
        self.moves.extend((moved == Ok(true)).then_some(Move::Forced(core, agent)));
        self.note(moved)
    }

    pub fn resume(&mut self, core: usize, engine: Engine) -> bool {
        self.moves.push(Move::Resumed(core, engine));
        self.machine.resume(core, engine)
    }

    pub fn back(&mut self, mut count: u64) -> Result<(), Error> {
        let mut moves = self.moves.clone();
        while count > 0 {
            match moves.pop() {
                None => break,
                Some(Move::Resumed(..)) => {}
                Some(Move::Forced(..) | Move::Failed) => count -= 1,
                Some(Move::Scheduled { steps, .. }) => {
                    moves
                        .extend((steps > count).then(|| Move::Scheduled { steps: steps - count, to_the_brink: false }));
                    count = count.saturating_sub(steps);
                }
            }
        }
        let mut earlier = self.again(&moves, None)?;
        earlier.watcher.breakpoints = std::mem::take(&mut self.watcher.breakpoints);
        earlier.watcher.interrupted = self.watcher.interrupted.clone();
        earlier.failed = self.failed;
        *self = earlier;
        Ok(())
    }

    /// The last step so far that wrote any of these bytes.
    pub fn writer(&mut self, region: Region) -> Result<Option<Deed>, Error> {
        Ok(self.again(&self.moves.clone(), Some(region))?.watcher.followed.and_then(|(_, writer)| writer))
    }

    fn again(&mut self, moves: &[Move], followed: Option<Region>) -> Result<Self, Error> {
        let inputs = self.inputs.iter_mut().map(Tensor::share).collect();
        let mut again = Self::new(self.program, inputs, self.options.clone())?;
        again.watcher.followed = followed.map(|region| (region, None));
        for &step in moves {
            match step {
                Move::Scheduled { steps, to_the_brink } => {
                    let until = again.watcher.steps + steps;
                    again.watcher.to_the_brink = to_the_brink;
                    // The program's own stops come again on the way.
                    while again.advance(until - again.watcher.steps)? != Stop::Finished && again.watcher.steps < until {
                    }
                    again.watcher.to_the_brink = false;
                }
                Move::Forced(core, agent) => _ = again.force(core, agent)?,
                Move::Resumed(core, engine) => _ = again.resume(core, engine),
                Move::Failed => {}
            }
        }
        Ok(again)
    }
}
