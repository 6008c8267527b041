//! An array of 128-bit masks, stored once for each block that agrees on its mask.

use std::ops::Range;

const BLOCK: u64 = 64;

#[derive(Clone)]
enum Block {
    Even(u128),
    Mixed(Box<[u128; BLOCK as usize]>),
}

pub(super) struct Masks(Vec<Block>);

/// The blocks that a range meets, each with the positions in it.
fn parts(range: Range<u64>) -> impl Iterator<Item = (usize, Range<usize>)> {
    (range.start / BLOCK..range.end.div_ceil(BLOCK)).map(move |block| {
        let first = block * BLOCK;
        (block as usize, range.start.saturating_sub(first) as usize..(range.end - first).min(BLOCK) as usize)
    })
}

impl Masks {
    pub fn new(length: u64, mask: u128) -> Self {
        Self(vec![Block::Even(mask); length.div_ceil(BLOCK) as usize])
    }

    /// Whether any mask in a range has any of these bits.
    pub fn has(&self, range: Range<u64>, bits: u128) -> bool {
        parts(range).any(|(block, part)| match &self.0[block] {
            Block::Even(mask) => mask & bits != 0,
            Block::Mixed(masks) => masks[part].iter().fold(0, |all, mask| all | mask) & bits != 0,
        })
    }

    /// Goes in rising order through the stretches that have some of these bits, and gives those.
    pub fn visit(&self, range: Range<u64>, bits: u128, mut visit: impl FnMut(Range<u64>, u128)) {
        for (block, part) in parts(range) {
            let mut start = block as u64 * BLOCK + part.start as u64;
            let mut next = |length: usize, mask: u128| {
                if mask & bits != 0 {
                    visit(start..start + length as u64, mask & bits);
                }
                start += length as u64;
            };
            match &self.0[block] {
                Block::Even(mask) => next(part.len(), *mask),
                Block::Mixed(masks) => {
                    masks[part].chunk_by(|one, other| one == other).for_each(|same| next(same.len(), same[0]));
                }
            }
        }
    }

    /// Sets or clears some bits throughout a range.
    pub fn put(&mut self, range: Range<u64>, bits: u128, are_set: bool) {
        let changed = |mask: u128| if are_set { mask | bits } else { mask & !bits };
        for (block, part) in parts(range) {
            let block = &mut self.0[block];
            match block {
                Block::Even(mask) if part.len() == BLOCK as usize || changed(*mask) == *mask => *mask = changed(*mask),
                Block::Even(mask) => {
                    let mut masks = Box::new([*mask; BLOCK as usize]);
                    masks[part].fill(changed(*mask));
                    *block = Block::Mixed(masks);
                }
                Block::Mixed(masks) => {
                    masks[part].iter_mut().for_each(|mask| *mask = changed(*mask));
                    if masks.iter().rev().all(|mask| *mask == masks[0]) {
                        *block = Block::Even(masks[0]);
                    }
                }
            }
        }
    }
}
