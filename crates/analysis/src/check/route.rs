//! The collectives by which bad data gets from one rank to the outputs of another.

use std::hash::{DefaultHasher, Hasher};

use hadal_machine::Site;
use hadal_machine::observe::{Meeting, Observer, Step, Use, View};

use super::experiment::{Experiments, Outcome};
use super::finding::Finding;
use super::instrument::observers;
use crate::{Error, Mention};

/// Lists a rank's collectives, each with a hash of what it has read and one of what it has written.
#[derive(Clone, Default)]
struct Courier {
    log: Vec<(Site, [u64; 2])>,
    is_meeting: bool,
}

impl Courier {
    fn note(&mut self, step: &Step, view: &View, writes: bool) {
        let Some((_, hashes)) = self.log.last_mut().filter(|_| self.is_meeting) else { return };
        let (mut hasher, accesses) =
            (DefaultHasher::new(), step.accesses.iter().filter(|it| writes != (it.usage == Use::Read)));
        accesses.filter_map(|it| view.read(&it.region)).for_each(|bytes| hasher.write(&bytes));
        hashes[usize::from(writes)] = hasher.finish();
    }
}

impl Observer for Courier {
    fn met(&mut self, site: Site, _: usize, _: &Meeting) {
        self.log.push((site, [0; 2]));
        self.is_meeting = true;
    }

    fn before(&mut self, step: &Step, view: &View) {
        self.note(step, view, false);
    }

    fn after(&mut self, step: &Step, view: &View) {
        self.note(step, view, true);
        self.is_meeting = false;
    }
}

/// The collective in which it leaves its rank, and the one in which it enters another.
#[derive(Default)]
pub(super) struct Route(Option<[Mention; 2]>);

impl Route {
    /// Compares a run without the bad data of rank `from` with one that has it. `run` is told which to make.
    pub fn find(
        experiments: &mut Experiments,
        from: usize,
        mut run: impl FnMut(&mut Experiments, bool, &mut [&mut dyn Observer]) -> Result<Outcome, Error>,
    ) -> Result<Self, Error> {
        if experiments.analysis.world_size() == 1 {
            return Ok(Self(None));
        }
        let [mut good, mut bad] = [(); 2].map(|()| vec![Courier::default(); experiments.analysis.ranks.len()]);
        let usual = run(experiments, false, &mut observers(&mut good))?;
        let (outcome, analysis) = (run(experiments, true, &mut observers(&mut bad))?, &*experiments.analysis);
        let mut changed = outcome.changes(&usual, analysis)?.into_iter().map(|(rank, _)| rank);
        let Some(to) = changed.find(|&rank| rank != from) else { return Ok(Self(None)) };
        let first_changed = |rank, side: usize| {
            let local = analysis.local(rank)?;
            let mut both = good[local].log.iter().zip(&bad[local].log);
            both.find(|(one, other)| one.1[side] != other.1[side]).map(|(_, (site, _))| (rank, *site))
        };
        let ends = [analysis.first(first_changed(from, 0))?, analysis.first(first_changed(to, 1))?];
        Ok(Self(analysis.mentions(&Vec::from_iter(ends.into_iter().flatten()))?.try_into().ok()))
    }

    pub fn add_to(self, mut finding: Finding) -> Finding {
        let Some(ends) = self.0 else { return finding };
        let [leaves, enters] = ends.each_ref().map(|it| format!("rank {} at {}", it.rank.unwrap_or_default(), it.site));
        finding.remarks.push(format!("it leaves {leaves}, and enters {enters}"));
        finding.naming(ends)
    }
}
