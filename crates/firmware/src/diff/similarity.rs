//! How alike two images are.

use std::hash::BuildHasher;

use foldhash::HashMap;
use serde::Serialize;

const BLOCK: usize = 16;

#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Similarity {
    pub identical: bool,
    /// The offset of the first byte that differs.
    pub shared_prefix: usize,
    /// The blocks of the shorter image, and how many the other has at the same offset.
    pub blocks: usize,
    pub equal_blocks: usize,
    pub block_similarity: Option<f64>,
    /// The share of the shorter image's blocks that the other has at any offset. Padding does not count.
    pub shifted_similarity: Option<f64>,
}

impl Similarity {
    pub fn of(old: &[u8], new: &[u8]) -> Self {
        let (shorter, longer) = if old.len() <= new.len() { (old, new) } else { (new, old) };
        let blocks = shorter.as_chunks::<BLOCK>().0;
        let equal_blocks = blocks.iter().zip(longer.as_chunks().0).filter(|(own, other)| own == other).count();
        Self {
            identical: old == new,
            shared_prefix: old.iter().zip(new).take_while(|(old, new)| old == new).count(),
            blocks: blocks.len(),
            equal_blocks,
            block_similarity: share(equal_blocks, blocks.len()),
            shifted_similarity: found_anywhere(blocks, longer),
        }
    }
}

fn share(part: usize, whole: usize) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

fn found_anywhere(blocks: &[[u8; BLOCK]], other: &[u8]) -> Option<f64> {
    let mut missing = HashMap::<u128, usize>::with_capacity_and_hasher(blocks.len(), Default::default());
    for block in blocks.iter().filter(|block| **block != [block[0]; BLOCK]) {
        *missing.entry(u128::from_le_bytes(*block)).or_default() += 1;
    }
    // Nearly every window misses, and a bit set says so faster than the map.
    let hasher = missing.hasher().clone();
    let mut filter = vec![0u64; blocks.len().next_power_of_two()];
    let last_word = filter.len() - 1;
    let bit = |block: u128| {
        let hash = hasher.hash_one(block);
        ((hash >> 6) as usize & last_word, 1 << (hash & 63))
    };
    for (word, mask) in missing.keys().map(|block| bit(*block)) {
        filter[word] |= mask;
    }
    let total = missing.values().sum();
    let mut found = 0;
    for window in other.array_windows().map(|window| u128::from_le_bytes(*window)) {
        let (word, mask) = bit(window);
        if filter[word] & mask != 0 {
            found += missing.get_mut(&window).map_or(0, std::mem::take);
        }
    }
    share(found, total)
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn only_the_shifted_measure_survives_a_shift(old in vec(any::<u8>(), 64..400), inserted in vec(any::<u8>(), 1..16)) {
            let similarity = Similarity::of(&old, &[inserted, old.clone()].concat());
            prop_assert_eq!((similarity.block_similarity, similarity.shifted_similarity), (Some(0.0), Some(1.0)));
        }
    }

    #[test]
    fn shared_padding_is_not_shared_code() {
        let padded = |first: u8| [Vec::from_iter(first..first + 16), vec![0; 48]].concat();
        let similarity = Similarity::of(&padded(1), &padded(100));
        assert_eq!((similarity.block_similarity, similarity.shifted_similarity), (Some(0.75), Some(0.0)));
    }
}
