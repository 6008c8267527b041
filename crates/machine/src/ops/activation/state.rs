//! The instructions that load the activation engine's tables and read its accumulator.

use hadal_isa::layout::ReadAccumulator;

use crate::base::error::Result;
use crate::base::footprint::State;
use crate::base::region::Use;
use crate::lower::kernel::{Kernel, grouped, kernel};
use crate::lower::lowering::Lowering;

pub(crate) fn load_tables(cx: &mut Lowering, set: usize) -> Result<Kernel> {
    let sets = cx.core().activation_sets.len();
    require!(set < sets, "there is no set {set} of activation tables: the program has {sets}");
    cx.record.uses(Use::Write, State::ActivationTables);
    kernel(move |unit| {
        unit.core.activation_set = Some(set);
        Ok(())
    })
}

pub(crate) fn read_accumulator(cx: &mut Lowering, op: &ReadAccumulator) -> Result<Kernel> {
    modelled!(!op.negate, "a negated read of the activation engine's accumulator");
    let dst = cx.destination(&op.dst, op.dtype, op.lanes)?;
    require!(op.count == 1 && dst.elements() == 1, "the accumulator holds one element for each lane");
    cx.record.uses(Use::Read, State::Accumulator);
    grouped(dst.lanes, move |group| {
        let value = group.accumulator();
        group.map([], &dst, |_, [], results| results[0] = value);
    })
}
