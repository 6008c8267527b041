//! What every analysis works with: the programs and inputs of the ranks, and a way to run them as often as need be.

use hadal_machine::observe::Observer;
use hadal_machine::{Engine, Link, Options, Program, Site, Stop, Tensor, World};
use serde::{Deserialize, Deserializer, Serialize, de};

/// Why an analysis has no result.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The run has failed.
    #[error(transparent)]
    Run(#[from] hadal_machine::Error),
    /// A device trace is damaged, or is not that of the program.
    #[error("{0}")]
    Trace(String),
    /// The program executes too many instructions to keep a record of each.
    #[error("not modelled by Hadal: an analysis of more than {MOST_EVENTS} events")]
    TooLong,
    /// The caller has asked for an end.
    #[error("interrupted")]
    Interrupted,
}

impl Error {
    /// The command line's exit status: 1 if the program is at fault, 2 for bad input, 3 for a gap in Hadal.
    pub fn exit_status(&self) -> u8 {
        match self {
            Self::Run(error) => error.kind().exit_status(),
            Self::TooLong => 3,
            _ => 2,
        }
    }
}

/// The steps, waits and updates that an analysis records.
pub(crate) const MOST_EVENTS: usize = 1 << 24;

/// A program to [check](Self::check) or [profile](Self::profile).
///
/// ```
/// use hadal_analysis::Analysis;
/// use hadal_machine::Program;
///
/// let text = ".target trn2\n.engine sp\nnop wait=s9>=1";
/// let program = Program::new(hadal_asm::assemble(text, "hang.hasm")?.neff)?;
/// let report = Analysis::new(&program, Vec::new()).check()?;
/// assert_eq!(report.findings[0].kind.name(), "deadlock");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Analysis<'a> {
    /// Those that are in this process.
    pub(crate) ranks: Vec<Rank<'a>>,
    /// The way to the others, if they are elsewhere.
    pub(crate) link: Option<Link>,
    pub(crate) options: Options,
    pub(crate) inputs_are_meaningful: bool,
    progress: Box<dyn FnMut(f64) -> bool + 'a>,
}

pub(crate) struct Rank<'a> {
    pub program: &'a Program,
    pub inputs: Vec<Tensor>,
}

impl<'a> Rank<'a> {
    pub fn share(&mut self) -> (&'a Program, Vec<Tensor>) {
        (self.program, self.inputs.iter_mut().map(Tensor::share).collect())
    }
}

impl<'a> Analysis<'a> {
    /// With the inputs of a run. A profile needs them only if the program [needs data](Program::needs_data).
    pub fn new(program: &'a Program, inputs: Vec<Tensor>) -> Self {
        Self::of_ranks(vec![(program, inputs)])
    }

    /// For several ranks, each with its program and its inputs.
    pub fn of_ranks(ranks: Vec<(&'a Program, Vec<Tensor>)>) -> Self {
        let ranks = ranks.into_iter().map(|(program, inputs)| Rank { program, inputs }).collect();
        Self {
            ranks,
            link: None,
            options: Options::default(),
            inputs_are_meaningful: true,
            progress: Box::new(|_| true),
        }
    }

    /// For the rank at this end of a link. All ranks must run or check together, and all get the same report.
    pub fn joined(program: &'a Program, inputs: Vec<Tensor>, link: &Link) -> Self {
        Self { link: Some(link.clone()), ..Self::new(program, inputs) }
    }

    /// Sets the options of its runs.
    pub fn options(self, options: &Options) -> Self {
        Self { options: options.clone(), ..self }
    }

    /// Says that the inputs are arbitrary, so that a NaN in the outputs is no finding.
    pub fn arbitrary_inputs(self, arbitrary: bool) -> Self {
        Self { inputs_are_meaningful: !arbitrary, ..self }
    }

    /// Sets a function that is told, many times a second, how far the present run is. It returns whether to go on.
    pub fn progress(self, progress: impl FnMut(f64) -> bool + 'a) -> Self {
        Self { progress: Box::new(progress), ..self }
    }

    pub(crate) fn start(&mut self) -> Result<World<'a>, Error> {
        self.start_with(&self.options.clone())
    }

    pub(crate) fn start_with(&mut self, options: &Options) -> Result<World<'a>, Error> {
        let ranks = self.ranks.iter_mut().map(Rank::share).collect();
        self.start_on(ranks, options)
    }

    pub(crate) fn start_on(
        &self,
        mut ranks: Vec<(&'a Program, Vec<Tensor>)>,
        options: &Options,
    ) -> Result<World<'a>, Error> {
        let Some(link) = &self.link else { return Ok(World::new(ranks, options)?) };
        let (program, inputs) = ranks.remove(0);
        Ok(World::join(program, inputs, link, options)?)
    }

    /// Runs a short piece, and reports the progress.
    pub(crate) fn round(&mut self, world: &mut World, observers: &mut [&mut dyn Observer]) -> Result<Stop, Error> {
        let stop = world.advance(observers)?;
        if stop == Stop::Finished || (self.progress)(world.progress()) { Ok(stop) } else { Err(Error::Interrupted) }
    }

    /// Runs until an observer pauses or the program ends. Returns whether it has ended.
    pub(crate) fn advance(&mut self, world: &mut World, observers: &mut [&mut dyn Observer]) -> Result<bool, Error> {
        loop {
            match self.round(world, observers)? {
                Stop::Finished => return Ok(true),
                Stop::Paused => return Ok(false),
                _ => {}
            }
        }
    }
}

/// An instruction, as a report names it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Mention {
    /// Its rank, if the run has several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rank: Option<usize>,
    /// The physical core.
    pub core: usize,
    /// The engine's name.
    pub engine: &'static str,
    /// The position in the engine's stream.
    pub index: usize,
    /// The disassembly.
    pub text: String,
    /// The names of the tiles that it touches.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tiles: Vec<String>,
    /// `FILE:LINE`, where the NEFF says.
    pub source: Option<String>,
    /// The same place, for [`Program::source_line`] and the like.
    #[serde(skip)]
    pub site: Site,
}

impl Mention {
    pub(crate) fn new(program: &Program, site: Site) -> Self {
        let (Site { core, engine, index }, source) = (site, program.source_line(site).map(ToString::to_string));
        let tiles = program.tiles(site).map(|tile| tile.name.clone()).collect();
        Self { rank: None, core, engine: engine.name(), index, text: program.disassembly(site), tiles, source, site }
    }
}

impl<'de> Deserialize<'de> for Mention {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Fields {
            rank: Option<usize>,
            core: usize,
            engine: String,
            index: usize,
            text: String,
            #[serde(default)]
            tiles: Vec<String>,
            source: Option<String>,
        }
        let Fields { rank, core, engine, index, text, tiles, source } = Fields::deserialize(deserializer)?;
        let engine: Engine = engine.parse().map_err(de::Error::custom)?;
        Ok(Self { rank, core, engine: engine.name(), index, text, tiles, source, site: Site { core, engine, index } })
    }
}

impl std::fmt::Display for Mention {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.rank.iter().try_for_each(|rank| write!(f, "rank {rank} "))?;
        write!(f, "core {} {} #{}: {}", self.core, self.engine, self.index, hadal_files::one_line(&self.text))?;
        if !self.tiles.is_empty() {
            write!(f, "  [{}]", hadal_files::one_line(&self.tiles.join(", ")))?;
        }
        self.source.iter().try_for_each(|source| write!(f, "  ({source})"))
    }
}
