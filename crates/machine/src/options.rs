//! The settings of a run.

use std::fmt;
use std::num::NonZeroUsize;
use std::str::FromStr;

use crate::Error;

/// How the next agent is chosen among those that are ready. A correct program gives the same bytes under each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Schedule {
    /// The engines take short turns, and a transfer lands as soon as it is issued.
    #[default]
    Eager,
    /// Each engine runs as far ahead as it can, and a transfer lands as late as the waits allow.
    Lazy,
    /// Agents and the lengths of their turns are drawn at random from this seed.
    Seeded(u64),
}

impl FromStr for Schedule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.to_ascii_lowercase().as_str() {
            "eager" => Ok(Self::Eager),
            "lazy" => Ok(Self::Lazy),
            seed => seed.parse().map(Self::Seeded).map_err(|_| Error::input("a schedule is eager, lazy or a seed")),
        }
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Eager => f.pad("eager"),
            Self::Lazy => f.pad("lazy"),
            Self::Seeded(seed) => seed.fmt(f),
        }
    }
}

/// The settings of a run. Start from [`Options::default`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// The order of the agents.
    pub schedule: Schedule,
    /// The most threads to use; by default one for each of the host's processors.
    pub threads: Option<NonZeroUsize>,
    /// The instructions that a core may execute before a jump ends the run. One that takes longer counts as several:
    /// once more for every 2,048 elements or multiplications, for example.
    pub budget: u64,
    /// Turns stochastic rounding on, with this seed.
    pub stochastic_rounding: Option<u64>,
    /// The transfers that a DMA queue holds before its issuer stalls for credit; by default there is no bound.
    pub ring_depth: Option<NonZeroUsize>,
}

impl Options {
    /// The default of [`Options::budget`].
    pub const BUDGET: u64 = 250_000_000;
}

impl Default for Options {
    fn default() -> Self {
        Self {
            schedule: Schedule::Eager,
            threads: None,
            budget: Self::BUDGET,
            stochastic_rounding: None,
            ring_depth: None,
        }
    }
}

/// The defaults, but for what an assembly file's `.option` sets.
impl From<&hadal_asm::Settings> for Options {
    fn from(settings: &hadal_asm::Settings) -> Self {
        let mut options = Self::default();
        options.schedule = if settings.lazy == Some(true) { Schedule::Lazy } else { options.schedule };
        options.budget = settings.budget.unwrap_or(options.budget);
        Self { stochastic_rounding: settings.stochastic_rounding, ring_depth: settings.ring_depth, ..options }
    }
}
