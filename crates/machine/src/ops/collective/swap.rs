//! The swap between the SBUFs of two cores. The odd core offers its operands, and the even one moves both ways.

use std::sync::Arc;

use hadal_isa::layout::Sb2sbCollective;
use hadal_isa::{Space, SwapMode, Update, UpdateMode, Wait, WaitMode};
use hadal_numerics::LANES;

use crate::base::agent::Blocker;
use crate::base::error::Result;
use crate::base::footprint::TransferFootprint;
use crate::base::region::{Access, Axis, Use};
use crate::datapath::tile::Tile;
use crate::datapath::unit::Flow;
use crate::image::shape::{PARTITION, Shape};
use crate::image::side::{Side, Store};
use crate::image::transfer::{Move, Transfer};
use crate::lower::kernel::{Kernel, flow};
use crate::lower::lowering::Lowering;
use crate::ops::control::barrier::CROSSING_WORK;
use crate::state::shared::Offer;

const MOST_ELEMENTS: usize = 256;

/// Two of the events that the runtime keeps. Going by events lets observers see the order that a swap gives.
const OFFERED: u8 = 10;

const SWAPPED: u8 = 11;

fn set(index: u8) -> Update {
    Update { mode: UpdateMode::SET_EVENT, index, value: 0 }
}

fn wait(index: u8) -> Result<Flow> {
    Ok(Flow::Await(Blocker::Wait(Wait { mode: WaitMode::EVENT_SET_THEN_CLEAR, index, value: 0 })))
}

/// Each element of an operand, in all its partitions.
fn columns(core: usize, tile: &Tile) -> Vec<Side> {
    let first = (usize::from(tile.quadrant) * LANES) as u64 * PARTITION as u64;
    let lanes = [Axis { count: tile.lanes.into(), step: PARTITION }];
    let column = |offset| {
        let shape = Shape::new(first + offset, tile.format.bytes() as u64, &lanes);
        Side { store: Store::Sbuf { core }, shape, format: tile.format }
    };
    tile.access(core, Use::Read).region.runs().map(column).collect()
}

/// The moves from each source to the destination beside it.
fn moves(directions: &[(&[Side], &[Side])]) -> Vec<Move> {
    let mut pairs: Vec<(Side, Side)> = Vec::new();
    let continues =
        |run: &Side, next: &Side| run.store == next.store && run.shape.start + run.shape.run == next.shape.start;
    for (from, to) in directions.iter().flat_map(|(from, to)| from.iter().zip(*to)) {
        match pairs.last_mut() {
            Some((read, written)) if continues(read, from) && continues(written, to) => {
                read.shape.run += from.shape.run;
                written.shape.run += to.shape.run;
            }
            _ => pairs.push((*from, *to)),
        }
    }
    if pairs.iter().any(|(from, _)| pairs.iter().any(|(_, to)| from.overlaps(to))) {
        return vec![Move::Simultaneous(pairs.into())];
    }
    pairs.into_iter().map(|(from, to)| Move::Copy { from, to }).collect()
}

pub(crate) fn lower(cx: &mut Lowering, op: &Sb2sbCollective) -> Result<Kernel> {
    require!(op.mode.is_known(), "a swap has no mode {}", op.mode);
    require!(op.src_type == op.dst_type, "a swap cannot cast {} to {}", op.src_type, op.dst_type);
    let format = cx.format(op.src_type)?;
    modelled!(format.bits() >= 8, "a swap of {format}");
    let src = cx.validate(&op.src, format, op.lanes, Use::Read)?;
    let dst = cx.validate(&op.dst, format, op.lanes, Use::Write)?;
    let (read, written) = (src.elements(), dst.elements());
    require!(read.max(written) <= MOST_ELEMENTS, "a swap moves at most {MOST_ELEMENTS} elements of a partition");

    let own = cx.site.core;
    let peer = if op.mode == SwapMode::LOCAL { own } else { own ^ 1 };
    require!(peer < cx.image.cores.len(), "a swap needs a second core");
    let (queue, signals) = (cx.core_image.queues.swaps, Vec::from_iter((own..=peer).map(|core| (core, set(SWAPPED)))));
    let mut accesses = vec![src.access(own, Use::Read), dst.access(own, Use::Write)];
    if peer > own {
        accesses.push(Access { usage: Use::Update, region: cx.record.all_of(peer, Space::Sbuf), format });
    } else if peer < own {
        cx.record.update(peer, set(OFFERED));
    }
    cx.record.transfer(|| TransferFootprint { queue, accesses, updates: signals.clone(), ..Default::default() });
    cx.record.may_touch_less();
    cx.work += CROSSING_WORK;

    let offer = Arc::new(Offer { site: cx.site, source: columns(own, &src), destination: columns(own, &dst) });
    flow(move |unit| match unit.sequencer().phase {
        0 if peer < own => {
            unit.shared.offers.put(own, offer.clone());
            unit.signal(peer, set(OFFERED));
            wait(SWAPPED)
        }
        0 if peer > own => wait(OFFERED),
        phase if phase == u32::from(peer > own) => {
            let other = if peer == own { Some(offer.clone()) } else { unit.shared.offers.take(peer) };
            let other = other.ok_or_else(|| cause!(IllegalInstruction, "event {OFFERED} is the runtime's"))?;
            let both = [(&offer.source[..], &other.destination[..]), (&other.source[..], &offer.destination[..])];
            for (from, to) in both {
                let size = |side: &[Side]| {
                    format!("{} {} in {} partitions", side.len(), side[0].format, side[0].shape.axes[0].count)
                };
                let (read, written, site) = (size(from), size(to), other.site);
                require!(read == written, "the swap with {site} reads {read} and writes {written}");
            }
            let moves = moves(&both[..1 + usize::from(peer != own)]);
            // The queue is empty, since the engine waits for each of its swaps.
            unit.issue(queue, |_| Ok(Arc::new(Transfer::new(own, moves, signals.clone()))))?;
            wait(SWAPPED)
        }
        _ => Ok(Flow::Next),
    })
}
