//! The list of getters.

use super::words::{hex, maybe};
use super::{Document, Report};
use crate::inventory::{Comparison, Entry, Inventory};
use crate::published::RELEASE;

impl Report for Inventory {
    fn document(&self) -> Document {
        let count = |counts: &dyn Fn(&Entry) -> bool| self.0.iter().filter(|entry| counts(entry)).count();
        let compared = |comparison| count(&|entry| entry.against_published == Some(comparison));
        let (unreadable, images) =
            (count(&|entry| entry.error.is_some()), count(&|entry| entry.error.is_none() && entry.size > 0));
        let empty = self.0.len() - images - unreadable;
        let mut document =
            Document::new(format!("{} getters: {images} images, {empty} empty, {unreadable} unreadable", self.0.len()));
        document.table(&["Getter", "Address", "Size", "Kind", "SHA-256", "Note"], self.0.iter().map(row));
        document.sentence(format!(
            "{} of {images} images match the published sizes and hashes of {RELEASE}. {} more match in size, and have no \
             published hash. {} differ from what was published under their names.",
            count(&|entry| entry.published),
            compared(Comparison::SizeOnly),
            compared(Comparison::Differs),
        ));
        document
    }
}

fn row(entry: &Entry) -> [String; 6] {
    let note = match (&entry.error, entry.against_published) {
        (Some(error), _) => error,
        _ if entry.published => "published",
        (_, Some(Comparison::SizeOnly)) => "published size",
        _ if entry.named_by.is_none() => "unnamed",
        _ => "",
    };
    let hash = entry.sha256.as_ref().filter(|_| entry.size > 0);
    [entry.getter.clone(), maybe(entry.address.map(hex)), hex(entry.size), maybe(entry.kind), maybe(hash), note.into()]
}
