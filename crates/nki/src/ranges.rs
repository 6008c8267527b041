//! A value for each byte of a memory, kept as ranges.

use std::collections::BTreeMap;
use std::ops::Range;

/// Each key starts a range that lasts to the next. Bytes before the first have the default value.
#[derive(Clone, Debug, Default)]
pub(crate) struct Ranges<T>(BTreeMap<i64, T>);

impl<T: Clone + Default + PartialEq> Ranges<T> {
    fn at(&self, byte: i64) -> Option<(&i64, &T)> {
        self.0.range(..=byte).next_back()
    }

    /// Visits each part of a range that has one value.
    pub fn each(&self, range: Range<i64>, mut visit: impl FnMut(Range<i64>, &T)) {
        let default = T::default();
        let (mut start, mut value) = (range.start, self.at(range.start).map_or(&default, |(_, value)| value));
        for (&end, next) in self.0.range(range.start + 1..range.end) {
            visit(start..end, value);
            (start, value) = (end, next);
        }
        visit(start..range.end, value);
    }

    /// Changes the values of a range that is not empty, and joins neighbours that become equal.
    pub fn update(&mut self, range: Range<i64>, mut change: impl FnMut(&mut T)) {
        for edge in [range.start, range.end] {
            match self.at(edge) {
                Some((&start, _)) if start == edge => {}
                before => drop(self.0.insert(edge, before.map(|(_, value)| value.clone()).unwrap_or_default())),
            }
        }
        let (mut previous, mut repeated) = (None::<&T>, Vec::new());
        for (&start, value) in self.0.range_mut(range) {
            change(value);
            repeated.extend((previous == Some(value)).then_some(start));
            previous = Some(value);
        }
        repeated.iter().for_each(|start| drop(self.0.remove(start)));
    }
}
