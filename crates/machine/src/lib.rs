//! An open NeuronCore: runs compiled Trainium programs on a CPU.
//!
//! A [`Program`] is decoded and validated once, and can then be run any number of times. A [`Machine`] is one run,
//! which its caller can advance in pieces, step and [observe]. A [`World`] runs several ranks, with their collectives.
//!
//! ```
//! use hadal_machine::{Options, Tensor};
//!
//! // This opens a NEFF too. For a NEFF alone, `Program::load` is enough.
//! let program = hadal_loader::load("../../examples/softmax.hasm")?;
//! let x = Tensor::zeros(program.inputs()[0].clone())?;
//! let outputs = program.run(vec![x], &Options::default())?;
//! let first = f32::from_le_bytes(outputs[0].as_bytes()[..4].try_into()?);
//! assert_eq!(first, 1.0 / 64.0);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

// Each layer uses only those before it.
#[macro_use]
mod base;

mod image;

mod state;

mod datapath;

mod lower;

mod ops;

mod run;

mod world;

pub use base::error::{Error, ErrorKind, Site};
pub use base::notice::{FloatFlag, Notice, NoticeKind};
pub use base::options::{Fill, Options, Schedule};
pub use base::stop::{BreakHandle, Stop};
pub use base::unconfirmed::Unconfirmed;
pub use base::values::Nans;
pub use hadal_isa::{Engine, Generation};
pub use hadal_numerics::Format;
pub use hadal_tensors::{Tensor, TensorSpec};
pub use run::machine::Machine;
pub use run::program::Program;
pub use state::generators::Generators;
pub use world::link::Link;
pub use world::ranks::World;

/// Watching a run: what an analysis or a debugger is told, and what it can look at.
pub mod observe {
    pub use hadal_isa::{Overlap, Space, Update, Wait};

    pub use crate::base::agent::{Agent, Blocker};
    pub use crate::base::collective::{Collective, CollectiveKind, InSbuf, Meeting, Reduction, Sizes};
    pub use crate::base::footprint::{Footprint, State, StateAccess, TransferFootprint};
    pub use crate::base::region::{Access, Axis, Memory, Region, Use};
    pub use crate::base::values::{OutOfRange, Values};
    pub use crate::image::placement::{Buffer, Contents};
    pub use crate::run::observer::{Observer, Step};
    pub use crate::run::view::View;
}
