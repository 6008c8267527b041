//! Further runs with garbage in some bytes, which show whether those bytes reach an output.

use std::collections::BTreeMap;

use hadal_machine::observe::{Memory, Observer, Region, View};
use hadal_machine::{ErrorKind, Fill, Machine, Options, Program, Schedule, Site, Stop};

use super::span::Span;
use super::values::not_finite;
use crate::{Analysis, Error};

/// Of several suspects, this many are tested on their own.
const MOST_TESTED: usize = 8;

/// What to put into memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Garbage {
    /// Survives all arithmetic, even a product with zero.
    Nan,
    /// Huge values of either sign and zeros, which a maximum, a minimum or a predicate cannot all ignore. In the three
    /// rotations, each word has each of them once.
    Mixed(u64),
    /// Values of an ordinary size, which a weight of zero cancels.
    Finite,
    /// The injection's own bytes, or NaNs if it has none.
    Given,
}

impl Garbage {
    pub const ALL: [Self; 4] = [Self::Nan, Self::Mixed(0), Self::Mixed(1), Self::Mixed(2)];

    /// The bytes for a span, partition by partition.
    fn bytes(self, span: &Span) -> Vec<u8> {
        let byte = |partition: usize, offset: u64| match self {
            Self::Nan | Self::Given => Fill::NAN.0.to_le_bytes()[offset as usize % 4],
            Self::Finite => Fill::FINITE.0.to_le_bytes()[offset as usize % 4],
            Self::Mixed(rotation) => {
                let hash = (offset / 4 * 128 + partition as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40;
                [0x7b, 0xfb, 0][((hash + rotation) % 3) as usize]
            }
        };
        span.region().lanes().flat_map(|partition| span.bytes.clone().map(move |at| byte(partition, at))).collect()
    }
}

/// Where and when garbage goes into a run. A tick is the number of instructions and transfers that are complete.
#[derive(Clone)]
pub(super) struct Injection {
    tick: u64,
    spans: Vec<Span>,
    /// Those of the spans that get their contents back one step later.
    restored: Vec<Span>,
    /// Bytes for the spans, one after another.
    pub given: Option<Vec<u8>>,
}

impl Injection {
    pub fn at_the_start(spans: Vec<Span>) -> Self {
        Self { tick: 0, spans, restored: Vec::new(), given: None }
    }

    /// Replaces the results of the step that starts at a tick.
    pub fn after(tick: u64, spans: Vec<Span>) -> Self {
        Self { tick: tick + 1, spans, restored: Vec::new(), given: None }
    }

    /// Only the step that starts at a tick sees the garbage, except where that step also writes.
    pub fn during(tick: u64, spans: Vec<Span>, written: impl Iterator<Item = Span>) -> Self {
        let mut restored = spans.clone();
        written.for_each(|written| restored.retain(|span| !span.overlaps(&written)));
        Self { tick, spans, restored, given: None }
    }
}

/// How a run has ended.
pub(super) enum Outcome {
    Outputs(Vec<Vec<u8>>),
    Failure(Option<Site>, String),
}

impl Outcome {
    pub fn of(machine: &Machine) -> Self {
        let view = machine.view(0);
        let whole =
            |buffer: usize| Region::contiguous(Memory::Hbm(buffer), 1, 0, view.program().buffers()[buffer].size);
        Self::Outputs((0..view.program().outputs().len()).map(|it| view.read(&whole(it)).unwrap_or_default()).collect())
    }

    /// How it differs from the usual one, in words.
    pub fn difference(&self, usual: &Self, program: &Program) -> Option<String> {
        match (self, usual) {
            (Self::Failure(site, _), Self::Failure(other, _)) if site == other => None,
            (Self::Failure(_, message), _) => Some(format!("the run fails: {message}")),
            (_, Self::Failure(..)) => Some("the run does not fail".into()),
            (Self::Outputs(own), Self::Outputs(others)) => {
                let mut outputs = program.outputs().iter().zip(own.iter().zip(others));
                let (spec, (own, other)) = outputs.find(|(_, (own, other))| own != other)?;
                let width = spec.format.bytes();
                let changed = own.chunks(width).zip(other.chunks(width)).filter(|(a, b)| a != b).count();
                Some(format!("{changed} of {} elements of `{}` change", own.len() / width, spec.name))
            }
        }
    }
}

/// Pauses a run at a tick.
#[derive(Default)]
pub(super) struct Alarm {
    pub now: u64,
    pub at: u64,
}

impl Observer for Alarm {
    fn pauses(&mut self, _: &View) -> bool {
        self.now += 1;
        self.now == self.at
    }
}

pub(super) struct Experiments<'e, 'a> {
    pub analysis: &'e mut Analysis<'a>,
    /// The rounds that the first run took. Garbage can make a loop endless, so a further run gets only some more.
    rounds: u64,
    control: Option<Outcome>,
}

impl<'e, 'a> Experiments<'e, 'a> {
    pub fn new(analysis: &'e mut Analysis<'a>, rounds: u64) -> Self {
        Self { analysis, rounds, control: None }
    }

    /// The options of the first run, with other contents in unwritten memory.
    pub fn filled_with(&self, fill: Fill) -> Options {
        let mut options = self.analysis.options.clone();
        options.unwritten = Some(fill);
        options
    }

    /// A run in which unwritten memory holds zeros, which hide no garbage as NaNs would.
    pub fn control(&mut self) -> Result<&Outcome, Error> {
        let control = match self.control.take() {
            Some(control) => control,
            None => self.run(&self.filled_with(Fill::ZEROS), &[], Garbage::Nan)?,
        };
        Ok(self.control.insert(control))
    }

    /// What garbage does to the control run, if anything.
    pub fn effect(&mut self, injections: &[Injection], garbage: Garbage) -> Result<Option<String>, Error> {
        let (outcome, program) =
            (self.run(&self.filled_with(Fill::ZEROS), injections, garbage)?, self.analysis.program);
        Ok(outcome.difference(self.control()?, program))
    }

    /// The first kind of garbage that has an effect, and that effect.
    pub fn any_effect(&mut self, injections: &[Injection]) -> Result<Option<(Garbage, String)>, Error> {
        for garbage in Garbage::ALL {
            if let Some(effect) = self.effect(injections, garbage)? {
                return Ok(Some((garbage, effect)));
            }
        }
        Ok(None)
    }

    /// Says of each suspect whether it can reach an output. Where the runs cannot tell, it can.
    pub fn which_reach_an_output(&mut self, suspects: &[Vec<Injection>]) -> Result<Vec<bool>, Error> {
        let (all, outputs) = (vec![true; suspects.len()], self.analysis.program.outputs());
        if suspects.is_empty() || outputs.is_empty() {
            return Ok(all);
        }
        // An output that is a NaN already would not show the garbage.
        let Outcome::Outputs(control) = self.control()? else { return Ok(all) };
        if outputs.iter().zip(control).any(|(spec, bytes)| not_finite(spec.format, bytes).any(|it| it.1.is_nan())) {
            return Ok(all);
        }
        // The garbage of one suspect can hide that of another, so each is tried alone before all are together.
        let mut reach = all;
        for (suspect, reaches) in suspects.iter().zip(&mut reach).take(MOST_TESTED) {
            *reaches = self.any_effect(suspect)?.is_some();
        }
        if reach.iter().take(MOST_TESTED).any(|&reaches| reaches) || suspects.len() == 1 {
            return Ok(reach);
        }
        Ok(vec![self.any_effect(&suspects.concat())?.is_some(); suspects.len()])
    }

    /// Whether any of a few other schedules changes the control run's outputs.
    pub fn depends_on_the_schedule(&mut self) -> Result<bool, Error> {
        let (mut options, program) = (self.filled_with(Fill::ZEROS), self.analysis.program);
        for schedule in [Schedule::Eager, Schedule::Lazy, Schedule::Seeded(1)] {
            options.schedule = schedule;
            let is_other = schedule != self.analysis.options.schedule;
            if is_other && self.run(&options, &[], Garbage::Nan)?.difference(self.control()?, program).is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn run(&mut self, options: &Options, injections: &[Injection], garbage: Garbage) -> Result<Outcome, Error> {
        let mut machine = self.analysis.start_with(options)?;
        match self.inject(&mut machine, injections, garbage) {
            Ok(true) => Ok(Outcome::of(&machine)),
            Ok(false) => Ok(Outcome::Failure(None, "it does not end".into())),
            Err(Error::Run(error)) if error.kind() != ErrorKind::Input => {
                Ok(Outcome::Failure(error.site(), error.message().into()))
            }
            Err(error) => Err(error),
        }
    }

    /// Returns whether the run has ended in time.
    fn inject(&mut self, machine: &mut Machine, injections: &[Injection], garbage: Garbage) -> Result<bool, Error> {
        let (mut by_tick, mut alarm) = (BTreeMap::<_, Vec<_>>::new(), Alarm::default());
        injections.iter().for_each(|injection| by_tick.entry(injection.tick).or_default().push(injection));
        for (tick, due) in by_tick {
            self.run_to(machine, &mut alarm, tick)?;
            let contents = |span: &Span| {
                let core = if let Memory::OnChip { core, .. } = span.memory { core } else { 0 };
                Some((span.region(), machine.view(core).read(&span.region())?))
            };
            let saved = Vec::from_iter(due.iter().flat_map(|it| &it.restored).filter_map(contents));
            for injection in due {
                let mut given = injection.given.as_deref().filter(|_| garbage == Garbage::Given);
                for span in &injection.spans {
                    let size = span.region().run as usize * span.partitions.count_ones() as usize;
                    let own = given.as_mut().and_then(|rest| rest.split_off(..size));
                    machine.write(&span.region(), &own.map_or_else(|| garbage.bytes(span), <[u8]>::to_vec))?;
                }
            }
            if !saved.is_empty() {
                self.run_to(machine, &mut alarm, tick + 1)?;
                saved.iter().try_for_each(|(region, bytes)| machine.write(region, bytes))?;
            }
        }
        for _ in 0..4 * self.rounds + 64 {
            if self.analysis.round(machine, None)? == Stop::Finished {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn run_to(&mut self, machine: &mut Machine, alarm: &mut Alarm, tick: u64) -> Result<(), Error> {
        alarm.at = tick;
        if alarm.now < tick {
            self.analysis.advance(machine, Some(alarm))?;
        }
        Ok(())
    }
}
