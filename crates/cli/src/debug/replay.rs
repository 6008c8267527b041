//! A run that remembers how it was driven. Runs are deterministic, so going back is going forward again, less far.

use std::sync::atomic::Ordering;

use hadal_machine::observe::{Agent, Region};
use hadal_machine::{Engine, Error, Options, Program, Stop, Tensor, World};

use super::watcher::{Deed, Watcher};

/// A rank, and a core of it.
pub type Focus = (usize, usize);

type Ranks<'p> = Vec<(&'p Program, Vec<Tensor>)>;

fn share<'p>(ranks: &mut Ranks<'p>) -> Ranks<'p> {
    ranks.iter_mut().map(|(program, inputs)| (*program, inputs.iter_mut().map(Tensor::share).collect())).collect()
}

#[derive(Clone, Copy)]
enum Move {
    /// The schedule has taken so many steps, and has perhaps gone on to the brink of another.
    Scheduled {
        steps: u64,
        to_the_brink: bool,
    },
    Forced(Focus, Agent),
    Resumed(Focus, Engine),
    /// The last step has failed.
    Failed,
}

pub struct Replay<'p> {
    pub world: World<'p>,
    pub watcher: Watcher,
    /// The exit status of the first fault or gap that a step has met, even if that step has been undone.
    pub failed: Option<u8>,
    ranks: Ranks<'p>,
    options: Options,
    moves: Vec<Move>,
}

impl<'p> Replay<'p> {
    pub fn new(mut ranks: Ranks<'p>, options: Options) -> Result<Self, Error> {
        let world = World::new(share(&mut ranks), &options)?;
        Ok(Self { world, watcher: Watcher::default(), failed: None, ranks, options, moves: Vec::new() })
    }

    fn arm(&mut self, until: u64) {
        let Self { watcher, world, .. } = self;
        (watcher.hit, watcher.until, watcher.brink) = (None, until, None);
        watcher.interrupted.store(false, Ordering::Relaxed);
        watcher
            .breakpoints
            .iter_mut()
            .flatten()
            .for_each(|(rank, breakpoint)| breakpoint.arm(&world.machines()[*rank]));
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
            match self.watcher.advance(&mut self.world) {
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
    pub fn force(&mut self, focus @ (rank, core): Focus, agent: Agent) -> Result<bool, Error> {
        // A step that is asked for by name passes over breakpoints.
        let breakpoints = std::mem::take(&mut self.watcher.breakpoints);
        self.arm(u64::MAX);
        self.watcher.rank = rank;
        let moved = self.world.machines_mut()[rank].step(core, agent, Some(&mut self.watcher));
        self.watcher.breakpoints = breakpoints;
        self.moves.extend((moved == Ok(true)).then_some(Move::Forced(focus, agent)));
        self.note(moved)
    }

    pub fn resume(&mut self, focus @ (rank, core): Focus, engine: Engine) -> bool {
        self.moves.push(Move::Resumed(focus, engine));
        self.world.machines_mut()[rank].resume(core, engine)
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

    /// The last step so far that wrote any of these bytes of a rank.
    pub fn writer(&mut self, rank: usize, region: Region) -> Result<Option<Deed>, Error> {
        Ok(self.again(&self.moves.clone(), Some((rank, region)))?.watcher.followed.and_then(|(.., writer)| writer))
    }

    fn again(&mut self, moves: &[Move], followed: Option<(usize, Region)>) -> Result<Self, Error> {
        let mut again = Self::new(share(&mut self.ranks), self.options.clone())?;
        again.watcher.followed = followed.map(|(rank, region)| (rank, region, None));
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
                Move::Forced(focus, agent) => _ = again.force(focus, agent)?,
                Move::Resumed(focus, engine) => _ = again.resume(focus, engine),
                Move::Failed => {}
            }
        }
        Ok(again)
    }
}
