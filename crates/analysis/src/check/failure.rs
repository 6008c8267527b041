//! What has ended a run, as a finding.

use hadal_machine::{ErrorKind, Machine};

use super::deadlock;
use super::finding::{Finding, Kind};
use crate::{Analysis, Error};

/// Every process has the same error, and the one with the rank at fault, or else with the first that it names, gets the finding.
pub(super) fn finding(
    analysis: &Analysis,
    machines: &[Machine],
    error: &hadal_machine::Error,
) -> Result<Option<Finding>, Error> {
    let (rank, parties) = (error.rank().or(error.parties().first().map(|it| it.0)).unwrap_or(0), error.parties());
    let mentions = analysis.mentions(parties)?;
    let Some(local) = analysis.local(rank) else { return Ok(None) };
    let (program, mut lines) = (machines[local].program(), error.message().lines());
    let (headline, sites) = (lines.next().unwrap_or_default().to_owned(), Vec::from_iter(error.site()));
    // The instructions are listed anyway.
    let remarks = lines.map(str::trim_start).filter(|line| !line.starts_with("at rank ")).map(String::from);

    let mut finding = match error.kind() {
        ErrorKind::Deadlock if error.rank().is_some() || analysis.world_size() == 1 => {
            let mut finding = deadlock::finding(&machines[local]);
            finding
                .remarks
                .extend(remarks.filter(|_| !parties.is_empty()).filter(|it| !it.starts_with(&format!("rank {rank} "))));
            finding.instructions.extend(mentions.into_iter().filter(|mention| mention.rank != Some(rank)));
            return Ok(Some(finding.on(analysis.label(local))));
        }
        ErrorKind::Deadlock => Finding::new(Kind::Deadlock, headline, program, &sites).remarks(remarks),
        ErrorKind::Mismatch => Finding::new(Kind::CollectiveMismatch, headline, program, &sites).remarks(remarks),
        ErrorKind::Absent => Finding::new(Kind::AbsentRank, headline, program, &sites).remarks(remarks),
        ErrorKind::OutOfBounds => Finding::new(Kind::OutOfBounds, error.message().into(), program, &sites),
        other => Finding::new(Kind::Fault, format!("{other}: {}", error.message()), program, &sites),
    }
    .on(analysis.label(local));
    finding.ranks.extend(mentions.iter().filter_map(|mention| mention.rank));
    finding.ranks.sort_unstable();
    finding.ranks.dedup();
    finding.instructions.extend(mentions);
    Ok(Some(finding))
}
