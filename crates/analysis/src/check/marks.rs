//! Follows where PSUM's marks, which decide whether a product is stored or added, are not the program's own doing.

use std::ops::Range;

use hadal_machine::observe::{Access, Memory, Region, Space, State, Step, Use, View};
use hadal_machine::{Engine, Program};

use super::span::{Span, runs};

/// Marks are followed for each word of this many bytes, which is the narrowest result of a product.
const WORD: u64 = 2;

/// The words of one core's PSUM whose marks say nothing of their contents: no group has been opened there since the
/// run began, or another engine has written them since.
pub(super) struct StaleMarks {
    /// For each word, a bit for each partition.
    words: Vec<u128>,
    /// For each bank, at least the partitions in which it has such a word.
    banks: Vec<u128>,
    bank_words: usize,
}

fn words(bytes: &Range<u64>) -> Range<usize> {
    (bytes.start / WORD) as usize..bytes.end.div_ceil(WORD) as usize
}

pub(super) fn is_psum(memory: Memory) -> bool {
    matches!(memory, Memory::OnChip { space: Space::Psum, .. })
}

/// The lanes of a set of quadrants.
pub(super) fn lanes_of(quadrants: u8) -> u128 {
    (0..4).filter(|it| quadrants >> it & 1 != 0).fold(0, |all, it| all | u128::from(u32::MAX) << (32 * it))
}

fn psum_writes<'s>(step: &Step<'s>) -> impl Iterator<Item = &'s Access> + use<'s> {
    step.accesses.iter().filter(|it| it.usage != Use::Read && is_psum(it.region.memory))
}

impl StaleMarks {
    pub fn new(program: &Program) -> Self {
        let geometry = program.generation().geometry();
        let [words, bank_words] =
            [geometry.psum_bytes, geometry.psum_bank].map(|bytes| (u64::from(bytes) / WORD) as usize);
        Self { words: vec![u128::MAX; words], banks: vec![u128::MAX; words.div_ceil(bank_words.max(1))], bank_words }
    }

    fn banks_of(&self, words: Range<usize>) -> Range<usize> {
        words.start / self.bank_words..words.end.div_ceil(self.bank_words)
    }

    /// Takes note of a step that is about to happen. Returns the bytes whose result depends on stale marks.
    pub fn before(&mut self, step: &Step, view: &View) -> Vec<Span> {
        for access in step.state.iter().filter(|access| access.usage == Use::Write) {
            if let State::Marks { quadrants, start, end } = access.state {
                self.open(lanes_of(quadrants), start.into()..end.into());
            }
        }
        let mut doubtful = Vec::new();
        if step.site.engine == Engine::Pe {
            psum_writes(step).for_each(|access| self.multiply(access, view, &mut doubtful));
        }
        doubtful
    }

    /// Takes note of a step that has happened. Only now do its accesses leave out the lanes that a mask has skipped.
    pub fn after(&mut self, step: &Step) {
        if step.site.engine != Engine::Pe {
            psum_writes(step).for_each(|access| self.overwrite(&access.region));
        }
    }

    fn open(&mut self, lanes: u128, bytes: Range<u64>) {
        for bank in self.banks_of(words(&bytes)) {
            if self.banks[bank] & lanes != 0 {
                self.banks[bank] &= !lanes;
                self.words[bank * self.bank_words..][..self.bank_words].iter_mut().for_each(|word| *word &= !lanes);
            }
        }
    }

    fn overwrite(&mut self, region: &Region) {
        for run in runs(*region) {
            let banks = self.banks_of(words(&run));
            self.words[words(&run)].iter_mut().chain(&mut self.banks[banks]).for_each(|it| *it |= region.partitions);
        }
    }

    fn multiply(&mut self, &Access { region, usage, format, .. }: &Access, view: &View, doubtful: &mut Vec<Span>) {
        let (Span { memory, partitions, bytes }, width) = (Span::hull(&region), format.bytes() as u64);
        if self.banks[self.banks_of(words(&bytes))].iter().all(|stale| stale & partitions == 0) {
            return;
        }
        for run in runs(region) {
            let mut start = run.start;
            for same in self.words[words(&run)].chunk_by_mut(|one, other| one == other) {
                let end = run.end.min((start / WORD + same.len() as u64) * WORD);
                let elements = start / width * width..end.next_multiple_of(width);
                let span = Span { memory, partitions: same[0] & partitions, bytes: elements };
                // Storing and adding come to the same over zeros, and real programs rely on that.
                let is_zero = || view.read(&span.region()).is_some_and(|bytes| bytes.iter().all(|&byte| byte == 0));
                if usage == Use::Update && span.partitions != 0 && !is_zero() {
                    doubtful.push(span);
                }
                same.fill(same[0] & !partitions);
                start = end;
            }
        }
    }
}
