//! `hadal run`: executes a program, and saves or checks its outputs.

pub mod dump;
mod job;
pub mod report;
mod results;
mod watch;

use std::num::NonZeroUsize;
use std::path::Path;
use std::time::Instant;

use clap::Args;
use hadal_analysis::{Analysis, Checks};
use hadal_asm::Stop;
use hadal_files::Batch;
use hadal_machine::observe::Observer;
use hadal_machine::{Error, ErrorKind, Link};

use self::job::Job;
use self::report::Report;
use self::results::ResultFlags;
use crate::batch::{self, Line, Tree};
use crate::failure::{Failure, Outcome, Verdict};
use crate::inputs::InputFlags;
use crate::ranks::{Bound, Ranks, check_settings};
use crate::setup::{Launch, MachineFlags, Opened, abandon, processors};
use crate::terminal::{ReportFlag, counted};
use crate::{info, progress};

const EXAMPLES: &str = "\
Examples:
  hadal run model.neff --inputs in.npz --output out
  hadal run model.neff --inputs in --expect reference --rtol 1e-2 --atol 1e-3
  hadal run kernel.hasm                      on its own inputs, against its own expectations
  hadal run compiler-cache --random 0        every program below a folder
  hadal run model.neff --ranks 4 --inputs 'in{rank}.npz' --output 'out{rank}'
  hadal run model.neff --random 0 --dump 'psum+0x800:f32[128,512]@pe:40=tile.npy'";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Run {
    #[command(flatten)]
    report: ReportFlag,
    /// Do not look for races, uninitialised reads and unwritten outputs
    ///
    /// By default a run looks for all three, and fails on a finding. A NEFF just as AWS's compiler made it is trusted,
    /// and fails only on an output of which nothing was written.
    #[arg(long)]
    unchecked: bool,
    /// Run one rank in each process of an MPI job: mpirun -n N hadal run ... --mpi
    #[arg(long)]
    mpi: bool,
    #[command(flatten)]
    launch: Launch,
    #[command(flatten)]
    results: ResultFlags,
}

impl Run {
    pub fn run(self) -> Outcome {
        let Launch { program, ranks, machine, .. } = &self.launch;
        if !self.mpi && batch::is_tree(program) {
            return self.run_tree();
        }
        let job = if self.mpi { Job::on_mpi()? } else { Job::default() };
        let ranks = match job.link() {
            Some(link) => self.open_on_mpi(link, &job),
            None => Ranks::open(program, *ranks, machine),
        };
        let report = job.agree(ranks).and_then(|ranks| {
            if self.mpi {
                check_settings(&job.gather(Ok(ranks.settings(machine)))?)?;
            }
            let report = self.run_ranks(&ranks, &self.launch.inputs, &job, !self.mpi);
            abandon(ranks);
            report
        });
        let report = report.unwrap_or_else(Report::from);
        let printed = if job.speaks() { self.report.print(&report) } else { Ok(()) };
        if let Some(note) = report.unconfirmed().filter(|_| report.status == Verdict::Ok && job.speaks()) {
            eprintln!("note: {note}");
        }
        let outcome = report.outcome().map_err(|failure| if job.speaks() { failure.told() } else { failure.silent() });
        let left = job.leave();
        outcome.and(left).and(printed.map_err(Failure::from))
    }

    fn open_on_mpi(&self, link: &Link, job: &Job) -> Outcome<Ranks> {
        let (Launch { program, ranks, machine, .. }, count) = (&self.launch, link.ranks());
        if let Some(ranks) = ranks.filter(|ranks| ranks.get() != count) {
            return Err(Failure::input(format_args!("--ranks is {ranks}, but the launcher has started {count}")));
        }
        let mut machine = machine.clone();
        machine.threads = machine.threads.or(job.threads);
        Ranks::open_one(program, link.rank(), count, &machine)
    }

    fn run_tree(&self) -> Outcome {
        let (root, tree) = (&self.launch.program, Tree::open(&self.launch.program)?);
        if self.launch.inputs.name_files() || self.results.are_given() {
            let why = "--inputs, --input, --output, --expect, --dump and --cam are for one program";
            return Err(Failure::input(format_args!("{} is a folder of programs; {why}", root.display())));
        }
        let workers = self.launch.machine.threads.unwrap_or_else(processors);
        let mut machine = self.launch.machine.clone();
        machine.threads = NonZeroUsize::new(workers.get() / tree.count()).or(Some(NonZeroUsize::MIN));
        let verdicts =
            tree.report(workers, self.report.json, |path| self.line(path, &machine).unwrap_or_else(Line::from))?;
        verdicts[0].outcome(String::new())
    }

    fn line(&self, path: &Path, machine: &MachineFlags) -> Outcome<Line> {
        let started = Instant::now();
        let ranks = Ranks::of(Opened::open_quietly(path, machine.threads)?, self.launch.ranks, machine)?;
        let opened = ranks.first();
        let mut inputs = opened.program.inputs().iter().zip(&opened.own_inputs);
        if let Some((spec, _)) = inputs.find(|(_, own)| opened.has_expectations() && own.is_none()) {
            let why = format_args!("its .expect cannot be checked, since it gives no values for `{}`", spec.name);
            return Err(Failure::input(why));
        }
        let run = |inputs| self.run_ranks(&ranks, inputs, &Job::default(), false).unwrap_or_else(Report::from);
        // What a file expects holds for its own inputs, so those come before any that are drawn.
        let own = InputFlags::default();
        let report = match (self.launch.inputs.random.is_some() && opened.has_expectations()).then(|| run(&own)) {
            Some(report) if report.status != Verdict::Ok || opened.stop.is_some() => report,
            _ => run(&self.launch.inputs),
        };
        let (status, mut gaps) = (report.status, Vec::new());
        let mut took = format!("{}, {:.2} s", counted(report.outputs.len(), "output"), started.elapsed().as_secs_f64());
        took.extend(report.unconfirmed().map(|note| format!("; {note}")));
        if status == Verdict::Gap {
            // The run has met one gap; there may be others, and that one may show only in a run.
            let [known, _] = info::refusals(&opened.program);
            gaps.extend(known.into_iter().map(|gap| gap.message));
            gaps.extend(report.gap.filter(|met| !gaps.contains(met)));
        }
        Ok(Line { status, detail: report.error.unwrap_or(took), gaps })
    }

    /// Everything that can be refused is tried before the run, and no rank saves anything unless all is well after it.
    fn run_ranks(&self, ranks: &Ranks, inputs: &InputFlags, job: &Job, shows_progress: bool) -> Outcome<Report> {
        let prepared = ranks.bind(inputs, None).and_then(|mut bound| {
            let plan = |(rank, opened)| self.results.plan(ranks, rank, opened, &mut bound.files);
            Ok((ranks.each().map(plan).collect::<Outcome<Vec<_>>>()?, bound))
        });
        let (mut results, Bound { ranks: mut bound, own, files, .. }) = job.agree(prepared)?;

        let analysis = match job.link().zip(bound.last_mut()) {
            Some((link, (program, inputs))) => Analysis::joined(program, std::mem::take(inputs), link),
            None => Analysis::of_ranks(bound),
        };
        let analysis = analysis.options(&ranks.options);
        let analysis = if shows_progress { analysis.progress(progress::bar()) } else { analysis };
        let is_watched = results.iter().any(|results| results.watch.is_needed());
        let watches = results.iter_mut().filter(|_| is_watched).map(|results| &mut results.watch as &mut dyn Observer);
        let checks = if self.unchecked { Checks::None } else { Checks::Suitable };
        let run = analysis.run_with(checks, &mut Vec::from_iter(watches)).inspect_err(|error| job.note(error));
        let unchanged = || files.unchanged().map_err(Failure::from);
        let mut run = run.map_err(|error| unchanged().err().unwrap_or_else(|| too_long_to_check(error)))?;
        job.agree(unchanged())?;

        let (failure, found) = (run.failure.take(), std::mem::take(&mut run.report));
        let stops = job.gather(Ok(vec![ranks.each().any(|(_, opened)| opened.stop.is_some()) && own]))?;
        if stops.contains(&true) {
            let mut expected = ranks.each().filter_map(|(_, opened)| opened.stop.as_ref());
            let unmet = expected.try_for_each(|stop| expect_stop(stop, failure.as_ref()));
            return match job.agree(unmet) {
                Ok(()) => Ok(Report::of_expected_stop(failure.map(|error| error.to_string()))),
                Err(unmet) if unmet.verdict() == Verdict::Fault => Ok(Report::failed(Verdict::Mismatch, unmet.message)),
                Err(failure) => Err(failure),
            };
        }
        let (machines, is_saving) = (results.iter_mut().zip(run.into_machines()), self.results.is_saving());
        if failure.is_some() || !found.findings.is_empty() {
            let accounts = job.gather(Ok(machines.map(|(results, machine)| results.sightings(&machine)).collect()))?;
            return Ok(Report::of_trouble(failure, found, accounts, is_saving));
        }
        let accounts = machines.map(|(results, machine)| results.judge(machine, own)).collect::<Outcome<_>>();
        let report = Report::of(job.gather(accounts.and_then(|accounts| unchanged().map(|()| accounts)))?, is_saving);
        if report.status == Verdict::Ok {
            let mut batch = Batch::new();
            job.agree(results.iter().try_for_each(|results| results.stage(&mut batch)))?;
            job.agree(batch.commit().map_err(Failure::from))?;
        }
        Ok(report)
    }
}

fn too_long_to_check(error: hadal_analysis::Error) -> Failure {
    let advice = if matches!(error, hadal_analysis::Error::TooLong) { "; --unchecked runs it without one" } else { "" };
    Failure { status: error.exit_status(), message: format!("{error}{advice}") }
}

/// Judges the run of an assembly file that says it ends in a fault or a gap.
fn expect_stop(expected: &hadal_asm::ExpectedStop, error: Option<&Error>) -> Outcome {
    let message = error.map(Error::to_string).unwrap_or_default();
    let kind = match error {
        Some(error) if error.kind().exit_status() == 2 => return Err(error.clone().into()),
        Some(error) if error.kind() == ErrorKind::Gap => Some(Stop::Gap),
        other => other.map(|_| Stop::Fault),
    };
    expected.check(kind.map(|kind| (kind, &*message))).or_else(|unmet| Verdict::Mismatch.outcome(unmet.to_string()))
}
