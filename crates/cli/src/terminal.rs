//! Standard output that text from a file cannot use to control a terminal.

use std::io::{self, BufWriter, Write};

use serde::Serialize;

/// `text` with each control character, other than a line feed, spelled out.
pub fn plain(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\n' => plain.push('\n'),
            _ if character.is_control() => plain.extend(character.escape_default()),
            _ => plain.push(character),
        }
    }
    plain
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
    warnings.iter().for_each(|warning| eprintln!("warning: {}", plain(warning)));
}

/// Prints a report for programs.
pub fn print_json(value: &impl Serialize) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    serde_json::to_writer_pretty(&mut out, value)?;
    writeln!(out)?;
    out.flush()
}
