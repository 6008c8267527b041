//! The instructions that every sequencer executes itself.

mod alu;
mod barrier;
mod branch;
mod bus;
mod float;
mod memory;
mod outline;
mod registers;
mod scalar;
mod signals;

use hadal_isa::layout::LoaderRequest;
use hadal_isa::{Op, Request};

pub(crate) use self::outline::Context;
pub(crate) use self::registers::Shapes;
pub(crate) use self::scalar::{Scalar, sprint};
use crate::error::{Cause, Result};
use crate::lowering::{Flow, Kernel, Lowering, flow, nothing};

pub(crate) fn lower(cx: &mut Lowering, op: &Op) -> Option<Result<Kernel>> {
    Some(match op {
        Op::EventSemaphore(op) => signals::event_semaphore(cx, *op),
        Op::RangeClear(op) => signals::range_clear(cx, op),
        Op::Nop(op) => signals::announce(cx, op.notification, op.hint),
        // Instructions run whole and are not prefetched, so there is nothing to wait for or to drop.
        Op::Drain(op) => signals::announce(cx, op.notification, op.hint),
        Op::Flush(op) => signals::flush(cx, op),
        Op::Notify(op) => signals::notify(cx, op),
        Op::Halt(op) => signals::halt(op),
        Op::SetOrderingMode(op) => signals::set_ordering_mode(op),
        Op::EngineNop(_) | Op::Label(_) | Op::BranchPrefetchHint(_) | Op::BranchHint(_) => cx.scalar(Scalar::Nothing),

        Op::Move(op) => registers::copy(cx, op),
        Op::MoveShape(op) => registers::move_shape(cx, op),
        Op::GidLoad(op) => registers::gid_load(cx, op),
        Op::Alu(op) => alu::lower(cx, op),

        Op::Branch(op) => branch::compare_and_branch(cx, op),
        Op::FunctionBegin(_) => branch::skip_function(cx),
        Op::FunctionCall(op) => branch::call(cx, op),
        Op::FunctionReturn(_) => branch::function_return(cx),
        Op::EngineBarrier(_) => barrier::engines(cx),
        Op::CoreBarrier(op) => barrier::cores(cx, op),

        Op::TensorLoad(op) => memory::Elements::at_address(cx, op).and_then(|it| it.load(cx, &op.data)),
        Op::TensorStore(op) => memory::Elements::at_address(cx, op).and_then(|it| it.store(cx, &op.data)),
        Op::Load(op) => memory::Elements::in_variable(cx, op).and_then(|it| it.load(cx, &op.data)),
        Op::Store(op) => memory::Elements::in_variable(cx, op).and_then(|it| it.store(cx, &op.data)),
        Op::Write(op) => memory::write(cx, op),
        Op::PollSem(op) => memory::poll(cx, op),

        Op::Request(op) => request(cx, op),
        Op::TensorCompletion(op) => cx.variable(op.variable).and_then(|_| nothing()),
        // A library matters only to the instructions that call into it, and those are refused.
        Op::ModifyPoolConfig(_) => nothing(),
        Op::CustomOpHeader(_) | Op::CustomOpPayload(_) | Op::Extended(_) => {
            Err(gap(op, "custom operators are code for Pool's own processors, which Hadal does not emulate"))
        }
        Op::TriggerAllReduce(_)
        | Op::TriggerCollective(_)
        | Op::TriggerCollective2(_)
        | Op::SendReceive(_)
        | Op::Sb2sbCollective(_)
        | Op::RankId(_) => Err(gap(op, "collectives need other devices, and Hadal runs one")),
        _ => return None,
    })
}

fn gap(op: &Op, reason: &str) -> Cause {
    cause!(Gap, "{}: {reason}", op.form().map_or("", |form| form.mnemonic()))
}

fn request(cx: &Lowering, op: &LoaderRequest) -> Result<Kernel> {
    let end = cx.stream().len() as u32;
    match op.kind {
        Request::EXIT => flow(move |_| Ok(Flow::Jump(end))),
        Request::RELOAD_LIBRARY => nothing(),
        Request::RANK_IN_GROUP => Err(cause!(Gap, "a request for the rank in a group, whose operands are not public")),
        kind => Err(cause!(IllegalInstruction, "there is no request {kind}")),
    }
}
