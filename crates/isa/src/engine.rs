//! The five engines of a core.

use std::fmt;
use std::str::FromStr;

use crate::UnknownName;

/// One of a core's engines, numbered as the hardware numbers them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Engine {
    /// The tensor engine.
    Pe = 0,
    /// The activation (scalar) engine.
    Act = 1,
    /// The Pool (GpSimd) engine.
    Pool = 2,
    /// The vector engine.
    Dve = 3,
    /// The sync processor.
    Sp = 4,
}

impl Engine {
    /// Every engine, in the order of their numbers.
    pub const ALL: [Self; 5] = [Self::Pe, Self::Act, Self::Pool, Self::Dve, Self::Sp];

    /// The short name in upper case, such as `DVE`.
    pub fn name(self) -> &'static str {
        self.names()[0]
    }

    fn names(self) -> &'static [&'static str] {
        match self {
            Self::Pe => &["PE", "tensor"],
            Self::Act => &["ACT", "activation", "scalar"],
            Self::Pool => &["POOL", "gpsimd"],
            Self::Dve => &["DVE", "vector"],
            Self::Sp => &["SP", "sync"],
        }
    }
}

impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Engine {
    type Err = UnknownName;

    fn from_str(name: &str) -> Result<Self, UnknownName> {
        let named = |engine: &Self| engine.names().iter().any(|known| known.eq_ignore_ascii_case(name));
        Self::ALL.into_iter().find(named).ok_or_else(|| UnknownName {
            kind: "engine",
            name: name.into(),
            choices: "PE (tensor), ACT (activation, scalar), POOL (gpsimd), DVE (vector), SP (sync)",
        })
    }
}
