//! An open NeuronCore: runs compiled Trainium programs on a CPU.
//!
//! A [`Program`] is decoded and validated once, and can then be run any number of times. A [`Machine`] is one run,
//! which its caller can advance in pieces, step and [observe].
//!
//! ```
//! use hadal_machine::{Options, Program, Tensor};
//!
//! // A NEFF loads in the same way.
//! let program = Program::load("../../examples/softmax.hasm")?;
//! let x = Tensor::zeros(program.inputs()[0].clone())?;
//! let outputs = program.run(vec![x], &Options::default())?;
//! let first = f32::from_le_bytes(outputs[0].as_bytes()[..4].try_into()?);
//! assert_eq!(first, 1.0 / 64.0);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[macro_use]
mod error;

mod activation;
mod address;
mod backlog;
mod control;
mod dma;
mod footprint;
mod generators;
mod hbm;
mod indirect;
mod lanes;
mod lowering;
mod machine;
mod memory;
mod notice;
pub mod observe;
mod options;
mod pe;
mod placement;
mod port;
mod program;
mod region;
mod scalar;
mod scheduler;
mod sequencer;
mod state;
mod stop;
mod sync;
mod team;
mod tile;
mod unconfirmed;
mod unwritten;
mod values;
mod vector;
mod view;

pub use error::{Error, ErrorKind, Site};
pub use generators::Generators;
pub use hadal_isa::{Engine, Generation};
pub use hadal_numerics::Format;
pub use hadal_tensors::{Tensor, TensorSpec};
pub use machine::Machine;
pub use notice::{FloatFlag, Notice, NoticeKind};
pub use options::{Fill, Options, Schedule};
pub use program::Program;
pub use stop::{BreakHandle, Stop};
pub use unconfirmed::Unconfirmed;
pub use values::Nans;
