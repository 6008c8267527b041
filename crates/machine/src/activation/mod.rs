//! The activation engine. On v5, DVE runs the table load and Activate2, with its own accumulator.

mod activate;
mod tables;

use hadal_isa::Op;
use hadal_isa::layout::ReadAccumulator;

pub(crate) use self::tables::Tables;
use crate::error::Result;
use crate::lowering::{Kernel, Lowering, grouped, kernel};
use crate::observe::{self, Use};

/// What a core keeps from one of these instructions to the next.
#[derive(Default)]
pub(crate) struct State {
    /// The position of the set of tables that was loaded last.
    loaded: Option<usize>,
}

pub(crate) fn lower(cx: &mut Lowering, op: &Op) -> Option<Result<Kernel>> {
    Some(match op {
        Op::Activate(op) => activate::activate(cx, op),
        Op::Activate2(op) => activate::activate2(cx, op),
        Op::ActivateQuantize(op) => activate::quantize(cx, op),
        Op::ActivationTableLoad(op) => load(cx, op.set.into()),
        Op::LoadFunctionSet(op) => tables::named(cx.core(), op.name.as_bytes()).and_then(|set| load(cx, set)),
        Op::ActivationReadAccumulator(op) => read_accumulator(cx, op),
        _ => return None,
    })
}

fn load(cx: &mut Lowering, set: usize) -> Result<Kernel> {
    let sets = cx.core().activation_sets.len();
    require!(set < sets, "there is no set {set} of activation tables: the program has {sets}");
    cx.uses(Use::Write, observe::State::ActivationTables);
    kernel(move |unit| {
        unit.core.activation.loaded = Some(set);
        Ok(())
    })
}

fn read_accumulator(cx: &mut Lowering, op: &ReadAccumulator) -> Result<Kernel> {
    modelled!(!op.negate, "a negated read of the activation engine's accumulator");
    let dst = cx.destination(&op.dst, op.dtype, op.lanes)?;
    require!(op.count == 1 && dst.elements() == 1, "the accumulator holds one element for each lane");
    cx.uses(Use::Read, observe::State::Accumulator);
    grouped(dst.lanes, move |group| {
        let value = group.accumulator();
        group.map([], &dst, |_, [], results| results[0] = value);
    })
}
