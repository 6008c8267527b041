//! Who last wrote each byte of a memory, and who has read it since.

use std::ops::Range;

use smallvec::SmallVec;

use crate::ranges::Ranges;

/// A step, and the partitions that it touched.
type Touch = (u32, u128);

#[derive(Clone, Default, PartialEq)]
struct Cell {
    writers: SmallVec<[Touch; 1]>,
    /// The latest reader. Cells that are split share their earlier readers.
    readers: Option<u32>,
}

#[derive(Default)]
pub(super) struct History {
    cells: Ranges<Cell>,
    /// Each reader, and the one before it.
    readers: Vec<(Touch, Option<u32>)>,
}

impl History {
    /// Records a read, and gives the writes that it must follow.
    pub fn read(&mut self, step: u32, bytes: Range<i64>, partitions: u128, mut follows: impl FnMut(u32)) {
        let readers = &mut self.readers;
        self.cells.update(bytes, |cell| {
            cell.writers
                .iter()
                .filter(|(_, written)| written & partitions != 0)
                .for_each(|&(writer, _)| follows(writer));
            let entry = ((step, partitions), cell.readers);
            if readers.last() != Some(&entry) {
                readers.push(entry);
            }
            cell.readers = Some(readers.len() as u32 - 1);
        });
    }

    /// Records a write, and gives the steps that it must follow, each with whether that one wrote too.
    pub fn write(&mut self, step: u32, bytes: Range<i64>, partitions: u128, mut follows: impl FnMut(u32, bool)) {
        let readers = &mut self.readers;
        self.cells.update(bytes, |cell| {
            cell.writers.retain(|(writer, written)| {
                if *written & partitions != 0 {
                    follows(*writer, true);
                }
                *written &= !partitions;
                *written != 0
            });
            cell.writers.push((step, partitions));
            let (mut next, mut left, mut is_changed) = (cell.readers, Vec::new(), false);
            while let Some(index) = next {
                let ((reader, read), before) = readers[index as usize];
                if read & partitions != 0 {
                    follows(reader, false);
                    is_changed = true;
                }
                left.extend(Some((reader, read & !partitions)).filter(|(_, read)| *read != 0));
                next = before;
            }
            if is_changed {
                cell.readers = left.into_iter().fold(None, |before, touch| {
                    readers.push((touch, before));
                    Some(readers.len() as u32 - 1)
                });
            }
        });
    }
}
