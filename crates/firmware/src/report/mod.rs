//! Reports for people.

mod diff;
mod document;
mod inspection;
mod inventory;
mod listing;
mod matrix;
mod words;

use serde::Serialize;

pub use self::document::Document;

/// A result that serialises for programs and can be laid out for people.
pub trait Report: Serialize {
    /// The report as headings, sentences and tables.
    fn document(&self) -> Document;
}
