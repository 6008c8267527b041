//! `hadal run`: executes a program, and saves or checks its outputs.

mod dump;
mod report;
mod watch;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::Args;
use hadal_asm::Stop;
use hadal_machine::{Error, ErrorKind, Machine, Options};
use hadal_tensors::{Destination, Tensor, TensorSpec, Tolerance};

use self::dump::{Dumps, Request};
use self::report::{Output, Report};
use self::watch::Watch;
use crate::batch::{self, Line, Tree};
use crate::failure::{Failure, Outcome, Verdict};
use crate::setup::{Collection, InputFlags, MachineFlags, Opened, names, processors};
use crate::terminal::counted;
use crate::{info, progress, terminal};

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
    /// A NEFF, an unpacked NEFF folder or an assembly file; or a folder tree of them, for a line on each
    program: PathBuf,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    inputs: InputFlags,
    #[command(flatten)]
    results: ResultFlags,
    #[command(flatten)]
    machine: MachineFlags,
}

#[derive(Args)]
#[command(next_help_heading = "Results")]
struct ResultFlags {
    /// Save the outputs to an .npz, a .safetensors, or else a folder of NAME.npy; a run that fails saves nothing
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
    #[arg(long, value_name = "WHAT[@WHEN]=FILE", allow_hyphen_values = true)]
    dump: Vec<Request>,
    /// Count the instructions that match each entry of the profiler's CAM
    #[arg(long)]
    cam: bool,
    /// The same with entries of your own, in hexadecimal; can be repeated. The mask is ff, the opcode, by default
    #[arg(long, value_name = "KEY[/MASK]", value_parser = watch::cam_entry)]
    cam_entry: Vec<hadal_analysis::cam::Entry>,
}

fn tolerance(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|value: &f64| *value >= 0.0 && value.is_finite()).ok_or("it must be a number, 0 or more")
}

impl Run {
    pub fn run(self) -> Outcome {
        if batch::is_tree(&self.program) {
            return self.run_tree();
        }
        let opened = Opened::open(&self.program);
        let report = match &opened {
            Ok(opened) => self.run_one(opened, &self.machine.options(opened), true).unwrap_or_else(Report::from),
            Err(failure) => Report::from(failure.clone()),
        };
        let printed = if self.json { terminal::print_json(&report) } else { terminal::print(&report.to_string()) };
        report.outcome()?;
        Ok(printed?)
    }

    fn run_tree(&self) -> Outcome {
        let (tree, ResultFlags { output, expect, dump, cam, cam_entry, .. }) =
            (Tree::open(&self.program)?, &self.results);
        let has_files = self.inputs.inputs.is_some() || !self.inputs.input.is_empty();
        if has_files || output.is_some() || expect.is_some() || !dump.is_empty() || *cam || !cam_entry.is_empty() {
            let why = "--inputs, --input, --output, --expect, --dump and --cam are for one program";
            return Err(Failure::input(format_args!("{} is a folder of programs; {why}", self.program.display())));
        }
        let workers = self.machine.threads.unwrap_or_else(processors);
        let threads = NonZeroUsize::new(workers.get() / tree.count()).unwrap_or(NonZeroUsize::MIN);
        let verdicts = tree.report(workers, self.json, |path| self.line(path, threads).unwrap_or_else(Line::from))?;
        verdicts[0].outcome(String::new())
    }

    fn line(&self, path: &Path, threads: NonZeroUsize) -> Outcome<Line> {
        let (started, opened) = (Instant::now(), Opened::open_quietly(path)?);
        let mut options = self.machine.options(&opened);
        options.threads = Some(threads);
        let report = self.run_one(&opened, &options, false).unwrap_or_else(Report::from);
        let (status, mut gaps) = (report.status, Vec::new());
        if status == Verdict::Gap {
            // The run has met one gap; there may be others, and that one may show only in a run.
            let [known, _] = info::refusals(&opened.program);
            gaps.extend(known.into_iter().map(|gap| gap.message));
            gaps.extend(report.gap.filter(|met| !gaps.contains(met)));
        }
        let took = || format!("{}, {:.2} s", counted(report.outputs.len(), "output"), started.elapsed().as_secs_f64());
        Ok(Line { status, detail: report.error.clone().unwrap_or_else(took), gaps })
    }

    /// Everything that can be refused is tried before the run, and nothing is saved unless all is well after it.
    fn run_one<'a>(&self, opened: &'a Opened, options: &Options, alone: bool) -> Outcome<Report<'a>> {
        let (program, flags) = (&opened.program, &self.results);
        let names = program.outputs().iter().map(|spec| spec.name.as_str());
        let destination = flags.output.as_ref().map(|path| Destination::new(path, names)).transpose()?;
        let mut watch = Watch::new(program, Dumps::new(program, &flags.dump)?, flags.cam, &flags.cam_entry)?;
        let inputs = self.inputs.resolve(opened, None)?;
        let expected = flags.expect.as_ref().map(|path| expected(path, program.outputs())).transpose()?;

        let mut machine = Machine::new(program, inputs.tensors, options)?;
        let ended = match alone {
            true => progress::finish(&mut machine, watch.observer()),
            false => progress::finish_quietly(&mut machine),
        };
        if let Some(stop) = opened.stop.as_ref().filter(|_| inputs.own) {
            return expected_stop(stop, ended.err());
        }
        let (notices, cam) = (watch::notices(&machine, program), watch.matches(program));
        if let Err(error) = ended {
            return Ok(Report { notices, cam, ..Report::from(error) });
        }
        let dumped = watch.dumps.finish(&machine)?;
        let outputs = machine.into_outputs();

        let mut lines = Vec::from_iter(program.outputs().iter().map(Output::new));
        let tolerance = Tolerance { absolute: flags.atol, relative: flags.rtol };
        for ((line, output), expected) in lines.iter_mut().zip(&outputs).zip(expected.iter().flatten()) {
            line.compared(expected.as_ref().map(|expected| output.compare(expected, tolerance)).transpose()?);
        }
        for expectation in opened.expectations.iter().filter(|_| inputs.own) {
            lines[expectation.output].checked(expectation.check(outputs[expectation.output].as_bytes()));
        }
        let report = Report { notices, cam, ..Report::of(lines, destination.is_some() || !dumped.is_empty()) };
        if report.status == Verdict::Ok {
            destination.iter().try_for_each(|destination| destination.save(&outputs))?;
            dumped.into_iter().try_for_each(|(destination, tensor)| destination.save(&[tensor]))?;
        }
        Ok(report)
    }
}

/// For each output, what `--expect` has for it. It must have one at least.
fn expected(path: &Path, outputs: &[TensorSpec]) -> Outcome<Vec<Option<Tensor>>> {
    let collection = Collection::open(path, outputs)?;
    if !outputs.iter().any(|spec| collection.contains(spec)) {
        let (path, names) = (path.display(), names("outputs", outputs));
        return Err(Failure::input(format_args!("{path} has an array for no output; {names}")));
    }
    outputs.iter().map(|spec| collection.contains(spec).then(|| collection.read(spec)).transpose()).collect()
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
