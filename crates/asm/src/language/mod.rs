//! The assembly language, apart from what its statements mean.

pub mod cursor;
pub mod expression;
pub mod number;
pub mod pulse;
pub mod source;
pub mod unroll;
pub mod values;
