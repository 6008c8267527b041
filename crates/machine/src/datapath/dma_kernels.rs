//! The loops that move bytes. In a pairing with SBUF, the first side is flat memory and the second is SBUF.

use std::ops::Range;

use hadal_executor::Workers;
use hadal_numerics::transpose::{Runs, flat_to_rows, rows_to_flat};
use hadal_numerics::{LANES, Row, Simd};

use crate::base::sizes::QUADRANTS;
use crate::image::shape::{Loop, PARTITION, Pairing};
use crate::image::side::split;
use crate::image::transfer::TransposeTile;

/// What the bytes are moved with.
#[derive(Clone, Copy)]
pub(crate) struct Hands<'a> {
    pub simd: Simd,
    pub workers: &'a Workers,
}

/// A pairing whose loop over partitions has been taken out, to be run across the lanes of rows.
struct Plan {
    rest: Pairing,
    lanes: Loop,
}

impl Plan {
    fn new(mut pairing: Pairing) -> Self {
        let lanes = pairing.take(1, PARTITION);
        Self { rest: pairing, lanes }
    }

    fn work(&self) -> u64 {
        let runs =
            self.rest.loops().iter().map(|it| it.count).product::<u64>() * self.lanes.count.div_ceil(LANES as u64);
        runs * (4 + self.rest.run / 2)
    }

    /// The lanes of a quadrant among those that start at this pair of addresses, and their offset in SBUF.
    #[inline]
    fn part(&self, quadrant: usize, [flat, sbuf]: [u64; 2]) -> Option<(Runs, usize)> {
        let (first, offset, base) = ((sbuf / PARTITION as u64) as usize, sbuf as u32 as usize, quadrant * LANES);
        let (low, high) = (first.max(base), (first + self.lanes.count as usize).min(base + LANES));
        let step = self.lanes.steps[0] as isize;
        let start = (flat as usize).wrapping_add_signed((low - first) as isize * step);
        (low < high).then(|| (Runs { lanes: low - base..high - base, start, step }, offset))
    }

    /// The flat bytes that go with a quadrant, if no other loop changes partition.
    fn flat_range(&self, quadrant: usize) -> Option<Range<usize>> {
        let (Runs { lanes, start, step }, _) = self.part(quadrant, self.rest.starts)?;
        let lanes = Loop { count: lanes.len() as u64, steps: [step as i64, 0] };
        self.rest.loops().iter().chain([&lanes]).try_fold(start..start + self.rest.run as usize, |range, it| {
            let last = (it.count as isize - 1) * it.steps[0] as isize;
            let grown = range.start.wrapping_add_signed(last.min(0))..range.end.wrapping_add_signed(last.max(0));
            (split(it.steps[1]).0 == 0).then_some(grown)
        })
    }
}

/// Cuts a run of a partition into its whole words and what comes before and after them.
#[inline]
fn cut(offset: usize, length: usize) -> [Range<usize>; 3] {
    let end = offset + length;
    let first = offset.next_multiple_of(Row::WORD).min(end);
    let last = (end - end % Row::WORD).max(first);
    [offset..first, first..last, last..end]
}

#[inline]
fn lanes_of(runs: &Runs) -> impl Iterator<Item = (usize, usize)> + use<> {
    let Runs { ref lanes, start, step } = *runs;
    lanes.clone().zip((0..).map(move |turn| start.wrapping_add_signed(turn * step)))
}

/// Moves flat memory into SBUF.
pub(crate) fn load(Hands { simd, workers }: Hands, flat: &[u8], sbuf: [&mut [Row]; QUADRANTS], pairing: Pairing) {
    let (plan, mut index) = (Plan::new(pairing), 0..);
    let mut quadrants = sbuf.map(|rows| (index.next().unwrap_or_default(), rows));
    let used = if plan.rest.loops().iter().all(|it| split(it.steps[1]).0 == 0) {
        let first = split(plan.rest.starts[1] as i64).0 as usize;
        first / LANES..(first + plan.lanes.count as usize).div_ceil(LANES)
    } else {
        0..QUADRANTS
    };
    workers.each(plan.work(), &mut quadrants[used], &|(quadrant, rows)| {
        plan.rest.each(|at| {
            let Some((runs, offset)) = plan.part(*quadrant, at) else { return };
            let [head, words, tail] = cut(offset, plan.rest.run as usize);
            let from = |bytes: &Range<usize>| Runs { start: runs.start + bytes.start - offset, ..runs.clone() };
            if !words.is_empty() {
                flat_to_rows(simd, flat, &from(&words), &mut rows[words.start / Row::WORD..words.end / Row::WORD]);
            }
            for bytes in [head, tail].into_iter().filter(|bytes| !bytes.is_empty()) {
                let (row, shift) = (&mut rows[bytes.start / Row::WORD], bytes.start % Row::WORD * 8);
                let mask = !(u32::MAX << (8 * bytes.len())) << shift;
                for (lane, at) in lanes_of(&from(&bytes)) {
                    let part = flat[at..at + bytes.len()].iter().rfold(0, |part, &byte| part << 8 | u32::from(byte));
                    row.0[lane] = row.0[lane] & !mask | part << shift;
                }
            }
        });
    });
}

/// Moves SBUF into flat memory.
pub(crate) fn store(Hands { simd, workers }: Hands, flat: &mut [u8], sbuf: [&[Row]; QUADRANTS], pairing: Pairing) {
    let plan = Plan::new(pairing);
    let store_quadrant = |quadrant: usize, base: usize, flat: &mut [u8]| {
        let rows = sbuf[quadrant];
        plan.rest.each(|at| {
            let Some((runs, offset)) = plan.part(quadrant, at) else { return };
            let [head, words, tail] = cut(offset, plan.rest.run as usize);
            let to = |bytes: &Range<usize>| Runs { start: runs.start + bytes.start - offset - base, ..runs.clone() };
            if !words.is_empty() {
                rows_to_flat(simd, &rows[words.start / Row::WORD..words.end / Row::WORD], flat, &to(&words));
            }
            for byte in head.chain(tail) {
                let (row, shift) = (&rows[byte / Row::WORD], byte % Row::WORD * 8);
                lanes_of(&to(&(byte..byte))).for_each(|(lane, at)| flat[at] = (row.0[lane] >> shift) as u8);
            }
        });
    };
    // Threads can share the work only where each quadrant has a stretch of the destination to itself.
    let ranges: [_; QUADRANTS] = std::array::from_fn(|quadrant| plan.flat_range(quadrant));
    let used = || ranges.iter().flatten();
    if used().count() < 2 || used().zip(used().skip(1)).any(|(one, next)| one.end > next.start) {
        return (0..QUADRANTS).for_each(|quadrant| store_quadrant(quadrant, 0, flat));
    }
    let (mut pieces, mut count, mut rest) = (<[(usize, usize, &mut [u8]); QUADRANTS]>::default(), 0, (0, flat));
    for (quadrant, range) in ranges.iter().enumerate().filter_map(|(it, range)| Some((it, range.as_ref()?))) {
        let (own, after) = rest.1.split_at_mut(range.end - rest.0);
        (pieces[count], count, rest) = ((quadrant, rest.0, own), count + 1, (range.end, after));
    }
    workers.each(plan.work(), &mut pieces[..count], &|(quadrant, base, flat)| store_quadrant(*quadrant, *base, flat));
}

/// Moves flat memory to flat memory. `source` says which side of the pairing is read.
pub(crate) fn copy(from: &[u8], to: &mut [u8], pairing: &Pairing, source: usize) {
    #[inline(always)]
    fn runs(from: &[u8], to: &mut [u8], pairing: &Pairing, source: usize, run: usize) {
        pairing.each(|at| to[at[1 - source] as usize..][..run].copy_from_slice(&from[at[source] as usize..][..run]));
    }
    match pairing.run {
        2 => runs(from, to, pairing, source, 2),
        4 => runs(from, to, pairing, source, 4),
        run => runs(from, to, pairing, source, run as usize),
    }
}

/// Transposes each of a stream of tiles.
pub(crate) fn transpose(from: &[u8], to: &mut [u8], tile: TransposeTile) {
    fn tiles<const BYTES: usize>(from: &[u8], to: &mut [u8], TransposeTile { rows, columns, .. }: TransposeTile) {
        let (from, to) = (from.as_chunks::<BYTES>().0, to.as_chunks_mut::<BYTES>().0);
        for (from, to) in from.chunks_exact(rows * columns).zip(to.chunks_exact_mut(rows * columns)) {
            for (column, to) in to.chunks_exact_mut(rows).enumerate() {
                to.iter_mut().zip(from.chunks_exact(columns)).for_each(|(to, row)| *to = row[column]);
            }
        }
    }
    if tile.element_bytes == 2 { tiles::<2>(from, to, tile) } else { tiles::<4>(from, to, tile) }
}
