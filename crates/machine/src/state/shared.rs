//! What the cores of a run share.

use hadal_numerics::Simd;

use super::hbm::Hbm;
use crate::base::options::Options;
use crate::base::stop::BreakHandle;
use crate::base::workers::Workers;
use crate::image::loaded::Image;

/// What the cores of a run share.
pub(crate) struct Shared<'p> {
    pub image: &'p Image,
    pub options: Options,
    /// No data is computed or moved.
    pub dry: bool,
    pub hbm: Hbm,
    pub workers: Workers,
    pub simd: Simd,
    pub external_break: BreakHandle,
}
