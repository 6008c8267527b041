//! The random generators, which outlive a run.

use hadal_numerics::Dither;

use super::lanes::Generator;

/// The state of all the generators of a run: those of stochastic rounding, and those of `rng`, `rand2` and `dropout`.
/// On the chip they go on from one execution of a loaded model to the next.
#[derive(Clone)]
pub struct Generators(pub(crate) Vec<CoreGenerators>);

#[derive(Clone)]
pub(crate) struct CoreGenerators {
    /// For each group of lanes of each engine.
    pub lanes: Vec<(Dither, Option<Generator>)>,
    pub psum: Vec<Dither>,
}
