//! What bodies have met. They end in any order, so of each kind the one is kept that was sequenced first.

use std::sync::Mutex;

use crate::base::error::{Cause, Result, Site};
use crate::base::lock::lock;
use crate::base::values::{Nans, Values};

/// Which body of a run is meant.
#[derive(Clone, Copy)]
pub(crate) struct Stamp {
    pub site: Site,
    /// Its number among its core's.
    pub number: u64,
    /// An observer is waiting for its values.
    pub is_observed: bool,
}

impl Stamp {
    /// Reports the outcome of a body, or of one group of its lanes.
    #[inline]
    pub fn report(self, findings: &Mutex<Findings>, group: usize, outcome: Result<Values>) {
        if !matches!(outcome, Ok(values) if values == Values::default()) {
            lock(findings).note(self, group, outcome);
        }
    }
}

/// Something, with the core, the number and the group of the body that it comes from.
struct First<T>(Option<((usize, u64, usize), T)>);

impl<T> Default for First<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: Clone> First<T> {
    fn offer(&mut self, order: (usize, u64, usize), found: Option<T>) {
        if let Some(found) = found.filter(|_| self.0.as_ref().is_none_or(|(first, _)| order < *first)) {
            self.0 = Some((order, found));
        }
    }

    fn get(&self) -> Option<T> {
        self.0.as_ref().map(|(_, found)| found.clone())
    }
}

#[derive(Default)]
pub(crate) struct Findings {
    generated: First<Site>,
    passed_on: First<Site>,
    out_of_range: First<Site>,
    failure: First<(Site, Cause)>,
    /// What the observed body has met, by group.
    observed: Vec<(usize, Values)>,
}

impl Findings {
    fn note(&mut self, Stamp { site, number, is_observed }: Stamp, group: usize, outcome: Result<Values>) {
        let order = (site.core, number, group);
        match outcome {
            Ok(values) => {
                self.generated.offer(order, values.generated_nan.then_some(site));
                self.passed_on.offer(order, values.passed_on_nan.then_some(site));
                self.out_of_range.offer(order, values.out_of_range.map(|_| site));
                self.observed.extend(is_observed.then_some((group, values)));
            }
            Err(cause) => self.failure.offer(order, Some((site, cause))),
        }
    }

    pub fn nans(&self) -> Nans {
        Nans { generated: self.generated.get(), passed_on: self.passed_on.get() }
    }

    pub fn out_of_range(&self) -> Option<Site> {
        self.out_of_range.get()
    }

    pub fn failure(&self) -> Option<(Site, Cause)> {
        self.failure.get()
    }

    pub fn take_observed(&mut self) -> Values {
        let mut all = Values::default();
        self.observed.sort_unstable_by_key(|(group, _)| *group);
        self.observed.drain(..).for_each(|(_, values)| all.include(values));
        all
    }
}
