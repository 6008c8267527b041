//! `hadal profile`: predicts a program's time on the chip.

use std::fs::{self, File};
use std::io::BufWriter;
use std::path::{Path, PathBuf};

use clap::Args;
use hadal_analysis::Analysis;
use serde::Serialize;

use crate::failure::{Failure, Outcome};
use crate::setup::{InputFlags, MachineFlags, Opened};
use crate::{progress, terminal};

#[derive(Args)]
#[command(after_help = "Inputs are read only if data can steer the program; by default they are those of --random 0.")]
pub struct Profile {
    /// A NEFF, an unpacked NEFF folder or an assembly file
    program: PathBuf,
    /// Show what differs from another version of the program
    #[arg(long, value_name = "OTHER")]
    compare: Option<PathBuf>,
    /// Set the times of a device trace (.ntff) beside the prediction
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Write a trace for ui.perfetto.dev
    #[arg(long, value_name = "FILE")]
    perfetto: Option<PathBuf>,
    /// Write one self-contained page, with a timeline
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    inputs: InputFlags,
    #[command(flatten)]
    machine: MachineFlags,
}

#[derive(Serialize)]
struct Comparison<'a> {
    #[serde(flatten)]
    own: &'a hadal_analysis::Profile<'a>,
    other: &'a hadal_analysis::Profile<'a>,
    /// This estimate less the other.
    change_ns: i64,
}

fn about<E: std::fmt::Display>(path: &Path) -> impl Fn(E) -> Failure {
    move |why| Failure::input(format_args!("{}: {why}", path.display()))
}

impl Profile {
    pub fn run(self) -> Outcome {
        let (opened, other) = (Opened::open(&self.program)?, self.compare.as_deref().map(Opened::open).transpose()?);
        let mut profile = self.profile(&opened)?;
        let other = other.as_ref().map(|other| self.profile(other)).transpose()?;
        if let Some(path) = &self.trace {
            profile.add_trace(&fs::read(path).map_err(about(path))?).map_err(about(path))?;
        }
        if let Some(path) = &self.perfetto {
            File::create(path).and_then(|file| profile.write_perfetto(BufWriter::new(file))).map_err(about(path))?;
        }
        if let Some(path) = &self.html {
            let title = self.program.file_name().unwrap_or_default().to_string_lossy();
            fs::write(path, profile.html(&title)).map_err(about(path))?;
        }
        Ok(match (&other, self.json) {
            (None, true) => terminal::print_json(&profile),
            (None, false) => terminal::print(&profile.to_string()),
            (Some(other), false) => terminal::print(&profile.beside(other).to_string()),
            (Some(other), true) => {
                let change_ns = profile.estimated_ns() as i64 - other.estimated_ns() as i64;
                terminal::print_json(&Comparison { own: &profile, other, change_ns })
            }
        }?)
    }

    fn profile<'p>(&self, opened: &'p Opened) -> Outcome<hadal_analysis::Profile<'p>> {
        let options = self.machine.options(opened);
        // A file that is named is read in any case, so that a wrong one is not passed over.
        let is_needed = opened.program.needs_data() || self.inputs.inputs.is_some() || !self.inputs.input.is_empty();
        let inputs = if is_needed { self.inputs.resolve(opened, Some(0))?.tensors } else { Vec::new() };
        Ok(Analysis::new(&opened.program, inputs).options(&options).progress(progress::bar()).profile()?)
    }
}
