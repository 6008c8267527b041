//! The tensor engine.

use hadal_isa::Op;

use crate::error::Result;
use crate::lowering::{Kernel, Lowering};

/// What a core keeps from one of these instructions to the next.
#[derive(Default)]
pub(crate) struct State {}

pub(crate) fn lower(_cx: &mut Lowering, _op: &Op) -> Option<Result<Kernel>> {
    None
}
