//! Nested loops over bytes, and how they are cut into pieces that an instruction can hold.

use std::ops::Range;

use smallvec::SmallVec;

use crate::record::{Dim, View};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Loop {
    /// In bytes.
    pub step: i64,
    pub count: u64,
}

/// A stream of elements. No loop has one turn, and none continues the loop inside it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Walk {
    pub start: i64,
    /// The bytes of an element.
    pub element: u64,
    /// Innermost first.
    pub loops: SmallVec<[Loop; 4]>,
}

/// What an instruction's operand can hold.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub loops: usize,
    pub count: u64,
    /// The largest step, in elements.
    pub step: u64,
    /// The bytes of a run of adjacent elements that it holds besides its loops; 0 if it has no run.
    pub run: u64,
}

impl Limits {
    /// Those of an engine's access pattern.
    pub const fn pattern(loops: usize) -> Self {
        Self { loops, count: u16::MAX as u64, step: i16::MAX as u64, run: 0 }
    }

    /// Those of an operand whose elements are adjacent.
    pub const fn run(bytes: u64) -> Self {
        Self { loops: 0, count: 0, step: 0, run: bytes }
    }
}

impl Walk {
    pub fn new(start: i64, element: u64, innermost_first: impl IntoIterator<Item = Loop>) -> Self {
        let mut loops = SmallVec::<[Loop; 4]>::new();
        for next in innermost_first.into_iter().filter(|it| it.count != 1) {
            match loops.last_mut() {
                Some(inner) if inner.step * inner.count as i64 == next.step => inner.count *= next.count,
                _ => loops.push(next),
            }
        }
        Self { start, element, loops }
    }

    /// The walk of some of a view's dimensions, from its first byte.
    pub fn of(view: &View, dims: &[Dim]) -> Self {
        let element = view.dtype.bytes();
        let loops = dims.iter().rev().map(|&(step, count)| Loop { step: step * element as i64, count });
        Self::new(view.offset as i64, element, loops)
    }

    pub fn elements(&self) -> u64 {
        self.loops.iter().map(|it| it.count).product()
    }

    /// The bytes from the lowest that it visits to the highest.
    pub fn extent(&self) -> Range<i64> {
        self.loops.iter().fold(self.start..self.start + self.element as i64, |extent, it| {
            let last = (it.count as i64 - 1) * it.step;
            extent.start + last.min(0)..extent.end + last.max(0)
        })
    }

    /// The bytes of each run of adjacent elements, and the loops around it.
    pub fn run(&self) -> (u64, &[Loop]) {
        match &self.loops[..] {
            [first, rest @ ..] if first.step == self.element as i64 => (first.count * self.element, rest),
            all => (self.element, all),
        }
    }

    pub fn is_contiguous(&self) -> bool {
        self.run().1.is_empty()
    }

    /// The bytes that it visits, as runs in no particular order.
    pub fn each_run(&self, visit: &mut impl FnMut(Range<i64>)) {
        fn nest(start: i64, run: i64, loops: &[Loop], visit: &mut impl FnMut(Range<i64>)) {
            match loops.split_last() {
                None => visit(start..start + run),
                Some((outer, rest)) => {
                    (0..outer.count as i64).for_each(|turn| nest(start + turn * outer.step, run, rest, visit))
                }
            }
        }
        let moving = self.loops.iter().filter(|it| it.step != 0);
        let mut loops: SmallVec<[Loop; 4]> = moving.map(|it| Loop { step: it.step.abs(), ..*it }).collect();
        loops.sort_by_key(|it| it.step);
        let sorted = Self::new(self.extent().start, self.element, loops);
        let (run, loops) = sorted.run();
        nest(sorted.start, run as i64, loops, visit);
    }

    /// The same elements, last first.
    pub fn reversed(&self) -> Self {
        let start = self.start + self.loops.iter().map(|it| (it.count as i64 - 1) * it.step).sum::<i64>();
        Self {
            start,
            element: self.element,
            loops: self.loops.iter().map(|it| Loop { step: -it.step, ..*it }).collect(),
        }
    }

    /// The most turns that its loop at `depth` can have under these limits.
    fn most_turns(&self, depth: usize, limits: &Limits) -> u64 {
        let has_run = limits.run > 0 && self.loops[0].step == self.element as i64;
        match depth.checked_sub(usize::from(has_run)) {
            None => limits.run / self.element,
            Some(used)
                if used < limits.loops && self.loops[depth].step.unsigned_abs() / self.element <= limits.step =>
            {
                limits.count
            }
            Some(_) => 1,
        }
    }

    pub fn fits(&self, limits: &Limits) -> bool {
        self.loops.iter().enumerate().all(|(depth, it)| it.count <= self.most_turns(depth, limits))
    }

    /// The same stream, in which a loop with too many turns has become two if its count has a factor that helps.
    pub fn factored(mut self, limits: &Limits) -> Self {
        for depth in 0..self.loops.len() {
            let (Loop { step, count }, most) = (self.loops[depth], self.most_turns(depth, limits));
            if count > most
                && let Some(inner) = (most / 64 + 2..=most).rev().find(|inner| count % inner == 0)
            {
                self.loops[depth].count = inner;
                self.loops.insert(depth + 1, Loop { step: step * inner as i64, count: count / inner });
                break;
            }
        }
        self
    }

    /// The longest piece that starts at an element, has at most `most` elements, and is within the limits.
    fn piece(&self, position: u64, most: u64, limits: &Limits) -> Self {
        let mut piece = Self { start: self.start, element: self.element, loops: SmallVec::new() };
        let (mut inner, mut is_whole) = (1, true);
        for (depth, &Loop { step, count }) in self.loops.iter().enumerate() {
            let turn = position / inner % count;
            piece.start += turn as i64 * step;
            if is_whole {
                let turns = (most / inner).min(count - turn).min(self.most_turns(depth, limits));
                piece.loops.extend((turns > 1).then_some(Loop { step, count: turns }));
                is_whole = turns == count;
            }
            inner *= count;
        }
        piece
    }
}

/// Cuts streams of equal length at the same positions, so that each piece is within its limits.
pub(crate) fn split(streams: &[(Walk, Limits)], mut visit: impl FnMut(&[Walk])) {
    let streams: SmallVec<[_; 3]> =
        streams.iter().map(|(walk, limits)| (walk.clone().factored(limits), limits)).collect();
    let (length, mut position) = (streams[0].0.elements(), 0);
    while position < length {
        let mut most = length - position;
        let pieces = loop {
            let pieces: SmallVec<[Walk; 3]> =
                streams.iter().map(|(walk, limits)| walk.piece(position, most, limits)).collect();
            if pieces.iter().all(|piece| piece.elements() == most) {
                break pieces;
            }
            most = pieces.iter().map(Walk::elements).fold(most, u64::min);
        };
        visit(&pieces);
        position += most;
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    fn addresses(walk: &Walk) -> Vec<i64> {
        walk.loops.iter().fold(vec![walk.start], |inner, it| {
            (0..it.count as i64).flat_map(|turn| inner.iter().map(move |at| at + turn * it.step)).collect()
        })
    }

    fn loops() -> impl Strategy<Value = Vec<Loop>> {
        prop::collection::vec((-6..9i64, 1..7u64).prop_map(|(step, count)| Loop { step: 2 * step, count }), 1..5)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn pieces_fit_and_visit_both_streams(one in loops(), steps in loops(), depth in 0..3usize, run in 0..5u64) {
            let other = one.iter().rev().zip(steps.iter().cycle()).map(|(it, with)| Loop { step: with.step, ..*it });
            let limits = [Limits { loops: depth, count: 4, step: 6, run: 2 * run }, Limits::pattern(2)];
            let streams = [(Walk::new(0, 2, one.clone()), limits[0]), (Walk::new(500, 2, other), limits[1])];
            let mut visited = [Vec::new(), Vec::new()];
            split(&streams, |pieces| {
                for side in 0..2 {
                    assert!(pieces[side].fits(&limits[side]));
                    visited[side].extend(addresses(&pieces[side]));
                }
            });
            prop_assert_eq!(visited, streams.map(|(walk, _)| addresses(&walk)));
        }

        #[test]
        fn runs_and_the_reverse_visit_the_same_bytes(loops in loops()) {
            let (walk, mut bytes) = (Walk::new(0, 2, loops), BTreeSet::new());
            walk.each_run(&mut |run| bytes.extend(run));
            prop_assert_eq!(bytes, addresses(&walk).into_iter().flat_map(|at| at..at + 2).collect());
            prop_assert!(addresses(&walk.reversed()).into_iter().rev().eq(addresses(&walk)));
        }
    }
}
