//! Collectives, and the barriers that let two cores do one together.

use hadal_isa::layout::{CollectiveExtension, GidLoad, RankId, TriggerCollective2};
use hadal_isa::{
    AddressForm, CollectiveAxis, CollectiveKind, CollectiveOp, CollectiveSide, DeviceAddress, Engine,
    Op as Instruction, VariableAddress,
};

use super::Emitter;
use crate::code::Agent;
use crate::error::{Error, Result};
use crate::record::{Collective, Op, Ring, View};

impl Collective {
    fn code(self) -> CollectiveKind {
        match self {
            Self::AllReduce => CollectiveKind::ALL_REDUCE,
            Self::ReduceScatter => CollectiveKind::REDUCE_SCATTER,
            Self::AllGather => CollectiveKind::ALL_GATHER,
            Self::AllToAll => CollectiveKind::ALL_TO_ALL,
            Self::AllToAllV => CollectiveKind::ALL_TO_ALL_V,
            Self::Permute => CollectiveKind::PERMUTE,
            Self::RingPermute => CollectiveKind::RING_PERMUTE,
            Self::RingPermuteReduce => CollectiveKind::RING_PERMUTE_REDUCE,
        }
    }
}

/// The instruction that loads a rank's number, or with a ring the position whose data the rank holds.
pub(super) fn rank_id(dst: u8, ring: Option<Ring>) -> Instruction {
    match ring {
        None => Instruction::GidLoad(GidLoad { dst, to_register: true }),
        Some(Ring { set, channel, iteration }) => {
            Instruction::RankId(RankId { dst, group: set, channel, iteration, stream: 0 })
        }
    }
}

impl Emitter<'_> {
    /// On the chip only core 0 starts the operation. So with two cores, a barrier before it says that both cores'
    /// operands are ready, and one after it that the operation is over.
    pub(super) fn collective(&mut self, call: &Op) -> Result {
        let &Op::Collective { kind, op, ref dst, ref src, ref src1, set, channel, by_partitions, rows } = call else {
            return self.misplaced(call);
        };
        let trigger = TriggerCollective2 {
            kind: kind.code(),
            op: op.map_or(CollectiveOp::NONE, |op| CollectiveOp(op.code().0)),
            src: self.collective_side(src)?,
            src1: src1.as_ref().map(|view| self.collective_side(view)).transpose()?.unwrap_or_default(),
            dtype: src.dtype.code(),
            axis: if by_partitions { CollectiveAxis::PARTITION } else { CollectiveAxis::FREE },
        };
        let extension =
            CollectiveExtension { dst: self.collective_side(dst)?, group: set, channel, rows, ..Default::default() };

        let (has_peer, mut guards) = (self.has_peer, Vec::new());
        if has_peer {
            let theirs = self.cross(call)?;
            if self.tiles.space(dst).is_none() && theirs.op != *call {
                let there = self.settings.place(theirs.line);
                let message = format!(
                    "a collective in HBM is one operation of both cores, but the other core gives other operands at \
                    {there}; pass the same views on both"
                );
                return Err(Error::kernel(self.line, message));
            }
            call.clone().each_operand(|view, role| guards.extend(self.guard(view, role.writes())));
            self.barrier(Agent::Engine(Engine::Pool), guards.clone());
        } else {
            self.begin(Engine::Pool);
        }
        self.push_for(Agent::Collectives, Instruction::TriggerCollective2(trigger));
        self.push(Instruction::CollectiveExtension(extension));
        if has_peer {
            self.barrier(Agent::Engine(Engine::Pool), guards);
        }
        Ok(())
    }

    /// The view is contiguous: in SBUF, within each partition.
    fn collective_side(&self, view: &View) -> Result<CollectiveSide> {
        let (counts, outer_step) = match self.tiles.space(view) {
            None => ([view.width() * view.dims[0].1, 1], 1),
            Some(_) => ([view.width(), view.lanes().into()], self.settings.generation.geometry().sbuf_stride as i32),
        };
        let address = u32::try_from(self.flat(view, &[])?.start).ok().and_then(|offset| {
            DeviceAddress::of(AddressForm::Variable(VariableAddress { variable: self.variable(view), offset }))
        });
        let (Some(address), Ok(count)) = (address, counts[0].try_into()) else {
            return self.refuse(format_args!("a collective on so large a tensor as `{}`", self.name(view)));
        };
        Ok(CollectiveSide { address, steps: [1, outer_step], counts: [count, counts[1] as u32] })
    }
}
