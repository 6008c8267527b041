//! Memory that nothing has written holds garbage. It gets that when it is first touched, so the rest costs nothing.

use std::ops::Range;

use crate::base::error::{Error, Result};

/// Which blocks of a memory have been touched. A block has a bit for each quadrant; HBM uses only the first.
#[derive(Default)]
pub(crate) struct Touched<const BLOCK: usize>(Vec<u8>);

impl<const BLOCK: usize> Touched<BLOCK> {
    pub fn new(bytes: usize) -> Result<Self, Error> {
        let blocks = bytemuck::try_zeroed_vec(bytes.div_ceil(BLOCK));
        blocks.map(Self).map_err(|()| Error::input(format_args!("there is not enough memory for {bytes} bytes")))
    }

    /// Marks some bytes as touched. `fill` gets the bytes and the quadrants of each block that is new, except where
    /// the caller is about to write all of it: it overwrites these bytes in the quadrants `overwritten`.
    #[inline]
    pub fn claim(
        &mut self,
        bytes: Range<usize>,
        quadrants: u8,
        overwritten: u8,
        mut fill: impl FnMut(Range<usize>, u8),
    ) {
        let first = bytes.start / BLOCK;
        let blocks = &mut self.0[first..bytes.end.div_ceil(BLOCK)];
        if blocks.iter().fold(quadrants, |all, block| all & block) == quadrants {
            return;
        }
        for (block, start) in blocks.iter_mut().zip((first * BLOCK..).step_by(BLOCK)) {
            let is_inside = bytes.start <= start && start + BLOCK <= bytes.end;
            let new = quadrants & !*block & if is_inside { !overwritten } else { u8::MAX };
            if new != 0 {
                fill(start..start + BLOCK, new);
            }
            *block |= quadrants;
        }
    }
}
