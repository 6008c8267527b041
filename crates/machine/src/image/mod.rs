//! What a loaded program is, without its lowered instructions: placement, outlines, tables and transfers.

pub mod activation_tables;
pub mod collective;
pub mod groups;
pub mod loaded;
pub mod outline;
pub mod placement;
pub mod queues;
pub mod shape;
pub mod side;
pub mod transfer;
