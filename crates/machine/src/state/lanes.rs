//! What the engines that work lane by lane keep from one instruction to the next.

use std::sync::{Mutex, MutexGuard};

use hadal_isa::Engine;
use hadal_numerics::alu::Matches;
use hadal_numerics::{Dither, Format, Row};

use crate::base::footprint::{State, StateAccess};
use crate::base::lock::lock;
use crate::base::options::Fill;
use crate::base::sizes::QUADRANTS;

/// The words of each lane's generator on DVE. POOL has fewer.
pub(crate) const DVE_WORDS: usize = 24;

/// The state of 32 lanes. Draws advance its first word, and all the words choose the stream.
#[derive(Clone)]
pub(crate) struct Generator(pub Box<[Row; DVE_WORDS]>);

impl Generator {
    pub fn seeded(seed: u32, stream: u32) -> Self {
        let mut words = Box::new([Row::ZERO; DVE_WORDS]);
        words[0] = Dither::new(seed.into(), !stream).0;
        Self(words)
    }
}

/// What the lanes' buffers hold.
#[derive(Clone, Copy)]
pub(crate) struct GatherTable {
    pub format: Format,
    pub first_index: u32,
    pub index_mask: u32,
}

/// What 32 lanes of an engine keep.
#[derive(Default)]
pub(crate) struct LaneState {
    pub accumulator: Row,
    /// The generators of stochastic rounding.
    pub dither: Dither,
    /// Tells these lanes' random generators from all others.
    pub stream: u32,
    /// `None` until it is first used.
    pub generator: Option<Generator>,
    pub matches: Matches,
    /// What batch normalisation's backward pass has loaded: its `a`, `b` and `c`, the count and the mean.
    pub batch_norm: [Row; 5],
    pub gather_buffer: Vec<Row>,
}

impl LaneState {
    pub fn generator(&mut self) -> &mut Generator {
        self.generator.get_or_insert_with(|| Generator::seeded(0, self.stream))
    }
}

/// The state of all of a core's lanes, by group and then by engine.
pub(crate) struct Lanes(Vec<Mutex<LaneState>>);

impl Lanes {
    pub fn new(seed: u64, core: usize, fill: Fill) -> Self {
        let state = |group: usize, engine: Engine| {
            let stream = (core * Engine::ALL.len() + engine as usize) * QUADRANTS + group;
            let (stream, accumulator) = (stream as u32, Row::splat(fill.0));
            Mutex::new(LaneState { accumulator, dither: Dither::new(seed, stream), stream, ..LaneState::default() })
        };
        Self((0..QUADRANTS).flat_map(|group| Engine::ALL.map(|engine| state(group, engine))).collect())
    }

    pub fn of(&self, engine: Engine, group: usize) -> MutexGuard<'_, LaneState> {
        lock(&self.0[group * Engine::ALL.len() + engine as usize])
    }

    pub fn states(&self) -> impl Iterator<Item = MutexGuard<'_, LaneState>> {
        self.0.iter().map(lock)
    }
}

/// Whether an instruction with these uses needs its engine's [`LaneState`], also where nothing rounds stochastically.
pub(crate) fn uses_lane_state(uses: &[StateAccess]) -> bool {
    use State::{Accumulator, BatchNorm, GatherBuffer, Generator, MatchPositions, MatchValues};
    uses.iter()
        .any(|it| matches!(it.state, Accumulator | MatchValues | MatchPositions | GatherBuffer | BatchNorm | Generator))
}
