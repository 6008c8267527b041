//! The timing model. A run is recorded as a [`Plan`] of tasks, each with the facts that price it. A plan, or a
//! [`Variant`] of it, is simulated into a [`Timeline`], and a device's trace is read into one.

mod bandwidth;
mod costs;
mod measure;
mod ntff;
mod plan;
mod price;
mod record;
mod simulate;
mod tensor;
mod timeline;
mod variant;
mod work;

pub(super) use self::costs::Basis;
pub(super) use self::ntff::Trace;
pub(super) use self::plan::Plan;
pub(super) use self::price::DMA_ENGINES;
pub(super) use self::record::Witness;
pub(super) use self::simulate::Prediction;
#[allow(unused_imports)]
pub(super) use self::timeline::{Cause, Link, Span, Timeline};
#[allow(unused_imports)]
pub(super) use self::variant::Variant;
pub(super) use self::work::*;
