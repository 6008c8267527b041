//! Puts one tile above another where the tiles of a single call would not fit in SBUF side by side.
//!
//! Allocation gives a tile its bytes in every partition, whether it uses them all or not. Two tiles of up to 64
//! partitions can become one of 128.

use std::collections::{HashMap, HashSet};

use hadal_isa::Space;

use crate::kernel::{Call, Tiles};
use crate::record::{Op, StorageId, Wish};

const HALF: u8 = 64;

pub(super) fn run(calls: &mut [Call], tiles: &mut Tiles, capacity: u64) {
    if tiles.0.iter().all(|tile| tile.space() != Some(Space::Sbuf) || tile.bytes() <= capacity / 4) {
        return;
    }
    // The partitions of a matmul's inputs, and of indices, have a meaning of their own.
    let mut fixed = HashSet::new();
    for call in calls.iter_mut() {
        let is_bound = call.op.engine() == Some(Wish::Tensor) || matches!(call.op, Op::RandSetState { .. });
        call.op.each_operand(|view, _| {
            fixed.extend(Some(view.storage).filter(|_| is_bound || view.is_indirect()));
            fixed.extend(view.index_mut().map(|index| index.storage));
        });
    }
    // For each tile that has joined another: the tile of both, and its first partition there.
    let mut moved = HashMap::<StorageId, (StorageId, u8)>::new();
    for call in calls.iter_mut() {
        let mut used = Vec::new();
        call.op.each_view(|view, _| used.push(moved.get(&view.storage).map_or(view.storage, |&(both, _)| both)));
        used.retain(|&id| tiles[id].space() == Some(Space::Sbuf) && tiles[id].explicit().is_none());
        used.sort_unstable_by_key(|&id| (tiles[id].bytes(), id));
        used.dedup();
        if used.iter().map(|&id| tiles[id].bytes()).sum::<u64>() > capacity {
            used.retain(|&id| tiles[id].partitions().end <= HALF && !fixed.contains(&id));
            if let [.., upper, lower] = used[..] {
                let mut both = tiles[lower].clone();
                both.storage.name = format!("{}+{}", both.storage.name, tiles[upper].storage.name);
                (both.storage.shape[0], both.storage.born) =
                    (2 * u64::from(HALF), both.storage.born.min(tiles[upper].storage.born));
                let both = tiles.push(both);
                moved.extend([(lower, (both, 0)), (upper, (both, HALF))]);
            }
        }
    }
    for call in calls.iter_mut().filter(|_| !moved.is_empty()) {
        call.op.each_view(|view, _| {
            if let Some(&(both, first)) = moved.get(&view.storage) {
                (view.storage, view.partition) = (both, view.partition + first);
            }
        });
    }
}
