//! Reads and writes NEFF, the container of compiled Trainium programs.
//!
//! An [`Archive`] is the container itself: a header and named members, as one file or as an unpacked folder.
//! A [`Neff`] is an archive whose members have been checked and turned into a typed model, or such a model that
//! was built from parts. Neither knows anything of instructions, beyond their length.
//!
//! ```no_run
//! let neff = hadal_neff::Neff::open("model.neff")?;
//! for input in &neff.inputs {
//!     println!("{} {} {:?}", input.name, input.dtype, input.shape);
//! }
//! # Ok::<(), hadal_neff::Error>(())
//! ```

mod archive;
mod callers;
mod collectives;
mod core_names;
mod definition;
mod descriptor;
mod dma;
mod engine;
mod error;
mod folder;
mod graph;
mod header;
mod json;
pub mod limits;
mod lines;
mod model;
mod names;
mod packed;
mod records;
mod variables;
mod wrapper;
mod write;

pub use archive::{Archive, Origin};
pub use bytes::Bytes;
pub use collectives::Collectives;
pub use core_names::CoreNames;
pub use dma::{Block, Descriptor, DmaOp, DmaType, Pattern};
pub use error::Error;
pub use header::{HashStatus, Header};
pub use lines::{SourceLine, encode_source_lines};
pub use model::{ActivationSet, Core, ENGINES, Fp8Config, INSTRUCTION_BYTES, Neff, Queue, Stream, Tensor};
pub use names::{SourceNames, Tile, TileMemory, Touches};
pub use variables::{Variable, VariableKind};
