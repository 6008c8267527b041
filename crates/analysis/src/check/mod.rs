//! Finds a program's bugs. One observed run shows what is suspicious; further runs, with garbage in some bytes, show
//! what really reaches an output.

mod agreement;
mod comparison;
mod deadlock;
mod draft;
mod experiment;
mod failure;
mod finding;
mod hazards;
mod injection;
mod instrument;
mod marks;
mod nan;
mod operands;
mod order;
mod protocol;
mod race;
mod radix;
mod route;
mod run;
mod search;
mod shadow;
mod span;
mod taint;
mod trace;
mod uninitialised;
mod values;

use self::experiment::Experiments;
pub use self::finding::{Finding, Findings, Kind, MissingWait, Remedy, Threshold};
pub use self::run::{CheckedRun, Checks};
use self::search::Depth;
use crate::{Analysis, Error};

impl Analysis<'_> {
    /// Makes a run with [all checks](Checks::All) and more further runs, and also traces NaNs and explains deadlocks.
    /// An error is bad input or a gap in Hadal; what is the program's fault is a finding.
    pub fn check(&mut self) -> Result<Findings, Error> {
        let (world, failure, draft) = self.search(&mut [], Depth::Thorough)?;
        let mut draft = draft.unwrap_or_default();
        match failure {
            Some(error) if error.kind().exit_status() != 1 => return Err(error.into()),
            Some(error) => {
                draft.findings.extend(failure::finding(self, world.machines(), &error)?);
                draft.notes.push((None, "the run did not end, so its outputs were not checked".into()));
            }
            None if self.any(!self.inputs_are_meaningful)? => {
                draft.notes.push((None, "NaNs were not looked for, since the inputs are arbitrary".into()));
            }
            None => nan::report(&mut Experiments::new(self, world.rounds()), world, &mut draft)?,
        }
        draft.finish(self)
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
