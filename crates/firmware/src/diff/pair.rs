//! A value for each side of a diff, and what one set has over another.

use std::collections::BTreeSet;

use serde::Serialize;

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub(crate) struct Pair<T> {
    pub old: T,
    pub new: T,
}

impl<T> Pair<T> {
    pub fn map<U>(self, mut f: impl FnMut(T) -> U) -> Pair<U> {
        Pair { old: f(self.old), new: f(self.new) }
    }

    pub fn as_ref(&self) -> Pair<&T> {
        Pair { old: &self.old, new: &self.new }
    }

    pub fn differs(&self) -> bool
    where
        T: PartialEq,
    {
        self.old != self.new
    }
}

impl<T> Pair<Option<T>> {
    pub fn both(self) -> Option<Pair<T>> {
        Some(Pair { old: self.old?, new: self.new? })
    }
}

impl Pair<Option<u32>> {
    pub fn shift(self) -> Option<i64> {
        self.both().map(|value| i64::from(value.new) - i64::from(value.old))
    }
}

/// Nothing is added or removed unless both sides can be observed.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Delta<T> {
    pub observable: bool,
    pub count: Pair<Option<usize>>,
    pub added: Vec<T>,
    pub removed: Vec<T>,
}

impl<T> Delta<T> {
    pub fn between<U: Ord + Copy + Into<T>>(sets: Pair<Option<&BTreeSet<U>>>) -> Self {
        let only = |own: &BTreeSet<U>, other| own.difference(other).map(|item| (*item).into()).collect();
        let (added, removed) =
            sets.both().map(|Pair { old, new }| (only(new, old), only(old, new))).unwrap_or_default();
        Self { observable: sets.both().is_some(), count: sets.map(|set| set.map(BTreeSet::len)), added, removed }
    }
}
