//! The memory and the state that a stream's instructions use, kept from loading so that an observer can be told of them
//! without lowering each instruction again.

use hadal_isa::Space;
use hadal_numerics::Format;

use crate::base::footprint::{Footprint, StateAccess};
use crate::base::region::{Access, Axis, Memory, Region, Use};

/// An engine's operand, in a quarter of the bytes of an [`Access`].
#[derive(Clone, Copy)]
struct Operand {
    start: u32,
    steps: [i32; 4],
    counts: [u16; 4],
    run: u8,
    first_lane: u8,
    lanes: u8,
    space: Space,
    usage: Use,
    format: Format,
}

impl Operand {
    /// `None` if it does not fit.
    #[inline]
    fn pack(&Access { usage, ref region, format }: &Access, own: usize) -> Option<Self> {
        let Memory::OnChip { core, space } = region.memory else { return None };
        let first_lane = region.partitions.trailing_zeros();
        let from_first = region.partitions.checked_shr(first_lane)?;
        let (mut steps, mut counts) = ([0; 4], [0; 4]);
        for (axis, &Axis { count, step }) in region.axes.iter().enumerate() {
            (steps[axis], counts[axis]) = (step.try_into().ok()?, count.try_into().ok()?);
        }
        let (start, run) = (region.start.try_into().ok()?, region.run.try_into().ok()?);
        let (first_lane, lanes) = (first_lane as u8, from_first.trailing_ones() as u8);
        let has_no_gap = from_first & from_first.wrapping_add(1) == 0;
        (core == own && has_no_gap).then_some(Self {
            start,
            steps,
            counts,
            run,
            first_lane,
            lanes,
            space,
            usage,
            format,
        })
    }

    #[inline]
    fn unpack(&self, core: usize) -> Access {
        let region = Region {
            memory: Memory::OnChip { core, space: self.space },
            partitions: u128::MAX >> (128 - self.lanes) << self.first_lane,
            start: self.start.into(),
            run: self.run.into(),
            axes: std::array::from_fn(|axis| Axis { count: self.counts[axis].into(), step: self.steps[axis].into() }),
        };
        Access { usage: self.usage, region, format: self.format }
    }
}

/// Where an instruction's operands and state start in [`Kept`], and how many there are.
#[derive(Clone, Copy)]
pub(crate) struct Receipt {
    part: u32,
    starts: [u32; 2],
    counts: [u8; 2],
}

#[derive(Default)]
struct Part {
    operands: Vec<Operand>,
    state: Vec<StateAccess>,
}

/// The parts of a stream are lowered apart, and stay so here, which saves a copy.
#[derive(Default)]
pub(crate) struct Kept(Vec<Part>);

impl Kept {
    /// `None` for the rare footprint that does not fit.
    #[inline]
    pub fn keep(&mut self, footprint: &Footprint, core: usize) -> Option<Receipt> {
        if self.0.is_empty() {
            self.0.push(Part::default());
        }
        let Part { operands, state } = &mut self.0[0];
        let starts = [operands.len().try_into().ok()?, state.len().try_into().ok()?];
        let counts = [footprint.accesses.len().try_into().ok()?, footprint.state.len().try_into().ok()?];
        for access in &footprint.accesses {
            operands.push(Operand::pack(access, core)?);
        }
        state.extend_from_slice(&footprint.state);
        Some(Receipt { part: 0, starts, counts })
    }

    /// Returns what makes the other's receipts valid here.
    pub fn append(&mut self, other: Self) -> impl Fn(Receipt) -> Receipt + use<> {
        let shift = self.0.len() as u32;
        self.0.extend(other.0);
        move |receipt| Receipt { part: receipt.part + shift, ..receipt }
    }

    /// Adds what was kept to a footprint.
    #[inline]
    pub fn recall(&self, Receipt { part, starts, counts }: Receipt, core: usize, footprint: &mut Footprint) {
        let Part { operands, state } = &self.0[part as usize];
        let own = |kind: usize| starts[kind] as usize..starts[kind] as usize + usize::from(counts[kind]);
        footprint.accesses.extend(operands[own(0)].iter().map(|operand| operand.unpack(core)));
        footprint.state.extend_from_slice(&state[own(1)]);
    }
}
