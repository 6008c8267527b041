//! Observers of a run: finds the bugs of a Trainium program, and predicts its time. Start from an [`Analysis`].

pub mod cam;
mod check;
mod profile;
mod session;

pub use check::{CheckedRun, Checks, Finding, Findings, Kind, MissingWait, Remedy, Threshold};
pub use profile::{Advice, Calibration, Detail, Fit, Profile, Sources};
pub use session::{Analysis, Error, Mention};
