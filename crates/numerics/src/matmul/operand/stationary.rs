//! The stationary operand: weights and sparsity tags, packed as the kernels read them.

use super::PLANES;
use super::exponent_range::ExponentRange;
use crate::matmul::scratch::SCRATCH;
use crate::matmul::{Elements, Operand, QUADRANTS};
use crate::simd::prefetch_rows;
use crate::transpose::transpose;
use crate::{Format, LANES, Row, Simd};

/// Columns and rows that a transposition moves at once.
const TRANSPOSE_BLOCK: usize = 8;

/// 32 by 32 cells: a row of memory for each row of the array, a lane for each column.
pub(crate) type Square = [Row; LANES];

/// The cells where one quadrant of rows meets one of columns.
pub(crate) struct Panel {
    pub planes: Box<[Square; PLANES]>,
    pub tags: Box<Square>,
    /// The weights once more, if `is_paired`: as bf16 values, each even row in the high halves and the next in the low.
    pub pairs: Box<[Row; LANES / 2]>,
    pub is_paired: bool,
    pub range: ExponentRange,
    pub format: Format,
}

impl Panel {
    fn pair(&mut self, simd: Simd) {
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
            planes: bytemuck::zeroed_box(),
            tags: bytemuck::zeroed_box(),
            pairs: bytemuck::zeroed_box(),
            is_paired: false,
            range: ExponentRange::EMPTY,
            format: Format::F32,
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
            transpose(simd, tags, &mut *panels[rows].tags);
        }
    }

    /// The first weight of a cell, as the array holds it.
    pub fn weight(&self, row: usize, column: usize) -> u32 {
        self.row(row, column / LANES).0[column % LANES]
    }

    /// What one row of the array holds in one quadrant of columns.
    pub(crate) fn row(&self, row: usize, columns: usize) -> &Row {
        &self.panels[columns][row / LANES].planes[0][row % LANES]
    }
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
        // Weights are seldom in a near cache, and often too scattered for the host to foresee.
        for Elements { memory, offsets } in &weights.data[..weights.quadrants()] {
            for row in offsets[elements.clone()].iter().map(|&offset| offset as usize / Row::WORD) {
                prefetch_rows(memory.as_ptr(), row..row + 1);
            }
        }
        SCRATCH.with_borrow_mut(|scratch| {
            let staging = &mut scratch.moving[0];
            for (quadrant, panel) in self.panels[first_rows..][..weights.quadrants()].iter_mut().enumerate() {
                panel.range = weights.widen(simd, quadrant, elements.clone(), staging);
                panel.format = weights.format;
                // Whole blocks are quicker, and no result depends on the cells that they add.
                let [columns, rows] =
                    [elements.len(), weights.lanes(quadrant)].map(|count| count.next_multiple_of(TRANSPOSE_BLOCK));
                for (from, to) in staging.iter().zip(&mut panel.planes[..weights.planes()]) {
                    transpose(simd, &from[..columns], &mut to[..rows]);
                }
                panel.is_paired = simd.has_pairs() && weights.fits_pairs() && !panel.range.has_subnormals();
                if panel.is_paired {
                    panel.pair(simd);
                }
            }
        });
    }
}
