//! A command over every program in a folder tree: a line for each, and a summary of the gaps.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc;

use hadal_files::one_line;
use hadal_neff::Archive;
use serde::Serialize;
use walkdir::WalkDir;

use crate::failure::{Failure, Outcome, Verdict};
use crate::terminal::{self, counted};

/// The member that marks a folder as an unpacked NEFF.
const GRAPH: &str = "neff.json";

/// What became of one program.
#[derive(Serialize)]
pub struct Line {
    pub status: Verdict,
    /// A description of the program, or the cause of its failure.
    pub detail: String,
    /// Each thing in it that Hadal does not model.
    pub gaps: Vec<String>,
}

impl From<Failure> for Line {
    fn from(failure: Failure) -> Self {
        Self { status: failure.verdict(), detail: failure.message, gaps: Vec::new() }
    }
}

#[derive(Serialize)]
struct Row {
    path: String,
    #[serde(flatten)]
    line: Line,
}

#[derive(Serialize)]
struct Gap<'a> {
    message: &'a str,
    programs: usize,
}

#[derive(Serialize)]
struct Report<'a> {
    programs: &'a [Row],
    counts: &'a BTreeMap<Verdict, usize>,
    gaps: Vec<Gap<'a>>,
}

/// Whether `path` is a folder of programs, and not itself one.
pub fn is_tree(path: &Path) -> bool {
    path.is_dir() && !path.join(GRAPH).exists()
}

/// The NEFFs, wrapped or unpacked NEFFs and assembly files below a folder, in the order of their paths.
pub struct Tree<'a> {
    root: &'a Path,
    programs: Vec<PathBuf>,
}

impl<'a> Tree<'a> {
    pub fn open(root: &'a Path) -> Outcome<Self> {
        let (mut programs, mut walk) = (Vec::new(), WalkDir::new(root).sort_by_file_name().into_iter());
        while let Some(entry) = walk.next() {
            match entry {
                Ok(entry) if entry.path().join(GRAPH).exists() => {
                    if entry.file_type().is_dir() {
                        walk.skip_current_dir();
                    }
                    programs.push(entry.into_path());
                }
                Ok(entry) if is_program_file(entry.path()) => programs.push(entry.into_path()),
                Ok(_) => {}
                // Opening it fails too, and gives it a line.
                Err(unreadable) => programs.extend(unreadable.path().map(Path::to_owned)),
            }
        }
        if programs.is_empty() {
            let root = root.display();
            return Err(Failure::input(format_args!("{root} holds no programs, and is not one: {GRAPH} is missing")));
        }
        Ok(Self { root, programs })
    }

    pub fn count(&self) -> usize {
        self.programs.len()
    }

    /// Reports on each program, several at a time, and returns the verdicts that occurred, gravest first.
    pub fn report(
        &self,
        workers: NonZeroUsize,
        json: bool,
        job: impl Fn(&Path) -> Line + Sync,
    ) -> Outcome<Vec<Verdict>> {
        let (next, mut rows) = (AtomicUsize::new(0), Vec::new());
        std::thread::scope(|scope| -> Outcome {
            let (sender, finished) = mpsc::channel();
            for _ in 0..workers.get().min(self.count()) {
                let (sender, next, job) = (sender.clone(), &next, &job);
                let mut taken =
                    std::iter::from_fn(move || Some(next.fetch_add(1, Relaxed)).filter(|&i| i < self.count()));
                // A send fails once nobody reads the report any more.
                scope.spawn(move || taken.all(|index| sender.send((index, job(&self.programs[index]))).is_ok()));
            }
            drop(sender);
            let mut early = BTreeMap::new();
            for (index, line) in finished {
                early.insert(index, line);
                while let Some(line) = early.remove(&rows.len()) {
                    let path = &self.programs[rows.len()];
                    let row = Row { path: path.strip_prefix(self.root).unwrap_or(path).display().to_string(), line };
                    if !json {
                        terminal::print(&row.text())?;
                    }
                    rows.push(row);
                }
            }
            Ok(())
        })?;
        let mut counts = BTreeMap::new();
        rows.iter().for_each(|row| *counts.entry(row.line.status).or_default() += 1);
        let report = Report { programs: &rows, counts: &counts, gaps: gaps(&rows) };
        if json { terminal::print_json(&report) } else { terminal::print(&report.summary()) }?;
        Ok(counts.into_keys().collect())
    }
}

fn is_program_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    // Most HLO modules are the compiler's input, and hold no program.
    let is_wrapped = || name.ends_with("wrapped_neff.hlo") || name.ends_with(".hlo") && Archive::open(path).is_ok();
    !path.is_dir() && (name.ends_with(".neff") || hadal_asm::is_assembly(path) || is_wrapped())
}

/// The most widespread first.
fn gaps(rows: &[Row]) -> Vec<Gap<'_>> {
    let mut programs = BTreeMap::new();
    rows.iter().flat_map(|row| &row.line.gaps).for_each(|gap| *programs.entry(gap.as_str()).or_default() += 1);
    let mut gaps = Vec::from_iter(programs.into_iter().map(|(message, programs)| Gap { message, programs }));
    gaps.sort_by_key(|gap| std::cmp::Reverse(gap.programs));
    gaps
}

impl Row {
    fn text(&self) -> String {
        let detail = Vec::from_iter(self.line.detail.lines().take(2).map(str::trim)).join(" ");
        format!("{:<8} {}  {detail}\n", self.line.status, one_line(&self.path))
    }
}

impl Report<'_> {
    fn summary(&self) -> String {
        let counts = Vec::from_iter(self.counts.iter().rev().map(|(verdict, count)| format!("{count} {verdict}")));
        let mut text = format!("\n{}: {}\n", counted(self.programs.len(), "program"), counts.join(", "));
        if !self.gaps.is_empty() {
            text += "not modelled by Hadal:\n";
        }
        for Gap { message, programs } in &self.gaps {
            let _ = writeln!(text, "  in {}: {}", counted(*programs, "program"), one_line(message));
        }
        text
    }
}
