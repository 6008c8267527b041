//! The instructions that speak to other engines or to the host, and move no data.

use hadal_isa::layout::{EventSemaphore, Flush, LoaderRequest, Nop, Notify, RangeClear, SetOrderingMode};
use hadal_isa::{ClearMode, Notification, OrderingMode, Request, Update, UpdateMode, WaitMode};

use crate::base::agent::Blocker;
use crate::base::error::Result;
use crate::base::notice::NoticeKind;
use crate::base::stop::Stop;
use crate::datapath::unit::Flow;
use crate::lower::events::{check_update, check_wait};
use crate::lower::kernel::{Kernel, flow, kernel, nothing};
use crate::lower::lowering::Lowering;
use crate::lower::register_op::RegisterOp;
use crate::lower::registers::Source;
use crate::state::semaphores::{resolve_update, resolve_wait};

/// Both waits come before both updates.
pub(crate) fn event_semaphore(cx: &mut Lowering, op: EventSemaphore) -> Result<Kernel> {
    check_wait(cx.generation, op.wait2)?;
    check_update(cx.generation, op.update2)?;
    cx.record.wait(op.wait2);
    cx.record.update(cx.site.core, op.update2);
    flow(move |unit| {
        if unit.sequencer().phase == 0 && op.wait2.mode != WaitMode::NONE {
            return Ok(Flow::Await(Blocker::Wait(resolve_wait(op.wait2, unit.registers()))));
        }
        if op.update2.mode != UpdateMode::NONE {
            let update = resolve_update(op.update2, unit.registers());
            unit.signal(unit.site.core, update);
        }
        Ok(Flow::Next)
    })
}

pub(crate) fn range_clear(cx: &mut Lowering, op: &RangeClear) -> Result<Kernel> {
    let of_events = op.mode == ClearMode::EVENTS;
    let exists = op.mode.is_known() && (cx.capabilities().events || !of_events);
    require!(exists, "{} has no range_clear mode {}", cx.generation, op.mode);
    let indices: Vec<u8> = if op.mode == ClearMode::MASK {
        (0..=u8::MAX).filter(|index| op.mask[usize::from(index / 32)] >> (index % 32) & 1 != 0).collect()
    } else {
        require!(op.first <= op.last, "the range from {} to {} runs backwards", op.first, op.last);
        (op.first..=op.last).collect()
    };
    let mode = if of_events { UpdateMode::CLEAR_EVENT } else { UpdateMode::WRITE };
    indices.iter().for_each(|&index| cx.record.update(cx.site.core, Update { mode, index, value: 0 }));
    cx.work += 16 * indices.len() as u64;
    kernel(move |unit| {
        indices.iter().for_each(|&index| unit.signal(unit.site.core, Update { mode, index, value: 0 }));
        Ok(())
    })
}

/// What an instruction without a payload tells the host.
fn record(notification: Notification, hint: u16) -> Result<Option<NoticeKind>> {
    match notification {
        Notification::NONE => Ok(None),
        Notification::EXPLICIT => Ok(Some(NoticeKind::Notification { hint, payload: None })),
        Notification::CUSTOM => Err(cause!(Gap, "a custom notification from an instruction other than notify")),
        _ => Err(cause!(IllegalInstruction, "there is no kind of notification {notification}")),
    }
}

pub(crate) fn announce(cx: &mut Lowering, notification: Notification, hint: u16) -> Result<Kernel> {
    let Some(notice) = record(notification, hint)? else { return cx.register_op(RegisterOp::Nothing) };
    kernel(move |unit| {
        unit.report(notice);
        Ok(())
    })
}

pub(crate) fn flush(cx: &mut Lowering, op: &Flush) -> Result<Kernel> {
    require!(op.scope.is_known(), "a flush has no scope {}", op.scope);
    announce(cx, op.notification, op.hint)
}

pub(crate) fn notify(cx: &mut Lowering, op: &Notify) -> Result<Kernel> {
    if op.notification != Notification::CUSTOM {
        return announce(cx, op.notification, op.hint);
    }
    let part = |value: u32, is_immediate| {
        require!(is_immediate || value <= u8::MAX.into(), "there is no register r{value}");
        if is_immediate { Ok(Source::constant(value)) } else { cx.readable(value as u8) }
    };
    let (low, high, hint) = (part(op.low, op.low_immediate)?, part(op.high.into(), op.high_immediate)?, op.hint);
    kernel(move |unit| {
        let registers = unit.registers();
        let payload = u64::from(high.read(registers) as u16) << 32 | u64::from(low.read(registers));
        unit.report(NoticeKind::Notification { hint, payload: Some(payload) });
        Ok(())
    })
}

pub(crate) fn halt(op: &Nop) -> Result<Kernel> {
    let notice = record(op.notification, op.hint)?;
    flow(move |unit| {
        notice.into_iter().chain([NoticeKind::Halt]).for_each(|notice| unit.report(notice));
        unit.sequencer().halted = true;
        unit.core.stop = Some(Stop::Halted(unit.site));
        Ok(Flow::Yield)
    })
}

pub(crate) fn set_ordering_mode(op: &SetOrderingMode) -> Result<Kernel> {
    require!(op.mode.is_known(), "there is no ordering mode {}", op.mode);
    let strong = op.mode == OrderingMode::STRONG;
    flow(move |unit| {
        let was_strong = std::mem::replace(&mut unit.sequencer().strongly_ordered, strong);
        if was_strong || !strong {
            return Ok(Flow::Next);
        }
        unit.core.stop = Some(Stop::StrongOrder(unit.site));
        Ok(Flow::Yield)
    })
}

pub(crate) fn request(cx: &Lowering, op: &LoaderRequest) -> Result<Kernel> {
    let end = cx.stream().len() as u32;
    match op.kind {
        Request::EXIT => flow(move |_| Ok(Flow::Jump(end))),
        Request::RELOAD_LIBRARY => nothing(),
        Request::RANK_IN_GROUP => Err(cause!(Gap, "a request for the rank in a group, whose operands are not public")),
        kind => Err(cause!(IllegalInstruction, "there is no request {kind}")),
    }
}
