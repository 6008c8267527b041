//! Finds a program's bugs. One observed run shows races, hangs and unwritten bytes; further runs, with some memory
//! changed, show what really reaches an output.

mod both;
mod deadlock;
mod finding;
mod history;
mod ledger;
mod nan;
mod order;
mod race;
mod run;
mod shadow;
mod uninitialised;

use hadal_machine::observe::Observer;
use hadal_machine::{ErrorKind, Machine};

use self::both::Both;
pub use self::finding::{Finding, Findings, Kind};
use self::history::History;
use crate::{Analysis, Error};

/// A run that was searched for bugs.
#[non_exhaustive]
pub struct CheckedRun<'a> {
    /// The machine as the run left it, with its notices, its memories and its outputs.
    pub machine: Machine<'a>,
    /// The fault or the gap that ended the run early, if one did. It is not among the findings.
    pub failure: Option<hadal_machine::Error>,
    /// What was found. The outputs can be trusted only if there is neither a failure nor a finding.
    pub report: Findings,
}

impl<'a> Analysis<'a> {
    /// Runs the program, and looks for what could make the chip give other outputs. The observer sees this one run,
    /// and none of the further ones.
    pub fn checked_run(&mut self, observer: Option<&mut dyn Observer>) -> Result<CheckedRun<'a>, Error> {
        let (program, mut history, mut machine) = (self.program, History::new(self.program), self.start()?);
        let ended = self.advance(&mut machine, Some(&mut Both(&mut history, observer)));
        let mut report = Findings { findings: race::findings(&history), notes: Vec::new() };
        match ended {
            Ok(true) => {}
            Ok(false) => return Err(Error::TooLong),
            Err(Error::Run(error)) => return Ok(CheckedRun { machine, failure: Some(error), report }),
            Err(error) => return Err(error),
        }
        if !report.findings.is_empty() && program.cores() > 1 {
            // Cores that race in HBM repeat a result only if they take turns.
            self.options.threads = Some(std::num::NonZeroUsize::MIN);
        }
        report.findings.extend(uninitialised::unwritten_outputs(program, &mut history.ledger));
        let first_reads = history.into_first_reads();
        if !first_reads.is_empty() {
            let mut again = self.start()?;
            self.advance(&mut again, None)?;
            report.findings.extend(self.uninitialised(&first_reads, &again.into_outputs())?);
        }
        Ok(CheckedRun { machine, failure: None, report })
    }

    /// Looks for races, deadlocks, faults, unwritten outputs, and for uninitialised memory and NaNs that reach an
    /// output. An error is bad input or a gap in Hadal; what is the program's fault is a finding.
    pub fn check(&mut self) -> Result<Findings, Error> {
        let CheckedRun { machine, failure, mut report } = self.checked_run(None)?;
        match failure {
            Some(error) if error.kind().exit_status() != 1 => return Err(error.into()),
            Some(error) => {
                report.findings.push(match error.kind() {
                    ErrorKind::Deadlock => deadlock::finding(self.program, &machine),
                    _ => Finding::of_fault(self.program, &error),
                });
                report.notes.push("the run did not end, so its outputs were not checked".into());
            }
            None if self.inputs_are_meaningful => report.findings.extend(self.nan(machine.into_outputs())?),
            None => report.notes.push("NaNs were not looked for, since the inputs are arbitrary".into()),
        }
        Ok(report)
    }
}

/// The least count from 1 to `most` for which `holds` does, given that it does for `most`.
fn least_count(most: usize, mut holds: impl FnMut(usize) -> Result<bool, Error>) -> Result<usize, Error> {
    let (mut low, mut high) = (1, most);
    while low < high {
        let middle = low.midpoint(high);
        if holds(middle)? { high = middle } else { low = middle + 1 }
    }
    Ok(high)
}
