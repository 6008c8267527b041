//! The instructions that involve other ranks, or the other core of a rank.

pub mod rank;
pub mod request;
pub mod swap;
pub mod trigger;
