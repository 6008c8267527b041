//! What a run has rested on that no real program has confirmed.

use std::fmt;

use super::error::Site;

/// An instruction, or a value of one of its fields, that Hadal knows only from documents or from third-party notes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Unconfirmed {
    /// A mnemonic, and perhaps a field: `rand2`, or `dma kind=indirect`.
    pub what: String,
    /// The first instruction that has it.
    pub site: Site,
    /// The instructions that have it.
    pub count: usize,
}

impl fmt::Display for Unconfirmed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "`{}` at {}", self.what, self.site)?;
        if self.count > 1 { write!(f, " and {} more", self.count - 1) } else { Ok(()) }
    }
}
