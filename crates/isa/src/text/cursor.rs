//! Reading a line piece by piece, with errors that say where.

use std::fmt::Display;

/// Why a line is not an instruction.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("column {column}: {message}")]
#[non_exhaustive]
pub struct ParseError {
    /// Where the trouble starts, in characters from 1.
    pub column: usize,
    /// The same place, in bytes from 0.
    pub offset: usize,
    /// The cause, with the valid choices where there is a list of them.
    pub message: String,
}

pub(super) type Parsed<T = ()> = Result<T, ParseError>;

/// A position in a line. Every method that reads skips white space first.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    line: &'a str,
    position: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(line: &'a str) -> Self {
        Self { line, position: 0 }
    }

    pub fn rest(&self) -> &'a str {
        self.line[self.position..].trim_start()
    }

    pub fn is_done(&self) -> bool {
        self.rest().is_empty()
    }

    pub fn error<T>(&self, message: impl Display) -> Parsed<T> {
        let offset = self.line.len() - self.rest().len();
        Err(ParseError { column: self.line[..offset].chars().count() + 1, offset, message: message.to_string() })
    }

    pub fn expected<T>(&self, what: impl Display) -> Parsed<T> {
        match self.rest().split_whitespace().next() {
            Some(found) => self.error(format_args!("expected {what}, found `{found:.24}`")),
            None => self.error(format_args!("expected {what}")),
        }
    }

    pub fn take(&mut self, length: usize) -> &'a str {
        let rest = self.rest();
        self.position = self.line.len() - rest.len() + length;
        &rest[..length]
    }

    pub fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        self.take(rest.find(|character| !wanted(character)).unwrap_or(rest.len()))
    }

    /// Takes this text, in any letter case, if it comes next.
    pub fn eat(&mut self, text: &str) -> bool {
        let found = self.rest().get(..text.len()).is_some_and(|next| next.eq_ignore_ascii_case(text));
        if found {
            self.take(text.len());
        }
        found
    }

    pub fn expect(&mut self, text: &str) -> Parsed {
        if self.eat(text) { Ok(()) } else { self.expected(format_args!("`{text}`")) }
    }

    /// Takes `name(`, if it comes next.
    pub fn eat_call(&mut self, name: &str) -> bool {
        let mut ahead = *self;
        let found = ahead.eat(name) && ahead.eat("(");
        if found {
            *self = ahead;
        }
        found
    }

    /// Takes letters, digits, underscores and dots.
    pub fn word(&mut self) -> &'a str {
        self.take_while(is_word)
    }

    pub fn peek_word(mut self) -> &'a str {
        self.word()
    }

    /// Whether a number comes next.
    pub fn at_number(&self) -> bool {
        self.rest().starts_with(|first: char| first.is_ascii_digit() || matches!(first, '-' | '+' | '.'))
    }

    /// Takes a quoted string, in which `\` precedes a quote, itself, or `x` and two hexadecimal digits.
    pub fn quoted(&mut self) -> Parsed<Vec<u8>> {
        let (mut text, rest) = (Vec::new(), self.rest().as_bytes());
        let mut position = 1;
        loop {
            let (byte, length) = match rest[position..] {
                [] => return self.error("this string has no closing quote"),
                [b'"', ..] => break,
                [b'\\', escaped @ (b'\\' | b'"'), ..] => (escaped, 2),
                [b'\\', ref escape @ ..] => match escape.strip_prefix(b"x").and_then(hex_byte) {
                    Some(byte) => (byte, 4),
                    None => return self.error(r#"the escapes in a string are \", \\ and \xNN"#),
                },
                [byte, ..] => (byte, 1),
            };
            text.push(byte);
            position += length;
        }
        self.take(position + 1);
        Ok(text)
    }

    /// Splits off one operand's value: all up to the next white space, comma or `)` outside brackets and quotes.
    pub fn value(&mut self) -> Parsed<Self> {
        let start = self.line.len() - self.rest().len();
        let mut depth = 0usize;
        self.position = start;
        while let Some(character) = self.line[self.position..].chars().next() {
            match character {
                '"' => {
                    self.quoted()?;
                    continue;
                }
                '(' | '[' => depth += 1,
                ')' | ']' if depth > 0 => depth -= 1,
                _ if depth == 0 && (character.is_whitespace() || matches!(character, ',' | ')')) => break,
                _ => {}
            }
            self.position += character.len_utf8();
        }
        Ok(Self { line: &self.line[..self.position], position: start })
    }

    /// Reads the items of a list whose `[` has been taken, and its `]`. Returns how many there were.
    pub fn list(&mut self, most: usize, mut item: impl FnMut(&mut Self, usize) -> Parsed) -> Parsed<usize> {
        for index in 0..most {
            item(self, index)?;
            if self.eat("]") {
                return Ok(index + 1);
            }
            if !self.eat(",") {
                return self.expected("`,` or `]`");
            }
        }
        self.error(format_args!("too many items: there is room for {most}"))
    }
}

pub(super) fn is_word(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '.')
}

/// The byte that the first two of these hexadecimal digits spell.
pub(super) fn hex_byte(digits: &[u8]) -> Option<u8> {
    let digit = |index: usize| char::from(*digits.get(index)?).to_digit(16);
    Some((digit(0)? << 4 | digit(1)?) as u8)
}
