//! Hadal's assembly language, listings and editable folders.
//!
//! [`open`] reads a program in any of its forms. A [`Builder`] makes one from typed parts, and [`assemble`] from text:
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

mod assembly;
mod builder;
mod error;
mod expectation;
mod folder;
mod language;
pub mod limits;
mod listing;
mod program;
mod stream;
mod tiles;

use std::fmt;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use hadal_isa::{Engine, Generation};
use hadal_neff::{Bytes, Neff};

pub use builder::{
    BlockOptions, BuildError, Builder, CoreBuilder, StreamBuilder, TensorType, dma_type, own_tables, queue,
    tensor_bytes,
};
pub use error::{Diagnostic, Error};
pub use expectation::{Expectation, ExpectedStop, Mismatch, Stop};
pub use hadal_neff::CoreNames;
pub use language::number::format_named;

use language::pulse::Pulse;

const EXTENSION: &str = "hasm";

/// A program, with what its assembly file says about running it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Loaded {
    /// The program.
    pub neff: Neff,
    /// The generation that its target names.
    pub generation: Generation,
    /// For each of the program's inputs, the values that the file gives it.
    pub inputs: Vec<Option<OwnInput>>,
    /// How the file wants to be run.
    pub settings: Settings,
    /// The outputs that such a run should give.
    pub expectations: Vec<Expectation>,
    /// How it should end, if not well.
    pub stop: Option<ExpectedStop>,
    /// The other files that its assembly file has read: the NEFFs that lend it tables.
    pub files: Vec<PathBuf>,
}

/// The bytes that an assembly file gives an input.
pub type OwnInput = Result<Bytes, Overflowed>;

/// Values of an input that its type cannot hold. The file opens all the same, but cannot run on them.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "element {element} of the input {input:?} is {value}, which is out of the range of {dtype}; \
     write `{dtype}(...)` around it to round it as the chip would"
)]
pub struct Overflowed {
    input: String,
    element: usize,
    value: String,
    dtype: String,
}

/// What a file's `.option` statements ask of a run.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Settings {
    /// The instruction budget.
    pub budget: Option<u64>,
    /// The seed of stochastic rounding.
    pub stochastic_rounding: Option<u64>,
    /// The transfers that a DMA queue holds.
    pub ring_depth: Option<NonZeroUsize>,
    /// For a program whose results depend on the schedule, whether that is to be the lazy or the eager one.
    pub lazy: Option<bool>,
}

impl Loaded {
    /// A NEFF that is already in memory.
    pub fn of(neff: Neff) -> Result<Self, Error> {
        Self::plain(neff, Path::new("<memory>"))
    }

    fn plain(neff: Neff, path: &Path) -> Result<Self, Error> {
        let unknown = |cause| Error::file(path, format_args!("the NEFF is for an unknown target: {cause}"));
        let (generation, inputs) = (neff.target.parse().map_err(unknown)?, vec![None; neff.inputs.len()]);
        Ok(Self {
            neff,
            generation,
            inputs,
            settings: Settings::default(),
            expectations: Vec::new(),
            stop: None,
            files: Vec::new(),
        })
    }

    /// A listing for people, of the streams that `wanted` picks by core and engine. It has no control characters
    /// but line feeds.
    pub fn listing(&self, wanted: impl Fn(usize, Engine) -> bool) -> impl fmt::Display {
        fmt::from_fn(move |f| listing::write(f, self, &wanted))
    }

    /// The whole program as the text of one assembly file, which gives the same instructions and runs alike. Like a
    /// NEFF, it leaves out the values of inputs, the expectations and the options.
    pub fn assembly(&self) -> Result<String, Error> {
        assembly::write(self)
    }

    /// Writes an editable folder, which [`open`] turns back into the same instructions. The folder must be absent or
    /// empty, or hold this very program already.
    pub fn write_folder(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        folder::write(self, path.as_ref())
    }
}

/// Whether a file's name is that of an assembly file: it ends in `.hasm`, `.asm`, `.s` or `.txt`, in any letter case.
pub fn is_assembly(path: impl AsRef<Path>) -> bool {
    let ending = path.as_ref().extension().unwrap_or_default();
    [EXTENSION, "asm", "s", "txt"].iter().any(|known| ending.eq_ignore_ascii_case(known))
}

/// Opens a NEFF, an unpacked or editable folder, or an [assembly file](is_assembly).
pub fn open(path: impl AsRef<Path>) -> Result<Loaded, Error> {
    open_while(path, || true)
}

/// Like [`open`], but it asks `goes_on` every so often while it assembles, and stops with [`Error::Interrupted`] when
/// the answer is no.
pub fn open_while(path: impl AsRef<Path>, mut goes_on: impl FnMut() -> bool) -> Result<Loaded, Error> {
    let path = path.as_ref();
    if path.is_dir() {
        folder::read(path, &mut Pulse::new(&mut goes_on))
    } else if is_assembly(path) {
        assemble_while(&language::source::read(path)?, path, goes_on)
    } else {
        Loaded::plain(Neff::open(path)?, path)
    }
}

/// Assembles the text of an assembly file. Messages and source lines name `path`, and other files are found from it.
pub fn assemble(text: &str, path: impl AsRef<Path>) -> Result<Loaded, Error> {
    assemble_while(text, path, || true)
}

/// Like [`assemble`], with the `goes_on` of [`open_while`].
pub fn assemble_while(text: &str, path: impl AsRef<Path>, mut goes_on: impl FnMut() -> bool) -> Result<Loaded, Error> {
    program::assemble(text, path.as_ref(), Pulse::new(&mut goes_on))
}
