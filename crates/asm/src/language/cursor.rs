//! Reads the words and signs of one statement.

use std::borrow::Cow;

use crate::error::{Parsed, Problem};

#[derive(Clone)]
pub struct Cursor<'a> {
    text: &'a str,
    /// Never starts with white space.
    rest: &'a str,
}

fn in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// Text from a file, with what could break a line or steer a terminal spelled out.
pub fn escaped(text: &str) -> Cow<'_, str> {
    let hidden = |character: char| character.is_control() || character == char::REPLACEMENT_CHARACTER;
    let spelled = |character: char| match hidden(character) {
        true => character.escape_unicode().to_string(),
        false => character.to_string(),
    };
    if text.contains(hidden) { text.chars().map(spelled).collect() } else { text.into() }
}

/// A name as a statement spells it: in quotation marks unless it is a plain word.
pub fn quoted(name: &str) -> Cow<'_, str> {
    if name.starts_with(|first: char| !first.is_numeric()) && name.chars().all(in_word) {
        return name.into();
    }
    in_quotes(name).into()
}

pub fn in_quotes(text: &str) -> String {
    format!("\"{}\"", escaped(&text.replace('\\', "\\\\").replace('"', "\\\"")))
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, rest: text.trim_start() }
    }

    pub fn at(&self) -> usize {
        self.text.len() - self.rest.len()
    }

    pub fn rest(&self) -> &'a str {
        self.rest
    }

    pub fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest.trim_start();
        taken
    }

    pub fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        self.take(self.rest.find(|character| !wanted(character)).unwrap_or(self.rest.len()))
    }

    pub fn eat(&mut self, sign: &str) -> bool {
        self.rest.starts_with(sign) && !self.take(sign.len()).is_empty()
    }

    pub fn expect(&mut self, sign: &str) -> Parsed {
        if self.eat(sign) { Ok(()) } else { Err(self.expected(format_args!("`{sign}`"))) }
    }

    pub fn expected(&self, what: impl std::fmt::Display) -> Problem {
        let found: String = self.rest.chars().take_while(|character| !character.is_whitespace()).take(32).collect();
        match found.as_str() {
            "" => Problem::new(self.text.trim_end().len(), format_args!("expected {what} at the end")),
            _ => Problem::new(self.at(), format_args!("expected {what}, found `{found}`")),
        }
    }

    pub fn finish(&self) -> Parsed {
        if self.rest.is_empty() { Ok(()) } else { Err(self.expected("the end of the statement")) }
    }

    pub fn word(&mut self) -> Option<&'a str> {
        self.rest.starts_with(|first: char| in_word(first) && !first.is_numeric()).then(|| self.take_while(in_word))
    }

    /// A word in lower case.
    pub fn keyword(&mut self, what: &str) -> Parsed<String> {
        self.word().map(str::to_ascii_lowercase).ok_or_else(|| self.expected(what))
    }

    /// A word, or any text in quotation marks.
    pub fn name(&mut self) -> Parsed<Cow<'a, str>> {
        if let Some(word) = self.word() {
            return Ok(word.into());
        }
        let mut characters = self.rest.strip_prefix('"').ok_or_else(|| self.expected("a name"))?.chars();
        let mut name = String::new();
        let bad = || Problem::new(self.at(), "bad quoted text").hint(r#"the escapes are \" \\ \n \r \t and \u{HEX}"#);
        loop {
            name.push(match characters.next().ok_or_else(bad)? {
                '"' => break,
                '\\' => unescape(&mut characters).ok_or_else(bad)?,
                other => other,
            });
        }
        self.rest = characters.as_str().trim_start();
        Ok(name.into())
    }

    /// The key of a `key=value` option in lower case, if one comes next.
    pub fn option(&mut self) -> Option<(usize, String)> {
        let mut ahead = self.clone();
        let key = ahead.word().filter(|_| ahead.eat("="))?;
        let at = std::mem::replace(self, ahead).at();
        Some((at, key.to_ascii_lowercase()))
    }

    /// Items up to the sign `close`, between which a comma stands. One may follow the last.
    pub fn list<T>(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(item(self)?);
            if !self.eat(",") && !self.rest.starts_with(close) {
                return Err(self.expected(format_args!("`,` or `{close}`")));
            }
        }
        Ok(items)
    }

    /// A list in square brackets, or one item without them.
    pub fn one_or_list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        if self.eat("[") { self.list("]", item) } else { Ok(vec![item(self)?]) }
    }
}

fn unescape(characters: &mut std::str::Chars) -> Option<char> {
    match characters.next()? {
        'n' => Some('\n'),
        'r' => Some('\r'),
        't' => Some('\t'),
        'u' => {
            let (digits, rest) = characters.as_str().strip_prefix('{')?.split_once('}')?;
            *characters = rest.chars();
            char::from_u32(u32::from_str_radix(digits, 16).ok()?)
        }
        other => matches!(other, '"' | '\'' | '\\').then_some(other),
    }
}

pub fn unknown_option(at: usize, key: &str) -> Problem {
    Problem::new(at, format_args!("unknown option `{key}`"))
}
