//! Each kind of collective as a list of routes, which every member works out alike.

use serde::{Deserialize, Serialize};

use crate::base::collective::{CollectiveKind as Kind, Sizes};
use crate::base::error::Result;

/// The bytes of a route that move together. They are still in the host's cache when they are written.
pub(crate) const CHUNK: u64 = 256 << 10;

/// Where a route starts or ends in a member's operand.
#[derive(Clone, Copy)]
pub(crate) struct End {
    pub position: usize,
    pub offset: u64,
    /// It is in the second source.
    pub is_second: bool,
}

/// Bytes that come from some members, are reduced in that order if the collective reduces, and go to some members.
pub(crate) struct Route {
    pub from: Vec<End>,
    pub to: Vec<End>,
    pub bytes: u64,
    /// The position through whose process they pass. Routes that follow each other have different ones.
    pub hub: usize,
}

fn end(position: usize, offset: u64) -> End {
    End { position, offset, is_second: false }
}

/// Every pair of a sender and a receiver, ordered so that all senders are busy together.
fn pairs(count: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..count).flat_map(move |shift| (0..count).map(move |sender| (sender, (sender + shift) % count)))
}

/// The routes of a kind whose sizes are fixed, in a group of `count`.
pub(crate) fn fixed(kind: Kind, count: usize, Sizes { source, destination }: Sizes) -> Vec<Route> {
    let all = |offset| Vec::from_iter((0..count).map(|position| end(position, offset)));
    let (hubs, next) = (0..count, |hub| vec![end((hub + 1) % count, 0)]);
    match kind {
        Kind::AllReduce => {
            let share = source.div_ceil(count as u64).next_multiple_of(CHUNK);
            let route =
                |(hub, start)| Route { from: all(start), to: all(start), bytes: share.min(source - start), hub };
            (0..source).step_by(share as usize).enumerate().map(route).collect()
        }
        Kind::ReduceScatter => Vec::from_iter(hubs.map(|hub| Route {
            from: all(hub as u64 * destination),
            to: vec![end(hub, 0)],
            bytes: destination,
            hub,
        })),
        Kind::AllGather => hubs
            .map(|hub| Route { from: vec![end(hub, 0)], to: all(hub as u64 * source), bytes: source, hub })
            .collect(),
        Kind::AllToAll => {
            let bytes = source / count as u64;
            let block = |position, index: usize| vec![end(position, index as u64 * bytes)];
            pairs(count).map(|(hub, to)| Route { from: block(hub, to), to: block(to, hub), bytes, hub }).collect()
        }
        Kind::RingPermuteReduce => {
            let both = |hub| vec![end(hub, 0), End { is_second: true, ..end(hub, 0) }];
            hubs.map(|hub| Route { from: both(hub), to: next(hub), bytes: source, hub }).collect()
        }
        _ => hubs.map(|hub| Route { from: vec![end(hub, 0)], to: next(hub), bytes: source, hub }).collect(),
    }
}

/// A member's table for a variable all-to-all, in elements and by position, with the sizes of its operands.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Table {
    pub send_counts: Vec<u32>,
    pub send_offsets: Vec<u32>,
    /// Without them, what a member sends lands at the start of its block.
    pub receive_offsets: Option<Vec<u32>>,
    pub sizes: Sizes,
}

/// The routes of a variable all-to-all. A fault comes with the position whose table is to blame.
pub(crate) fn variable(tables: &[Table], members: &[usize], element: u64) -> Result<Vec<Route>, (usize, String)> {
    let route = |(sender, receiver): (usize, usize)| {
        let (sent, received) = (&tables[sender], &tables[receiver]);
        let (count, start) = (u64::from(sent.send_counts[receiver]), u64::from(sent.send_offsets[receiver]));
        let (length, room) = (sent.sizes.source / element, received.sizes.destination / element);
        let block = room / tables.len() as u64;
        let (target, end_of_room) = match &received.receive_offsets {
            Some(offsets) => (offsets[sender].into(), room),
            None => (sender as u64 * block, (sender as u64 + 1) * block),
        };
        let (from, to) = (members[sender], members[receiver]);
        if start + count > length {
            return Err((
                sender,
                format!("{count} elements from {start} on go to rank {to}, and the source has {length}"),
            ));
        }
        if target + count > end_of_room {
            let room = end_of_room.saturating_sub(target);
            return Err((
                receiver,
                format!("rank {from} sends {count} elements, and there is room for {room} at {target}"),
            ));
        }
        let (from, to) = (vec![end(sender, start * element)], vec![end(receiver, target * element)]);
        Ok(Route { from, to, bytes: count * element, hub: sender })
    };
    let sends = |&(sender, receiver): &(usize, usize)| tables[sender].send_counts[receiver] > 0;
    let routes = pairs(tables.len()).filter(sends).map(route).collect::<Result<Vec<_>, _>>()?;

    let mut landings = Vec::from_iter(routes.iter().map(|it| (it.to[0].position, it.to[0].offset, it.bytes, it.hub)));
    landings.sort_unstable();
    match landings.windows(2).find(|pair| pair[0].0 == pair[1].0 && pair[0].1 + pair[0].2 > pair[1].1) {
        Some(pair) => {
            let [one, other] = [0, 1].map(|it| members[pair[it].3]);
            Err((pair[0].0, format!("what ranks {one} and {other} send lands on the same elements")))
        }
        None => Ok(routes),
    }
}
