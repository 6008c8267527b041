//! Standard output that text from a file cannot use to control a terminal.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::sync::{Mutex, PoisonError};

use hadal_files::one_line;
use serde::Serialize;

/// The flag of each command that reports to people or to programs.
#[derive(clap::Args, Clone, Copy)]
pub struct ReportFlag {
    /// Print the report as JSON
    #[arg(long)]
    pub json: bool,
}

impl ReportFlag {
    pub fn print(self, report: &(impl Serialize + Display)) -> io::Result<()> {
        if self.json { print_json(report) } else { print(&report.to_string()) }
    }
}

/// `text` with each control character, other than a line feed, spelled out.
pub fn plain(text: &str) -> String {
    Vec::from_iter(text.split('\n').map(one_line)).join("\n")
}

/// `1 core`, `2 cores`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Prints a report for people.
pub fn print(text: &str) -> io::Result<()> {
    io::stdout().lock().write_all(plain(text).as_bytes())
}

/// Prints warnings on standard error.
pub fn warn(warnings: &[String]) {
    // Ranks that read the same file would each give the same warning.
    static GIVEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let mut given = GIVEN.lock().unwrap_or_else(PoisonError::into_inner);
    let new = warnings.iter().filter(|&warning| given.insert(warning.clone()));
    new.for_each(|warning| eprintln!("warning: {}", one_line(warning)));
}

/// Prints a report for programs.
pub fn print_json(value: &impl Serialize) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    serde_json::to_writer_pretty(&mut out, value)?;
    writeln!(out)?;
    out.flush()
}
