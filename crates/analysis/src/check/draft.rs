//! A report while it is being made: what the ranks of this process have found.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::finding::{Finding, Findings, Kind, grouped, ranks_text};
use crate::{Analysis, Error};

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Draft {
    pub findings: Vec<Finding>,
    /// Each with its rank, if it is about one of several.
    pub notes: Vec<(Option<usize>, String)>,
}

impl Draft {
    /// Adds a finding, or only a note if what it is about reaches no output.
    pub fn add(&mut self, finding: Finding, reaches_an_output: bool) {
        if reaches_an_output {
            return self.findings.push(finding);
        }
        let lines = Vec::from_iter(finding.instructions.iter().take(2).filter_map(|it| it.source.as_deref()));
        let lines = if lines.is_empty() { String::new() } else { format!(" ({})", lines.join(", ")) };
        let note = format!("{} that reaches no output: {}{lines}", finding.kind.name(), finding.message);
        self.notes.push((finding.ranks.first().copied(), note));
    }

    pub fn append(&mut self, other: Self) {
        self.findings.extend(other.findings);
        self.notes.extend(other.notes);
    }

    /// Whether any rank has a finding.
    pub fn has_findings(&self, analysis: &Analysis) -> Result<bool, Error> {
        analysis.any(!self.findings.is_empty())
    }

    /// Whether any rank has a finding of one of these kinds.
    pub fn has(&self, kinds: &[Kind], analysis: &Analysis) -> Result<bool, Error> {
        analysis.any(self.findings.iter().any(|finding| kinds.contains(&finding.kind)))
    }

    /// The report of all ranks, which gives only once what several have.
    pub fn finish(self, analysis: &Analysis) -> Result<Findings, Error> {
        let mut all = Self::default();
        analysis.gather(self)?.into_iter().for_each(|draft| all.append(draft));
        // That makes the order the same however the ranks are spread over processes.
        all.findings.sort_by_key(|finding| finding.ranks.first().copied());
        all.notes.sort_by_key(|(rank, _)| rank.unwrap_or(usize::MAX));

        // A rank's second finding on the same instructions is another one, and joins the second of other ranks.
        let mut seen = HashMap::new();
        let keyed = all.findings.into_iter().map(|finding| {
            let places = Vec::from_iter(finding.instructions.iter().map(|it| (it.site, it.source.clone())));
            let key = (finding.kind, places.is_empty().then(|| finding.message.clone()), places);
            let turn = *seen.entry((key.clone(), finding.ranks.clone())).and_modify(|turn| *turn += 1).or_insert(0);
            ((key, turn), finding)
        });
        let findings = grouped(keyed, |(key, _)| key.clone()).into_iter().filter_map(|same| {
            same.into_iter().map(|(_, finding)| finding).reduce(|mut first, other| {
                first.ranks.extend(other.ranks);
                first
            })
        });
        let notes = grouped(all.notes, |(_, text)| text.clone()).into_iter().map(|mut same| {
            same.dedup();
            match &Vec::from_iter(same.iter().filter_map(|(rank, _)| *rank))[..] {
                [] => same.swap_remove(0).1,
                ranks => format!("on {}, {}", ranks_text(ranks), same[0].1),
            }
        });
        Ok(Findings { findings: findings.collect(), notes: notes.collect() })
    }
}
