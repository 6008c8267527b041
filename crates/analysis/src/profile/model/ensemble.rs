//! The ranks of a run, simulated together. A collective starts when the last of its members has arrived.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashMap;

use super::simulate::Simulation;
use super::trail::Trail;

#[derive(Default)]
struct Meeting {
    /// The members that it still waits for, and when the latest so far has arrived.
    missing: usize,
    start: f64,
    /// Each one's rank and stream.
    waiting: Vec<(usize, usize)>,
}

/// Runs ranks to their ends. Members that are not among them are taken to be there already.
pub fn finish<T: Trail>(ranks: &mut [Simulation<T>]) {
    let mut meetings = HashMap::<u64, Meeting>::default();
    for part in ranks.iter().flat_map(|rank| rank.plan().parts.values()) {
        meetings.entry(part.meeting).or_default().missing += usize::from(part.is_awaited);
    }
    // Times are never negative, so their bits are in their order.
    let (mut events, mut touched) = (BinaryHeap::new(), Vec::from_iter(0..ranks.len()));
    loop {
        while let Some(rank) = touched.pop() {
            while let Some((stream, part, time)) = ranks[rank].arrivals.pop() {
                let meeting = meetings.entry(part.meeting).or_default();
                meeting.waiting.push((rank, stream));
                if part.is_awaited {
                    (meeting.missing, meeting.start) = (meeting.missing - 1, meeting.start.max(time));
                }
                for (member, stream) in meeting.waiting.extract_if(.., |_| meeting.missing == 0) {
                    ranks[member].release(stream, meeting.start);
                    touched.extend((member != rank).then_some(member));
                }
            }
            events.push(Reverse((ranks[rank].next_event().abs().to_bits(), rank)));
        }
        let Some(Reverse((time, rank))) = events.pop().filter(|next| f64::from_bits(next.0.0).is_finite()) else {
            return;
        };
        // A release leaves its rank's earlier entry behind.
        if ranks[rank].next_event().abs().to_bits() == time {
            let limit = events.peek().map_or(f64::INFINITY, |next| f64::from_bits(next.0.0));
            ranks[rank].advance(limit);
            while ranks[rank].arrivals.is_empty() && ranks[rank].next_event() < limit {
                ranks[rank].advance(limit);
            }
            touched.push(rank);
        }
    }
}
