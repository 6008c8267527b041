//! What every command that runs a program needs first: the program, its inputs and the machine's options.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::Args;
use hadal_asm::{Expectation, ExpectedStop, Loaded, Settings};
use hadal_files::Files;
use hadal_machine::{Options, Program, Schedule};

use crate::failure::{Failure, Outcome};
use crate::inputs::InputFlags;
use crate::ranks::{self, Ranks};
use crate::terminal;

/// The arguments of each command that runs a program.
#[derive(Args)]
pub struct Launch {
    /// A NEFF, a wrapped_neff.hlo, an unpacked or editable folder, or an assembly file
    pub program: PathBuf,
    /// Run this many ranks; {rank} in a path stands for each one's number [default: as many as the program names]
    #[arg(long, value_name = "N", value_parser = ranks::count)]
    pub ranks: Option<NonZeroUsize>,
    #[command(flatten)]
    pub inputs: InputFlags,
    #[command(flatten)]
    pub machine: MachineFlags,
}

impl Launch {
    /// The programs of all ranks. [`Ranks::bind`] finds their inputs.
    pub fn open(&self) -> Outcome<Ranks> {
        Ranks::open(&self.program, self.ranks, &self.machine)
    }
}

/// A program, with what its assembly file says about running it.
pub struct Opened {
    pub program: Program,
    /// For each input, the values that the file gives it.
    pub own_inputs: Vec<Option<hadal_asm::OwnInput>>,
    settings: Settings,
    pub expectations: Vec<Expectation>,
    pub stop: Option<ExpectedStop>,
    /// Those that it was read from.
    pub files: Files,
}

impl Opened {
    /// Opens a program on at most so many threads, by default one for each processor, and shows its warnings.
    pub fn open(path: &Path, threads: Option<NonZeroUsize>) -> Outcome<Self> {
        let opened = Self::open_quietly(path, threads)?;
        terminal::warn(&opened.program.neff().warnings);
        Ok(opened)
    }

    /// Whether it says how a run on its own inputs ends.
    pub fn has_expectations(&self) -> bool {
        self.stop.is_some() || !self.expectations.is_empty()
    }

    pub fn open_quietly(path: &Path, threads: Option<NonZeroUsize>) -> Outcome<Self> {
        let Loaded { neff, inputs, settings, expectations, stop, files, .. } =
            hadal_asm::open(path).map_err(Failure::input)?;
        Ok(Self {
            program: Program::with_threads(neff, threads)?,
            own_inputs: inputs,
            settings,
            expectations,
            stop,
            files: Files::reading(files.into_iter().chain([path.into()])),
        })
    }
}

const BUDGET_HELP: &str = "End a loop once a core has executed this many instructions; large ones count as several";

#[derive(Args, Clone)]
#[command(next_help_heading = "Machine")]
pub struct MachineFlags {
    /// The order in which engines and DMA queues act; a correct program gives the same bytes under each [default: eager]
    #[arg(long, value_name = "eager|lazy|SEED")]
    schedule: Option<Schedule>,
    /// The most threads to use [default: one for each processor]
    #[arg(long, value_name = "N")]
    pub threads: Option<NonZeroUsize>,
    #[arg(long, value_name = "N", help = format!("{BUDGET_HELP} [default: {}]", Options::BUDGET))]
    budget: Option<u64>,
    /// Round narrowing casts stochastically, from this seed, and not to nearest even
    #[arg(long, value_name = "SEED")]
    stochastic_rounding: Option<u64>,
    /// The transfers that a DMA queue holds before its issuer stalls [default: no bound]
    #[arg(long, value_name = "N")]
    ring_depth: Option<NonZeroUsize>,
}

impl MachineFlags {
    /// The flags, over the file's own settings. Call this before making any tensor: it also bounds the threads that
    /// convert, draw and save them.
    pub fn options(&self, opened: &Opened) -> Options {
        hadal_tensors::limit_threads(self.threads);
        let mut options = hadal_loader::options(&opened.settings);
        options.schedule = self.schedule.unwrap_or(options.schedule);
        options.threads = self.threads;
        options.budget = self.budget.unwrap_or(options.budget);
        options.stochastic_rounding = self.stochastic_rounding.or(options.stochastic_rounding);
        options.ring_depth = self.ring_depth.or(options.ring_depth);
        options
    }
}

/// For a command that is about to end. The system takes a large program's memory back much faster than it can be freed.
pub fn abandon<T>(programs: T) {
    std::mem::forget(programs);
}

pub fn processors() -> NonZeroUsize {
    std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN)
}
