//! Further runs with garbage in some bytes, which show whether those bytes reach an output of any rank.

use hadal_machine::observe::{Memory, Observer, Region};
use hadal_machine::{Fill, Machine, Options, Schedule, World};

use super::agreement::Local;
use super::finding::ranks_text;
use super::injection::{Garbage, Injection, Injector};
use super::instrument::{End, Instrument};
use super::values::not_finite;
use crate::{Analysis, Error};

/// Of several suspects, this many are tested on their own.
const MOST_TESTED: usize = 8;

/// What a run has given.
pub(super) enum Outcome {
    /// Those of each rank of this process.
    Outputs(Vec<Vec<Vec<u8>>>),
    /// `None` if it does not end.
    Failure(Option<hadal_machine::Error>),
}

impl Outcome {
    pub fn of(machines: &[Machine]) -> Self {
        let outputs = |machine: &Machine| {
            let (view, program) = (machine.view(0), machine.program());
            let whole = |buffer: usize| Region::contiguous(Memory::Hbm(buffer), 1, 0, program.buffers()[buffer].size);
            (0..program.outputs().len()).map(|it| view.read(&whole(it)).unwrap_or_default()).collect()
        };
        Self::Outputs(machines.iter().map(outputs).collect())
    }

    /// Each rank, here or elsewhere, whose outputs differ from those of another run that has ended, and how.
    pub fn changes(&self, usual: &Self, analysis: &Analysis) -> Result<Vec<(usize, String)>, Error> {
        let (Self::Outputs(own), Self::Outputs(usual)) = (self, usual) else { return Ok(Vec::new()) };
        let changes = own.iter().zip(usual).enumerate().filter_map(|(local, (own, usual))| {
            let mut outputs = analysis.ranks[local].program.outputs().iter().zip(own.iter().zip(usual));
            let (spec, (own, other)) = outputs.find(|(_, (own, other))| own != other)?;
            let width = spec.format.bytes();
            let changed = own.chunks(width).zip(other.chunks(width)).filter(|(a, b)| a != b).count();
            Some((
                analysis.rank(local),
                format!("{changed} of {} elements of `{}` change", own.len() / width, spec.name),
            ))
        });
        Ok(analysis.gather(Vec::from_iter(changes))?.concat())
    }

    /// How it differs from the usual one, in words.
    pub fn difference(&self, usual: &Self, analysis: &Analysis) -> Result<Option<String>, Error> {
        let place = |error: &Option<hadal_machine::Error>| error.as_ref().and_then(|it| Some((it.rank(), it.site()?)));
        Ok(match (self, usual) {
            (Self::Failure(own), Self::Failure(other)) if place(own) == place(other) => None,
            (Self::Failure(own), _) => {
                Some(format!("the run fails: {}", own.as_ref().map_or("it does not end", |error| error.message())))
            }
            (_, Self::Failure(_)) => Some("the run does not fail".into()),
            _ => {
                let (ranks, texts): (Vec<_>, Vec<_>) = self.changes(usual, analysis)?.into_iter().unzip();
                texts.into_iter().next().map(|text| match &ranks[..] {
                    _ if analysis.world_size() == 1 => text,
                    [first, others @ ..] if !others.is_empty() => {
                        format!("{text} on rank {first}, and so do outputs of {}", ranks_text(others))
                    }
                    only => format!("{text} on {}", ranks_text(only)),
                })
            }
        })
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
            None => self.observe(&self.filled_with(Fill::ZEROS), &mut [])?,
        };
        Ok(self.control.insert(control))
    }

    /// How an outcome differs from that of the control run, if it does.
    pub fn against_control(&mut self, outcome: &Outcome) -> Result<Option<String>, Error> {
        self.control()?;
        self.control.as_ref().map_or(Ok(None), |control| outcome.difference(control, self.analysis))
    }

    /// What garbage does to the control run, if anything.
    pub fn effect(&mut self, injections: &[(usize, Injection)], garbage: Garbage) -> Result<Option<String>, Error> {
        let outcome = self.run(&self.filled_with(Fill::ZEROS), injections, garbage, &mut [])?;
        self.against_control(&outcome)
    }

    /// The first kind of garbage that has an effect, and that effect.
    pub fn any_effect(&mut self, injections: &[(usize, Injection)]) -> Result<Option<(Garbage, String)>, Error> {
        for garbage in Garbage::ALL {
            if let Some(effect) = self.effect(injections, garbage)? {
                return Ok(Some((garbage, effect)));
            }
        }
        Ok(None)
    }

    /// Says of each suspect whether it can reach an output. Where the runs cannot tell, it can.
    pub fn which_reach_an_output(&mut self, suspects: &[Local<Injection>]) -> Result<Vec<bool>, Error> {
        let (all, specs) =
            (vec![true; suspects.len()], Vec::from_iter(self.analysis.ranks.iter().map(|it| it.program.outputs())));
        if suspects.is_empty() || !self.analysis.any(specs.iter().any(|specs| !specs.is_empty()))? {
            return Ok(all);
        }
        // An output that is a NaN already would not show the garbage.
        let Outcome::Outputs(control) = self.control()? else { return Ok(all) };
        let mut outputs = specs.into_iter().flatten().zip(control.iter().flatten());
        let has_nan = outputs.any(|(spec, bytes)| not_finite(spec.format, bytes).any(|it| it.1.is_nan()));
        if self.analysis.any(has_nan)? {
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
        let mut options = self.filled_with(Fill::ZEROS);
        for schedule in [Schedule::Eager, Schedule::Lazy, Schedule::Seeded(1)] {
            options.schedule = schedule;
            if self.analysis.any(schedule != self.analysis.options.schedule)? {
                let outcome = self.observe(&options, &mut [])?;
                if self.against_control(&outcome)?.is_some() {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// A run without injections.
    pub fn observe(&mut self, options: &Options, observers: &mut [&mut dyn Observer]) -> Result<Outcome, Error> {
        self.run(options, &[], Garbage::Nan, observers)
    }

    pub fn run(
        &mut self,
        options: &Options,
        injections: &[(usize, Injection)],
        garbage: Garbage,
        observers: &mut [&mut dyn Observer],
    ) -> Result<Outcome, Error> {
        let world = self.analysis.start_with(options)?;
        self.conduct(world, &mut Injector::each(self.analysis.ranks.len(), injections, garbage), observers)
    }

    pub fn conduct(
        &mut self,
        mut world: World,
        instruments: &mut [impl Instrument],
        observers: &mut [&mut dyn Observer],
    ) -> Result<Outcome, Error> {
        match self.analysis.conduct(&mut world, instruments, observers, 4 * self.rounds + 64)? {
            End::Finished => Ok(Outcome::of(world.machines())),
            End::Cut => Ok(Outcome::Failure(None)),
            End::Failed(error) if error.kind().exit_status() == 2 => Err(error.into()),
            End::Failed(error) => Ok(Outcome::Failure(Some(error))),
        }
    }
}
