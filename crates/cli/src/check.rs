//! `hadal check`: finds a program's bugs.

use std::path::PathBuf;

use clap::Args;
use hadal_analysis::Analysis;

use crate::failure::{Outcome, Verdict};
use crate::setup::{InputFlags, MachineFlags, Opened};
use crate::{progress, terminal};

#[derive(Args)]
#[command(after_help = "With no input flag, it draws the inputs as --random 0 does, and does not look for NaNs.")]
pub struct Check {
    /// A NEFF, an unpacked NEFF folder or an assembly file
    program: PathBuf,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    inputs: InputFlags,
    #[command(flatten)]
    machine: MachineFlags,
}

impl Check {
    pub fn run(self) -> Outcome {
        let opened = Opened::open(&self.program)?;
        let (options, inputs) = (self.machine.options(&opened), self.inputs.resolve(&opened, Some(0))?);
        let arbitrary = inputs.drawn && self.inputs.random.is_none();
        let analysis = Analysis::new(&opened.program, inputs.tensors).options(&options);
        let report = analysis.arbitrary_inputs(arbitrary).progress(progress::bar()).check()?;
        let printed = if self.json { terminal::print_json(&report) } else { terminal::print(&report.to_string()) };
        if report.findings.is_empty() { Ok(printed?) } else { Verdict::Fault.outcome(String::new()) }
    }
}
