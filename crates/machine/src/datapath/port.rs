//! One group of lanes' way to the elements of its operands.

use std::cell::Cell;
use std::ops::Range;
use std::slice;

use hadal_executor::{Claim, Lease};
use hadal_numerics::convert::{self, Rounding, Target};
use hadal_numerics::{Dither, Format, LANES, LaneMask, Overflow, Row, Simd};

use super::index_list::{IndexList, SHARED_BY};
use super::tile::{Tile, Walk};
use crate::base::values::has_nan;

/// The elements handled at a time: their rows stay in the first-level cache.
pub(crate) const BLOCK: usize = 32;

const WORD: i32 = Row::WORD as i32;

pub(crate) struct Port<'a> {
    /// Which 32 of the instruction's lanes these are.
    pub group: usize,
    /// The lanes that are written.
    pub mask: LaneMask,
    pub simd: Simd,
    pub lease: Lease<'a>,
    pub overflow: Overflow,
    pub stochastic: bool,
    /// If values are watched, whether there has been a NaN among the operands, and among the results.
    pub nans: Cell<Option<[bool; 2]>>,
}

/// Whether memory holds a tile's elements as the rows that the lanes compute with.
fn is_plain(tile: &Tile) -> bool {
    (tile.format == Format::F32 || tile.raw && tile.format.bytes() == Row::WORD) && tile.list.is_none()
}

impl Port<'_> {
    /// The rows of this group's part of a tile.
    #[inline]
    fn rows(&self, tile: &Tile) -> &[Row] {
        self.lease.get(tile.part(self.group))
    }

    #[inline]
    fn note(&self, side: usize, values: &[Row]) {
        if let Some(mut seen) = self.nans.get().filter(|seen| !seen[side]) {
            seen[side] = has_nan(self.simd, values, self.mask);
            self.nans.set(Some(seen));
        }
    }

    /// Looks for NaNs in fp32 operands. Those that come from tiles are looked at here already.
    #[inline]
    pub fn note_operands(&self, values: &[Row]) {
        self.note(0, values);
    }

    /// Likewise in results.
    #[inline]
    pub fn note_results(&self, values: &[Row]) {
        self.note(1, values);
    }

    /// The rows of a plain tile that lie at an offset.
    fn run(&self, tile: &Tile, offset: u32, length: usize) -> &[Row] {
        let rows = &self.rows(tile)[offset as usize / Row::WORD..][..length];
        if !tile.raw {
            self.note_operands(rows);
        }
        rows
    }

    /// Reads the first elements of a tile.
    pub fn read(&self, tile: &Tile, values: &mut [Row]) {
        self.load(tile, &mut tile.walk(), values);
    }

    /// Reads the next elements of a walk.
    pub fn load(&self, tile: &Tile, walk: &mut Walk, values: &mut [Row]) {
        let mut offsets = [0; BLOCK];
        for values in values.chunks_mut(BLOCK) {
            let offsets = &mut offsets[..values.len()];
            walk.fill(offsets);
            match tile.list {
                None => self.load_at(tile, offsets, values),
                Some(list) => {
                    offsets.iter().zip(&mut *values).for_each(|(&at, value)| self.gather(tile, list, at, value))
                }
            }
            if !tile.raw {
                self.note_operands(values);
            }
        }
    }

    fn load_at(&self, tile: &Tile, offsets: &[u32], values: &mut [Row]) {
        match tile.raw {
            true => convert::load_bits(self.simd, tile.format.bytes(), self.rows(tile), offsets, values),
            false => convert::load(self.simd, tile.format, self.rows(tile), offsets, values),
        }
    }

    /// As [`Self::load`], but gives the memory itself where that already holds the rows.
    pub fn view<'s>(&'s self, tile: &Tile, walk: &mut Walk, buffer: &'s mut [Row]) -> &'s [Row] {
        if is_plain(tile)
            && let Some(offset) = walk.take_run(buffer.len(), WORD)
        {
            return self.run(tile, offset, buffer.len());
        }
        self.load(tile, walk, buffer);
        buffer
    }

    /// As [`Self::view`], but gives a whole run of memory where that is longer than `buffer`.
    pub fn view_some<'s>(&'s self, tile: &Tile, walk: &mut Walk, buffer: &'s mut [Row]) -> &'s [Row] {
        let length = walk.run_length(WORD);
        if is_plain(tile)
            && length > buffer.len()
            && let Some(offset) = walk.take_run(length, WORD)
        {
            return self.run(tile, offset, length);
        }
        self.view(tile, walk, buffer)
    }

    /// Shows `body` the very memory of the operands, if it holds each as plain rows and the destination apart from the
    /// sources. Returns whether it does.
    pub fn directly<const N: usize>(
        &mut self,
        sources: [&Tile; N],
        dst: &Tile,
        body: impl FnOnce([&[Row]; N], &mut [Row]),
    ) -> bool {
        let is_rows = |tile: &Tile| is_plain(tile) && tile.is_contiguous();
        let shares = |tile: &Tile| (tile.space, tile.quadrant) == (dst.space, dst.quadrant);
        let (length, group) = (dst.elements(), self.group);
        let is_apart = |tile: &Tile| !shares(tile) || tile.offset.abs_diff(dst.offset) as usize >= length * Row::WORD;
        if self.mask != LaneMask::ALL || !is_rows(dst) || !sources.iter().all(|it| is_rows(it) && is_apart(it)) {
            return false;
        }
        let part = |tile: &Tile| {
            let start = tile.part(group).start + tile.first() as usize * LANES;
            Claim { start, end: start + length * size_of::<Row>(), ..tile.part(group) }
        };
        let ([mut quadrants], reader) = self.lease.split([part(dst)]);
        let results = std::mem::take(&mut quadrants[usize::from(dst.quadrant) + group]);
        body(sources.map(|tile| reader.get(part(tile))), bytemuck::cast_slice_mut(results));
        if !dst.raw {
            self.note_results(self.lease.get(part(dst)));
        }
        // The sources are still there, so they need a look only if there is a NaN to explain.
        if self.nans.get() == Some([false, true]) {
            sources.iter().filter(|tile| !tile.raw).for_each(|tile| self.note_operands(self.lease.get(part(tile))));
        }
        true
    }

    /// Converts a tile straight from memory, if that holds it as plain rows apart from the destination. Returns whether
    /// it does.
    pub fn store_directly(&mut self, src: &Tile, dst: &Tile, dither: &mut Dither) -> bool {
        let (from, to) = (src.part(self.group), dst.part(self.group));
        if !is_plain(src) || !src.is_contiguous() || src.raw || dst.raw || dst.list.is_some() || from.overlaps(&to) {
            return false;
        }
        let rows = src.first() as usize / Row::WORD..src.first() as usize / Row::WORD + src.elements();
        let ([mut quadrants], reader) = self.lease.split([to]);
        let memory = bytemuck::cast_slice_mut(std::mem::take(&mut quadrants[usize::from(dst.quadrant) + self.group]));
        let (mut walk, mut offsets) = (dst.walk(), [0; 8 * BLOCK]);
        for values in reader.get::<Row>(from)[rows.clone()].chunks(offsets.len()) {
            let offsets = &mut offsets[..values.len()];
            walk.fill(offsets);
            let rounding = Rounding { overflow: self.overflow, dither: self.stochastic.then_some(dither) };
            convert::store(self.simd, dst.format, values, Target { memory, offsets, lanes: self.mask }, rounding);
        }
        let values = &self.rows(src)[rows];
        self.note_operands(values);
        self.note_results(values);
        true
    }

    /// Writes the first elements of a tile.
    pub fn write(&mut self, tile: &Tile, values: &[Row], dither: &mut Dither) {
        self.store(tile, &mut tile.walk(), values, dither);
    }

    /// Writes the first elements of a tile, each in lanes of its own.
    pub fn write_where<'r>(
        &mut self,
        tile: &Tile,
        writes: impl Iterator<Item = (&'r Row, LaneMask)>,
        dither: &mut Dither,
    ) {
        let (all, mut walk) = (self.mask, tile.walk());
        for (value, lanes) in writes {
            self.mask = LaneMask(all.0 & lanes.0);
            self.store(tile, &mut walk, slice::from_ref(value), dither);
        }
        self.mask = all;
    }

    /// Writes the next elements of a walk. `dither` is drawn on only under stochastic rounding.
    pub fn store(&mut self, tile: &Tile, walk: &mut Walk, values: &[Row], dither: &mut Dither) {
        if !tile.raw {
            self.note_results(values);
        }
        if is_plain(tile)
            && self.mask == LaneMask::ALL
            && let Some(offset) = walk.take_run(values.len(), WORD)
        {
            let memory = self.lease.get_mut::<Row>(tile.part(self.group));
            return memory[offset as usize / Row::WORD..][..values.len()].copy_from_slice(values);
        }
        let mut offsets = [0; BLOCK];
        for values in values.chunks(BLOCK) {
            let offsets = &mut offsets[..values.len()];
            walk.fill(offsets);
            let Some(list) = tile.list else {
                self.store_at(tile, offsets, self.mask, values, dither);
                continue;
            };
            for (&at, value) in offsets.iter().zip(values) {
                for (lanes, offset) in self.targets(tile, list, at) {
                    self.store_at(tile, &[offset], lanes, slice::from_ref(value), dither);
                }
            }
        }
    }

    fn store_at(&mut self, tile: &Tile, offsets: &[u32], lanes: LaneMask, values: &[Row], dither: &mut Dither) {
        let rounding = Rounding { overflow: self.overflow, dither: self.stochastic.then_some(dither) };
        let memory = self.lease.get_mut(tile.part(self.group));
        let target = Target { memory, offsets, lanes };
        match tile.raw {
            true => convert::store_bits(self.simd, tile.format.bytes(), values, target),
            false => convert::store(self.simd, tile.format, values, target, rounding),
        }
    }

    /// For each run of used lanes that shares a list, its entry at a position.
    pub fn indices(&self, list: IndexList, position: usize) -> impl Iterator<Item = (Range<usize>, usize)> + use<> {
        let (entries, mask) =
            (self.lease.get(list.window.read().in_plane(usize::from(list.quadrant) + self.group)), self.mask);
        let runs =
            [0..SHARED_BY, SHARED_BY..LANES].map(|lanes| (lanes.clone(), list.index(entries, lanes.start, position)));
        runs.into_iter().filter(move |(lanes, _)| LaneMask::of(lanes.clone()).0 & mask.0 != 0)
    }

    /// Where the element of an indirect operand lies whose walk has come to `at`.
    fn targets(&self, tile: &Tile, list: IndexList, at: u32) -> impl Iterator<Item = (LaneMask, u32)> + use<> {
        let (base, bytes, mask) = (tile.first(), tile.format.bytes() as u32, self.mask);
        let indices = self.indices(list, ((at - base) / bytes) as usize);
        indices.map(move |(lanes, index)| (LaneMask(LaneMask::of(lanes).0 & mask.0), base + index as u32 * bytes))
    }

    fn gather(&self, tile: &Tile, list: IndexList, at: u32, value: &mut Row) {
        for (lanes, offset) in self.targets(tile, list, at) {
            let mut part = [Row::ZERO];
            self.load_at(tile, &[offset], &mut part);
            lanes.merge(value, &part[0]);
        }
    }
}
