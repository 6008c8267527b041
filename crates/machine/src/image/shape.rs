//! The stream of bytes that one side of a transfer visits, and the pairing of two such streams.

use std::ops::Range;

use crate::base::region::Axis;

/// The distance between SBUF partitions in a [`Shape`]. No step within a partition adds up to it.
pub(crate) const PARTITION: i64 = 1 << 32;

/// Runs of bytes in up to three nested loops, innermost first. Loops that continue each other have been joined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Shape {
    pub start: u64,
    pub run: u64,
    pub axes: [Axis; 3],
}

impl Shape {
    pub fn new(start: u64, run: u64, axes: &[Axis]) -> Self {
        let (mut shape, mut rank) = (Self::linear(start, run), 0);
        for &axis in axes.iter().filter(|axis| axis.count != 1) {
            match shape.axes[..rank].last_mut() {
                None if axis.step == shape.run as i64 => shape.run *= axis.count,
                Some(inner) if Some(axis.step) == inner.step.checked_mul(inner.count as i64) => {
                    inner.count *= axis.count
                }
                _ => (shape.axes[rank], rank) = (axis, rank + 1),
            }
        }
        shape
    }

    pub fn linear(start: u64, bytes: u64) -> Self {
        Self { start, run: bytes, axes: [Axis::ONCE; 3] }
    }

    pub fn bytes(&self) -> u64 {
        self.axes.iter().fold(self.run, |bytes, axis| bytes * axis.count)
    }

    /// Cuts a range of the stream into shapes, and gives each with its position in that range.
    pub fn cut(&self, range: Range<u64>, visit: &mut dyn FnMut(Shape, u64)) {
        let mut position = range.start;
        while position < range.end {
            // The largest box that starts here: whole inner loops, and a part of the next one.
            let (mut piece, left) = (Self::linear(self.start + position % self.run, 0), range.end - position);
            piece.run = left.min(self.run - position % self.run);
            let (mut inner, mut is_whole) = (self.run, piece.run == self.run);
            for (axis, part) in self.axes.iter().zip(&mut piece.axes) {
                let index = position / inner % axis.count;
                piece.start = piece.start.wrapping_add_signed(index as i64 * axis.step);
                if is_whole {
                    *part = Axis { count: (left / inner).min(axis.count - index), ..*axis };
                    is_whole = part.count == axis.count;
                }
                inner *= axis.count;
            }
            visit(piece, position - range.start);
            position += piece.bytes();
        }
    }
}

/// One loop that steps through both sides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Loop {
    pub count: u64,
    pub steps: [i64; 2],
}

/// Two streams of equal length under one set of loops.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pairing {
    pub starts: [u64; 2],
    pub run: u64,
    loops: [Loop; 8],
    rank: usize,
}

impl Pairing {
    /// `None` if a loop of one side ends in the middle of a turn of the other's. A linear side pairs with any.
    pub fn new(sides: [&Shape; 2]) -> Option<Self> {
        let mut rest = sides.map(|side| {
            std::iter::once(Axis { count: side.run, step: 1 })
                .chain(side.axes.into_iter().filter(|axis| axis.count > 1))
        });
        let (mut loops, mut rank) = ([Loop { count: 1, steps: [0; 2] }; 8], 0);
        let mut heads = [rest[0].next(), rest[1].next()];
        while let [Some(one), Some(other)] = heads {
            let count = one.count.min(other.count);
            (loops[rank], rank) = (Loop { count, steps: [one.step, other.step] }, rank + 1);
            for (side, axis) in [one, other].into_iter().enumerate() {
                heads[side] = match axis.count {
                    all if all == count => rest[side].next(),
                    all if all % count == 0 => Some(Axis { count: all / count, step: axis.step * count as i64 }),
                    _ => return None,
                };
            }
        }
        let run = loops[0].count;
        loops.rotate_left(1);
        Some(Self { starts: sides.map(|side| side.start), run, loops, rank: rank - 1 })
    }

    pub fn loops(&self) -> &[Loop] {
        &self.loops[..self.rank]
    }

    /// Takes out the longest loop with this step on the given side, or gives a loop of one turn.
    pub fn take(&mut self, side: usize, step: i64) -> Loop {
        let found =
            (0..self.rank).filter(|&it| self.loops[it].steps[side] == step).max_by_key(|&it| self.loops[it].count);
        found.map_or(Loop { count: 1, steps: [0; 2] }, |found| {
            self.loops[found..self.rank].rotate_left(1);
            self.rank -= 1;
            self.loops[self.rank]
        })
    }

    /// Visits the starts of each pair of runs.
    #[inline]
    pub fn each(&self, mut visit: impl FnMut([u64; 2])) {
        let (mut index, mut at) = ([0; 8], self.starts);
        'runs: loop {
            visit(at);
            for (index, Loop { count, steps }) in index.iter_mut().zip(self.loops()) {
                *index += 1;
                let wraps = *index == *count;
                let turns = if wraps { 1 - *count as i64 } else { 1 };
                at = [at[0].wrapping_add_signed(turns * steps[0]), at[1].wrapping_add_signed(turns * steps[1])];
                if !wraps {
                    continue 'runs;
                }
                *index = 0;
            }
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn addresses(start: u64, run: u64, axes: &[Axis]) -> Vec<u64> {
        axes.iter().fold((start..start + run).collect(), |inner: Vec<u64>, axis| {
            let turn = |turn| inner.iter().map(move |at| at.wrapping_add_signed(turn as i64 * axis.step));
            (0..axis.count).flat_map(turn).collect()
        })
    }

    fn walk() -> impl Strategy<Value = (u64, [Axis; 3])> {
        (1..5u64, proptest::array::uniform3((1..5u64, -9..13i64).prop_map(|(count, step)| Axis { count, step })))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn pieces_visit_their_part_of_the_stream((run, axes) in walk(), ends in [0.0..=1.0, 0.0..=1.0]) {
            let all = addresses(1000, run, &axes);
            let [start, end] = [f64::min, f64::max].map(|pick| (pick(ends[0], ends[1]) * all.len() as f64) as usize);
            let mut visited = Vec::new();
            Shape::new(1000, run, &axes).cut(start as u64..end as u64, &mut |piece, position| {
                assert_eq!(position, visited.len() as u64);
                visited.extend(addresses(piece.start, piece.run, &piece.axes));
            });
            prop_assert_eq!(&visited, &all[start..end]);
        }

        #[test]
        fn a_pairing_visits_both_streams((run, axes) in walk(), (_, mut other) in walk(), turn in 0..4usize) {
            let mut counts = [run, axes[0].count, axes[1].count, axes[2].count];
            counts.rotate_left(turn);
            (0..3).for_each(|axis| other[axis].count = counts[axis + 1]);
            let sides = [Shape::new(1000, run, &axes), Shape::new(2000, counts[0], &other)];
            prop_assert!(Pairing::new([&sides[0], &Shape::linear(0, sides[0].bytes())]).is_some());
            if let Some(pairing) = Pairing::new([&sides[0], &sides[1]]) {
                let mut visited = [Vec::new(), Vec::new()];
                pairing.each(|at| (0..2).for_each(|side| visited[side].extend(at[side]..at[side] + pairing.run)));
                prop_assert_eq!(visited, [addresses(1000, run, &axes), addresses(2000, counts[0], &other)]);
            }
        }
    }
}
