//! Drops a load of what an earlier tile still holds, as the compiler of `neuronxcc.nki` does, and uses that tile.

use std::collections::{HashMap, VecDeque};

use hadal_isa::Space;

use crate::kernel::{Call, Kernel, Tiles};
use crate::record::{Op, StorageId, Type, View};

/// The share of SBUF that may hold tiles for the sake of a later load.
const SHARE: u64 = 4;

/// What a load puts into a whole tile: its source, how often that had been written, and the tile's type and shape.
type Loaded = (View, u32, Type, Vec<u64>);

pub(crate) fn run(kernel: &mut Kernel) {
    let room = u64::from(kernel.settings.capacity(Space::Sbuf)) / SHARE;
    // Another round of a loop, or another core, could change a source unseen.
    if let [core] = &mut kernel.cores[..]
        && kernel.settings.legacy
        && !core.calls.iter().any(|call| call.op.opens_loop())
    {
        reuse(&mut core.calls, &kernel.tiles, room);
    }
}

fn reuse(calls: &mut Vec<Call>, tiles: &Tiles, room: u64) {
    let count_writes = |op: &mut Op, writes: &mut [u32]| {
        op.each_view(|view, role| writes[view.storage as usize] += u32::from(role.writes()))
    };
    let (mut all_writes, mut writes) = (vec![0; tiles.0.len()], vec![0; tiles.0.len()]);
    calls.iter_mut().for_each(|call| count_writes(&mut call.op, &mut all_writes));
    let (mut held, mut oldest_first, mut bytes) = (HashMap::<Loaded, StorageId>::new(), VecDeque::new(), 0);
    let mut replaced = HashMap::new();
    calls.retain_mut(|call| {
        call.op.each_view(|view, _| view.storage = replaced.get(&view.storage).copied().unwrap_or(view.storage));
        count_writes(&mut call.op, &mut writes);
        let Op::DmaCopy { dst, src, .. } = &call.op else { return true };
        let tile = &tiles[dst.storage];
        let fills_tile = tile.space() == Some(Space::Sbuf)
            && dst.free().run().0 == tile.bytes()
            && usize::from(dst.lanes()) == tile.partitions().len();
        let is_plain =
            tile.explicit().is_none() && tiles.space(src).is_none() && src.dynamic.is_none() && dst.dynamic.is_none();
        if !fills_tile || !is_plain || all_writes[dst.storage as usize] != 1 {
            return true;
        }
        let loaded = (src.clone(), writes[src.storage as usize], dst.dtype, tile.storage.shape.clone());
        if let Some(&earlier) = held.get(&loaded) {
            replaced.insert(dst.storage, earlier);
            return false;
        }
        held.insert(loaded.clone(), dst.storage);
        oldest_first.push_back(loaded);
        bytes += tile.bytes();
        while let Some(oldest) = oldest_first.pop_front_if(|_| bytes > room) {
            bytes -= held.remove(&oldest).map_or(0, |tile| tiles[tile].bytes());
        }
        true
    });
}
