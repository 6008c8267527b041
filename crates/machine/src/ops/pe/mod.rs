//! The tensor engine.

pub mod load;
pub mod multiply;
pub mod operands;
pub mod product;
pub mod seed;
