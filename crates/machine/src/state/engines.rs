//! What bodies share besides memory. Their claims keep them apart, so a lock on an engine's state never has to wait.

use std::sync::atomic::AtomicU8;
use std::sync::{Arc, Mutex};

use hadal_numerics::{Overflow, Simd};

use super::findings::Findings;
use super::lanes::Lanes;
use super::weights::Spares;
use crate::base::options::{Fill, Options};
use crate::image::loaded::Image;

pub(crate) struct Engines {
    pub simd: Simd,
    pub is_stochastic: bool,
    pub watch_values: bool,
    pub cores: Vec<CoreEngines>,
    pub spares: Arc<Spares>,
    pub findings: Mutex<Findings>,
}

pub(crate) struct CoreEngines {
    pub overflow: Overflow,
    pub lanes: Lanes,
    /// If values are watched, a bit for each bank of PSUM in which the open group has computed a NaN.
    pub banks_with_nans: AtomicU8,
}

impl Engines {
    pub fn new(image: &Image, options: &Options, fill: Fill) -> Self {
        let core = |index: usize| CoreEngines {
            overflow: image.cores[index].overflow(),
            lanes: Lanes::new(options.stochastic_rounding.unwrap_or(0), index, fill),
            banks_with_nans: AtomicU8::new(0),
        };
        Self {
            simd: Simd::best(),
            is_stochastic: options.stochastic_rounding.is_some(),
            watch_values: options.watch_values,
            cores: (0..image.cores.len()).map(core).collect(),
            spares: Arc::default(),
            findings: Mutex::default(),
        }
    }
}
