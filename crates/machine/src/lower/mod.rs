//! Turning an instruction's fields into checked operands, and into its footprint.

pub mod events;
pub mod kept;
pub mod kernel;
pub mod lowering;
pub mod microscaled;
pub mod recorder;
pub mod register_op;
pub mod registers;
