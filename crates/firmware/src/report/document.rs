//! A report's headings, sentences and tables, written as text, Markdown or HTML.

use std::fmt::Write;

/// Where a table's last column wraps in plain text.
const WIDTH: usize = 120;
const NARROWEST_WRAP: usize = 40;

/// A report laid out for people. Text that came from a library stays text in every format.
#[derive(Debug)]
pub struct Document {
    title: String,
    blocks: Vec<Block>,
}

#[derive(Debug)]
enum Block {
    Heading(String),
    Sentence(String),
    /// A table of labelled facts has no header.
    Table {
        header: Vec<String>,
        rows: Vec<Vec<String>>,
    },
}

impl Document {
    pub(crate) fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), blocks: Vec::new() }
    }

    pub(crate) fn heading(&mut self, text: impl Into<String>) {
        self.blocks.push(Block::Heading(text.into()));
    }

    pub(crate) fn sentence(&mut self, text: impl Into<String>) {
        self.blocks.push(Block::Sentence(text.into()));
    }

    /// Adds a table, unless it has no rows.
    pub(crate) fn table<Row: Into<Vec<String>>>(&mut self, header: &[&str], rows: impl IntoIterator<Item = Row>) {
        let rows: Vec<_> = rows.into_iter().map(Row::into).collect();
        if !rows.is_empty() {
            self.blocks.push(Block::Table { header: header.iter().map(|name| name.to_string()).collect(), rows });
        }
    }

    pub(crate) fn facts<'a>(&mut self, facts: impl IntoIterator<Item = (&'a str, String)>) {
        self.table(&[], facts.into_iter().map(|(label, value)| [label.into(), value]));
    }

    /// Plain text, with aligned columns.
    pub fn text(&self) -> String {
        let mut out = printable(&self.title) + "\n";
        let mut after_heading = false;
        for block in &self.blocks {
            out += if after_heading { "" } else { "\n" };
            after_heading = matches!(block, Block::Heading(_));
            match block {
                Block::Heading(text) => out += &(printable(text) + "\n"),
                Block::Sentence(text) => wrap(&mut out, "  ", &printable(text)),
                Block::Table { header, rows } => {
                    align(&mut out, [header].into_iter().filter(|row| !row.is_empty()).chain(rows))
                }
            }
        }
        out
    }

    /// GitHub-flavoured Markdown.
    pub fn markdown(&self) -> String {
        let line =
            |cells: &[String]| format!("| {} |\n", Vec::from_iter(cells.iter().map(|cell| markdown(cell))).join(" | "));
        let mut out = format!("# {}\n", markdown(&self.title));
        for block in &self.blocks {
            out += "\n";
            match block {
                Block::Heading(text) => out += &format!("## {}\n", markdown(text)),
                Block::Sentence(text) => out += &(markdown(text) + "\n"),
                Block::Table { header, rows } => {
                    let columns = rows[0].len();
                    out += &if header.is_empty() { line(&vec![String::new(); columns]) } else { line(header) };
                    out += &format!("{}|\n", "|---".repeat(columns));
                    out.extend(rows.iter().map(|row| line(row)));
                }
            }
        }
        out
    }

    /// The blocks without the title, as part of a page.
    pub(crate) fn html(&self) -> String {
        let line = |tag, cells: &[String]| {
            format!(
                "<tr>{}</tr>\n",
                String::from_iter(cells.iter().map(|cell| format!("<{tag}>{}</{tag}>", html(cell))))
            )
        };
        let block = |block: &Block| match block {
            Block::Heading(text) => format!("<h3>{}</h3>\n", html(text)),
            Block::Sentence(text) => format!("<p>{}</p>\n", html(text)),
            Block::Table { header, rows } => {
                let header = if header.is_empty() { String::new() } else { line("th", header) };
                format!("<table>\n{header}{}</table>\n", String::from_iter(rows.iter().map(|row| line("td", row))))
            }
        };
        self.blocks.iter().map(block).collect()
    }
}

fn align<'a>(out: &mut String, rows: impl Iterator<Item = &'a Vec<String>> + Clone) {
    let mut widths = Vec::new();
    for row in rows.clone() {
        widths.resize(row.len(), 0);
        for (width, cell) in widths.iter_mut().zip(row) {
            // One outsize cell must not widen every row.
            *width = printable(cell).chars().count().min(WIDTH).max(*width);
        }
    }
    for row in rows {
        let mut start = String::from("  ");
        for (cell, width) in row.iter().zip(&widths).take(row.len() - 1) {
            let _ = write!(start, "{:width$}  ", printable(cell));
        }
        wrap(out, &start, &printable(&row[row.len() - 1]));
    }
}

/// Writes `start` and then `text`, broken at spaces into lines that align with its first.
fn wrap(out: &mut String, start: &str, text: &str) {
    let indent = start.chars().count();
    let room = WIDTH.checked_sub(indent).filter(|room| *room >= NARROWEST_WRAP).unwrap_or(usize::MAX);
    let (mut line, mut used) = (start.to_string(), 0);
    for word in text.split_inclusive(' ') {
        if used > 0 && used + word.trim_end().len() > room {
            let _ = writeln!(out, "{}", line.trim_end());
            (line, used) = (" ".repeat(indent), 0);
        }
        line += word;
        used += word.len();
    }
    let _ = writeln!(out, "{}", line.trim_end());
}

/// `text` on one line, with its control characters spelled out.
fn printable(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for character in text.chars() {
        match character.is_control() {
            true => out.extend(character.escape_default()),
            false => out.push(character),
        }
    }
    out
}

fn markdown(text: &str) -> String {
    let characters: Vec<_> = printable(text).chars().collect();
    let is_word = |at: usize| characters.get(at).is_some_and(char::is_ascii_alphanumeric);
    let mut out = String::new();
    for (at, &character) in characters.iter().enumerate() {
        match character {
            '<' => out += "&lt;",
            '>' => out += "&gt;",
            '&' => out += "&amp;",
            '_' if is_word(at.wrapping_sub(1)) && is_word(at + 1) => out.push('_'),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' => out.extend(['\\', character]),
            _ => out.push(character),
        }
    }
    out
}

pub(super) fn html(text: &str) -> String {
    printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
