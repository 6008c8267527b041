//! `hadal profile`: predicts a program's time on the chip.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use clap::Args;
use hadal_analysis::{Analysis, Detail, Error, Sources};
use hadal_files::{Batch, Files};
use serde::Serialize;

use crate::failure::{Failure, Outcome, Verdict};
use crate::ranks::{Ranks, is_per_rank, path_of};
use crate::setup::{Launch, abandon};
use crate::terminal::ReportFlag;
use crate::{progress, terminal};

#[derive(Args)]
#[command(after_help = "Inputs are read only if data can steer the program; by default they are those of --random 0.")]
pub struct Profile {
    /// Show what differs from another version of the program
    #[arg(long, value_name = "OTHER")]
    compare: Option<PathBuf>,
    /// Fail, with status 1, if the program is slower than the other version by more than this
    #[arg(long, value_name = "PERCENT", requires = "compare", value_parser = percentage)]
    max_slowdown: Option<f64>,
    /// Leave out the advice and the figures of each line and tensor, which is quicker
    #[arg(long)]
    no_advice: bool,
    /// Time this rank alone, as if the others were never late [default: 0, unless --ranks or {rank} asks for all]
    #[arg(long, value_name = "R")]
    rank: Option<usize>,
    /// Set the times of a device trace (.ntff) beside the prediction
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Write a trace for ui.perfetto.dev
    #[arg(long, value_name = "FILE")]
    perfetto: Option<PathBuf>,
    /// Write one self-contained page, with the advice, the source, a timeline and a map of memory
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Let the page show this source file, or the .py and .hasm files in this folder; may be repeated
    #[arg(long, value_name = "PATH", requires = "html")]
    source: Vec<PathBuf>,
    #[command(flatten)]
    report: ReportFlag,
    #[command(flatten)]
    launch: Launch,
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

fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.strip_suffix('%').unwrap_or(text).parse().ok();
    number.filter(|it: &f64| it.is_finite() && *it >= 0.0).ok_or("expected a percentage, such as 5 or 2.5%")
}

impl Profile {
    pub fn run(self) -> Outcome {
        let ranks = self.open(&self.launch.program)?;
        let others = self.compare.as_deref().map(|path| self.open(path)).transpose()?;
        let outcome = self.study(&ranks, others.as_ref());
        abandon((ranks, others));
        outcome
    }

    fn study(&self, ranks: &Ranks, others: Option<&Ranks>) -> Outcome {
        let mut files = Files::reading(self.trace.iter().chain(self.source.iter().filter(|path| path.is_file())));
        let analysis = self.analysis(ranks, &mut files)?;
        let other = others.map(|ranks| Outcome::Ok((ranks, self.analysis(ranks, &mut files)?))).transpose()?;
        let [perfetto, html] = [&self.perfetto, &self.html].map(|path| path.as_ref().map(|path| files.claim(path)));
        let (perfetto, html) = (perfetto.transpose()?, html.transpose()?);
        let sources =
            self.source.iter().try_fold(Sources::default(), |all, path| all.place(path).map_err(about(path)))?;

        let other = |own| Ok((own, other.map(|(ranks, it)| self.profile(ranks, it)).transpose()?));
        let profiles = self.profile(ranks, analysis).and_then(other);
        let (mut profile, other) = files.unchanged().map(|()| profiles)??;
        if let Some(path) = &self.trace {
            profile.add_trace(&fs::read(path).map_err(about(path))?).map_err(about(path))?;
        }
        let mut batch = Batch::new();
        if let Some(target) = &perfetto {
            batch.write(target, |file| profile.write_perfetto(file))?;
        }
        if let Some(target) = &html {
            let program = path_of(&self.launch.program, profile.rank());
            let title = program.file_name().unwrap_or_default().to_string_lossy();
            let sources = sources.near(&program, hadal_asm::is_assembly(&program));
            batch.write(target, |file| file.write_all(profile.html_with(&title, &sources).as_bytes()))?;
        }
        batch.commit()?;
        match (&other, self.report.json) {
            (None, _) => self.report.print(&profile),
            (Some(other), false) => terminal::print(&profile.beside(other).to_string()),
            (Some(other), true) => {
                let change_ns = profile.estimated_ns() as i64 - other.estimated_ns() as i64;
                terminal::print_json(&Comparison { own: &profile, other, change_ns })
            }
        }?;
        other.map_or(Ok(()), |other| self.judge(profile.estimated_ns(), other.estimated_ns()))
    }

    fn judge(&self, own: u64, other: u64) -> Outcome {
        let slowdown = 100.0 * (own as f64 - other as f64) / other.max(1) as f64;
        match self.max_slowdown.filter(|&most| slowdown > most) {
            Some(most) => {
                Verdict::Mismatch.outcome(format!("it is {slowdown:.2}% slower than the other, and {most}% is allowed"))
            }
            None => Ok(()),
        }
    }

    /// All ranks if the user asks for several, and otherwise one, whose peers are imagined.
    fn open(&self, path: &Path) -> Outcome<Ranks> {
        let (count, flags) = (self.launch.ranks, &self.launch.machine);
        if self.rank.is_none() && (count.is_some() || is_per_rank(path)) {
            return Ranks::open(path, count, flags);
        }
        let rank = self.rank.unwrap_or(0);
        let ranks = Ranks::open_one(path, rank, count.map_or(0, usize::from), flags)?;
        if rank >= ranks.count {
            return Err(Failure::input(format_args!("there is no rank {rank} among {}; give --ranks", ranks.count)));
        }
        Ok(ranks)
    }

    fn analysis<'p>(&self, ranks: &'p Ranks, files: &mut Files) -> Outcome<Analysis<'p>> {
        // A file that is named is read in any case, so that a wrong one is not passed over.
        let programs = if ranks.each().any(|(_, it)| it.program.needs_data()) || self.launch.inputs.name_files() {
            let bound = ranks.bind(&self.launch.inputs, Some(0))?;
            files.include(&bound.files);
            bound.ranks
        } else {
            ranks.each().for_each(|(_, it)| files.include(&it.files));
            ranks.each().map(|(_, it)| (&it.program, Vec::new())).collect()
        };
        Ok(Analysis::of_ranks(programs).options(&ranks.options).progress(progress::bar()))
    }

    fn profile<'p>(&self, ranks: &Ranks, mut analysis: Analysis<'p>) -> Result<hadal_analysis::Profile<'p>, Error> {
        let detail = Detail::of(!self.no_advice, self.html.is_some());
        match Vec::from_iter(ranks.each())[..] {
            [(rank, _)] if ranks.count > 1 => analysis.profile_as(rank, ranks.count, detail),
            _ => analysis.profile_with(detail),
        }
    }
}
