//! Errors, options and footprints: what every other layer speaks of.

#[macro_use]
pub mod error;

pub mod agent;
pub mod collective;
pub mod footprint;
pub mod lock;
pub mod notice;
pub mod options;
pub mod region;
pub mod sizes;
pub mod stop;
pub mod unconfirmed;
pub mod values;
