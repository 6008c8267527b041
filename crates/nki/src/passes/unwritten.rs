//! Makes reads of unwritten memory loud.
//!
//! A new tile often takes the addresses of an old one, whose values would pass for its own. So a tile that is read
//! where nothing has written it is first filled from a word of SBUF that nothing ever writes. That word holds garbage
//! or zeros as the run's settings say, and the checker sees the read, at the line that needed it.

use std::collections::HashMap;

use crate::kernel::{Call, Kernel, Nest, Tile, insert};
use crate::ranges::Ranges;
use crate::record::{Op, Role, StorageId, View, Wish};

/// The four partitions of each quadrant that can hold MX scales.
const SCALE_LANES: u128 = 0x0000_000f_0000_000f_0000_000f_0000_000f;

enum Coverage {
    Whole,
    /// The partitions that are written, for each byte.
    Part(Ranges<u128>),
}

pub(crate) fn run(kernel: &mut Kernel) {
    let Kernel { settings, tiles, cores } = kernel;
    for core in cores {
        // For each tile, where it can be filled and what has been written.
        let mut seen: HashMap<StorageId, (usize, Coverage)> = HashMap::new();
        let (mut nest, mut exposed) = (Nest::new(&core.calls), Vec::new());
        for (position, call) in core.calls.iter_mut().enumerate() {
            nest.reach(position);
            let line = call.line;
            if matches!(call.op, Op::CoreBarrier { .. }) {
                continue;
            }
            call.op.each_view(|view, role| {
                let tile = &mut tiles[view.storage];
                if tile.space().is_none() || tile.is_temporary {
                    return;
                }
                let around = nest.around(tile);
                let first = || (around.map_or(position, |(start, _)| start), Coverage::Part(Ranges::default()));
                let (start, coverage) = seen.entry(view.storage).or_insert_with(first);
                // A loop may have no rounds, so what it writes to an older tile does not count.
                let counts = around.is_none() && view.dynamic.is_none();
                match role {
                    Role::Write | Role::WriteScales { .. } if counts => coverage.write(tile, view, role),
                    Role::Write | Role::WriteScales { .. } => {}
                    _ if coverage.holds(tile, view, role) => {}
                    _ => {
                        (tile.is_exposed, *coverage) = (true, Coverage::Whole);
                        exposed.push((*start, view.storage, line));
                    }
                }
            });
        }

        // Tiles with explicit addresses may overlap on purpose.
        exposed.retain(|&(_, storage, _)| tiles[storage].explicit().is_none());
        let Some(&(_, _, line)) = exposed.first() else { continue };
        let word = tiles.spare_word("unwritten", line, settings.unused_sbuf());
        let fill = |(position, storage, line)| {
            let dst = tiles.words(storage);
            let src = View { dims: vec![dst.dims[0], (0, dst.dims[1].1)], dynamic: None, ..word };
            let next: &Call = &core.calls[position];
            (position, Call::new(line, next.origin, Op::TensorCopy { dst, src, engine: Wish::Vector }))
        };
        let fills = exposed.into_iter().map(fill).collect();
        insert(&mut core.calls, fills);
    }
}

fn partitions(view: &View, role: Role) -> u128 {
    match role {
        Role::ReadScales { lanes } | Role::WriteScales { lanes } => {
            (SCALE_LANES >> (128 - lanes.next_multiple_of(32))) << view.partition
        }
        _ => view.partitions(),
    }
}

fn all_partitions(tile: &Tile) -> u128 {
    u128::MAX >> (128 - tile.partitions().len()) << tile.partitions().start
}

impl Coverage {
    fn write(&mut self, tile: &Tile, view: &View, role: Role) {
        let Self::Part(written) = self else { return };
        let (partitions, walk) = (partitions(view, role), view.free());
        if partitions == all_partitions(tile) && walk.run().0 == tile.bytes() {
            *self = Self::Whole;
        } else {
            walk.each_run(&mut |run| written.update(run, |it| *it |= partitions));
        }
    }

    fn holds(&mut self, tile: &Tile, view: &View, role: Role) -> bool {
        let Self::Part(written) = self else { return true };
        let covers = |run, partitions: u128| {
            let mut covered = true;
            written.each(run, |_, it| covered &= it & partitions == partitions);
            covered
        };
        let (partitions, walk) = (partitions(view, role), view.free());
        if view.dynamic.is_some() {
            return covers(0..tile.bytes() as i64, partitions);
        }
        let mut covered = covers(walk.extent(), partitions);
        if !covered && !walk.is_contiguous() {
            covered = true;
            walk.each_run(&mut |run| covered &= covers(run, partitions));
        }
        covered
    }
}
