//! What the front end records of a kernel: its storages, and for each core a flat list of `nki.isa` calls.
//!
//! The front end has checked NKI's rules, so a record that breaks one gives a program that the machine refuses.

mod op;
mod operands;
mod view;

use serde::Deserialize;

pub use op::*;
pub(crate) use operands::Role;
pub use view::{Dim, Dynamic, Type, View};

/// A position in [`Record::storages`].
pub type StorageId = u32;
/// A position in [`Record::lines`].
pub type LineId = u32;
/// A virtual register, numbered from 0 on each core.
pub type Register = u32;

/// One call of a kernel, with its shapes known and its data unknown.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Record {
    /// The kernel's name.
    pub name: String,
    /// The chip, by any of its names.
    pub target: String,
    /// Whether the kernel computes in `float8_e4m3fn`, and not in `float8_e4m3`. The two share one code on the chip.
    pub e4m3fn: bool,
    /// Whether `quantize_mx` leaves an exponent of headroom, as it does from NKI 0.5 on.
    pub mx_headroom: bool,
    /// Whether tiles may move to HBM when SBUF is full. If not, that is an error.
    pub spills: bool,
    /// Whether the kernel is written for `neuronxcc.nki`, whose compiler decides some things otherwise.
    pub legacy: bool,
    /// The places in the user's source, each as file, line and function.
    pub lines: Vec<(String, u32, String)>,
    /// Every tile and tensor. Those on chip and in private HBM are used by one core only.
    pub storages: Vec<Storage>,
    /// The sets of replica groups that collectives name by position.
    pub replica_groups: Vec<Vec<Vec<u32>>>,
    /// The sets of source and target ranks that permutes name by position.
    pub source_target_pairs: Vec<Vec<[u32; 2]>>,
    /// One core, or two.
    pub cores: Vec<Core>,
}

/// The memory behind a tile or a tensor, dense and in C order.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Storage {
    /// The user's name for it. Those of inputs and outputs are unique.
    pub name: String,
    /// Where it was made.
    pub line: LineId,
    /// How many calls its core had recorded by then. It tells a tile of a loop's body from one that outlives a round.
    pub born: u32,
    /// The type of its elements.
    pub dtype: Type,
    /// On chip, the partitions come first.
    pub shape: Vec<u64>,
    /// Where it lies.
    pub home: Home,
}

/// Where a storage lies.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Home {
    /// In SBUF; at this partition and byte, if the kernel says so.
    Sbuf(Option<(u8, u32)>),
    /// In PSUM, likewise.
    Psum(Option<(u8, u32)>),
    /// An input of the program. Inputs and outputs keep the order of the record.
    Input,
    /// An output of the program.
    Output,
    /// An input that the kernel writes or returns. The output of this name aliases it.
    InPlace(String),
    /// These bytes, in HBM.
    Constant(#[serde(with = "serde_bytes")] Vec<u8>),
    /// Scratch in HBM that both cores see.
    Shared,
    /// Scratch in HBM of one core.
    Private,
}

/// What one core does.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Core {
    /// The calls in program order, each with its line.
    pub calls: Vec<(LineId, Op)>,
    /// Half-open ranges of calls that keep their order on each engine.
    pub no_reorder: Vec<(u32, u32)>,
    /// Pairs of calls, of which the second waits for the first.
    pub edges: Vec<(u32, u32)>,
}
