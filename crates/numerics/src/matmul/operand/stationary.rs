//! The stationary operand: weights and sparsity tags, packed as the kernels read them.

use std::ops::Range;

use super::exponent_range::ExponentRange;
use super::grid::is_run;
use super::narrow::NarrowWeights;
use super::{PLANES, widen_16bit};
use crate::matmul::scratch::{SCRATCH, Workspace};
use crate::matmul::{Cell, Elements, Operand, QUADRANTS};
use crate::simd::prefetch_rows;
use crate::subnormal::{power_of_two, scale};
use crate::transpose::transpose;
use crate::{Format, LANES, Row, Simd};

/// Weights within this range leave room for ordinary moving values, and so are not scaled.
const ORDINARY: ExponentRange = ExponentRange::new(-76, 76);

/// 32 by 32 cells: a row of memory for each row of the array, a lane for each column.
pub(crate) type Square = [Row; LANES];

/// The cells where one quadrant of rows meets one of columns. A run holds many arrays, so what only some modes need is
/// allocated when they do.
pub(crate) struct Panel {
    /// One, or all [`PLANES`] once a cell has had several values.
    pub planes: Vec<Square>,
    pub tags: Vec<Row>,
    /// The weights once more, if `is_paired`: as bf16 values, each even row in the high halves and the next in the low.
    pub pairs: Vec<Row>,
    pub is_paired: bool,
    /// The planes hold the weights times 2 to this power, which is the same in all panels of a tile's columns.
    pub exponent: i32,
    /// The range of what they hold.
    pub range: ExponentRange,
    pub format: Format,
    narrow: NarrowWeights,
}

impl Panel {
    /// Fills the planes with some elements of one quadrant, and gives their range. Columns after them get zeros, as a
    /// subnormal there would slow the host.
    fn fill(
        &mut self,
        simd: Simd,
        weights: &Operand,
        quadrant: usize,
        elements: Range<usize>,
        space: &mut Workspace,
    ) -> ExponentRange {
        let Workspace { planes: [staging, ..], codes, .. } = space;
        if weights.values() > 1 {
            self.planes.resize(PLANES, [Row::ZERO; LANES]);
        }
        if let Some((quads, planes)) = weights.quads(quadrant, elements.clone()).zip(self.planes.first_chunk_mut()) {
            return quads.widen_transposed(simd, codes, planes);
        }
        let range = weights.widen(simd, quadrant, elements.clone(), codes, staging);
        for (from, to) in staging.iter_mut().zip(&mut self.planes[..weights.values()]) {
            from[elements.len()..].fill(Row::ZERO);
            transpose(simd, from, to);
        }
        range
    }

    fn pair(&mut self, simd: Simd) {
        self.pairs.resize(LANES / 2, Row::ZERO);
        simd.run(
            #[inline(always)]
            || {
                for (pair, [even, odd]) in self.pairs.iter_mut().zip(self.planes[0].as_chunks().0) {
                    // Or else the compiler vectorises across rows, with gathers.
                    std::hint::black_box(());
                    *pair = Row::from_fn(|lane| even.0[lane] & !0xffff | odd.0[lane] >> 16);
                }
            },
        );
    }
}

/// The stationary side of every product, widened to fp32.
pub struct Array {
    /// By quadrant of columns, then of rows.
    pub(crate) panels: [[Panel; QUADRANTS]; QUADRANTS],
}

impl Default for Array {
    fn default() -> Self {
        let panel = |_| Panel {
            planes: vec![[Row::ZERO; LANES]],
            tags: Vec::new(),
            pairs: Vec::new(),
            is_paired: false,
            exponent: 0,
            range: ExponentRange::EMPTY,
            format: Format::F32,
            narrow: NarrowWeights::default(),
        };
        Self { panels: std::array::from_fn(|_| std::array::from_fn(panel)) }
    }
}

impl Array {
    /// The quadrants of columns, which threads can load apart.
    pub fn strips(&mut self) -> [Strip<'_>; QUADRANTS] {
        let mut quadrants = 0..;
        self.panels.each_mut().map(|panels| Strip { quadrant: quadrants.next().unwrap_or_default(), panels })
    }

    /// Loads a tile whose corner is in the given quadrants. Element `i` fills the tile's column `i`. Panels that the
    /// tile does not reach are left alone.
    pub fn load(&mut self, simd: Simd, weights: &Operand, first_rows: usize, first_columns: usize) {
        self.strips()[first_columns..]
            .iter_mut()
            .for_each(|strip| strip.load(simd, weights, first_rows, first_columns));
    }

    /// Sets the tags, from 0 to 15, of one quadrant of rows: `tags[i]` has those of column `i`, a lane for each row.
    pub fn load_tags(&mut self, simd: Simd, rows: usize, tags: &[Row]) {
        for (tags, panels) in tags.chunks(LANES).zip(&mut self.panels) {
            panels[rows].tags.resize(LANES, Row::ZERO);
            transpose(simd, tags, &mut panels[rows].tags);
        }
    }

    /// The first weight of a cell, as fp32, or its bits if it was loaded for a transpose.
    pub fn weight(&self, row: usize, column: usize) -> u32 {
        let bits = self.row(row, column / LANES).0[column % LANES];
        match self.panels[column / LANES][row / LANES].exponent {
            0 => bits,
            exponent => ((f64::from(f32::from_bits(bits)) * power_of_two(-exponent)) as f32).to_bits(),
        }
    }

    /// The weights in some rows of one quadrant of columns as an operand, if they are few enough to have been copied.
    pub(crate) fn narrow_weights(&self, first_rows: usize, rows: usize, columns: usize) -> Option<Operand<'_>> {
        let panels = &self.panels[columns];
        let quadrants = std::array::from_fn(|quadrant| &panels[(first_rows + quadrant) % QUADRANTS].narrow);
        NarrowWeights::operand(quadrants, rows, panels[first_rows].format)
    }

    /// What one row of the array holds in one quadrant of columns.
    pub(crate) fn row(&self, row: usize, columns: usize) -> &Row {
        &self.panels[columns][row / LANES].planes[0][row % LANES]
    }
}

/// Where a whole quadrant of columns starts, if it is one run of words with 16-bit weights, in whole quadrants of rows.
fn first_word(simd: Simd, weights: &Operand, elements: Range<usize>) -> Option<usize> {
    let offsets: &[u32; LANES] = weights.data[0].offsets[elements].try_into().ok()?;
    let is_whole = weights.is_16bit() && weights.is_uniform() && offsets[0].is_multiple_of(Row::WORD as u32);
    let is_run = is_whole
        && simd.run(
            #[inline(always)]
            || is_run(offsets, offsets[0], 2),
        );
    is_run.then_some(offsets[0] as usize / Row::WORD)
}

/// One quadrant of the array's columns.
pub struct Strip<'a> {
    quadrant: usize,
    panels: &'a mut [Panel; QUADRANTS],
}

impl Strip<'_> {
    /// Its part of [`Array::load`].
    pub fn load(&mut self, simd: Simd, weights: &Operand, first_rows: usize, first_columns: usize) {
        let start = (self.quadrant - first_columns) * LANES;
        let elements = start..weights.elements().min(start + LANES);
        if elements.is_empty() {
            return;
        }
        let first_word = first_word(simd, weights, elements.clone());
        if first_word.is_none() && !matches!(weights.cell, Cell::Quad { .. }) {
            // Weights are seldom in a near cache, and these may be too scattered for the host to foresee.
            for Elements { memory, offsets } in &weights.data[..weights.quadrants()] {
                for row in offsets[elements.clone()].iter().map(|&offset| offset as usize / Row::WORD) {
                    prefetch_rows(memory.as_ptr(), row..row + 1);
                }
            }
        }
        let (panels, mut range) = (&mut self.panels[first_rows..][..weights.quadrants()], ExponentRange::EMPTY);
        SCRATCH.with_borrow_mut(|scratch| {
            for (quadrant, panel) in panels.iter_mut().enumerate() {
                panel.range = match first_word.and_then(|first| weights.data[quadrant].memory[first..].first_chunk()) {
                    Some(words) => widen_16bit::widen_transposed(simd, weights.format, words, &mut panel.planes[0]),
                    None => panel.fill(simd, weights, quadrant, elements.clone(), &mut scratch.space),
                };
                range = range.union(panel.range);
            }
        });
        // Centring unusual weights rids them of subnormals, and lets them meet ordinary values as those are.
        let centring = -(range.finest + range.highest) / 2;
        let is_scaled = !ORDINARY.contains(range) && ExponentRange::NORMAL.contains(range.scaled(centring));
        let exponent = if is_scaled { centring } else { 0 };
        for (quadrant, panel) in panels.iter_mut().enumerate() {
            for plane in &mut panel.planes[..weights.values()] {
                scale(simd, &mut plane[..weights.lanes(quadrant)], exponent);
            }
            (panel.exponent, panel.range, panel.format) = (exponent, panel.range.scaled(exponent), weights.format);
            panel.narrow.set(weights, quadrant, elements.clone());
            panel.is_paired = simd.has_pairs() && weights.fits_pairs() && ExponentRange::NORMAL.contains(panel.range);
            if panel.is_paired {
                panel.pair(simd);
            }
        }
    }
}
