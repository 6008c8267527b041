//! Adjacent rows that take fp32 sums. Where PSUM's own rows can serve, a kernel stores straight from its registers.

use super::total;
use crate::matmul::QUADRANTS;
use crate::matmul::scratch::Sums;
use crate::vector::Vector;
use crate::{Row, Simd};

/// A row for each element.
#[derive(Default)]
pub(crate) struct OutputRows<'a> {
    pub rows: &'a mut [Row],
    /// Whether sums are added to what the rows hold.
    pub adds: bool,
}

impl<'a> OutputRows<'a> {
    /// The first `count` rows of each quadrant's working space.
    pub fn over(space: &'a mut [Sums; QUADRANTS], count: usize, adds: bool) -> [Self; QUADRANTS] {
        space.each_mut().map(|rows| Self { rows: &mut rows[..count], adds })
    }

    /// Splits off its first rows.
    pub fn take(&mut self, count: usize) -> Self {
        Self { rows: self.rows.split_off_mut(..count).expect("each element has a row"), adds: self.adds }
    }

    /// The same for each of some outputs. Empty ones follow.
    #[inline]
    pub fn take_each(outputs: &mut [Self], count: usize) -> [Self; QUADRANTS] {
        std::array::from_fn(|which| outputs.get_mut(which).map_or_else(Self::default, |output| output.take(count)))
    }

    /// Takes the sums of the elements from `first` on, except those past its end.
    #[inline(always)]
    pub fn put_tile<V: Vector, const PARTS: usize, const LENGTH: usize>(
        &mut self,
        first: usize,
        sums: [[V; PARTS]; LENGTH],
    ) {
        let rows: &mut [[V; PARTS]] = bytemuck::cast_slice_mut(&mut self.rows[first..]);
        macro_rules! put {
            ($rows:expr, $adds:expr) => {
                for (element, sums) in sums.into_iter().enumerate() {
                    let Some(row) = $rows.get_mut(element) else { continue };
                    for (word, sum) in row.iter_mut().zip(sums) {
                        *word = if $adds { word.add(sum) } else { sum }.canonical();
                    }
                }
            };
        }
        match (rows.first_chunk_mut::<LENGTH>(), self.adds) {
            (Some(rows), true) => put!(rows, true),
            (Some(rows), false) => put!(rows, false),
            (None, adds) => put!(rows, adds),
        }
    }

    /// Takes the sums of all its elements.
    pub fn put(&mut self, simd: Simd, sums: &[Row]) {
        let (words, sums): (&mut [u32], &[u32]) = (bytemuck::cast_slice_mut(self.rows), bytemuck::cast_slice(sums));
        let adds = self.adds;
        simd.run(
            #[inline(always)]
            || {
                for (word, &sum) in words.iter_mut().zip(sums) {
                    *word = total(*word, sum, adds);
                }
            },
        );
    }
}
