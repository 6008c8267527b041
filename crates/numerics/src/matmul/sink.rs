//! Adjacent rows that take fp32 sums. Where PSUM's own rows can serve, a kernel stores straight from its registers.

use crate::vector::Vector;
use crate::{Row, Simd, canonical};

/// A row for each element.
#[derive(Default)]
pub(super) struct Sink<'a> {
    pub rows: &'a mut [Row],
    /// Whether sums are added to what the rows hold.
    pub adds: bool,
}

impl Sink<'_> {
    /// Splits off its first rows.
    pub fn take(&mut self, count: usize) -> Self {
        Self { rows: self.rows.split_off_mut(..count).expect("each element has a row"), adds: self.adds }
    }

    /// Takes the sums of an element, unless that lies past its end.
    #[inline(always)]
    pub fn put_row<V: Vector, const PARTS: usize>(&mut self, element: usize, sums: [V; PARTS]) {
        if let Some(row) = self.rows.get_mut(element) {
            for (word, sum) in bytemuck::cast_mut::<_, [V; PARTS]>(row).iter_mut().zip(sums) {
                *word = if self.adds { word.add(sum) } else { sum }.canonical();
            }
        }
    }

    /// Takes the sums of all its elements.
    pub fn put(&mut self, simd: Simd, sums: &[Row]) {
        let (words, sums): (&mut [u32], &[f32]) = (bytemuck::cast_slice_mut(self.rows), bytemuck::cast_slice(sums));
        let adds = self.adds;
        simd.run(
            #[inline(always)]
            || {
                for (word, &sum) in words.iter_mut().zip(sums) {
                    *word = canonical(if adds { f32::from_bits(*word) + sum } else { sum });
                }
            },
        );
    }
}
