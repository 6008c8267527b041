//! The text of waits and updates.

use std::fmt::{self, Formatter};

use super::Syntax;
use super::cursor::{Cursor, Parsed};
use super::number::unsigned;
use super::symbol::is_numbered;
use crate::{Symbol, Update, UpdateMode, Wait, WaitMode};

/// Longer signs first, so that none hides another.
const COMPARISONS: [(&str, WaitMode); 5] =
    [("==", WaitMode::EQ), ("<=", WaitMode::LE), (">=", WaitMode::GE), ("<", WaitMode::LT), (">", WaitMode::GT)];
const OPERATIONS: [(&str, UpdateMode); 3] =
    [("+=", UpdateMode::ADD), ("-=", UpdateMode::SUBTRACT), ("=", UpdateMode::WRITE)];
const BY_REGISTER: u8 = 0x80;
const BY_OFFSET: u8 = 0x90;
const ON_COMPLETION: u8 = 0x10;

/// A mode and an index, and the value if the text gives one.
pub(super) struct Half {
    pub mode: u8,
    pub index: u8,
    pub value: Option<u32>,
}

impl Half {
    fn new(mode: u8, index: u64, value: Option<u64>) -> Parsed<Self> {
        Ok(Self { mode, index: index as u8, value: value.map(|value| value as u32) })
    }

    /// Reads the rest of `raw(mode,index,value)`.
    fn raw(cursor: &mut Cursor) -> Parsed<Self> {
        let mut item = |most: u32, end| unsigned(cursor, most).and_then(|item| cursor.expect(end).map(|()| item));
        Self::new(item(255, ",")? as u8, item(255, ",")?, Some(item(u32::MAX, ")")?))
    }
}

pub(super) fn wait_has_value(mode: WaitMode) -> bool {
    mode.is_known() && matches!(mode.0 & !BY_OFFSET, 1..=5)
}

pub(super) fn update_has_value(mode: UpdateMode) -> bool {
    mode.is_known() && mode.0 & 0x0f >= 5
}

/// Reads `e` and an event's number, if they come next.
fn event(cursor: &mut Cursor) -> Parsed<Option<u64>> {
    let found = is_numbered(cursor.peek_word(), "e") && cursor.eat("e");
    found.then(|| unsigned(cursor, 255)).transpose()
}

impl Syntax<'_> {
    /// `spare` says that the value need not be shown unless the mode has one.
    pub(super) fn print_wait(&self, f: &mut Formatter, wait: Wait, spare: bool) -> fmt::Result {
        let Wait { mode, index, value } = wait;
        let comparison = COMPARISONS.iter().find(|(_, plain)| mode.is_known() && plain.0 == mode.0 & !BY_OFFSET);
        match (comparison, mode) {
            (Some((sign, _)), _) if mode.0 & BY_OFFSET != BY_REGISTER || value < 256 => {
                self.print_symbol(f, Symbol::Semaphore, index.into())?;
                f.write_str(sign)?;
                let (register, offset) = wait.register_and_offset();
                match mode.0 & BY_OFFSET {
                    0 => write!(f, "{value}"),
                    BY_REGISTER => self.print_register(f, register),
                    _ => self.print_register(f, register).and_then(|()| write!(f, "+{offset}")),
                }
            }
            (_, WaitMode::EVENT_SET) if spare => write!(f, "e{index}"),
            (_, WaitMode::EVENT_SET_THEN_CLEAR) if spare => write!(f, "e{index}:clear"),
            (_, WaitMode::EVENT_CLEAR) if spare => write!(f, "!e{index}"),
            (_, WaitMode::EVENT_CLEAR_THEN_SET) if spare => write!(f, "!e{index}:set"),
            (_, WaitMode::UNORDERED) if spare && index == 0 => f.write_str("unordered"),
            _ => write!(f, "raw({:#04x},{index},{value})", mode.0),
        }
    }

    pub(super) fn parse_wait(&self, cursor: &mut Cursor) -> Parsed<Half> {
        if cursor.eat_call("raw") {
            return Half::raw(cursor);
        }
        if cursor.rest().eq_ignore_ascii_case("unordered") {
            cursor.word();
            return Half::new(WaitMode::UNORDERED.0, 0, None);
        }
        let negated = cursor.eat("!");
        if let Some(index) = event(cursor)? {
            let mode = match negated {
                false if cursor.eat(":clear") => WaitMode::EVENT_SET_THEN_CLEAR,
                false => WaitMode::EVENT_SET,
                true if cursor.eat(":set") => WaitMode::EVENT_CLEAR_THEN_SET,
                true => WaitMode::EVENT_CLEAR,
            };
            return Half::new(mode.0, index, None);
        } else if negated {
            return cursor.expected("an event, such as e3");
        }
        let index = self.parse_symbol(cursor, Symbol::Semaphore, 255)?;
        let Some((_, mode)) = COMPARISONS.iter().find(|(sign, _)| cursor.eat(sign)) else {
            return cursor.expected("one of ==, <, <=, > and >=, with no space before it");
        };
        if cursor.at_number() {
            return Half::new(mode.0, index, Some(unsigned(cursor, u32::MAX)?));
        }
        let register = u64::from(self.parse_register(cursor)?);
        if cursor.eat("+") {
            return Half::new(mode.0 | BY_OFFSET, index, Some(unsigned(cursor, 0xff_ffff)? << 8 | register));
        }
        Half::new(mode.0 | BY_REGISTER, index, Some(register))
    }

    /// `spare` is as for a wait.
    pub(super) fn print_update(&self, f: &mut Formatter, update: Update, spare: bool) -> fmt::Result {
        let Update { mode, index, value } = update;
        let semaphore = fmt::from_fn(|f| self.print_symbol(f, Symbol::Semaphore, index.into()));
        let completed = mode.on_completion();
        match (OPERATIONS.iter().find(|(_, plain)| plain.0 == completed.0 & !BY_REGISTER), completed) {
            (Some((sign, _)), _) if mode.0 & BY_REGISTER == 0 => write!(f, "{semaphore}{sign}{value}")?,
            (Some((sign, _)), _) if value < 256 => {
                write!(f, "{semaphore}{sign}")?;
                self.print_register(f, value as u8)?;
            }
            (_, UpdateMode::INCREMENT) if spare => write!(f, "{semaphore}+1")?,
            (_, UpdateMode::DECREMENT) if spare => write!(f, "{semaphore}-1")?,
            (_, UpdateMode::SET_EVENT) if spare => write!(f, "e{index}=1")?,
            (_, UpdateMode::CLEAR_EVENT) if spare => write!(f, "e{index}=0")?,
            _ => return write!(f, "raw({:#04x},{index},{value})", mode.0),
        }
        if mode == completed { Ok(()) } else { f.write_str("@read") }
    }

    pub(super) fn parse_update(&self, cursor: &mut Cursor) -> Parsed<Half> {
        if cursor.eat_call("raw") {
            return Half::raw(cursor);
        }
        let mut update = match event(cursor)? {
            Some(index) => {
                cursor.expect("=")?;
                let mode = if unsigned(cursor, 1)? == 1 { UpdateMode::SET_EVENT } else { UpdateMode::CLEAR_EVENT };
                Half::new(mode.0, index, None)?
            }
            None => self.parse_semaphore_update(cursor)?,
        };
        if cursor.eat("@read") {
            update.mode &= !ON_COMPLETION;
        }
        Ok(update)
    }

    fn parse_semaphore_update(&self, cursor: &mut Cursor) -> Parsed<Half> {
        let index = self.parse_symbol(cursor, Symbol::Semaphore, 255)?;
        let (mode, by_one) = match OPERATIONS.iter().find(|(sign, _)| cursor.eat(sign)) {
            Some((_, mode)) => (*mode, None),
            None if cursor.eat("+") => (UpdateMode::ADD, Some(UpdateMode::INCREMENT)),
            None if cursor.eat("-") => (UpdateMode::SUBTRACT, Some(UpdateMode::DECREMENT)),
            None => return cursor.expected("one of +1, -1, +=, -= and =, with no space before it"),
        };
        if !cursor.at_number() {
            return Half::new(mode.0 | BY_REGISTER, index, Some(self.parse_register(cursor)?.into()));
        }
        match (unsigned(cursor, u32::MAX)?, by_one) {
            (1, Some(by_one)) => Half::new(by_one.0, index, None),
            (value, _) => Half::new(mode.0, index, Some(value)),
        }
    }
}
