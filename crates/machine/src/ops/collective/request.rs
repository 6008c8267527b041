//! What all forms of trigger have in common. The members are known only on a rank, so sizes are checked there.

use std::sync::Arc;

use hadal_isa::{Update, UpdateMode};
use hadal_numerics::Format;

use crate::base::collective::{Collective, CollectiveKind as Kind, Sizes};
use crate::base::error::Result;
use crate::base::footprint::TransferFootprint;
use crate::base::region::{Access, Axis, Use};
use crate::image::collective::{Operands, Participation, TableRows};
use crate::image::groups::{Seat, check_groups, cycle, group, targets};
use crate::image::loaded::Image;
use crate::image::shape::Shape;
use crate::image::side::Side;
use crate::image::transfer::Transfer;
use crate::lower::kernel::{Kernel, flow};
use crate::lower::lowering::Lowering;
use crate::ops::control::barrier::CROSSING_WORK;
use crate::ops::dma::descriptor::Operand;
use crate::state::semaphores::{BY_REGISTER, resolve_update};

/// Who else takes part.
#[derive(Clone, Copy)]
pub(crate) enum Partners {
    /// The rank's group in this set.
    Group(u16),
    All,
    /// The rank's cycle in this set of pairs.
    Pairs(u16),
    Peer(u64),
}

pub(crate) struct Request {
    /// Without its sizes.
    pub collective: Collective,
    pub partners: Partners,
    /// For each buffer: the source, the second source and the destination.
    pub operands: Vec<[Option<Operand>; 3]>,
    /// Whether the source, and whether the destination, is given as one of its blocks.
    pub in_blocks: [bool; 2],
    pub rows: TableRows,
    pub scratch: Option<Operand>,
    /// It is made when the collective has finished.
    pub update: Update,
}

impl Request {
    pub fn issue(self, cx: &mut Lowering) -> Result<Kernel> {
        let (core, declared) = (cx.site.core, &cx.core().collectives);
        match self.partners {
            Partners::Group(set) => check_groups(declared, set)?,
            Partners::Pairs(set) => drop(targets(declared, set)?),
            Partners::All | Partners::Peer(_) => {}
        }
        let (stream, streams) = (self.collective.stream, cx.core_image.queues.streams.clone());
        let count = if declared.streams == 0 { streams.len() } else { streams.len().min(declared.streams as usize) };
        require!(stream < count, "there is no stream {stream}");
        let queue = streams.start + stream;
        let outline = self.with_members(cx.image, 1)?;
        let mut sides = outline.operands.iter().flat_map(|it| [it.source, it.second, it.destination]).flatten();
        let is_clobbered = outline.scratch.is_some_and(|scratch| sides.any(|side| side.overlaps(&scratch)));
        require!(!is_clobbered, "the runtime's scratch overlaps an operand");
        cx.work +=
            CROSSING_WORK + outline.collective.sizes.iter().map(|it| it.source.max(it.destination) / 64).sum::<u64>();
        cx.needs_data |= self.collective.kind == Kind::AllToAllV;
        self.record(cx, queue, outline);

        flow(move |unit| {
            unit.issue(queue, |unit| {
                let participation = self.on_rank(unit.shared.image, core, unit.shared.seat()?)?;
                let update = self.update().map(|update| (core, resolve_update(update, unit.registers())));
                Ok(Arc::new(Transfer::of_collective(participation, update.into_iter().collect())))
            })
        })
    }

    fn update(&self) -> Option<Update> {
        (self.update.mode != UpdateMode::NONE).then_some(self.update)
    }

    fn record(&self, cx: &mut Lowering, queue: usize, outline: Participation) {
        let mut accesses = Vec::new();
        outline.describe(&mut accesses);
        let [source, second, destination] = self.operands[0];
        if self.in_blocks != [false; 2] {
            let whole = |(operand, usage): (Option<Operand>, _)| {
                operand.map(|it| Access { usage, region: cx.record.all_in(it.pointer.place), format: it.format })
            };
            accesses = [(source, Use::Read), (destination, Use::Write)].into_iter().filter_map(whole).collect();
        }
        if second.is_some() && self.collective.kind == Kind::AllToAllV && !self.rows.receive_counts {
            accesses.push(Access { usage: Use::Write, ..accesses[1] });
        }
        if self.in_blocks != [false; 2] || matches!(self.collective.kind, Kind::AllToAllV | Kind::Permute) {
            cx.record.may_touch_less();
        }
        if self.update.mode.0 & BY_REGISTER != 0 {
            cx.record.register(Use::Read, self.update.value as u8);
        }
        let updates = self.update().map(|update| (cx.site.core, update)).into_iter().collect();
        let collective = Some(outline.collective);
        cx.record.transfer(|| TransferFootprint { queue, accesses, updates, collective, ..Default::default() });
    }

    /// The operands, held to their memories, for a group of this size.
    fn with_members(&self, image: &Image, count: u64) -> Result<Participation> {
        let side = |operand: Option<Operand>, is_block: bool| {
            let whole = |it: Operand| Operand { run: it.run.saturating_mul(if is_block { count } else { 1 }), ..it };
            operand.map(|operand| whole(operand).check(image)).transpose()
        };
        let (mut collective, mut operands) = (self.collective.clone(), Vec::new());
        for &[source, second, destination] in &self.operands {
            let (source, destination) = (side(source, self.in_blocks[0])?, side(destination, self.in_blocks[1])?);
            let bytes = |one: Option<Side>, other| one.or(other).map_or(0, |side| side.shape.bytes());
            collective
                .sizes
                .push(Sizes { source: bytes(source, destination), destination: bytes(destination, source) });
            operands.push(Operands { source, second: side(second, false)?, destination });
        }
        Ok(Participation {
            collective,
            members: Vec::new(),
            operands,
            rows: self.rows,
            scratch: side(self.scratch, false)?,
        })
    }

    fn on_rank(&self, image: &Image, core: usize, seat: Seat) -> Result<Participation> {
        let (declared, Seat { rank, ranks }) = (&image.neff.cores[core].collectives, seat);
        let members = match self.partners {
            Partners::Group(set) => group(declared, set, seat)?,
            Partners::All => (0..ranks).collect(),
            Partners::Pairs(set) => match cycle(&targets(declared, set)?, rank) {
                Some(members) => members,
                // It sits the permute out, and only makes its update.
                None => {
                    let (collective, rows) = (self.collective.clone(), self.rows);
                    return Ok(Participation {
                        collective,
                        members: vec![rank],
                        operands: vec![],
                        rows,
                        scratch: None,
                    });
                }
            },
            Partners::Peer(peer) => {
                require!(peer < ranks as u64, "there is no rank {peer} among {ranks}");
                require!(peer != rank as u64, "rank {rank} cannot be its own peer");
                if self.collective.kind == Kind::Send { vec![rank, peer as usize] } else { vec![peer as usize, rank] }
            }
        };
        let count = members.len() as u64;
        let mut participation = Participation { members, ..self.with_members(image, count)? };
        for (operands, &sizes) in participation.operands.iter_mut().zip(&participation.collective.sizes) {
            self.check_sizes(operands, sizes, count)?;
            if self.collective.in_sbuf.is_some_and(|layout| !layout.by_partition) {
                let sides = [&mut operands.source, &mut operands.destination].into_iter();
                let wholes = sides.zip(self.collective.kind.wholes()).filter(|(_, is_whole)| *is_whole);
                wholes.flat_map(|(side, _)| side).for_each(|side| order_by_columns(side, count));
            }
        }
        Ok(participation)
    }

    fn check_sizes(&self, operands: &Operands, sizes: Sizes, count: u64) -> Result<()> {
        let (kind, element) = (self.collective.kind, self.collective.format.bytes() as u64);
        let (read, written) = (sizes.source / element, sizes.destination / element);
        let second = operands.second.map_or(0, |side| side.elements());
        let fits = match kind {
            Kind::ReduceScatter => read == written * count,
            Kind::AllGather => written == read * count,
            Kind::AllToAll => read == written && read % count == 0,
            Kind::AllToAllV => self.rows.receive_offsets || written % count == 0,
            _ => read == written,
        };
        require!(fits, "the {kind} of a group of {count} cannot read {read} elements and write {written}");
        match (kind, self.collective.in_sbuf) {
            (Kind::RingPermuteReduce, _) => require!(second == read, "the sources have {read} and {second} elements"),
            (Kind::AllToAllV, _) => {
                let rows = if self.rows.receive_offsets { 4 } else { 3 - u64::from(self.rows.receive_counts) };
                let fits = second.is_multiple_of(count) && second >= rows * count;
                require!(fits, "a table of {second} {} does not have {rows} rows of {count}", Format::U32);
            }
            (Kind::AllReduce, Some(layout)) => {
                let (free, least) = (read / u64::from(layout.partitions), count.max(2));
                require!(free >= least, "an all-reduce in SBUF needs {least} elements in a partition, and has {free}");
            }
            _ => {}
        }
        Ok(())
    }
}

/// Makes a side in SBUF visit all partitions of its first block of columns, then all of the second, and so on.
fn order_by_columns(side: &mut Side, count: u64) {
    let Shape { start, run, axes: [partitions, ..] } = side.shape;
    side.shape = Shape::new(start, run / count, &[partitions, Axis { count, step: (run / count) as i64 }]);
}
