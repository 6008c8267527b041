//! What has been sent and not yet received. A send finishes as soon as its bytes are here.

use std::collections::{BTreeMap, VecDeque};

use crate::base::error::Site;

/// The bytes that may wait for their receives, which bounds the memory of an endless loop.
pub(crate) const MOST_WAITING: u64 = 1 << 32;

pub(crate) struct Letter {
    pub id: u64,
    /// The send.
    pub site: Site,
    pub size: u64,
    /// Empty except in the sender's process.
    pub bytes: Vec<u8>,
}

/// Every process knows of all letters.
#[derive(Default)]
pub(crate) struct Mail {
    /// By sender and receiver, oldest first.
    letters: BTreeMap<[usize; 2], VecDeque<Letter>>,
    pub waiting: u64,
}

impl Mail {
    pub fn post(&mut self, ends: &[usize], letter: Letter) {
        self.waiting += letter.size;
        self.letters.entry([ends[0], ends[1]]).or_default().push_back(letter);
    }

    pub fn oldest(&self, ends: &[usize]) -> Option<&Letter> {
        self.letters.get(ends)?.front()
    }

    pub fn take(&mut self, ends: &[usize]) -> Option<Letter> {
        self.letters.get_mut(ends)?.pop_front().inspect(|letter| self.waiting -= letter.size)
    }

    /// A letter that is still here, with its sender and its receiver.
    pub fn any(&self) -> Option<([usize; 2], &Letter)> {
        self.letters.iter().find_map(|(&ends, letters)| Some((ends, letters.front()?)))
    }
}
