//! Judges how two firmwares are related.

use std::fmt;

use serde::Serialize;

use super::{Diff, Pair};

/// How two firmwares are related. Anything but `Identical` is a heuristic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// Every image that both have is the same, byte for byte.
    Identical,
    /// The bytes differ, but the code has the same region and entry point.
    Recompile,
    /// The code has another region or entry point.
    Independent,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Identical => "identical",
            Self::Recompile => "recompile",
            Self::Independent => "independent",
        })
    }
}

/// Similarity plays no part: a recompile moves the code, and then scores no better than an unrelated image.
pub(super) fn judge(diff: &Diff) -> (Verdict, Vec<String>) {
    let compared = diff.images.iter().filter(|image| image.is_identical().is_some()).count();
    let (region, entry) = (diff.code_region.both(), diff.entry_offset.both());
    let verdict = if region.is_some_and(|region| region.differs()) || entry.is_some_and(|entry| entry.differs()) {
        Verdict::Independent
    } else if compared > 0 && diff.identical_images == compared {
        Verdict::Identical
    } else {
        Verdict::Recompile
    };
    let mut evidence = vec![
        format!("{} of the {compared} images that both have are identical", diff.identical_images),
        movement("the entry point's offset", entry.map(|entry| entry.map(|offset| format!("{offset:#x}")))),
        movement("the code's region", region.map(|region| region.map(|region| region.to_string()))),
    ];
    let one_sided = diff.images.len() - compared;
    if one_sided > 0 {
        evidence.push(format!("images that only one side has, and that were not compared: {one_sided}"));
    }
    let unreadable = diff.getters.old.unreadable + diff.getters.new.unreadable;
    if unreadable > 0 {
        evidence.push(format!("images that cannot be read: {unreadable}"));
    }
    (verdict, evidence)
}

fn movement(what: &str, value: Option<Pair<String>>) -> String {
    match value {
        None => format!("{what} is not observable"),
        Some(Pair { old, new }) if old == new => format!("{what} stays {old}"),
        Some(Pair { old, new }) => format!("{what} changes from {old} to {new}"),
    }
}
