//! The `hadal` command.

use std::process::ExitCode;

fn main() -> ExitCode {
    ExitCode::from(hadal_cli::main(std::env::args_os()))
}
