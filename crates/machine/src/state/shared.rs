//! What the cores of a run share.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use super::storage::Storage;
use crate::base::error::{Result, Site};
use crate::base::lock::lock;
use crate::base::options::Options;
use crate::base::stop::BreakHandle;
use crate::image::groups::Seat;
use crate::image::loaded::Image;
use crate::image::side::Side;

/// What the cores of a run share.
pub(crate) struct Shared<'p> {
    pub image: &'p Image,
    pub options: Options,
    /// No data is computed or moved.
    pub dry: bool,
    pub storage: Mutex<Storage>,
    pub external_break: BreakHandle,
    /// `None` outside a world.
    pub seat: Option<Seat>,
    pub offers: Offers,
}

impl Shared<'_> {
    /// Only the thread that sequences takes it. The lock lets a [`View`](crate::observe::View) wait for bodies.
    #[inline]
    pub fn storage(&self) -> MutexGuard<'_, Storage> {
        lock(&self.storage)
    }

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
        lock(&self.0).insert(core, offer);
    }

    pub fn take(&self, core: usize) -> Option<Arc<Offer>> {
        lock(&self.0).remove(&core)
    }
}
