//! The settings of a run.

use std::fmt;
use std::num::NonZeroUsize;
use std::str::FromStr;

use super::error::{Error, Result};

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

/// A word that is repeated to fill memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fill(pub u32);

impl Fill {
    /// Zero in every type.
    pub const ZEROS: Self = Self(0);
    /// A NaN in every float type that has one, and close to the largest value of the 16-bit and wider signed integers.
    pub const NAN: Self = Self(0x7fff_7fff);
    /// Between 0.04 and 2 in every float type of 8 bits or more.
    pub const FINITE: Self = Self(0x3d3d_3d3d);
    /// Finite and large in every float type of 8 bits or more: 7e28 in fp32.
    pub const HUGE: Self = Self(0x6f6f_6f6f);

    /// The byte at an offset from an aligned word.
    pub(crate) fn byte(self, offset: usize) -> u8 {
        self.0.to_le_bytes()[offset % 4]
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
    /// What SBUF, PSUM, scratch, outputs and accumulators hold until they are written. Unless it is zeros, PSUM also
    /// starts with its marks set, as an earlier program may leave them. `None` leaves it to [`Options::fill`].
    pub unwritten: Option<Fill>,
    /// Looks for NaNs in what is computed, for [`Machine::nans`](crate::Machine::nans), and tells an observer the
    /// [`Values`](crate::observe::Values) of each step.
    pub watch_values: bool,
    /// Looks for arguments out of range even without an observer, for
    /// [`Machine::out_of_range`](crate::Machine::out_of_range).
    pub watch_ranges: bool,
    /// An fp32 to give in place of each result of an activation whose argument is
    /// [out of range](crate::observe::OutOfRange).
    pub out_of_range: Option<Fill>,
}

impl Options {
    /// The default of [`Options::budget`].
    pub const BUDGET: u64 = 250_000_000;

    /// What unwritten memory holds in a run that starts now: [`Options::unwritten`] if that is set, or else zeros if
    /// the environment has `HADAL_UNWRITTEN=zeros`, or else [`Fill::NAN`].
    pub fn fill(&self) -> Result<Fill, Error> {
        if let Some(fill) = self.unwritten {
            return Ok(fill);
        }
        let value = std::env::var_os("HADAL_UNWRITTEN").unwrap_or_default();
        match &*value.to_string_lossy().trim().to_ascii_lowercase() {
            "" | "garbage" => Ok(Fill::NAN),
            "zeros" => Ok(Fill::ZEROS),
            _ => Err(Error::input(format_args!("HADAL_UNWRITTEN must be `zeros` or `garbage`, not {value:?}"))),
        }
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            schedule: Schedule::Eager,
            threads: None,
            budget: Self::BUDGET,
            stochastic_rounding: None,
            ring_depth: None,
            unwritten: None,
            watch_values: false,
            watch_ranges: false,
            out_of_range: None,
        }
    }
}
