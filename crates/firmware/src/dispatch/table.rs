//! Tables of code addresses in a data image.

use std::cmp::Reverse;
use std::ops::RangeInclusive;

use serde::Serialize;

use super::Images;
use crate::layout::{DATA_HEADER_BYTES, words};

const FEWEST_ENTRIES: usize = 4;
const MOST_ENTRIES: usize = 1024;
/// Below this offset in the code are the vectors; a word that points there is only a small number.
const FIRST_HANDLER: usize = 0x40;
/// Where the linker puts the first table.
const USUAL_OFFSETS: RangeInclusive<usize> = 0x800..=0x820;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Table {
    /// In the data image.
    pub offset: usize,
    /// The opcode of the first entry, where that is known.
    pub bias: Option<u32>,
    pub default: Option<u32>,
    /// The indices of the entries that are not the default.
    pub slots: Vec<usize>,
    pub entries: Vec<u32>,
}

impl Table {
    pub(super) fn new(offset: usize, entries: Vec<u32>, default: Option<u32>, bias: Option<u32>) -> Self {
        let slots = (0..entries.len()).filter(|slot| Some(entries[*slot]) != default).collect();
        Self { offset, bias, default, slots, entries }
    }
}

pub(super) fn entries(images: Images, offset: usize, count: usize) -> Option<Vec<u32>> {
    let entries: Vec<_> = words(images.data.get(offset..)?).take(count.min(MOST_ENTRIES)).collect();
    (entries.len() == count).then_some(entries)
}

/// The most frequent entry, if any repeats.
pub(super) fn commonest(entries: &[u32]) -> Option<u32> {
    let mut sorted = entries.to_vec();
    sorted.sort_unstable();
    sorted.chunk_by(u32::eq).filter(|equal| equal.len() > 1).max_by_key(|equal| equal.len()).map(|equal| equal[0])
}

/// The code addresses from `offset` up to the first word that is none.
pub(super) fn run_at(images: Images, offset: usize) -> Option<Table> {
    let is_handler = |word: &u32| images.code.offset(*word).is_some_and(|offset| offset >= FIRST_HANDLER);
    let entries: Vec<_> = words(images.data.get(offset..)?).take(MOST_ENTRIES).take_while(is_handler).collect();
    let default = commonest(&entries);
    (entries.len() >= FEWEST_ENTRIES).then(|| Table::new(offset, entries, default, None))
}

/// Every run of code addresses outside the `known` tables.
pub(super) fn runs(images: Images, known: &[Table]) -> Vec<Table> {
    let mut taken: Vec<_> = known.iter().map(|table| (table.offset, table.offset + 4 * table.entries.len())).collect();
    taken.sort_unstable();
    let (mut runs, mut offset) = (Vec::new(), DATA_HEADER_BYTES);
    for (start, end) in taken.into_iter().chain([(images.data.len(), 0)]) {
        let before = Images { data: &images.data[..start], ..images };
        while offset < start {
            let run = run_at(before, offset);
            offset += 4 * run.as_ref().map_or(1, |run| run.entries.len());
            runs.extend(run);
        }
        offset = offset.max(end.next_multiple_of(4));
    }
    runs
}

/// The run at the usual place, or else the longest.
pub(super) fn usual(images: Images) -> Option<Table> {
    runs(images, &[]).into_iter().min_by_key(|run| (!USUAL_OFFSETS.contains(&run.offset), Reverse(run.entries.len())))
}
