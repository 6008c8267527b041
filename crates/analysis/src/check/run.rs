//! What every front end checks of an ordinary run.

use hadal_machine::observe::Observer;
use hadal_machine::{Fill, Machine, World};
use hadal_neff::Origin;
use serde_json::json;

use super::draft::Draft;
use super::injection::Injector;
use super::instrument::End;
use super::search::Depth;
use super::{Finding, Findings, Kind};
use crate::{Analysis, Error};

/// What a run looks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Checks {
    /// Nothing.
    None,
    /// Only arguments out of range, which other inputs can bring to a program that has passed. A run that has any is
    /// made again, with all checks.
    Ranges,
    /// What suits the program. One just as AWS's compiler made it is trusted to be synchronised, and must only write
    /// something to each output. Any other gets all checks.
    Suitable,
    /// All that could make the chip give other outputs. A program that gives no cause for suspicion runs only once.
    All,
}

/// A run that was searched for bugs.
#[non_exhaustive]
pub struct CheckedRun<'a> {
    /// The first rank of this process as the run left it, with its notices, its memories and its outputs.
    pub machine: Machine<'a>,
    /// The same for any further ranks of this process, in order.
    pub other_machines: Vec<Machine<'a>>,
    /// The fault or the gap that ended the run early, if one did. It is not among the findings.
    pub failure: Option<hadal_machine::Error>,
    /// What was found. The outputs can be trusted only if there is neither a failure nor a finding.
    pub report: Findings,
}

impl<'a> CheckedRun<'a> {
    fn new(world: World<'a>, failure: Option<hadal_machine::Error>, report: Findings) -> Self {
        let mut other_machines = world.into_machines();
        Self { machine: other_machines.remove(0), other_machines, failure, report }
    }

    /// All ranks of this process, in order.
    pub fn into_machines(self) -> Vec<Machine<'a>> {
        [self.machine].into_iter().chain(self.other_machines).collect()
    }
}

impl<'a> Analysis<'a> {
    /// Runs the program with some checks. `observers` is empty, or has one for each rank of this process. They see the
    /// first run, and no further one.
    pub fn run_with(mut self, checks: Checks, observers: &mut [&mut dyn Observer]) -> Result<CheckedRun<'a>, Error> {
        let is_foreign = self.ranks.iter().any(|rank| rank.program.neff().origin() != Origin::Compiler);
        if self.any(checks == Checks::All || checks == Checks::Suitable && is_foreign)? {
            return self.run_and_search(observers);
        }
        let needs_writes = checks == Checks::Suitable && self.options.fill()? != Fill::ZEROS;
        let mut options = self.options.clone();
        options.watch_ranges = self.any(checks == Checks::Ranges)?;
        let ranks = self.ranks.iter_mut().map(|rank| match options.watch_ranges {
            true => rank.share(),
            // No further run needs the inputs, so an output that aliases one can take it over.
            false => (rank.program, std::mem::take(&mut rank.inputs)),
        });
        let ranks = ranks.collect();
        let (mut world, mut draft) = (self.start_on(ranks, &options)?, Draft::default());
        if let End::Failed(failure) = self.conduct(&mut world, Injector::none(), observers, u64::MAX)? {
            return Ok(CheckedRun::new(world, Some(failure), Findings::default()));
        }
        if options.watch_ranges && self.any(world.machines().iter().any(|it| it.out_of_range().is_some()))? {
            drop(world);
            return self.run_and_search(&mut []);
        }
        for (local, machine) in world.machines().iter().enumerate().filter(|_| needs_writes) {
            draft.findings.extend(machine.unwritten_outputs().into_iter().map(|output| {
                let name = &machine.program().outputs()[output].name;
                let message = format!("nothing is written to the output `{name}`");
                let finding = Finding::new(Kind::UnwrittenOutput, message, machine.program(), &[]);
                finding.with("tensor", json!(name)).on(self.label(local))
            }));
        }
        Ok(CheckedRun::new(world, None, draft.finish(&self)?))
    }

    /// Runs the program with [suitable](Checks::Suitable) checks. The observer sees its first rank.
    pub fn run(self, mut observer: Option<&mut dyn Observer>) -> Result<CheckedRun<'a>, Error> {
        self.run_with(Checks::Suitable, observer.as_mut_slice())
    }

    /// The same with [no](Checks::None) checks.
    pub fn unchecked_run(self, mut observer: Option<&mut dyn Observer>) -> Result<CheckedRun<'a>, Error> {
        self.run_with(Checks::None, observer.as_mut_slice())
    }

    /// The same with [all](Checks::All) checks.
    pub fn checked_run(&mut self, mut observer: Option<&mut dyn Observer>) -> Result<CheckedRun<'a>, Error> {
        self.run_and_search(observer.as_mut_slice())
    }

    fn run_and_search(&mut self, observers: &mut [&mut dyn Observer]) -> Result<CheckedRun<'a>, Error> {
        let (world, failure, draft) = self.search(observers, Depth::Brief)?;
        let report = draft.map(|draft| draft.finish(self)).transpose()?.unwrap_or_default();
        Ok(CheckedRun::new(world, failure, report))
    }
}
