//! Rows that a kernel asks the host to fetch while it multiplies, so that widening need not wait for them.

use std::ops::Range;

use crate::Row;
use crate::matmul::Elements;
use crate::simd::prefetch_rows;

/// A run of rows that will soon be used. It is only a hint: nothing is read through it.
#[derive(Clone, Copy)]
pub(crate) struct Prefetch {
    start: *const Row,
    rows: usize,
}

impl Prefetch {
    pub const NONE: Self = Self { start: std::ptr::null(), rows: 0 };

    pub fn over(rows: &[Row]) -> Self {
        Self { start: rows.as_ptr(), rows: rows.len() }
    }

    /// The rows from the first of some elements to the last, unless those are too scattered to use them all.
    #[inline(always)]
    pub fn of(memory: &[Row], offsets: &[u32], elements: Range<usize>) -> Self {
        let Some(&[first, .., last]) = offsets.get(elements.clone()) else { return Self::NONE };
        let [first, last] = [first, last].map(|offset| offset as usize / Row::WORD);
        match memory.get(first..=last) {
            Some(rows) if rows.len() <= elements.len() => Self::over(rows),
            _ => Self::NONE,
        }
    }

    /// As many rows as some elements span, directly after them, unless they descend or are scattered.
    #[inline(always)]
    pub fn after(Elements { memory, offsets }: Elements) -> Self {
        let Self { start, rows } = Self::of(memory, offsets, 0..offsets.len());
        Self { start: start.wrapping_add(rows), rows }
    }

    /// Prefetches a few rows, counted from its start, unless they lie past its end.
    #[inline(always)]
    pub fn issue(self, rows: Range<usize>) {
        if rows.start < self.rows {
            prefetch_rows(self.start, rows);
        }
    }
}
