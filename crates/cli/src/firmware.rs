//! `hadal firmware`: carve, inspect and diff the engines' firmware.

use std::io::Write;
use std::num::ParseIntError;
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use hadal_files::Files;
use hadal_firmware::{Core, Error, Library, Listing, ListingOptions, Report};

use crate::failure::{Failure, Outcome};
use crate::terminal;

#[derive(Subcommand)]
pub enum Firmware {
    /// List the images of a library, and say how many match the published ones
    List {
        /// libnrtucode_internal.so, libnrtucode.so or libnrtucode.a
        #[arg(value_name = "LIB")]
        library: PathBuf,
        #[command(flatten)]
        format: Format,
    },
    /// Write each non-empty image to a file
    Extract {
        /// The firmware library
        #[arg(value_name = "LIB")]
        library: PathBuf,
        /// The folder to write to; it is created if absent
        #[arg(short, long, value_name = "DIR")]
        output: PathBuf,
        /// Print the paths written as JSON
        #[arg(long)]
        json: bool,
    },
    /// Show one engine's layout, dispatch, handlers, markers and profiler
    Inspect {
        /// The firmware library
        #[arg(value_name = "LIB")]
        library: PathBuf,
        /// For example MARIANA/PE, in any letter case; Pool's compute core is Q7
        #[arg(value_name = "GEN/ENGINE")]
        core: Core,
        #[command(flatten)]
        format: Format,
    },
    /// Compare two engines' firmware
    Diff {
        /// The firmware library
        #[arg(value_name = "LIB")]
        library: PathBuf,
        /// GEN/ENGINE, for example CAYMAN/PE
        old: Core,
        /// GEN/ENGINE, for example MARIANA/PE
        new: Core,
        /// Take NEW from another library, such as a later release
        #[arg(long, value_name = "LIB")]
        new_lib: Option<PathBuf>,
        #[command(flatten)]
        format: Format,
    },
    /// Show every generation against every engine
    Matrix {
        /// The firmware library
        #[arg(value_name = "LIB")]
        library: PathBuf,
        /// Also write a self-contained page, with every diff in full
        #[arg(long, value_name = "FILE")]
        html: Option<PathBuf>,
        #[command(flatten)]
        format: Format,
    },
    /// Disassemble Xtensa code by following its control flow
    Dis(Dis),
}

#[derive(Args)]
pub struct Dis {
    /// The firmware library, or a bare image of code
    file: PathBuf,
    /// Which engine of a library, for example MARIANA/PE
    #[arg(value_name = "GEN/ENGINE")]
    core: Option<Core>,
    /// Which variant of a library, for example PERF [default: the one with the most strings]
    #[arg(long, requires = "core")]
    variant: Option<String>,
    /// The address of a bare image [default: inferred from its boot trampoline, or 0]
    #[arg(long, value_name = "ADDRESS", value_parser = address, conflicts_with = "core")]
    base: Option<u32>,
    /// Start here instead of at the vectors; may be repeated
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    entry: Vec<u32>,
    /// Decode every byte in order instead of following control flow
    #[arg(long, conflicts_with = "entry")]
    sweep: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(Args)]
#[group(multiple = false)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print Markdown
    #[arg(long)]
    markdown: bool,
}

impl Firmware {
    pub fn run(self) -> Outcome {
        match self {
            Self::List { library, format } => format.print(&open(&library)?.list()),
            Self::Extract { library, output, json } => {
                let written = open(&library)?.extract(&output)?;
                Ok(match json {
                    true => terminal::print_json(&Vec::from_iter(written.iter().map(|path| path.to_string_lossy()))),
                    false => terminal::print(&format!("images written to {}: {}\n", output.display(), written.len())),
                }?)
            }
            Self::Inspect { library, core, format } => format.print(&open(&library)?.inspect(core)?),
            Self::Diff { library, old, new, new_lib, format } => {
                let (library, other) = (open(&library)?, new_lib.as_deref().map(open).transpose()?);
                format.print(&library.diff(old, other.as_ref().unwrap_or(&library), new)?)
            }
            Self::Matrix { library, html, format } => {
                let page = html.map(|path| Files::reading([&library]).claim(path)).transpose()?;
                let matrix = open(&library)?.matrix()?;
                page.iter().try_for_each(|page| page.write(|file| file.write_all(matrix.html().as_bytes())))?;
                format.print(&matrix)
            }
            Self::Dis(dis) => dis.run(),
        }
    }
}

impl Dis {
    fn run(self) -> Outcome {
        let mut options = ListingOptions::default();
        (options.variant, options.base, options.entries, options.sweep) =
            (self.variant, self.base, self.entry, self.sweep);
        self.format.print(&match self.core {
            Some(core) => open(&self.file)?.disassemble(core, &options)?,
            None => Listing::of_image(&self.file, &options)?,
        })
    }
}

impl Format {
    fn print(&self, report: &impl Report) -> Outcome {
        Ok(match self {
            Self { json: true, .. } => terminal::print_json(report),
            Self { markdown: true, .. } => terminal::print(&report.document().markdown()),
            _ => terminal::print(&report.document().text()),
        }?)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::input(error)
    }
}

fn open(path: &Path) -> Outcome<Library> {
    let library = Library::open(path)?;
    terminal::warn(&library.problems());
    Ok(library)
}

fn address(text: &str) -> Result<u32, ParseIntError> {
    match text.to_ascii_lowercase().strip_prefix("0x") {
        Some(digits) => u32::from_str_radix(digits, 16),
        None => text.parse(),
    }
}
