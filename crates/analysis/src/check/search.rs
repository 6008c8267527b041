//! The first run of a check, and the conclusions from its traces.

use std::num::NonZeroUsize;

use hadal_machine::observe::Observer;
use hadal_machine::{Fill, Machine, World};

use super::draft::Draft;
use super::experiment::{Experiments, Outcome};
use super::finding::Kind;
use super::instrument::End;
use super::order::Order;
use super::trace::{Keep, Trace};
use super::{comparison, hazards, marks, protocol, race, uninitialised};
use crate::{Analysis, Error};

/// A run that touches fewer bytes than this takes only milliseconds, and is always searched thoroughly.
const SHORT_RUN: usize = 1 << 24;

/// How many further runs a search for uninitialised reads may take.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Depth {
    /// One to test them all, and some more to trace one cause.
    Brief,
    Thorough,
}

impl<'a> Analysis<'a> {
    pub(super) fn traces(&self, keep: Keep) -> Vec<Trace<'a>> {
        self.ranks.iter().enumerate().map(|(local, rank)| Trace::new(rank.program, self.label(local), keep)).collect()
    }

    /// Gives the first run as it has ended, its failure, and what was found unless that failure is not the program's fault.
    pub(super) fn search(
        &mut self,
        observers: &mut [&mut dyn Observer],
        depth: Depth,
    ) -> Result<(World<'a>, Option<hadal_machine::Error>, Option<Draft>), Error> {
        let mut options = self.options.clone();
        options.watch_values |= self.inputs_are_meaningful
            && (depth == Depth::Thorough || self.ranks.iter().any(|rank| hazards::has_valid_ranges(rank.program)));
        let (mut traces, mut world) = (self.traces(Keep::Latest), self.start_with(&options)?);
        let failure = match self.conduct(&mut world, &mut traces, observers, u64::MAX)? {
            End::Failed(error) if error.kind().exit_status() != 1 => return Ok((world, Some(error), None)),
            End::Failed(error) => Some(error),
            End::Finished | End::Cut => None,
        };
        if self.any(traces.iter().any(Trace::is_full))? {
            // If the program is in an endless loop, that is the thing to report.
            return Ok((world, Some(failure.ok_or(Error::TooLong)?), Some(Draft::default())));
        }
        if let Some((local, site)) = failure.as_ref().and_then(|it| self.local(it.rank().unwrap_or(0)).zip(it.site())) {
            traces[local].log_failure(site, &world.machines()[local].view(site.core));
        }
        let is_short = self.sum(traces.iter().map(|trace| trace.traffic as usize).sum())? < SHORT_RUN;
        let (experiments, ended) =
            (&mut Experiments::new(self, world.rounds()), failure.is_none().then(|| world.machines()));
        let mut draft = judge_order(experiments, &traces, ended.is_some())?;
        judge_contents(experiments, &mut traces, ended, if is_short { Depth::Thorough } else { depth }, &mut draft)?;
        Ok((world, failure, Some(draft)))
    }
}

/// Looks for accesses that nothing orders.
fn judge_order(experiments: &mut Experiments, traces: &[Trace], has_ended: bool) -> Result<Draft, Error> {
    let (mut orders, mut draft) = (Vec::from_iter(traces.iter().map(Order::new)), Draft::default());
    let racing = Vec::from_iter(traces.iter().zip(&orders).filter(|(_, order)| !order.races.is_empty()).map(|it| it.0));
    if racing.iter().any(|trace| trace.program.cores() > 1) {
        // Cores that race in HBM repeat a result only if they take turns.
        experiments.analysis.options.threads = Some(NonZeroUsize::MIN);
    }
    if experiments.analysis.any(!racing.is_empty())? {
        draft = race::report(experiments, traces, &mut orders)?;
    }
    for (trace, order) in traces.iter().zip(&orders) {
        let stores = if has_ended { protocol::unawaited_stores(trace, order) } else { Vec::new() };
        let orders = [protocol::unpaired_barriers(trace), protocol::unordered_collectives(trace, order)];
        draft.findings.extend(orders.into_iter().flatten().chain(stores).map(|it| it.on(trace.rank)));
    }
    Ok(draft)
}

/// Looks for values that the chip does not promise. The machines are there if the run has come to the program's end.
fn judge_contents(
    experiments: &mut Experiments,
    traces: &mut [Trace],
    ended: Option<&[Machine]>,
    depth: Depth,
    draft: &mut Draft,
) -> Result<(), Error> {
    let reads_zeros = !experiments.analysis.any(experiments.analysis.options.fill()? != Fill::ZEROS)?;
    if ended.is_some() {
        draft.findings.extend(traces.iter_mut().filter(|_| !reads_zeros).flat_map(uninitialised::unwritten_outputs));
        hazards::report(experiments, traces, draft)?;
    }
    // The instruction that has ended a run may have failed on garbage, and no observer has seen it.
    let may_matter = ended.is_none() || !traces.iter_mut().all(|trace| trace.taint.is_contained());
    if reads_zeros || !experiments.analysis.any(may_matter)? {
        return Ok(());
    }
    if draft.has(&[Kind::Race], experiments.analysis)? {
        traces.iter_mut().for_each(uninitialised::forget_early_reads);
    }
    for trace in &mut *traces {
        let accumulations = trace.hazards.doubtful_products();
        trace.first_reads.retain(|read| !accumulations.contains(&read.site) || !marks::is_psum(read.spans[0].memory));
    }
    let is_sound = !draft.has_findings(experiments.analysis)?;
    let usual = ended.filter(|_| is_sound).map(Outcome::of);
    let is_suspect = match &usual {
        _ if !experiments.analysis.any(traces.iter().any(|trace| !trace.first_reads.is_empty()))? => false,
        Some(usual) => uninitialised::matters(experiments, traces, usual, depth)?,
        // The NaNs of another cause could hide these, and garbage in an index can be the cause of a fault.
        None => matches!(experiments.control()?, Outcome::Outputs(_)),
    };
    if is_suspect {
        draft.findings.extend(uninitialised::trace_reads(experiments, traces, depth)?);
    }
    if let Some(usual) = usual
        && !draft.has_findings(experiments.analysis)?
    {
        draft.findings.extend(hazards::unset_accumulators(experiments, traces, &usual)?);
        if !draft.has_findings(experiments.analysis)? {
            draft.findings.extend(comparison::finding(experiments, traces, depth)?);
        }
    }
    Ok(())
}
