//! Finds a program's bugs. One observed run shows races, hangs and unwritten bytes; further runs, with some memory
//! changed, show what really reaches an output.

mod deadlock;
mod finding;
mod history;
mod ledger;
mod nan;
mod order;
mod race;
mod shadow;
mod uninitialised;

use hadal_machine::ErrorKind;

pub use self::finding::{Finding, Findings, Kind};
use self::history::History;
use crate::{Analysis, Error};

impl Analysis<'_> {
    /// Looks for races, deadlocks, faults, unwritten outputs, and for uninitialised memory and NaNs that reach an
    /// output. An error is bad input or a gap in Hadal; what is the program's fault is a finding.
    pub fn check(&mut self) -> Result<Findings, Error> {
        let (program, mut history, mut machine) = (self.program, History::new(self.program), self.start()?);
        let ended = self.advance(&mut machine, Some(&mut history));
        let mut report = Findings { findings: race::findings(&history), notes: Vec::new() };
        match ended {
            Ok(true) => {}
            Ok(false) => return Err(Error::TooLong),
            Err(Error::Run(error)) if error.kind().exit_status() == 1 => {
                report.findings.push(match error.kind() {
                    ErrorKind::Deadlock => deadlock::finding(program, &machine),
                    _ => Finding::of_fault(program, &error),
                });
                report.notes.push("the run did not end, so its outputs were not checked".into());
                return Ok(report);
            }
            Err(error) => return Err(error),
        }
        let outputs = machine.into_outputs();
        if !report.findings.is_empty() && program.cores() > 1 {
            // Cores that race in HBM repeat a result only if they take turns.
            self.options.threads = Some(std::num::NonZeroUsize::MIN);
        }
        report.findings.extend(uninitialised::unwritten_outputs(program, &mut history.ledger));
        let first_reads = history.into_first_reads();
        report.findings.extend(self.uninitialised(&first_reads, &outputs)?);
        if self.inputs_are_meaningful {
            report.findings.extend(self.nan(outputs)?);
        } else {
            report.notes.push("NaNs were not looked for, since the inputs are arbitrary".into());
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
