//! `.let`, `.repeat`, `.if` and `{…}`: what is settled before a statement is interpreted.

use std::fmt::Write;
use std::ops::Range;

use super::cursor::Cursor;
use super::expression::Scope;
use super::number::Number;
use super::source::{self, Source};
use crate::error::{Parsed, Problem, require};
use crate::limits;

/// The version of the language that `.hadal` names.
pub const VERSION: u32 = 1;

/// Where a statement starts in its file.
#[derive(Clone, Copy, Debug, Default)]
pub struct Place {
    pub offset: usize,
    pub line: u32,
}

/// Gives meaning to statements. The offset in a problem counts from the start of the statement.
pub trait Interpreter {
    fn statement(&mut self, text: &str, place: Place, scope: &mut Scope) -> Parsed;

    /// Counts a step of work, and fails if the caller has had enough.
    fn step(&mut self) -> Result<(), &'static str>;
}

/// The statements that end the parts of a `.repeat` or an `.if`.
#[derive(Clone, Copy, Default)]
struct Extent {
    otherwise: Option<usize>,
    end: usize,
}

struct Unroller<'a, I> {
    source: &'a Source,
    /// By the index of the opening statement.
    extents: std::collections::HashMap<usize, Extent>,
    scope: Scope,
    interpreter: &'a mut I,
    statements: u64,
    bytes: u64,
    expanded: String,
    /// For each substitution, where it ends in the expanded statement and in the original.
    seams: Vec<(usize, usize)>,
}

pub fn run(text: &str, scope: Scope, interpreter: &mut impl Interpreter) -> Parsed {
    let source = &source::split(text)?;
    let (extents, (statements, bytes, expanded, seams)) = (extents(source)?, Default::default());
    Unroller { source, extents, scope, interpreter, statements, bytes, expanded, seams }
        .run(0..source.statements.len(), 1)
}

/// A directive's name in lower case, and what follows it.
pub fn directive(statement: &str) -> Option<(String, Cursor<'_>)> {
    let mut cursor = statement.starts_with('.').then(|| Cursor::new(statement))?;
    cursor.eat(".");
    Some((cursor.word().unwrap_or_default().to_ascii_lowercase(), cursor))
}

fn extents(source: &Source) -> Parsed<std::collections::HashMap<usize, Extent>> {
    let mut extents = std::collections::HashMap::new();
    let mut open: Vec<(usize, bool, Option<usize>)> = Vec::new();
    for (index, statement) in source.statements.iter().enumerate() {
        let at = statement.span.start;
        let Some((name, cursor)) = directive(&source.code[statement.span.clone()]) else { continue };
        match (name.as_str(), open.last_mut()) {
            ("repeat" | "if", _) => open.push((index, name == "if", None)),
            ("else", Some((_, true, otherwise @ None))) => *otherwise = Some(index),
            ("else", _) => return Err(Problem::new(at, "this `.else` belongs to no `.if`")),
            ("end", _) => {
                let (start, _, otherwise) =
                    open.pop().ok_or_else(|| Problem::new(at, "this `.end` closes no `.repeat` or `.if`"))?;
                extents.insert(start, Extent { otherwise, end: index });
            }
            _ => continue,
        }
        if name == "else" || name == "end" {
            cursor.finish().map_err(|problem| problem.shifted(at))?;
        }
        require!(open.len() <= limits::NESTING, at, "nesting is over the limit of {} levels", limits::NESTING);
    }
    let unclosed =
        open.pop().map(|(start, ..)| Problem::new(source.statements[start].span.start, "this has no `.end`"));
    unclosed.map_or(Ok(extents), Err)
}

/// What is to be done after a statement.
enum Flow {
    Next,
    Repeat(Option<String>, u64),
    If(bool),
}

impl<I: Interpreter> Unroller<'_, I> {
    /// Runs statements that the loops around them will run `rounds` times in all.
    fn run(&mut self, statements: Range<usize>, rounds: u64) -> Parsed {
        let mut index = statements.start;
        while index < statements.end {
            let flow = self.statement(index)?;
            if let (Flow::Repeat(..) | Flow::If(_), Some(&Extent { otherwise, end })) =
                (&flow, self.extents.get(&index))
            {
                match flow {
                    Flow::Repeat(name, count) => self.repeat(index..end, name, count, rounds.saturating_mul(count))?,
                    Flow::If(true) => self.run(index + 1..otherwise.unwrap_or(end), rounds)?,
                    _ => self.run(otherwise.unwrap_or(end) + 1..end, rounds)?,
                }
                index = end;
            }
            index += 1;
        }
        Ok(())
    }

    fn repeat(&mut self, extent: Range<usize>, name: Option<String>, count: u64, rounds: u64) -> Parsed {
        let (at, body) = (self.source.statements[extent.start].span.start, extent.start + 1..extent.end);
        self.statements = self.statements.saturating_add(count);
        let foreseen = rounds.saturating_mul(body.len() as u64).max(self.statements);
        require!(
            foreseen <= limits::STATEMENTS,
            at,
            "unrolled, this is over the limit of {} statements",
            limits::STATEMENTS
        );
        let Some(name) = name else { return (0..count).try_for_each(|_| self.run(body.clone(), rounds)) };
        let shadowed = self.scope.numbers.remove(&name);
        for round in 0..count {
            self.scope.numbers.insert(name.clone(), Number::Integer(round.into()));
            let with_round = |problem: Problem| Problem {
                message: format!("{} (with {name} = {round})", problem.message),
                ..problem
            };
            self.run(body.clone(), rounds).map_err(with_round)?;
        }
        self.scope.numbers.remove(&name);
        self.scope.numbers.extend(shadowed.map(|number| (name, number)));
        Ok(())
    }

    fn statement(&mut self, index: usize) -> Parsed<Flow> {
        let statement = &self.source.statements[index];
        let place = Place { offset: statement.span.start, line: statement.line };
        let mut text = &self.source.code[statement.span.clone()];
        self.statements += 1;
        self.bytes += text.len() as u64;
        let within = self.statements <= limits::STATEMENTS && self.bytes <= limits::TEXT_BYTES;
        let (statements, size) = (limits::STATEMENTS, limits::TEXT_BYTES >> 30);
        require!(within, place.offset, "unrolled, the file is over the limit of {statements} statements or {size} GiB");
        self.interpreter.step().map_err(Problem::at(place.offset))?;
        self.seams.clear();
        if text.contains('{') {
            self.substitute(text).map_err(|problem| problem.shifted(place.offset))?;
            text = &self.expanded;
        }
        interpret(text, place, &mut self.scope, self.interpreter).map_err(|problem| {
            let seam = self.seams.iter().rev().find(|(expanded, _)| *expanded <= problem.at);
            let (expanded, original) = seam.copied().unwrap_or_default();
            Problem { at: (place.offset + original + problem.at - expanded).min(statement.span.end), ..problem }
        })
    }

    /// Replaces each `{expression}` outside quotation marks by its value.
    fn substitute(&mut self, text: &str) -> Parsed {
        self.expanded.clear();
        let (mut copied, mut at, mut quoted) = (0, 0, false);
        while let Some(byte) = text.as_bytes().get(at) {
            at += 1;
            match byte {
                b'"' => quoted = !quoted,
                b'\\' if quoted => at += 1,
                b'{' if !quoted => {
                    let mut cursor = Cursor::new(&text[at..]);
                    let number =
                        self.scope.number(&mut cursor).and_then(|number| cursor.clone().expect("}").map(|()| number));
                    let number = number.map_err(|problem| problem.shifted(at))?;
                    self.expanded.push_str(&text[copied..at - 1]);
                    let _ = match number.integer() {
                        Ok(whole) if matches!(number, Number::Float(_)) && whole != 0 => {
                            write!(self.expanded, "{whole}")
                        }
                        Ok(0) if matches!(number, Number::Float(zero) if zero.is_sign_positive()) => {
                            write!(self.expanded, "0")
                        }
                        _ => write!(self.expanded, "{number}"),
                    };
                    at += cursor.at() + 1;
                    copied = at;
                    self.seams.push((self.expanded.len(), at));
                }
                _ => {}
            }
        }
        self.expanded.push_str(&text[copied..]);
        Ok(())
    }
}

fn interpret(text: &str, place: Place, scope: &mut Scope, interpreter: &mut impl Interpreter) -> Parsed<Flow> {
    let Some((name, mut cursor)) =
        directive(text).filter(|(name, _)| matches!(&**name, "hadal" | "let" | "if" | "repeat"))
    else {
        return interpreter.statement(text, place, scope).map(|()| Flow::Next);
    };
    let at = cursor.at();
    let flow = match name.as_str() {
        "hadal" => {
            let version: u32 = scope.integer(&mut cursor)?;
            require!(version == VERSION, at, "this Hadal reads version {VERSION} of the language, not {version}");
            Flow::Next
        }
        "let" => {
            let name = cursor.word().ok_or_else(|| cursor.expected("a name, as in `.let TILES = 4`"))?;
            cursor.expect("=")?;
            let number = scope.number(&mut cursor)?;
            scope.numbers.insert(name.to_owned(), number);
            Flow::Next
        }
        "if" => Flow::If(scope.flag(&mut cursor)?),
        _ => {
            let mut ahead = cursor.clone();
            let index = ahead.word().filter(|_| !ahead.eat("<<") && ahead.eat("<"));
            if index.is_some() {
                cursor = ahead;
            }
            let usage = |problem: Problem| problem.hint("write `.repeat COUNT` or `.repeat i < COUNT`");
            Flow::Repeat(index.map(str::to_owned), scope.integer(&mut cursor).map_err(usage)?)
        }
    };
    cursor.finish()?;
    Ok(flow)
}
