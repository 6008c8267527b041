//! The grid of generations and engines, and its page.

use super::diff::growth;
use super::document::html;
use super::words::{maybe, percent, signed, style};
use super::{Document, Report};
use crate::Matrix;
use crate::diff::{Delta, Diff};
use crate::matrix::Cell;

const LEGEND: &str = "Each firmware is compared with the same engine of the generation before. A verdict other than \
    identical is a heuristic. A question mark stands for what is not observable.";

impl Report for Matrix {
    fn document(&self) -> Document {
        let mut document = Document::new("Firmware by generation and engine");
        let header: Vec<_> = ["Generation"].into_iter().chain(self.engines.iter().map(String::as_str)).collect();
        let row = |generation: &String| {
            let verdicts = self.engines.iter().map(|engine| maybe(self.cell(generation, engine).map(verdict)));
            [generation.clone()].into_iter().chain(verdicts).collect::<Vec<_>>()
        };
        document.table(&header, self.generations.iter().map(row));
        document.sentence(LEGEND);
        let header = ["Core", "Verdict", "Size", "Dispatch", "Opcodes", "Handlers", "Reset shift", "Code kept"];
        let details = |cell: &Cell| {
            [vec![format!("{}/{}", cell.generation, cell.engine), verdict(cell)], figures(cell).into()].concat()
        };
        document.table(&header, self.cells.iter().map(details));
        document
    }
}

fn verdict(cell: &Cell) -> String {
    cell.diff.as_ref().map_or("first".into(), |diff| diff.verdict.to_string())
}

/// Size, dispatch, opcodes, handlers, reset shift and code kept.
fn figures(cell: &Cell) -> [String; 6] {
    let diff = cell.diff.as_ref();
    let kept = diff.and_then(Diff::lead_code).and_then(|code| code.similarity?.shifted_similarity);
    [
        format!("{} KiB", cell.size.div_ceil(1024))
            + &diff.map_or(String::new(), |diff| format!(" ({})", growth(diff.sizes.total))),
        cell.dispatch.map_or("?", style).into(),
        count(cell.opcodes, diff.map(|diff| &diff.opcodes)),
        count(cell.handlers, diff.map(|diff| &diff.handlers)),
        maybe(diff.map(|diff| diff.reset_shift.map_or("?".into(), signed))),
        maybe(diff.map(|_| kept.map_or("?".into(), percent))),
    ]
}

fn count<T>(count: Option<usize>, delta: Option<&Delta<T>>) -> String {
    match (count, delta.map(|delta| (delta.added.len(), delta.removed.len()))) {
        (None, _) => "?".into(),
        (Some(count), None | Some((0, 0))) => count.to_string(),
        (Some(count), Some((added, removed))) => format!("{count} (+{added} -{removed})"),
    }
}

impl Matrix {
    /// One page that needs no other file and runs no script: the grid, and each diff in full.
    pub fn html(&self) -> String {
        let header: String = self.engines.iter().map(|engine| format!("<th>{}</th>", html(engine))).collect();
        let row = |generation: &String| {
            let cells =
                self.engines.iter().map(|engine| self.cell(generation, engine).map_or("<td></td>".into(), card));
            format!("<tr><th>{}</th>{}</tr>\n", html(generation), String::from_iter(cells))
        };
        let rows: String = self.generations.iter().map(row).collect();
        let section = |cell: &Cell| {
            let diff = cell.diff.as_ref()?;
            let title = html(&format!("{} → {}: {}", diff.cores.old, diff.cores.new, diff.verdict));
            let body = diff.document().html();
            Some(format!(
                "<section id=\"{}\">\n<h2>{title} <a href=\"#\">back to the grid</a></h2>\n{body}</section>\n",
                anchor(cell)
            ))
        };
        let sections: String = self.cells.iter().filter_map(section).collect();
        let head = include_str!("head.html");
        format!(
            "{head}<h1>Firmware by generation and engine</h1>\n<p>{LEGEND} Follow a verdict for its diff.</p>\n\
             <table class=\"grid\">\n<tr><th></th>{header}</tr>\n{rows}</table>\n{sections}</html>\n"
        )
    }
}

fn anchor(cell: &Cell) -> String {
    html(&format!("{}-{}", cell.generation, cell.engine))
}

fn card(cell: &Cell) -> String {
    let verdict = verdict(cell);
    let labels = ["size", "dispatch", "opcodes", "handlers", "reset shift", "code kept"];
    let shown = labels.into_iter().zip(figures(cell)).filter(|(_, value)| value != "-");
    let facts: String = shown.map(|(label, value)| format!("<dt>{label}</dt><dd>{}</dd>", html(&value))).collect();
    let title =
        if cell.diff.is_some() { format!("<a href=\"#{}\">{verdict}</a>", anchor(cell)) } else { verdict.clone() };
    format!("<td class=\"{verdict}\"><b>{title}</b><dl>{facts}</dl></td>")
}
