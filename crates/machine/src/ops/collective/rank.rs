//! The instructions with which a program learns where it is among the ranks.

use hadal_isa::layout::{GidLoad, RankId};

use super::trigger::CHANNELS;
use crate::base::error::Result;
use crate::image::groups::{check_groups, group};
use crate::image::queues::STREAMS;
use crate::lower::kernel::{Kernel, kernel};
use crate::lower::lowering::Lowering;

pub(crate) fn own(cx: &mut Lowering, op: &GidLoad) -> Result<Kernel> {
    let dst = cx.writable(op.dst)?;
    kernel(move |unit| {
        let rank = unit.shared.seat.map_or(0, |seat| seat.rank);
        dst.write(unit.registers(), rank as u32);
        Ok(())
    })
}

/// The position whose data this rank holds after some ring permutes. Every channel has the group's own order.
pub(crate) fn in_ring(cx: &mut Lowering, op: &RankId) -> Result<Kernel> {
    let (dst, set, iteration) = (cx.writable(op.dst)?, op.group, i64::from(op.iteration));
    require!(op.channel < CHANNELS, "there is no channel {}", op.channel);
    require!(usize::from(op.stream) < STREAMS, "there is no stream {}", op.stream);
    check_groups(&cx.core().collectives, set)?;
    kernel(move |unit| {
        let seat = unit.shared.seat()?;
        let members = group(&unit.shared.image.neff.cores[unit.site.core].collectives, set, seat)?;
        let position = members.iter().take_while(|&&member| member != seat.rank).count() as i64;
        dst.write(unit.registers(), (position - iteration).rem_euclid(members.len() as i64) as u32);
        Ok(())
    })
}
