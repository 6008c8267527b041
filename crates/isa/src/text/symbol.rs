//! Names: of registers, semaphores, variables, labels, queues and functions.

use std::fmt::{self, Formatter, Write};

use super::Syntax;
use super::cursor::{Cursor, Parsed, is_word};
use super::{memory, number};
use crate::Symbol;

impl Symbol {
    /// The letter before its number.
    fn prefix(self) -> &'static str {
        match self {
            Self::Register => "r",
            Self::Semaphore => "s",
            _ => "",
        }
    }

    fn description(self) -> &'static str {
        match self {
            Self::Register => "a register, such as r5",
            Self::Semaphore => "a semaphore, such as s3",
            Self::Variable => "a variable of the program",
            Self::TableEntry => "a variable in the program's address table",
            Self::Label => "a label of this stream",
            Self::TableSet => "one of the engine's activation sets",
        }
    }
}

/// Whether a word is this letter and then a number, as `r5` is.
pub(super) fn is_numbered(word: &str, prefix: &str) -> bool {
    word.split_at_checked(prefix.len()).is_some_and(|(letter, digits)| {
        letter.eq_ignore_ascii_case(prefix) && !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit())
    })
}

/// Prints a name, in quotes unless it is a plain word that the syntax has no other use for.
pub(super) fn print_name(f: &mut Formatter, name: &[u8]) -> fmt::Result {
    let is_reserved = |word: &str| {
        ["r", "s", "e"].iter().any(|prefix| is_numbered(word, prefix))
            || number::is_float_name(word)
            || memory::space(word).is_some()
    };
    if let Ok(word) = str::from_utf8(name)
        && word.starts_with(|first: char| first.is_alphabetic() || first == '_')
        && word.chars().all(is_word)
        && !is_reserved(word)
    {
        return f.write_str(word);
    }
    f.write_char('"')?;
    for &byte in name {
        match byte {
            b'"' | b'\\' => write!(f, "\\{}", char::from(byte))?,
            b' '..=b'~' => f.write_char(byte.into())?,
            _ => write!(f, "\\x{byte:02x}")?,
        }
    }
    f.write_char('"')
}

pub(super) fn parse_name(cursor: &mut Cursor) -> Parsed<Vec<u8>> {
    if cursor.rest().starts_with('"') {
        return cursor.quoted();
    }
    if cursor.peek_word().is_empty() { cursor.expected("a name") } else { Ok(cursor.word().into()) }
}

impl Syntax<'_> {
    pub(super) fn name_of(&self, kind: Symbol, id: u64) -> Option<&str> {
        let id = u32::try_from(id).ok()?;
        self.symbols.name(kind, id).filter(|name| self.symbols.id(kind, name) == Some(id))
    }

    pub(super) fn print_symbol(&self, f: &mut Formatter, kind: Symbol, id: u64) -> fmt::Result {
        match self.name_of(kind, id) {
            Some(name) => print_name(f, name.as_bytes()),
            None => write!(f, "{}{id}", kind.prefix()),
        }
    }

    pub(super) fn parse_symbol(&self, cursor: &mut Cursor, kind: Symbol, most: u64) -> Parsed<u64> {
        let start = *cursor;
        let prefix = kind.prefix();
        if if prefix.is_empty() { cursor.at_number() } else { is_numbered(cursor.peek_word(), prefix) } {
            cursor.eat(prefix);
            return number::unsigned(cursor, most);
        }
        if cursor.at_number() || cursor.is_done() {
            return cursor.expected(kind.description());
        }
        let name = String::from_utf8_lossy(&parse_name(cursor)?).into_owned();
        match self.symbols.id(kind, &name).map(u64::from) {
            Some(id) if id <= most => Ok(id),
            Some(id) => start.error(format_args!("`{name}` is number {id}, but the most that fits here is {most}")),
            None => start.error(format_args!("`{name}` is not {}", kind.description())),
        }
    }

    pub(super) fn print_register(&self, f: &mut Formatter, register: u8) -> fmt::Result {
        self.print_symbol(f, Symbol::Register, register.into())
    }

    pub(super) fn parse_register(&self, cursor: &mut Cursor) -> Parsed<u8> {
        Ok(self.parse_symbol(cursor, Symbol::Register, 255)? as u8)
    }
}
