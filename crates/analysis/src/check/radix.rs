//! A radix tree that holds a number for each byte of a memory, stored once for each aligned block that agrees on it.

use std::ops::Range;

const FAN: usize = 16;
const PAGE: u64 = 4096;
/// Marks a slot that holds the position of a node, and not a value.
const SPLIT: u32 = 1 << 31;

pub(super) struct RadixMap {
    pages: Vec<u32>,
    nodes: Vec<[u32; FAN]>,
    free: Vec<u32>,
}

impl RadixMap {
    /// All zero.
    pub fn new(bytes: u64) -> Self {
        Self { pages: vec![0; bytes.div_ceil(PAGE) as usize], nodes: Vec::new(), free: Vec::new() }
    }

    pub fn slots(&self) -> usize {
        self.pages.len() + FAN * self.nodes.len()
    }

    /// Every value that it holds, with repeats.
    pub fn values(&self) -> impl Iterator<Item = u32> {
        self.pages.iter().chain(self.nodes.as_flattened()).copied().filter(|slot| slot & SPLIT == 0)
    }

    /// Replaces each value in a range, which is not empty, by what `change` makes of it and of its bytes.
    pub fn update(&mut self, range: &Range<u64>, change: &mut impl FnMut(u32, Range<u64>) -> u32) {
        for page in range.start / PAGE..range.end.div_ceil(PAGE) {
            let slot = self.pages[page as usize];
            self.pages[page as usize] = self.descend(slot, page * PAGE, PAGE, range, change);
        }
    }

    fn descend(
        &mut self,
        slot: u32,
        start: u64,
        size: u64,
        range: &Range<u64>,
        change: &mut impl FnMut(u32, Range<u64>) -> u32,
    ) -> u32 {
        let (part, step) = (range.start.max(start)..range.end.min(start + size), size / FAN as u64);
        let is_whole = part.end - part.start == size;
        let node = match slot & SPLIT {
            0 if is_whole => return change(slot, part),
            0 => self.split(slot),
            _ => (slot & !SPLIT) as usize,
        };
        let shift = step.trailing_zeros();
        let (first, last) = ((part.start - start) >> shift, (part.end - 1 - start) >> shift);
        let mut child = first;
        while child <= last {
            let (old, from) = (self.nodes[node][child as usize], start + child * step);
            // Neighbours that agree change together.
            let whole = if from < part.start || old & SPLIT != 0 { 0 } else { (part.end - from) >> shift };
            let rest = &self.nodes[node][child as usize..][..whole as usize];
            let count = rest.iter().take_while(|&&other| other == old).count() as u64;
            let new = match count {
                0 => self.descend(old, from, step, range, change),
                _ => change(old, from..from + count * step),
            };
            self.nodes[node][child as usize..][..count.max(1) as usize].fill(new);
            child += count.max(1);
        }
        let value = self.nodes[node][0];
        if self.nodes[node].iter().fold(0, |differences, other| differences | other ^ value) != 0 {
            return node as u32 | SPLIT;
        }
        self.nodes[node] = [0; FAN];
        self.free.push(node as u32);
        value
    }

    fn split(&mut self, value: u32) -> usize {
        let node = self.free.pop().map_or(self.nodes.len(), |node| node as usize);
        self.nodes.resize(self.nodes.len().max(node + 1), [0; FAN]);
        self.nodes[node] = [value; FAN];
        node
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(64) })]

        #[test]
        fn it_agrees_with_a_value_for_each_byte(updates in prop::collection::vec((0..9000u64, 0..13u32, 0..3u32), 1..30)) {
            let (mut map, mut plain) = (RadixMap::new(14_000), vec![0; 14_000]);
            for (start, scale, addend) in updates {
                let range = start..start + (1 << scale) + start % 3;
                let before = plain.clone();
                map.update(&range, &mut |old, bytes| {
                    assert!(bytes.into_iter().all(|byte| before[byte as usize] == old));
                    old / 2 + addend
                });
                range.for_each(|byte| plain[byte as usize] = plain[byte as usize] / 2 + addend);
            }
        }
    }
}
