//! The usual ways in which a moving operand lies: as one run of elements, or as lines of an image.

use crate::matmul::{Cell, Operand};

/// Shorter runs than this gain nothing from being widened by whole words.
const SHORTEST_RUN: usize = 8;

/// Runs of adjacent elements that are equally long and equally far apart, and the same in each quadrant. It spares
/// helping threads the offsets, which lie in the cache of the one that made them.
#[derive(Clone, Copy)]
pub(crate) struct Grid {
    first: u32,
    element_bytes: u32,
    length: u32,
    /// Bytes from the start of one run to that of the next, which wrap if it lies lower.
    stride: u32,
}

impl Grid {
    /// For single values in whole quadrants.
    #[inline(always)]
    pub fn of(operand: &Operand) -> Option<Self> {
        let (offsets, bytes) = (operand.data[0].offsets, operand.format.bytes());
        let is_usual = matches!(operand.cell, Cell::Single) && operand.is_uniform();
        let (first, element_bytes) = (*offsets.first().filter(|_| is_usual)?, bytes as u32);
        if is_run(offsets, first, element_bytes) {
            return Some(Self { first, element_bytes, length: u32::MAX, stride: 0 });
        }
        let length = offsets.iter().zip(0..).position(|(&offset, index)| offset != first + element_bytes * index)?;
        let stride = offsets[length].wrapping_sub(first);
        let mut is_grid = length >= SHORTEST_RUN;
        for (run, index) in offsets.chunks(length.max(SHORTEST_RUN)).zip(0..) {
            is_grid &= is_run(run, first.wrapping_add(stride.wrapping_mul(index)), element_bytes);
        }
        is_grid.then_some(Self { first, element_bytes, length: length as u32, stride })
    }

    pub fn element_bytes(&self) -> usize {
        self.element_bytes as usize
    }

    /// An element's offset, and how many elements its run has from there on.
    #[inline(always)]
    pub fn run_from(&self, element: usize) -> (usize, usize) {
        let (run, within) = (element as u32 / self.length, element as u32 % self.length);
        let offset = self.first.wrapping_add(self.stride.wrapping_mul(run)).wrapping_add(within * self.element_bytes);
        (offset as usize, (self.length - within) as usize)
    }
}

/// Whether offsets follow each other from `start`, `step` bytes apart. It has no early exit, so that it vectorises.
#[inline(always)]
pub(crate) fn is_run(offsets: &[u32], start: u32, step: u32) -> bool {
    offsets.iter().zip(0..).fold(0, |gaps, (&offset, index)| gaps | offset ^ start.wrapping_add(step * index)) == 0
}
