//! Hadal's assembly language, listings and editable folders.
//!
//! [`open`] reads a program in any of its forms. [`assemble`] turns text into one:
//!
//! ```
//! let text = "
//!     .target trn2
//!     .output y i32[2]
//!     .expect y = 7, 7
//!     .engine sp
//!         store data=[7,7] address=y dtype=i32
//! ";
//! let loaded = hadal_asm::assemble(text, "seven.hasm")?;
//! assert_eq!(loaded.neff.outputs[0].name, "y");
//! assert!(loaded.expectations[0].check(&[7, 0, 0, 0, 7, 0, 0, 0]).is_ok());
//! # Ok::<(), hadal_asm::Error>(())
//! ```

mod error;
mod expectation;
mod language;
pub mod limits;
mod names;
mod program;
mod stream;

use std::path::Path;

use hadal_isa::Generation;
use hadal_neff::{Bytes, Neff};

pub use error::{Diagnostic, Error};
pub use expectation::{Expectation, ExpectedStop, Mismatch, Stop};

/// The ending of an assembly file's name, in any letter case.
pub const EXTENSION: &str = "hasm";

/// A program, with what its assembly file says about running it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Loaded {
    /// The program.
    pub neff: Neff,
    /// The generation that its target names.
    pub generation: Generation,
    /// For each of the program's inputs, the bytes that the file gives it.
    pub inputs: Vec<Option<Bytes>>,
    /// The outputs that those inputs should give.
    pub expectations: Vec<Expectation>,
    /// How the run should end, if not well.
    pub stop: Option<ExpectedStop>,
}

impl Loaded {
    fn plain(neff: Neff, path: &Path) -> Result<Self, Error> {
        let generation = neff.target.parse().map_err(|cause| Error::file(path, cause))?;
        Ok(Self { inputs: vec![None; neff.inputs.len()], neff, generation, expectations: Vec::new(), stop: None })
    }
}

/// Opens a NEFF, an unpacked folder or an assembly file, which is one whose name ends in `.hasm`.
pub fn open(path: impl AsRef<Path>) -> Result<Loaded, Error> {
    let path = path.as_ref();
    if !path.is_dir() && path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case(EXTENSION)) {
        return assemble(&language::source::read(path)?, path);
    }
    Loaded::plain(Neff::open(path)?, path)
}

/// Assembles the text of an assembly file. Messages and source lines name `path`, and other files are found from it.
pub fn assemble(text: &str, path: impl AsRef<Path>) -> Result<Loaded, Error> {
    program::assemble(text, path.as_ref())
}
