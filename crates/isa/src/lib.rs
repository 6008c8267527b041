//! The NeuronCore instruction table: decoding, encoding, printing, parsing and rosters.

mod codes;
mod device;
mod engine;
mod events;
mod evidence;
mod facts;
mod field;
mod form;
mod generation;
mod instruction;
pub mod layout;
mod operand;
mod roster;
mod symbols;
mod table;
mod text;

pub use codes::*;
pub use device::{
    AddressForm, Bound, CollectiveSide, Data, DeviceAddress, DmaSide, Name, TableOffset, VariableAddress,
};
pub use engine::Engine;
pub use events::{Events, Update, Wait};
pub use evidence::{Doubt, doubts};
pub use facts::{Nans, Overlap, Timing};
pub use field::Field;
pub use form::{Basis, Form, opcode_name};
pub use generation::{Capabilities, Generation, Geometry};
pub use instruction::{Instruction, Parts, Raw};
pub use operand::{Addressing, Indirect, Location, MxPattern, Pattern, Scalar, ScalarForm, Space};
pub use roster::Membership;
pub use symbols::{Symbol, Symbols};
pub use table::Op;
pub use text::ParseError;

/// A name that is not that of a generation or an engine.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown {kind} `{name}`; the choices are {choices}")]
pub struct UnknownName {
    kind: &'static str,
    name: String,
    choices: &'static str,
}
