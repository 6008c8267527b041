//! `hadal run`: executes a program, and saves or checks its outputs.

pub mod dump;
pub mod report;
mod watch;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::Args;
use hadal_analysis::{Analysis, CheckedRun};
use hadal_asm::Stop;
use hadal_files::{Batch, Files};
use hadal_machine::{Error, ErrorKind, Options, Program};
use hadal_tensors::{Destination, Reference, Tolerance};

use self::dump::{Dumps, Probe};
use self::report::{Output, Report, Sightings};
use self::watch::Watch;
use crate::batch::{self, Line, Tree};
use crate::failure::{Failure, Outcome, Verdict};
use crate::inputs::{Collection, InputFlags};
use crate::setup::{Launch, Opened, processors};
use crate::terminal::{ReportFlag, counted};
use crate::{info, progress};

const EXAMPLES: &str = "\
Examples:
  hadal run model.neff --inputs in.npz --output out
  hadal run model.neff --inputs in --expect reference --rtol 1e-2 --atol 1e-3
  hadal run kernel.hasm                      on its own inputs, against its own expectations
  hadal run compiler-cache --random 0        every program below a folder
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
    #[command(flatten)]
    launch: Launch,
    #[command(flatten)]
    results: ResultFlags,
}

#[derive(Args)]
#[command(next_help_heading = "Results")]
struct ResultFlags {
    /// Save the outputs to an .npz, a .safetensors, an .npy if there is one, or else a folder of NAME.npy; a run that fails saves nothing
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
    /// Compare the outputs with these, in any form that --inputs takes
    #[arg(long, value_name = "PATH")]
    expect: Option<PathBuf>,
    /// With --expect, allow an error of ATOL + RTOL × |expected|
    #[arg(long, default_value_t = 0.0, value_parser = tolerance, requires = "expect")]
    atol: f64,
    /// See --atol
    #[arg(long, default_value_t = 0.0, value_parser = tolerance, requires = "expect")]
    rtol: f64,
    /// Save a variable, or a range of SBUF or PSUM, as .npy; can be repeated
    ///
    /// WHAT is VARIABLE, VARIABLE:TYPE[SHAPE], or a place with TYPE[PARTITIONS,ELEMENTS] such as
    /// sbuf.p32+0x100:bf16[64,512]. WHEN is [CORE:]ENGINE:INDEX, for the moment after that instruction, or
    /// [CORE:]end.
    #[arg(long, value_name = "WHAT[@WHEN]=FILE", value_parser = dump_request, allow_hyphen_values = true)]
    dump: Vec<(Probe, PathBuf)>,
    /// Count the instructions that match each entry of the profiler's CAM
    #[arg(long)]
    cam: bool,
    /// The same with entries of your own, in hexadecimal; can be repeated. The mask is ff, the opcode, by default
    #[arg(long, value_name = "KEY[/MASK]", value_parser = watch::cam_entry)]
    cam_entry: Vec<hadal_analysis::cam::Entry>,
}

fn dump_request(text: &str) -> Result<(Probe, PathBuf), String> {
    let (probe, file) = text.split_once('=').filter(|(_, file)| !file.is_empty()).ok_or("end it with =FILE")?;
    Ok((probe.parse()?, file.into()))
}

fn tolerance(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|value: &f64| *value >= 0.0 && value.is_finite()).ok_or("it must be a number, 0 or more")
}

impl Run {
    pub fn run(self) -> Outcome {
        let Launch { program, inputs, machine } = &self.launch;
        if batch::is_tree(program) {
            return self.run_tree();
        }
        let opened = Opened::open(program);
        let report = match &opened {
            Ok(opened) => self.run_one(opened, inputs, &machine.options(opened), true).unwrap_or_else(Report::from),
            Err(failure) => Report::from(failure.clone()),
        };
        let printed = self.report.print(&report);
        if let Some(note) = report::unconfirmed(&report.seen.unconfirmed).filter(|_| report.status == Verdict::Ok) {
            eprintln!("note: {note}");
        }
        report.outcome()?;
        Ok(printed?)
    }

    fn run_tree(&self) -> Outcome {
        let (root, ResultFlags { output, expect, dump, cam, cam_entry, .. }) = (&self.launch.program, &self.results);
        let (tree, has_files) = (Tree::open(root)?, self.launch.inputs.name_files());
        if has_files || output.is_some() || expect.is_some() || !dump.is_empty() || *cam || !cam_entry.is_empty() {
            let why = "--inputs, --input, --output, --expect, --dump and --cam are for one program";
            return Err(Failure::input(format_args!("{} is a folder of programs; {why}", root.display())));
        }
        let workers = self.launch.machine.threads.unwrap_or_else(processors);
        let threads = NonZeroUsize::new(workers.get() / tree.count()).unwrap_or(NonZeroUsize::MIN);
        let verdicts =
            tree.report(workers, self.report.json, |path| self.line(path, threads).unwrap_or_else(Line::from))?;
        verdicts[0].outcome(String::new())
    }

    fn line(&self, path: &Path, threads: NonZeroUsize) -> Outcome<Line> {
        let (started, opened) = (Instant::now(), Opened::open_quietly(path)?);
        let mut options = self.launch.machine.options(&opened);
        options.threads = Some(threads);
        hadal_tensors::limit_threads(options.threads);
        let mut inputs = opened.program.inputs().iter().zip(&opened.own_inputs);
        if let Some((spec, _)) = inputs.find(|(_, own)| opened.has_expectations() && own.is_none()) {
            let why = format_args!("its .expect cannot be checked, since it gives no values for `{}`", spec.name);
            return Err(Failure::input(why));
        }
        let run = |inputs| self.run_one(&opened, inputs, &options, false).unwrap_or_else(Report::from);
        // What a file expects holds for its own inputs, so those come before any that are drawn.
        let own = InputFlags::default();
        let report = match (self.launch.inputs.random.is_some() && opened.has_expectations()).then(|| run(&own)) {
            Some(report) if report.status != Verdict::Ok || opened.stop.is_some() => report,
            _ => run(&self.launch.inputs),
        };
        let (status, mut gaps) = (report.status, Vec::new());
        if status == Verdict::Gap {
            // The run has met one gap; there may be others, and that one may show only in a run.
            let [known, _] = info::refusals(&opened.program);
            gaps.extend(known.into_iter().map(|gap| gap.message));
            gaps.extend(report.gap.filter(|met| !gaps.contains(met)));
        }
        let mut took = format!("{}, {:.2} s", counted(report.outputs.len(), "output"), started.elapsed().as_secs_f64());
        took.extend(report::unconfirmed(&report.seen.unconfirmed).map(|note| format!("; {note}")));
        Ok(Line { status, detail: report.error.unwrap_or(took), gaps })
    }

    /// Everything that can be refused is tried before the run, and nothing is saved unless all is well after it.
    fn run_one<'a>(
        &self,
        opened: &'a Opened,
        inputs: &InputFlags,
        options: &Options,
        alone: bool,
    ) -> Outcome<Report<'a>> {
        let (program, flags, mut inputs) = (&opened.program, &self.results, inputs.resolve(opened, None)?);
        let files = &mut inputs.files;
        let expected = flags.expect.as_ref().map(|path| expected(path, program, files)).transpose()?;
        let names = program.outputs().iter().map(|spec| spec.name.as_str());
        let destination = flags.output.as_ref().map(|path| Destination::claim(files, path, names)).transpose()?;
        let dump_files = flags.dump.iter().map(|(_, path)| Destination::npy(files, path));
        let dump_files: Vec<_> = dump_files.collect::<Result<_, _>>()?;
        let dumps = Dumps::new(program, flags.dump.iter().map(|(probe, _)| probe)).map_err(Failure::input)?;
        let mut watch = Watch::new(program, dumps, flags.cam, &flags.cam_entry)?;

        let analysis = Analysis::new(program, inputs.tensors).options(options);
        let analysis = if alone { analysis.progress(progress::bar()) } else { analysis };
        let run =
            if self.unchecked { analysis.unchecked_run(watch.observer()) } else { analysis.run(watch.observer()) };
        files.unchanged()?;
        let CheckedRun { machine, failure, report: found, .. } = run.map_err(too_long_to_check)?;
        if let Some(stop) = opened.stop.as_ref().filter(|_| inputs.own) {
            return expected_stop(stop, failure);
        }
        let (notices, cam) = (watch::notices(&machine, program), watch.matches(program));
        let seen = Sightings { notices, cam, unconfirmed: machine.unconfirmed() };
        let is_saving = destination.is_some() || !dump_files.is_empty();
        if failure.is_some() || !found.findings.is_empty() {
            return Ok(Report { seen, ..Report::of_trouble(failure, found, is_saving) });
        }
        let dumped = watch.dumps.finish(&machine).map_err(Failure::input)?;
        let outputs = machine.into_outputs();

        let mut lines = Vec::from_iter(program.outputs().iter().map(Output::new));
        let tolerance = Tolerance { absolute: flags.atol, relative: flags.rtol };
        for ((line, output), expected) in lines.iter_mut().zip(&outputs).zip(expected.iter().flatten()) {
            line.compared(expected.as_ref().map(|expected| output.compare_with(expected, tolerance)).transpose()?);
        }
        for expectation in opened.expectations.iter().filter(|_| inputs.own) {
            lines[expectation.output].checked(expectation.check(outputs[expectation.output].as_bytes()));
        }
        let report = Report { seen, ..Report::of(lines, is_saving) };
        files.unchanged()?;
        if report.status == Verdict::Ok {
            let mut batch = Batch::new();
            destination.iter().try_for_each(|destination| destination.stage(&mut batch, &outputs))?;
            dump_files.iter().zip(dumped).try_for_each(|(file, tensor)| file.stage(&mut batch, &[tensor]))?;
            batch.commit()?;
        }
        Ok(report)
    }
}

fn too_long_to_check(error: hadal_analysis::Error) -> Failure {
    let advice = if matches!(error, hadal_analysis::Error::TooLong) { "; --unchecked runs it without one" } else { "" };
    Failure { status: error.exit_status(), message: format!("{error}{advice}") }
}

/// For each output, what `--expect` has for it. It must have one at least.
fn expected(path: &Path, program: &Program, files: &mut Files) -> Outcome<Vec<Option<Reference>>> {
    let collection = Collection::open(path, program.outputs(), "output")?;
    if program.outputs().is_empty() {
        return Err(Failure::input("the program has no outputs to compare with --expect"));
    }
    collection.account_for_arrays(program.outputs().iter(), program.inputs())?;
    let read = |spec| collection.has(spec).then(|| collection.source.reference(collection.array_for(spec), spec));
    let references = program.outputs().iter().map(|spec| read(spec).transpose()).collect::<Result<_, _>>()?;
    files.include(&collection.source.files());
    Ok(references)
}

/// Judges the run of an assembly file that says it ends in a fault or a gap.
fn expected_stop(expected: &hadal_asm::ExpectedStop, error: Option<Error>) -> Outcome<Report<'static>> {
    let message = error.as_ref().map(Error::to_string).unwrap_or_default();
    let kind = match error {
        Some(error) if error.kind() == ErrorKind::Input => return Err(error.into()),
        Some(error) if error.kind() == ErrorKind::Gap => Some(Stop::Gap),
        other => other.map(|_| Stop::Fault),
    };
    Ok(match expected.check(kind.map(|kind| (kind, &*message))) {
        Ok(()) => Report { expected_stop: Some(message), ..Report::of(Vec::new(), false) },
        Err(mismatch) => Report::failed(Verdict::Mismatch, mismatch.to_string()),
    })
}
