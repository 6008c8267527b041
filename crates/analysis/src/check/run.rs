//! What every front end checks of an ordinary run.

use hadal_machine::observe::Observer;
use hadal_machine::{Fill, Machine};
use hadal_neff::Origin;
use serde_json::json;

use super::{CheckedRun, Finding, Findings, Kind};
use crate::{Analysis, Error};

impl<'a> Analysis<'a> {
    /// Runs the program with the checks that suit it. One just as AWS's compiler made it is trusted to be
    /// synchronised, and must only write something to each output. Any other gets a [checked run](Self::checked_run).
    pub fn run(mut self, observer: Option<&mut dyn Observer>) -> Result<CheckedRun<'a>, Error> {
        let program = self.program;
        if program.neff().origin() != Origin::Compiler {
            return self.checked_run(observer);
        }
        let relies_on_zeros = self.options.fill()? == Fill::ZEROS;
        let mut run = self.unchecked_run(observer)?;
        if run.failure.is_none() && !relies_on_zeros {
            run.report.findings.extend(run.machine.unwritten_outputs().into_iter().map(|output| {
                let name = &program.outputs()[output].name;
                let message = format!("nothing is written to the output `{name}`");
                Finding::new(Kind::UnwrittenOutput, message, program, &[]).with("tensor", json!(name))
            }));
        }
        Ok(run)
    }

    /// Runs the program, and looks for nothing.
    pub fn unchecked_run(mut self, observer: Option<&mut dyn Observer>) -> Result<CheckedRun<'a>, Error> {
        // No further run needs the inputs, so an output that aliases one can take it over.
        let mut machine = Machine::new(self.program, std::mem::take(&mut self.inputs), &self.options)?;
        let failure = self.finish(&mut machine, observer)?;
        Ok(CheckedRun { machine, failure, report: Findings::default() })
    }
}
