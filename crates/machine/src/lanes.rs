//! The datapath of the engines that work lane by lane: groups of 32 lanes, each with its own quadrants and state.

use hadal_isa::Engine;
use hadal_numerics::convert::{self, Rounding, Target};
use hadal_numerics::{Dither, Format, LANES, LaneMask, Overflow, Row, Simd};

use crate::error::Result;
use crate::memory::{QUADRANTS, Quadrants};
use crate::state::Unit;
use crate::tile::{Tile, Walk};

/// The elements handled at a time: their rows stay in the first-level cache.
pub(crate) const BLOCK: usize = 32;
/// The most sources that [`Group::map`] takes.
const SOURCES: usize = 3;

/// What 32 lanes of an engine keep from one instruction to the next.
#[derive(Default)]
pub(crate) struct LaneState {
    pub accumulator: Row,
    pub dither: Dither,
}

/// The state and the working space of all of a core's lanes, by group.
pub(crate) struct Lanes([(Vec<Row>, [LaneState; Engine::ALL.len()]); QUADRANTS]);

impl Lanes {
    pub fn new(seed: u64, core: usize) -> Self {
        let state = |group: usize, engine: Engine| {
            let stream = (core * Engine::ALL.len() + engine as usize) * QUADRANTS + group;
            LaneState { dither: Dither::new(seed, stream as u32), ..LaneState::default() }
        };
        Self(std::array::from_fn(|group| (Vec::new(), Engine::ALL.map(|engine| state(group, engine)))))
    }
}

/// One group's way to its elements.
pub(crate) struct Port<'a> {
    /// Which 32 of the instruction's lanes these are.
    pub group: usize,
    pub mask: LaneMask,
    pub simd: Simd,
    memory: Quadrants<'a>,
    overflow: Overflow,
    stochastic: bool,
}

impl Port<'_> {
    /// The quadrant that holds this group's part of a tile.
    pub fn rows(&self, tile: &Tile) -> &[Row] {
        self.memory.of(tile.space)[usize::from(tile.quadrant) + self.group]
    }

    pub fn rows_mut(&mut self, tile: &Tile) -> &mut [Row] {
        self.memory.of_mut(tile.space)[usize::from(tile.quadrant) + self.group]
    }

    /// Reads the next elements of a walk.
    pub fn load(&self, tile: &Tile, walk: &mut Walk, values: &mut [Row]) {
        let mut offsets = [0; BLOCK];
        for values in values.chunks_mut(BLOCK) {
            let offsets = &mut offsets[..values.len()];
            walk.fill(offsets);
            match tile.raw {
                true => convert::load_bits(self.simd, tile.format.bytes(), self.rows(tile), offsets, values),
                false => convert::load(self.simd, tile.format, self.rows(tile), offsets, values),
            }
        }
    }

    /// As [`Self::load`], but gives the memory itself where that already holds the rows.
    pub fn view<'s>(&'s self, tile: &Tile, walk: &mut Walk, buffer: &'s mut [Row]) -> &'s [Row] {
        let is_plain = tile.format == Format::F32 || tile.raw && tile.format.bytes() == Row::WORD;
        if is_plain && let Some(offset) = walk.take_run(buffer.len(), Row::WORD as i32) {
            return &self.rows(tile)[offset as usize / Row::WORD..][..buffer.len()];
        }
        self.load(tile, walk, buffer);
        buffer
    }

    /// Writes the next elements of a walk. `dither` is drawn on only under stochastic rounding.
    pub fn store(&mut self, tile: &Tile, walk: &mut Walk, values: &[Row], dither: &mut Dither) {
        let (mut offsets, simd, lanes, overflow) = ([0; BLOCK], self.simd, self.mask, self.overflow);
        for values in values.chunks(BLOCK) {
            let offsets = &mut offsets[..values.len()];
            walk.fill(offsets);
            let rounding = Rounding { overflow, dither: self.stochastic.then_some(&mut *dither) };
            let target = Target { memory: self.rows_mut(tile), offsets, lanes };
            match tile.raw {
                true => convert::store_bits(simd, tile.format.bytes(), values, target),
                false => convert::store(simd, tile.format, values, target, rounding),
            }
        }
    }
}

/// Up to 32 lanes of an instruction, which no other group's work can disturb.
pub(crate) struct Group<'a> {
    pub port: Port<'a>,
    pub state: &'a mut LaneState,
    /// Working space, with anything in it. Grow it as needed.
    pub scratch: &'a mut Vec<Row>,
    result: Result<()>,
}

impl Group<'_> {
    /// The first element of a tile: a scalar for each lane.
    pub fn scalar(&self, tile: &Tile) -> Row {
        let mut value = [Row::ZERO];
        self.port.load(tile, &mut tile.walk(), &mut value);
        value[0]
    }

    /// Computes each element of `dst` from the elements at the same position of the sources, a block at a time.
    pub fn map<const N: usize>(
        &mut self,
        sources: [&Tile; N],
        dst: &Tile,
        mut compute: impl FnMut(&mut LaneState, [&[Row]; N], &mut [Row]),
    ) {
        let elements = dst.elements();
        // Results that would overwrite a source are held back until all of it has been read.
        let held = if sources.iter().any(|source| dst.overtakes(source)) { elements } else { BLOCK };
        if self.scratch.len() < SOURCES * BLOCK + held {
            self.scratch.resize(SOURCES * BLOCK + held, Row::ZERO);
        }
        let (buffers, results) = self.scratch.split_at_mut(SOURCES * BLOCK);
        let (mut walks, mut to) = (sources.map(Tile::walk), dst.walk());
        for done in (0..elements).step_by(held) {
            let results = &mut results[..held.min(elements - done)];
            for results in results.chunks_mut(BLOCK) {
                let mut inputs: [&[Row]; N] = [&[]; N];
                for (source, buffer) in buffers.chunks_mut(BLOCK).take(N).enumerate() {
                    inputs[source] = self.port.view(sources[source], &mut walks[source], &mut buffer[..results.len()]);
                }
                compute(self.state, inputs, results);
            }
            self.port.store(dst, &mut to, results, &mut self.state.dither);
        }
    }
}

impl Unit<'_, '_> {
    /// Runs `body` for each group of an instruction's lanes, on as many threads as `work` is worth.
    pub fn each_group(&mut self, lanes: u8, work: u64, body: &(dyn Fn(&mut Group) -> Result<()> + Sync)) -> Result<()> {
        let (lanes, engine, simd) = (usize::from(lanes), self.site.engine, self.shared.simd);
        let (overflow, stochastic) = (self.context().overflow(), self.shared.options.stochastic_rounding.is_some());
        let (count, mut index) = (lanes.div_ceil(LANES), 0..);
        let mut groups = self.core.lanes.0.each_mut().map(|(scratch, states)| {
            let group = index.next().unwrap_or_default();
            let mask = LaneMask::of(0..lanes.saturating_sub(group * LANES).min(LANES));
            let port = Port { group, mask, simd, memory: Quadrants::none(), overflow, stochastic };
            Group { port, state: &mut states[engine as usize], scratch, result: Ok(()) }
        });
        // An operand of n groups starts on a multiple of n quadrants, so group g only ever meets every nth from g.
        let Quadrants { sbuf, psum } = self.core.memory.split();
        for (quadrant, (sbuf, psum)) in sbuf.into_iter().zip(psum).enumerate() {
            let memory = &mut groups[quadrant % count.next_power_of_two()].port.memory;
            (memory.sbuf[quadrant], memory.psum[quadrant]) = (sbuf, psum);
        }
        self.shared.team.each(work, &mut groups[..count], &|group| group.result = body(group));
        groups.into_iter().try_for_each(|group| group.result)
    }
}
