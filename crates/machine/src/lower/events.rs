//! The rules for waits and updates.

use hadal_isa::{Events, Generation, Update, UpdateMode, Wait, WaitMode};

use crate::base::error::Result;
use crate::base::sizes::REGISTERS;
use crate::state::semaphores::{BY_REGISTER, is_event_wait};

#[inline]
pub(crate) fn check_events(generation: Generation, events: Events) -> Result<()> {
    check_wait(generation, events.wait()).and_then(|()| check_update(generation, events.update()))
}

#[inline]
pub(crate) fn check_wait(generation: Generation, wait: Wait) -> Result<()> {
    let (mode, chip) = (wait.mode, generation.capabilities());
    if matches!(mode, WaitMode::NONE | WaitMode::GE) {
        return Ok(());
    }
    let with_offset = (WaitMode::EQ_OFFSET..=WaitMode::GE_OFFSET).contains(&mode);
    let exists = match mode {
        _ if is_event_wait(mode) => chip.events,
        _ if with_offset || mode == WaitMode::UNORDERED => chip.offset_waits,
        _ => mode.is_known(),
    };
    require!(exists, "{} has no wait mode {mode}", generation);
    let register = if with_offset { wait.register_and_offset().0.into() } else { wait.value };
    let by_register = mode.0 & BY_REGISTER != 0 && mode != WaitMode::UNORDERED;
    require!(!by_register || register < REGISTERS as u32, "there is no register r{register}");
    Ok(())
}

#[inline]
pub(crate) fn check_update(generation: Generation, update: Update) -> Result<()> {
    let Update { mode, value, .. } = update;
    if matches!(mode, UpdateMode::NONE | UpdateMode::INCREMENT) {
        return Ok(());
    }
    let of_event = matches!(mode.on_completion(), UpdateMode::SET_EVENT | UpdateMode::CLEAR_EVENT);
    let exists = mode.is_known() && (generation.capabilities().events || !of_event);
    require!(exists, "{} has no update mode {mode}", generation);
    require!(mode.0 & BY_REGISTER == 0 || value < REGISTERS as u32, "there is no register r{value}");
    Ok(())
}
