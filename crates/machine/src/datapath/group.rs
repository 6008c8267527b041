//! The datapath of the engines that work lane by lane: groups of 32 lanes, each with its own quadrants and state.

use std::cell::Cell;

use hadal_executor::Lease;
use hadal_numerics::{LANES, LaneMask, Row};

use super::port::{BLOCK, Port};
use super::tile::Tile;
use crate::base::error::{Result, Site};
use crate::base::values::{OutOfRange, Values};
use crate::state::engines::Engines;
use crate::state::lanes::LaneState;
use crate::state::scratch::GROUP;

/// Cuts working space, with anything in it, into buffers of these lengths.
pub(crate) fn buffers<const N: usize>(scratch: &mut Vec<Row>, lengths: [usize; N]) -> [&mut [Row]; N] {
    scratch.resize(scratch.len().max(lengths.iter().sum()), Row::ZERO);
    let mut rest = &mut scratch[..];
    lengths.map(|length| rest.split_off_mut(..length).unwrap_or_default())
}

/// Up to 32 lanes of an instruction, which no other group's work can disturb.
pub(crate) struct Group<'a> {
    pub port: Port<'a>,
    pub state: &'a mut LaneState,
    /// Working space, with anything in it. Grow it as needed.
    pub scratch: &'a mut Vec<Row>,
    pub out_of_range: Option<OutOfRange>,
}

impl Group<'_> {
    pub fn accumulator(&self) -> Row {
        self.port.note_operands(&[self.state.accumulator]);
        self.state.accumulator
    }

    /// The lanes that the instruction does not use keep theirs.
    pub fn set_accumulator(&mut self, value: Row) {
        self.port.note_results(&[value]);
        self.port.mask.merge(&mut self.state.accumulator, &value);
    }

    /// Gives each element of `dst` the value, or the bits, of the one at the same position of `src`.
    pub fn copy(&mut self, src: &Tile, dst: &Tile) {
        if self.port.directly([src], dst, |[values], results| results.copy_from_slice(values)) {
            return;
        }
        if self.port.store_directly(src, dst, &mut self.state.dither) {
            return;
        }
        let (mut from, mut to, mut left) = (src.walk(), dst.walk(), dst.elements());
        let [buffer] = buffers(self.scratch, [if dst.overtakes(src) { left } else { BLOCK }]);
        while left > 0 {
            let length = left.min(buffer.len());
            self.port.load(src, &mut from, &mut buffer[..length]);
            self.port.store(dst, &mut to, &buffer[..length], &mut self.state.dither);
            left -= length;
        }
    }

    /// As [`Self::map`], for a computation that passes once over any number of rows and so gains nothing from blocks.
    pub fn sweep<const N: usize>(
        &mut self,
        sources: [&Tile; N],
        dst: &Tile,
        compute: impl Fn([&[Row]; N], &mut [Row]),
    ) {
        if !self.port.directly(sources, dst, &compute) {
            self.map(sources, dst, |_, inputs, results| compute(inputs, results));
        }
    }

    /// Computes each element of `dst` from the elements at the same position of the sources, a block at a time.
    pub fn map<const N: usize>(
        &mut self,
        sources: [&Tile; N],
        dst: &Tile,
        mut compute: impl FnMut(&mut LaneState, [&[Row]; N], &mut [Row]),
    ) {
        let in_blocks = |inputs: [&[Row]; N], results: &mut [Row]| {
            for (results, done) in results.chunks_mut(BLOCK).zip((0..).step_by(BLOCK)) {
                compute(self.state, inputs.map(|rows| &rows[done..][..results.len()]), results);
            }
        };
        if self.port.directly(sources, dst, in_blocks) {
            return;
        }
        let elements = dst.elements();
        // Results that would overwrite a source are held back until all of it has been read.
        let held = if sources.iter().any(|source| dst.overtakes(source)) { elements } else { BLOCK };
        let [buffers, results] = buffers(self.scratch, [N * BLOCK, held]);
        let (mut walks, mut to) = (sources.map(Tile::walk), dst.walk());
        for done in (0..elements).step_by(held) {
            let results = &mut results[..held.min(elements - done)];
            for results in results.chunks_mut(BLOCK) {
                let mut inputs: [&[Row]; N] = [&[]; N];
                for (source, buffer) in buffers.chunks_mut(BLOCK).enumerate() {
                    inputs[source] = self.port.view(sources[source], &mut walks[source], &mut buffer[..results.len()]);
                }
                compute(self.state, inputs, results);
            }
            self.port.store(dst, &mut to, results, &mut self.state.dither);
        }
    }
}

/// The lanes of an instruction.
#[derive(Clone, Copy)]
pub(crate) struct Groups {
    pub site: Site,
    pub lanes: u8,
    /// It has claimed its engine's [`LaneState`].
    pub has_state: bool,
}

impl Groups {
    /// Runs a body on one of them, and gives what that has met.
    ///
    /// An operand of n groups starts on a multiple of n quadrants, so group g only ever meets every nth from g. Those are
    /// the planes of the executor's slice g.
    #[inline]
    pub fn run(
        self,
        engines: &Engines,
        group: usize,
        lease: Lease,
        body: impl FnOnce(&mut Group) -> Result<()>,
    ) -> Result<Values> {
        let (core, simd, stochastic) = (&engines.cores[self.site.core], engines.simd, engines.is_stochastic);
        let mask = LaneMask::of(0..(usize::from(self.lanes) - group * LANES).min(LANES));
        let nans = Cell::new(engines.watch_values.then_some([false; 2]));
        let port = Port { group, mask, simd, lease, overflow: core.overflow, stochastic, nans };
        let mut own = self.has_state.then(|| core.lanes.of(self.site.engine, group));
        GROUP.with_borrow_mut(|(scratch, stand_in)| {
            let mut group = Group { port, state: own.as_deref_mut().unwrap_or(stand_in), scratch, out_of_range: None };
            body(&mut group)?;
            let [in_operands, in_results] = group.port.nans.get().unwrap_or_default();
            Ok(Values { out_of_range: group.out_of_range, ..Values::of_nans(in_operands, in_results) })
        })
    }
}
