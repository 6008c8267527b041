//! What the cores of a run share.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use hadal_numerics::Simd;

use super::hbm::Hbm;
use crate::base::error::{Result, Site};
use crate::base::options::Options;
use crate::base::stop::BreakHandle;
use crate::base::workers::Workers;
use crate::image::groups::Seat;
use crate::image::loaded::Image;
use crate::image::side::Side;

/// What the cores of a run share.
pub(crate) struct Shared<'p> {
    pub image: &'p Image,
    pub options: Options,
    /// No data is computed or moved.
    pub dry: bool,
    pub hbm: Hbm,
    /// The ranks of a process share them.
    pub workers: Arc<Workers>,
    pub simd: Simd,
    pub external_break: BreakHandle,
    /// `None` outside a world.
    pub seat: Option<Seat>,
    pub offers: Offers,
}

impl Shared<'_> {
    /// For an instruction that needs the other ranks.
    pub fn seat(&self) -> Result<Seat> {
        self.seat.ok_or_else(|| cause!(Input, "a collective needs a `World`, and this machine runs by itself"))
    }
}

/// A core's operands for a swap, element by element.
pub(crate) struct Offer {
    pub site: Site,
    pub source: Vec<Side>,
    pub destination: Vec<Side>,
}

/// By core, the swap at which it waits for the other one.
#[derive(Default)]
pub(crate) struct Offers(Mutex<BTreeMap<usize, Arc<Offer>>>);

impl Offers {
    pub fn put(&self, core: usize, offer: Arc<Offer>) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(core, offer);
    }

    pub fn take(&self, core: usize) -> Option<Arc<Offer>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).remove(&core)
    }
}
