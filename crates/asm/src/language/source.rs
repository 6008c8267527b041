//! Splits a file into statements.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::error::{Parsed, Problem, require};
use crate::{Error, limits};

/// Reads UTF-8, or UTF-16 with a byte-order mark.
pub fn read(path: &Path) -> Result<String, Error> {
    let read = || {
        let file = File::open(path)?;
        let mut bytes = Vec::new();
        if file.metadata()?.len() > limits::TEXT_BYTES
            || file.take(limits::TEXT_BYTES + 1).read_to_end(&mut bytes)? as u64 > limits::TEXT_BYTES
        {
            return Err(io::Error::other(format!("the file is over the limit of {} GiB", limits::TEXT_BYTES >> 30)));
        }
        Ok(decode(&bytes).into_owned())
    };
    read().map_err(|cause| Error::file(path, cause))
}

pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// One line, or several that belong together, without comments.
pub struct Statement {
    /// Byte offsets into the file.
    pub span: std::ops::Range<usize>,
    pub line: u32,
}

pub struct Source {
    /// The file with its comments blanked, so that offsets stay what they were.
    pub code: String,
    pub statements: Vec<Statement>,
}

/// A directive goes on over the next line while a bracket is open, or after a comma or an equals sign.
pub fn split(text: &str) -> Parsed<Source> {
    if let Some(at) = text.find('\0') {
        return Err(Problem::new(at, "this is not text, or it is UTF-16 without a byte-order mark; save it as UTF-8"));
    }
    let mut code = String::with_capacity(text.len());
    let mut statements: Vec<Statement> = Vec::new();
    let (mut depth, mut continued, mut line) = (0usize, false, 0u32);
    for whole in text.split_inclusive('\n').flat_map(split_at_lone_returns) {
        line += 1;
        let start = code.len();
        let (length, change) = scan(whole).map_err(|problem| problem.shifted(start))?;
        code.push_str(&whole[..length]);
        code.extend(std::iter::repeat_n(' ', whole.len() - length));
        let kept = whole[..length].trim_end();
        let statement = kept.trim_start();
        if let Some(at) = kept.find(char::REPLACEMENT_CHARACTER) {
            return Err(Problem::new(start + at, "this is not UTF-8 text"));
        }
        if statement.is_empty() {
            continue;
        }
        let span = start + kept.len() - statement.len()..start + kept.len();
        let limit = limits::STATEMENTS;
        require!((statements.len() as u64) < limit, span.start, "a file is limited to {limit} statements");
        match statements.last_mut().filter(|_| continued) {
            Some(open) => open.span.end = span.end,
            None => statements.push(Statement { span, line }),
        }
        if continued || statement.starts_with('.') {
            depth = depth.saturating_add_signed(change);
            continued = depth > 0 || statement.ends_with([',', '=']);
        }
    }
    match statements.last() {
        Some(open) if depth > 0 => Err(Problem::new(open.span.start, "a bracket in this statement is never closed")),
        _ => Ok(Source { code, statements }),
    }
}

fn split_at_lone_returns(line: &str) -> impl Iterator<Item = &str> {
    line.split_inclusive('\r').scan(line, |rest, piece| {
        let length = if rest.get(piece.len()..) == Some("\n") { rest.len() } else { piece.len() };
        let (piece, after) = rest.split_at_checked(length)?;
        *rest = after;
        Some(piece)
    })
}

/// The length of a line without its comment, and how many more brackets it opens than it closes.
fn scan(line: &str) -> Parsed<(usize, isize)> {
    let (mut quote, mut change) = (None, 0);
    let mut bytes = line.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        match (byte, quote) {
            (b'"', None) => quote = Some(at),
            (b'"', Some(_)) => quote = None,
            (b'\\', Some(_)) => drop(bytes.next()),
            (b';', None) => return Ok((at, change)),
            (b'#', None) if at == 0 || line.as_bytes()[at - 1].is_ascii_whitespace() => return Ok((at, change)),
            (b'(' | b'[', None) => change += 1,
            (b')' | b']', None) => change -= 1,
            _ => {}
        }
    }
    quote.map_or(Ok((line.len(), change)), |at| Err(Problem::new(at, "this quotation mark is never closed")))
}
