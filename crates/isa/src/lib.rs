//! The NeuronCore instruction table: decoding, encoding, printing, parsing and rosters.

mod engine;
mod generation;

pub use engine::Engine;
pub use generation::{Capabilities, Generation, Geometry};

/// A name that is not that of a generation or an engine.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown {kind} `{name}`; the choices are {choices}")]
pub struct UnknownName {
    kind: &'static str,
    name: String,
    choices: &'static str,
}
