//! The `hadal` command line, as a library so that other front ends can embed it.

mod asm;
mod batch;
mod check;
mod debug;
mod dis;
mod failure;
mod firmware;
mod info;
mod inputs;
mod isa;
mod profile;
mod progress;
mod ranks;
mod run;
mod setup;
mod subject;
mod terminal;

use std::ffi::OsString;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::failure::Outcome;
pub use crate::run::dump::{Dumps, Probe};
pub use crate::run::report::unconfirmed;

/// An open NeuronCore: runs compiled AWS Trainium programs on a CPU
#[derive(Parser)]
#[command(name = "hadal", version, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const AFTER_HELP: &str = "\
NKI kernels run from their source with `hadal nki SCRIPT`, in the `hadal` that the Python package installs.

Exit status:
  0  success
  1  the program is at fault: a fault, a deadlock, a finding, or a mismatch with --expect
  2  wrong usage, or a file that cannot be read
  3  the program uses something that Hadal does not model";

#[derive(Subcommand)]
enum Command {
    /// Run a program, and save or check its outputs
    Run(Box<run::Run>),
    /// Find races, deadlocks, uninitialised memory, NaNs and bad indices
    Check(Box<check::Check>),
    /// Step through a program, forwards and backwards; also takes a script on standard input
    Debug(Box<debug::Debug>),
    /// Predict a program's time on the chip, and show where it goes
    Profile(Box<profile::Profile>),
    /// Show a program's target, tensors and instructions, and what Hadal cannot run in it
    Info(info::Info),
    /// Disassemble a program, as a listing or as an editable folder
    Dis(dis::Arguments),
    /// Assemble a text file or an editable folder into a NEFF
    Asm(asm::Arguments),
    /// Show a roster, an instruction's fields, or the difference between two generations
    Isa(isa::Isa),
    /// Carve, inspect and diff the engines' firmware
    #[command(subcommand)]
    Firmware(firmware::Firmware),
}

impl Command {
    fn run(self) -> Outcome {
        match self {
            Self::Run(command) => command.run(),
            Self::Check(command) => command.run(),
            Self::Profile(command) => command.run(),
            Self::Debug(command) => command.run(),
            Self::Info(command) => command.run(),
            Self::Dis(command) => command.run(),
            Self::Asm(command) => command.run(),
            Self::Isa(command) => command.run(),
            Self::Firmware(command) => command.run(),
        }
    }
}

/// Runs a command line, whose first word is the program's name, and returns its exit status.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    main_beside([], arguments)
}

/// As [`main`], for a front end that has commands of its own. The help lists their names and summaries.
pub fn main_beside(
    others: impl IntoIterator<Item = (String, String)>,
    arguments: impl IntoIterator<Item = OsString>,
) -> u8 {
    let others = others.into_iter().map(|(name, summary)| clap::Command::new(name).about(summary));
    let matches = Cli::command().subcommands(others).try_get_matches_from(arguments);
    let cli = match matches.and_then(|matches| Cli::from_arg_matches(&matches)) {
        Ok(cli) => cli,
        Err(usage) => {
            let _ = usage.print();
            return if usage.use_stderr() { 2 } else { 0 };
        }
    };
    cli.command.run().map_or_else(|failure| failure.told().status, |()| 0)
}
