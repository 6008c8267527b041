//! `hadal check`: finds a program's bugs.

use clap::Args;
use hadal_analysis::Analysis;

use crate::failure::{Outcome, Verdict};
use crate::progress;
use crate::setup::{Launch, abandon};
use crate::terminal::ReportFlag;

#[derive(Args)]
#[command(after_help = "With no input flag, it draws the inputs as --random 0 does, and does not look for NaNs.")]
pub struct Check {
    #[command(flatten)]
    report: ReportFlag,
    #[command(flatten)]
    launch: Launch,
}

impl Check {
    pub fn run(self) -> Outcome {
        let ranks = self.launch.open()?;
        let inputs = ranks.bind(&self.launch.inputs, Some(0))?;
        let analysis = Analysis::of_ranks(inputs.ranks).options(&ranks.options);
        let report = analysis.arbitrary_inputs(inputs.arbitrary).progress(progress::bar()).check();
        let report = inputs.files.unchanged().map(|()| report)??;
        abandon(ranks);
        let printed = self.report.print(&report);
        if report.findings.is_empty() { Ok(printed?) } else { Verdict::Fault.outcome(String::new()) }
    }
}
