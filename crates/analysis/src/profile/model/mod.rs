//! The timing model. A run is recorded as a [`Plan`] of tasks, each with the facts that price it. A plan, or a
//! [`Variant`] of it, is simulated into a [`Timeline`], and a device's trace is read into one.

mod backlog;
mod bandwidth;
mod confidence;
mod costs;
mod ensemble;
mod fit;
mod measure;
mod network;
mod ntff;
mod plan;
mod predict;
mod price;
mod pricer;
#[cfg(test)]
mod properties;
mod record;
mod simulate;
mod tensor;
mod throttle;
mod timeline;
mod trail;
mod variant;
mod work;

pub(super) use self::confidence::Confidence;
pub(super) use self::costs::Basis;
pub use self::fit::{Calibration, Fit};
pub(super) use self::ntff::Trace;
pub(super) use self::plan::{Plan, Track};
pub(super) use self::predict::{Prediction, predict};
pub(super) use self::pricer::DMA_ENGINES;
pub(super) use self::record::Witness;
pub(super) use self::timeline::{Link, Span, Timeline};
pub(super) use self::trail::Cause;
pub(super) use self::variant::Variant;
pub(super) use self::work::*;
