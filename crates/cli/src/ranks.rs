//! The ranks of a command: their programs, their inputs, and `{rank}` in paths.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::path::{Path, PathBuf};

use hadal_files::Files;
use hadal_machine::{Options, Program, Tensor, World};

use crate::failure::{Failure, Outcome};
use crate::inputs::{InputFlags, Store};
use crate::setup::{MachineFlags, Opened};

const PLACEHOLDER: &str = "{rank}";

/// The value of `--ranks`.
pub fn count(text: &str) -> Result<NonZeroUsize, String> {
    let count = text.parse().ok().filter(|count: &NonZeroUsize| count.get() <= World::MOST_RANKS);
    count.ok_or_else(|| format!("it must be a number from 1 to {}", World::MOST_RANKS))
}

/// A path with the rank's number for each `{rank}`.
pub fn path_of(path: &Path, rank: usize) -> PathBuf {
    let fill = |part: &std::ffi::OsStr| match part.to_str() {
        Some(text) => OsString::from(text.replace(PLACEHOLDER, &rank.to_string())),
        None => part.into(),
    };
    if is_per_rank(path) { path.iter().map(fill).collect() } else { path.into() }
}

pub fn is_per_rank(path: &Path) -> bool {
    path.iter().any(|part| part.to_str().is_some_and(|text| text.contains(PLACEHOLDER)))
}

/// A run has one set of options, so its ranks' [settings](Ranks::settings) must agree.
pub fn check_settings(settings: &[String]) -> Outcome {
    let Some(rank) = settings.iter().position(|it| *it != settings[0]) else { return Ok(()) };
    Err(Failure::input(format_args!("the files of ranks 0 and {rank} differ in their `.option`s")))
}

/// The ranks that this process runs.
pub struct Ranks {
    /// One for all, or one for each.
    programs: Vec<Opened>,
    local: Range<usize>,
    /// Those of the whole run.
    pub count: usize,
    pub options: Options,
}

/// Each rank's program with a tensor for each of its inputs.
pub struct Bound<'r> {
    pub ranks: Vec<(&'r Program, Vec<Tensor>)>,
    /// All have the values that the assembly files give, so their expectations apply.
    pub own: bool,
    /// Some are random, though the user did not ask for that.
    pub arbitrary: bool,
    /// Those of the programs and of these tensors.
    pub files: Files,
}

impl Ranks {
    /// All ranks. Without a count, there are as many as rank 0's program needs.
    pub fn open(path: &Path, count: Option<NonZeroUsize>, flags: &MachineFlags) -> Outcome<Self> {
        let mut ranks = Self::of(Opened::open(&path_of(path, 0), flags.threads)?, count, flags)?;
        for rank in (1..ranks.count).filter(|_| is_per_rank(path)) {
            ranks.programs.push(Opened::open(&path_of(path, rank), flags.threads)?);
        }
        check_settings(&ranks.settings(flags))?;
        Ok(ranks)
    }

    /// The same with one program that is already open.
    pub fn of(opened: Opened, count: Option<NonZeroUsize>, flags: &MachineFlags) -> Outcome<Self> {
        let count = count.map_or_else(|| opened.program.ranks(), usize::from);
        if count > World::MOST_RANKS {
            return Err(Failure::input(format_args!(
                "the program needs {count} ranks, and a run has {} at most",
                World::MOST_RANKS
            )));
        }
        Ok(Self { options: flags.options(&opened), programs: vec![opened], local: 0..count, count })
    }

    /// One rank, whose peers are elsewhere.
    pub fn open_one(path: &Path, rank: usize, count: usize, flags: &MachineFlags) -> Outcome<Self> {
        let open = if rank == 0 || is_per_rank(path) { Opened::open } else { Opened::open_quietly };
        let opened = open(&path_of(path, rank), flags.threads)?;
        Ok(Self { local: rank..rank + 1, ..Self::of(opened, NonZeroUsize::new(count), flags)? })
    }

    /// For each of its programs, the options that the file and the flags give, in a form that processes can compare.
    pub fn settings(&self, flags: &MachineFlags) -> Vec<String> {
        let text = |opened| {
            let Options { schedule, budget, stochastic_rounding, ring_depth, .. } = flags.options(opened);
            format!("{schedule} {budget} {stochastic_rounding:?} {ring_depth:?}")
        };
        self.programs.iter().map(text).collect()
    }

    pub fn first(&self) -> &Opened {
        &self.programs[0]
    }

    /// Each with its number.
    pub fn each(&self) -> impl Iterator<Item = (usize, &Opened)> {
        self.local.clone().zip(self.programs.iter().cycle())
    }

    /// Finds the inputs as [`InputFlags::resolve`] does. What several ranks have in common is read once, and shared.
    pub fn bind(&self, flags: &InputFlags, default_seed: Option<u64>) -> Outcome<Bound<'_>> {
        let mut bound = Bound { ranks: Vec::new(), own: true, arbitrary: false, files: Files::default() };
        self.programs.iter().for_each(|opened| bound.files.include(&opened.files));
        let mut store = Store::new(self.local.len() > 1);
        for (rank, opened) in self.each() {
            let inputs =
                flags.of_rank(rank).resolve(opened, default_seed, &mut store).map_err(|it| self.blame(rank, it))?;
            (bound.own, bound.arbitrary) = (bound.own && inputs.own, bound.arbitrary || inputs.arbitrary);
            bound.files.include(&inputs.files);
            bound.ranks.push((&opened.program, inputs.tensors));
        }
        Ok(bound)
    }

    /// Where a rank saves something. Several ranks must not save to one place.
    pub fn destination(&self, path: &Path, rank: usize) -> Outcome<PathBuf> {
        match self.count {
            2.. if !is_per_rank(path) => Err(Failure::input(format_args!(
                "{}: all {} ranks would save there; put {PLACEHOLDER} in the path",
                path.display(),
                self.count
            ))),
            _ => Ok(path_of(path, rank)),
        }
    }

    /// Says which rank has failed, if there are several.
    pub fn blame(&self, rank: usize, failure: Failure) -> Failure {
        if self.count > 1 {
            Failure { message: format!("rank {rank}: {}", failure.message), ..failure }
        } else {
            failure
        }
    }
}
