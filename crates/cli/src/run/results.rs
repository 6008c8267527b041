//! What becomes of one rank's outputs: they are compared, and saved.

use std::path::{Path, PathBuf};

use clap::Args;
use hadal_files::{Batch, Files};
use hadal_machine::{Machine, Program, Tensor};
use hadal_tensors::{Destination, Reference, Tolerance};

use super::dump::{Dumps, Probe};
use super::report::{Account, Output};
use super::watch::{self, Watch};
use crate::failure::{Failure, Outcome};
use crate::inputs::Collection;
use crate::ranks::{Ranks, path_of};
use crate::setup::Opened;

#[derive(Args)]
#[command(next_help_heading = "Results")]
pub struct ResultFlags {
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

impl ResultFlags {
    pub fn are_given(&self) -> bool {
        self.is_saving() || self.expect.is_some() || self.cam || !self.cam_entry.is_empty()
    }

    pub fn is_saving(&self) -> bool {
        self.output.is_some() || !self.dump.is_empty()
    }

    /// Tries everything that can be refused, before the run.
    pub fn plan<'r>(&self, ranks: &Ranks, rank: usize, opened: &'r Opened, files: &mut Files) -> Outcome<Results<'r>> {
        let (program, place) = (&opened.program, |path: &PathBuf| ranks.destination(path, rank));
        let output = self.output.as_ref().map(place).transpose()?;
        let dump_paths = self.dump.iter().map(|(_, path)| place(path)).collect::<Outcome<Vec<_>>>()?;
        let mut plan = || {
            let expected =
                self.expect.as_ref().map(|path| expected(&path_of(path, rank), program, files)).transpose()?;
            let names = program.outputs().iter().map(|spec| spec.name.as_str());
            let destination = output.as_ref().map(|path| Destination::claim(files, path, names)).transpose()?;
            let dump_files = dump_paths.iter().map(|path| Destination::npy(files, path)).collect::<Result<_, _>>()?;
            let dumps = Dumps::new(program, self.dump.iter().map(|(probe, _)| probe)).map_err(Failure::input)?;
            Ok(Results {
                opened,
                rank: (ranks.count > 1).then_some(rank),
                watch: Watch::new(program, dumps, self.cam, &self.cam_entry)?,
                expected,
                tolerance: Tolerance { absolute: self.atol, relative: self.rtol },
                destination,
                dump_files,
                outputs: Vec::new(),
                dumped: Vec::new(),
            })
        };
        plan().map_err(|failure| ranks.blame(rank, failure))
    }
}

/// One rank's, from before its run until they are saved.
pub struct Results<'r> {
    opened: &'r Opened,
    /// `None` for the only one.
    rank: Option<usize>,
    pub watch: Watch,
    expected: Option<Vec<Option<Reference>>>,
    tolerance: Tolerance,
    destination: Option<Destination>,
    dump_files: Vec<Destination>,
    outputs: Vec<Tensor>,
    dumped: Vec<Tensor>,
}

impl Results<'_> {
    /// What a run has shown, however it has ended.
    pub fn sightings(&self, machine: &Machine) -> Account {
        let program = &self.opened.program;
        Account::new(self.rank, watch::notices(machine, program), &self.watch.matches(program), &machine.unconfirmed())
    }

    /// Takes the outputs of a run that has finished, and compares them. `own` says that it ran on the file's own inputs.
    pub fn judge(&mut self, machine: Machine, own: bool) -> Outcome<Account> {
        let account = self.sightings(&machine);
        self.dumped = std::mem::take(&mut self.watch.dumps).finish(&machine).map_err(Failure::input)?;
        self.outputs = machine.into_outputs();
        let mut lines = Vec::from_iter(self.opened.program.outputs().iter().map(Output::new));
        for ((line, output), expected) in lines.iter_mut().zip(&self.outputs).zip(self.expected.iter().flatten()) {
            line.compared(expected.as_ref().map(|expected| output.compare_with(expected, self.tolerance)).transpose()?);
        }
        for expectation in self.opened.expectations.iter().filter(|_| own) {
            lines[expectation.output].checked(expectation.check(self.outputs[expectation.output].as_bytes()));
        }
        Ok(account.with_outputs(&lines))
    }

    pub fn stage(&self, batch: &mut Batch) -> Outcome {
        self.destination.iter().try_for_each(|destination| destination.stage(batch, &self.outputs))?;
        Ok(self
            .dump_files
            .iter()
            .zip(self.dumped.chunks(1))
            .try_for_each(|(file, tensor)| file.stage(batch, tensor))?)
    }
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
