//! Finds a program's bugs. One observed run shows what is suspicious; further runs, with garbage in some bytes, show
//! what really reaches an output.

mod both;
mod deadlock;
mod equality;
mod experiment;
mod finding;
mod hazards;
mod marks;
mod nan;
mod order;
mod protocol;
mod race;
mod radix;
mod run;
mod shadow;
mod span;
mod trace;
mod uninitialised;
mod values;

use std::num::NonZeroUsize;

use hadal_machine::observe::Observer;
use hadal_machine::{ErrorKind, Fill, Machine, Stop};

use self::both::Both;
use self::experiment::{Experiments, Outcome};
pub use self::finding::{Finding, Findings, Kind, MissingWait, Remedy, Threshold};
use self::order::Order;
use self::trace::{Keep, Trace};
use crate::{Analysis, Error};

/// A run that touches fewer bytes than this takes only milliseconds, and is always searched thoroughly.
const SHORT_RUN: u64 = 1 << 24;

/// How many further runs a search for uninitialised reads may take.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Depth {
    /// One to test them all, and some more to trace one cause.
    Brief,
    Thorough,
}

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
    /// Runs the program, and looks for what could make the chip give other outputs. A program that gives no cause for
    /// suspicion runs only once. The observer sees that first run, and no further one.
    pub fn checked_run(&mut self, observer: Option<&mut dyn Observer>) -> Result<CheckedRun<'a>, Error> {
        self.search(observer, Depth::Brief)
    }

    /// Makes a [checked run](Self::checked_run), with more further runs, and also traces NaNs and explains deadlocks.
    /// An error is bad input or a gap in Hadal; what is the program's fault is a finding.
    pub fn check(&mut self) -> Result<Findings, Error> {
        let CheckedRun { machine, failure, mut report } = self.search(None, Depth::Thorough)?;
        match failure {
            Some(error) if error.kind().exit_status() != 1 => return Err(error.into()),
            Some(error) => {
                report.findings.push(match error.kind() {
                    ErrorKind::Deadlock => deadlock::finding(self.program, &machine),
                    _ => Finding::of_fault(self.program, &error),
                });
                report.notes.push("the run did not end, so its outputs were not checked".into());
            }
            None if self.inputs_are_meaningful => self.trace_nans(machine, &mut report)?,
            None => report.notes.push("NaNs were not looked for, since the inputs are arbitrary".into()),
        }
        Ok(report)
    }

    fn search(&mut self, mut observer: Option<&mut dyn Observer>, depth: Depth) -> Result<CheckedRun<'a>, Error> {
        let mut options = self.options.clone();
        options.watch_values |=
            self.inputs_are_meaningful && (depth == Depth::Thorough || hazards::has_valid_ranges(self.program));
        let (mut trace, mut machine) = (Trace::new(self.program, Keep::Latest), self.start_with(&options)?);
        let mut rounds = 0;
        let failure = loop {
            rounds += 1;
            match self.round(&mut machine, Some(&mut Both(&mut trace, observer.as_deref_mut()))) {
                Ok(Stop::Finished) => break None,
                Ok(_) if trace.is_full() => {
                    // If the program is in an endless loop, that is the thing to report.
                    drop(trace);
                    let failure = self.finish(&mut machine, observer)?.ok_or(Error::TooLong)?;
                    return Ok(CheckedRun { machine, failure: Some(failure), report: Findings::default() });
                }
                Ok(_) => {}
                Err(Error::Run(error)) => break Some(error),
                Err(error) => return Err(error),
            }
        };
        if let Some(site) = failure.as_ref().and_then(hadal_machine::Error::site) {
            trace.log_failure(site, &machine.view(site.core));
        }
        let depth = if trace.traffic < SHORT_RUN { Depth::Thorough } else { depth };
        let report = match &failure {
            Some(error) if error.kind().exit_status() != 1 => Findings::default(),
            _ => self.judge(trace, failure.is_none().then_some(&machine), rounds, depth)?,
        };
        Ok(CheckedRun { machine, failure, report })
    }

    /// Draws the conclusions from a trace, and from the machine if that has come to the program's end.
    fn judge(
        &mut self,
        mut trace: Trace,
        ended: Option<&Machine>,
        rounds: u64,
        depth: Depth,
    ) -> Result<Findings, Error> {
        let (mut order, mut report) = (Order::new(&trace), Findings::default());
        if !order.races.is_empty() && self.program.cores() > 1 {
            // Cores that race in HBM repeat a result only if they take turns.
            self.options.threads = Some(NonZeroUsize::MIN);
        }
        let reads_zeros = self.options.fill()? == Fill::ZEROS;
        let experiments = &mut Experiments::new(self, rounds);
        if !order.races.is_empty() {
            race::report(experiments, &trace, &mut order, &mut report)?;
        }
        report.findings.extend(protocol::unpaired_barriers(&trace));
        if ended.is_some() {
            report.findings.extend(protocol::unawaited_stores(&trace, &order));
            if !reads_zeros {
                report.findings.extend(uninitialised::unwritten_outputs(&mut trace));
            }
            trace.hazards.report(experiments, &mut report)?;
        }
        if report.has(Kind::Race) {
            uninitialised::forget_early_reads(&mut trace);
        }
        let accumulations = trace.hazards.doubtful_products();
        trace.first_reads.retain(|read| !accumulations.contains(&read.site) || !marks::is_psum(read.spans[0].memory));
        let is_suspect = match ended {
            _ if reads_zeros || trace.first_reads.is_empty() => false,
            Some(machine) if report.findings.is_empty() => {
                uninitialised::matters(experiments, &trace, &Outcome::of(machine), depth)?
            }
            // The NaNs of another cause could hide these, and garbage in an index can be the cause of a fault.
            _ => matches!(experiments.control()?, Outcome::Outputs(_)),
        };
        if is_suspect {
            report.findings.extend(uninitialised::trace_reads(experiments, &trace, depth)?);
        }
        if let Some(machine) = ended.filter(|_| !reads_zeros && report.findings.is_empty()) {
            report.findings.extend(trace.hazards.unset_accumulator(experiments, machine)?);
            report.findings.extend(equality::finding(experiments, &trace.blind_tests)?);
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
