//! Semaphores and events: the waits that read them and the updates that change them.

use hadal_isa::{Update, UpdateMode, Wait, WaitMode};

use crate::error::Result;
use crate::lowering::Lowering;
use crate::sequencer::{REGISTERS, Registers};

pub(crate) const SEMAPHORES: usize = 256;
/// The bit of a wait mode or an update mode that takes the value from a register.
pub(crate) const BY_REGISTER: u8 = 0x80;

/// A core's semaphores and events. The waits and updates given to it have been resolved.
pub(crate) struct Sync {
    pub semaphores: [u32; SEMAPHORES],
    pub events: [bool; SEMAPHORES],
}

impl Sync {
    pub const CLEAR: Self = Self { semaphores: [0; SEMAPHORES], events: [false; SEMAPHORES] };

    #[inline]
    pub fn holds(&self, wait: Wait) -> bool {
        let (count, event) = (self.semaphores[usize::from(wait.index)], self.events[usize::from(wait.index)]);
        match wait.mode {
            WaitMode::GE => count >= wait.value,
            WaitMode::GT => count > wait.value,
            WaitMode::EQ => count == wait.value,
            WaitMode::LE => count <= wait.value,
            WaitMode::LT => count < wait.value,
            WaitMode::EVENT_SET | WaitMode::EVENT_SET_THEN_CLEAR => event,
            WaitMode::EVENT_CLEAR | WaitMode::EVENT_CLEAR_THEN_SET => !event,
            _ => true,
        }
    }

    /// Returns whether the semaphore has wrapped round.
    #[inline]
    pub fn apply(&mut self, update: Update) -> bool {
        let (count, wrapped) = (&mut self.semaphores[usize::from(update.index)], &mut false);
        match update.mode {
            UpdateMode::INCREMENT => (*count, *wrapped) = count.overflowing_add(1),
            UpdateMode::DECREMENT => (*count, *wrapped) = count.overflowing_sub(1),
            UpdateMode::ADD => (*count, *wrapped) = count.overflowing_add(update.value),
            UpdateMode::SUBTRACT => (*count, *wrapped) = count.overflowing_sub(update.value),
            UpdateMode::WRITE => *count = update.value,
            UpdateMode::SET_EVENT => self.events[usize::from(update.index)] = true,
            UpdateMode::CLEAR_EVENT => self.events[usize::from(update.index)] = false,
            _ => {}
        }
        *wrapped
    }
}

/// The update that passing a wait makes.
#[inline]
pub(crate) fn aftermath(wait: Wait) -> Option<Update> {
    let mode = match wait.mode {
        WaitMode::EVENT_SET_THEN_CLEAR => UpdateMode::CLEAR_EVENT,
        WaitMode::EVENT_CLEAR_THEN_SET => UpdateMode::SET_EVENT,
        _ => return None,
    };
    Some(Update { mode, index: wait.index, value: 0 })
}

pub(crate) fn is_event_wait(mode: WaitMode) -> bool {
    use WaitMode as Mode;
    matches!(mode, Mode::EVENT_SET | Mode::EVENT_SET_THEN_CLEAR | Mode::EVENT_CLEAR | Mode::EVENT_CLEAR_THEN_SET)
}

/// The same wait against an immediate.
#[inline]
pub(crate) fn resolve_wait(wait: Wait, registers: &Registers) -> Wait {
    let (register, offset) = wait.register_and_offset();
    match wait.mode {
        WaitMode::UNORDERED => Wait::default(),
        WaitMode(mode) if mode & BY_REGISTER == 0 => wait,
        WaitMode(mode) => {
            Wait { mode: WaitMode(mode & 0xf), value: registers[usize::from(register)].wrapping_add(offset), ..wait }
        }
    }
}

/// The same update with an immediate, done on completion.
#[inline]
pub(crate) fn resolve_update(update: Update, registers: &Registers) -> Update {
    let value =
        if update.mode.0 & BY_REGISTER == 0 { update.value } else { registers[usize::from(update.value as u8)] };
    Update { mode: UpdateMode(update.mode.on_completion().0 & !BY_REGISTER), value, ..update }
}

/// A resolved wait in words, with the present state of what it waits for.
pub(crate) fn explain(wait: Wait, sync: &Sync) -> String {
    let (index, value) = (wait.index, wait.value);
    let relation = match wait.mode {
        WaitMode::EVENT_SET | WaitMode::EVENT_SET_THEN_CLEAR => return format!("event {index} to be set"),
        WaitMode::EVENT_CLEAR | WaitMode::EVENT_CLEAR_THEN_SET => return format!("event {index} to be clear"),
        WaitMode::GT => ">",
        WaitMode::EQ => "==",
        WaitMode::LE => "<=",
        WaitMode::LT => "<",
        _ => ">=",
    };
    format!("semaphore {index} {relation} {value}, which is at {}", sync.semaphores[usize::from(index)])
}

impl Lowering<'_> {
    #[inline]
    pub fn check_wait(&self, wait: Wait) -> Result<()> {
        let (mode, chip) = (wait.mode, self.capabilities());
        if matches!(mode, WaitMode::NONE | WaitMode::GE) {
            return Ok(());
        }
        let with_offset = (WaitMode::EQ_OFFSET..=WaitMode::GE_OFFSET).contains(&mode);
        let exists = match mode {
            _ if is_event_wait(mode) => chip.events,
            _ if with_offset || mode == WaitMode::UNORDERED => chip.offset_waits,
            _ => mode.is_known(),
        };
        require!(exists, "{} has no wait mode {mode}", self.generation);
        let register = if with_offset { wait.register_and_offset().0.into() } else { wait.value };
        let by_register = mode.0 & BY_REGISTER != 0 && mode != WaitMode::UNORDERED;
        require!(!by_register || register < REGISTERS as u32, "there is no register r{register}");
        Ok(())
    }

    #[inline]
    pub fn check_update(&self, update: Update) -> Result<()> {
        let Update { mode, value, .. } = update;
        if matches!(mode, UpdateMode::NONE | UpdateMode::INCREMENT) {
            return Ok(());
        }
        let of_event = matches!(mode.on_completion(), UpdateMode::SET_EVENT | UpdateMode::CLEAR_EVENT);
        let exists = mode.is_known() && (self.capabilities().events || !of_event);
        require!(exists, "{} has no update mode {mode}", self.generation);
        require!(mode.0 & BY_REGISTER == 0 || value < REGISTERS as u32, "there is no register r{value}");
        Ok(())
    }
}
