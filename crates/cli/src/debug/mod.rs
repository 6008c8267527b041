//! `hadal debug`: steps through a program, forwards and backwards.

mod breakpoint;
mod commands;
mod replay;
mod show;
mod watcher;

use std::io::{self, BufRead, IsTerminal};

use clap::Args;
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;

use self::commands::Debugger;
use self::replay::Replay;
use crate::failure::{Failure, Outcome};
use crate::setup::Launch;
use crate::terminal;

const PROMPT: &str = "(hadal) ";

#[derive(Args)]
#[command(after_help = commands::help())]
pub struct Debug {
    #[command(flatten)]
    launch: Launch,
}

impl Debug {
    pub fn run(self) -> Outcome {
        let ranks = self.launch.open()?;
        let inputs = ranks.bind(&self.launch.inputs, Some(0))?;
        if inputs.arbitrary {
            terminal::print("the inputs are those of --random 0\n")?;
        }
        let debugger = Debugger::new(Replay::new(inputs.ranks, ranks.options.clone())?, inputs.files);
        if io::stdin().is_terminal() { converse(debugger) } else { follow_script(debugger) }
    }
}

/// What has become of a line.
#[derive(PartialEq, Eq)]
enum Reply {
    Obeyed,
    Refused,
    Quit,
}

/// Shows the answer to a line.
fn answer(debugger: &mut Debugger, line: &str) -> io::Result<Reply> {
    let answer = debugger.obey(line);
    debugger.files.unchanged().map_err(io::Error::other)?;
    match answer {
        Ok(None) => Ok(Reply::Quit),
        Ok(Some(text)) => terminal::print(&text).map(|()| Reply::Obeyed),
        Err(hint) => terminal::print(&format!("{hint}\n")).map(|()| Reply::Refused),
    }
}

fn converse(mut debugger: Debugger) -> Outcome {
    let (mut editor, mut last) = (DefaultEditor::new().map_err(Failure::input)?, String::new());
    signal_hook::flag::register(signal_hook::consts::SIGINT, debugger.interruption())?;
    terminal::print("`help` lists the commands, and an empty line repeats the last one\n")?;
    answer(&mut debugger, "where")?;
    loop {
        match editor.readline(PROMPT) {
            Ok(line) if line.trim().is_empty() => {}
            Ok(line) => last = line,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(Failure::input(error)),
        }
        editor.add_history_entry(&last).map_err(Failure::input)?;
        if answer(&mut debugger, &last)? == Reply::Quit {
            return Ok(());
        }
    }
}

/// A script goes on after a mistake or a fault, so that it can look at the machine. The first one sets the exit status.
fn follow_script(mut debugger: Debugger) -> Outcome {
    let mut failure = None;
    for (line, number) in io::stdin().lock().lines().zip(1..) {
        let line = line.map_err(|why| Failure::input(format_args!("the script cannot be read as UTF-8: {why}")))?;
        let line = line.trim_start_matches('\u{feff}').trim();
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        terminal::print(&format!("{PROMPT}{}\n", line.replace('\t', " ")))?;
        match answer(&mut debugger, line)? {
            Reply::Obeyed => {}
            Reply::Refused => {
                _ = failure.get_or_insert(Failure::input(format_args!("line {number} of the script failed")))
            }
            Reply::Quit => break,
        }
        let stopped = |status| Failure { status, message: format!("the run failed at line {number} of the script") };
        failure = failure.or_else(|| debugger.failed().map(stopped));
    }
    failure.map_or(Ok(()), Err)
}
