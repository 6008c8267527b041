//! Semaphores and events: the waits that read them and the updates that change them.

use hadal_isa::{Update, UpdateMode, Wait, WaitMode};

use crate::base::sizes::{Registers, SEMAPHORES};

/// The bit of a wait mode or an update mode that takes the value from a register.
pub(crate) const BY_REGISTER: u8 = 0x80;

/// A core's semaphores and events. The waits and updates given to it have been resolved.
pub(crate) struct Semaphores {
    pub counts: [u32; SEMAPHORES],
    pub events: [bool; SEMAPHORES],
}

impl Semaphores {
    pub const CLEAR: Self = Self { counts: [0; SEMAPHORES], events: [false; SEMAPHORES] };

    #[inline]
    pub fn holds(&self, wait: Wait) -> bool {
        let (count, event) = (self.counts[usize::from(wait.index)], self.events[usize::from(wait.index)]);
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
        let (count, wrapped) = (&mut self.counts[usize::from(update.index)], &mut false);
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
pub(crate) fn update_after(wait: Wait) -> Option<Update> {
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
pub(crate) fn explain(wait: Wait, sync: &Semaphores) -> String {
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
    format!("semaphore {index} {relation} {value}, which is at {}", sync.counts[usize::from(index)])
}
