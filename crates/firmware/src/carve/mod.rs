//! Finds the getters of a container and the bytes that each returns.

mod archive;
mod elf;
mod resolver;
mod shared;
mod stub;

use std::ops::Range;

use object::archive::{MAGIC, THIN_MAGIC};
use serde::Serialize;

use crate::error::Malformed;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum NamedBy {
    Symbol,
    Table,
    Member,
    Hash,
}

pub(crate) struct Getter {
    /// Made up from the getter's address when `named_by` is `None`.
    pub name: String,
    pub named_by: Option<NamedBy>,
    /// Where a shared library maps the image.
    pub address: Option<u64>,
    pub size: u64,
    /// The image's place in the file, or why it has none.
    pub place: Result<Range<usize>, String>,
}

pub(crate) fn carve(file: &[u8]) -> Result<Vec<Getter>, Malformed> {
    let getters = if file.starts_with(&MAGIC) {
        archive::getters(file)?
    } else if file.starts_with(&THIN_MAGIC) {
        return Err(Malformed::Thin);
    } else {
        let elf = elf::Elf::parse(file)?;
        if elf.is_relocatable() { archive::object_getters(&elf, 0, None)? } else { shared::getters(&elf)? }
    };
    if getters.is_empty() { Err(Malformed::NoGetters) } else { Ok(getters) }
}

/// Whether `file` starts as a container does, and so is no bare image.
pub(crate) fn is_container(file: &[u8]) -> bool {
    file.starts_with(&MAGIC) || file.starts_with(&object::elf::ELFMAG)
}

/// The `size` bytes from `offset` within `whole`, if they fit. An empty range fits anywhere.
fn part(whole: &Range<usize>, offset: u64, size: u64) -> Option<Range<usize>> {
    if size == 0 {
        return Some(0..0);
    }
    let start = whole.start.checked_add(offset.try_into().ok()?)?;
    let end = start.checked_add(size.try_into().ok()?)?;
    (end <= whole.end).then_some(start..end)
}

const NOT_A_STUB: &str = "its code is not that of a getter";
