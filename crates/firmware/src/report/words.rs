//! How values are worded in every report.

use std::fmt::{Display, LowerHex};

use crate::diff::Pair;
use crate::dispatch::Style;
use crate::inspect::opcode_name;

pub const UNOBSERVABLE: &str = "not observable";

pub fn hex(value: impl LowerHex) -> String {
    format!("{value:#x}")
}

pub fn signed(value: i64) -> String {
    match value {
        0 => "0".into(),
        _ => format!("{}{:#x}", if value < 0 { '-' } else { '+' }, value.unsigned_abs()),
    }
}

pub fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

/// The value, or a dash.
pub fn maybe(value: Option<impl Display>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() { "none".into() } else { items.join(", ") }
}

/// `old -> new`, or the one value that both have.
pub fn change(value: Pair<Option<impl Display>>) -> String {
    let Pair { old, new } = value.map(|side| side.map_or(UNOBSERVABLE.into(), |value| value.to_string()));
    if old == new { old } else { format!("{old} -> {new}") }
}

pub fn opcode(opcode: u32) -> String {
    opcode_name(opcode).map_or(format!("{opcode:#04x}"), |name| format!("{opcode:#04x} {name}"))
}

pub fn opcodes<'a>(opcodes: impl IntoIterator<Item = &'a u32>) -> String {
    list(opcodes.into_iter().copied().map(opcode))
}

pub fn style(style: Style) -> &'static str {
    match style {
        Style::CompareChain => "compare chain",
        Style::BiasedTable => "biased table",
        Style::BaseSubtraction => "base subtraction",
        Style::Table => "table of unknown index",
    }
}

/// How far a dispatch can be trusted.
pub fn attested(anchored: bool) -> &'static str {
    if anchored { "after its log call" } else { "by its shape alone" }
}
