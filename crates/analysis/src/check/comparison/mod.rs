//! Comparisons of values that depend on unwritten memory. A test for equality, or for a narrow range, gives the same
//! answer to nearly all garbage, although the chip's leftovers could be just what it looks for. So further runs show
//! which of the compared elements change with the garbage, and their answers are then replaced.
//!
//! A clamp can hide a value in the same way, as in `min(abs(x - 5), 1)`. A NaN would pass through it, so clamps are
//! treated as comparisons only where some of the garbage is taken as integers.

mod answers;
mod samples;

use hadal_machine::Fill;

use self::answers::{Doubt, Examiner, PATTERNS};
use self::samples::{Sample, Sampler};
use super::agreement::Local;
use super::experiment::Experiments;
use super::finding::{Finding, Kind, cause};
use super::injection::{Garbage, Injection};
use super::instrument::observers;
use super::search::Depth;
use super::trace::Trace;
use super::uninitialised::{Culprit, garbage_under, suspects};
use crate::Error;

/// The source lines that are each tried as the cause.
const MOST_TRIED: usize = 8;

/// The comparisons that have other operands than in the samples, in a run with this garbage.
fn examine(
    experiments: &mut Experiments,
    samples: &[Vec<Sample>],
    fill: Fill,
    injections: &[(usize, Injection)],
    garbage: Garbage,
) -> Result<Local<Doubt>, Error> {
    let mut examiners = Vec::from_iter(samples.iter().map(|samples| Examiner::new(samples)));
    experiments.run(&experiments.filled_with(fill), injections, garbage, &mut observers(&mut examiners))?;
    Ok(examiners
        .into_iter()
        .enumerate()
        .flat_map(|(local, it)| it.doubts.into_iter().map(move |it| (local, it)))
        .collect())
}

/// What other answers do to the outputs, if anything.
fn effect(experiments: &mut Experiments, doubts: &[(usize, Doubt)]) -> Result<Option<String>, Error> {
    if experiments.analysis.any(doubts.iter().any(|(_, doubt)| doubt.is_in_a_register))? {
        return Ok(Some("the course of the program can change".into()));
    }
    for pattern in PATTERNS {
        let injections = Vec::from_iter(doubts.iter().map(|(local, doubt)| (*local, doubt.injection(pattern))));
        if let Some(effect) = experiments.effect(&injections, Garbage::Given)? {
            return Ok(Some(effect));
        }
    }
    Ok(None)
}

/// The first comparison whose answers reach an output, and the read of unwritten memory that it depends on.
pub(super) fn finding(experiments: &mut Experiments, traces: &[Trace], depth: Depth) -> Result<Option<Finding>, Error> {
    if !experiments.analysis.any(traces.iter().any(|trace| trace.taint.may_be_compared()))? {
        return Ok(None);
    }
    let is_sent = experiments.analysis.any(traces.iter().any(|trace| trace.taint.is_sent))?;
    let with_clamps = experiments.analysis.any(traces.iter().any(|trace| trace.taint.has_integers))?;
    let mut samplers = Vec::from_iter(traces.iter().map(|trace| Sampler::new(trace.program, is_sent, with_clamps)));
    experiments.observe(&experiments.filled_with(Fill::ZEROS), &mut observers(&mut samplers))?;
    let samples = Vec::from_iter(samplers.into_iter().map(|sampler| sampler.samples));
    if !experiments.analysis.any(samples.iter().any(|samples| !samples.is_empty()))? {
        return Ok(None);
    }

    // Accumulators get their garbage only from the fill.
    let (reads, mut doubts) = (suspects(experiments.analysis, traces)?, Vec::new());
    let all = garbage_under(&reads.concat());
    for garbage in Garbage::ALL {
        let fill = if garbage == Garbage::Nan { Fill::NAN } else { Fill::HUGE };
        doubts.extend(examine(experiments, &samples, fill, &all, garbage)?);
    }
    let key = |local: usize, doubt: &Doubt| cause(traces[local].program, doubt.test);
    let groups = experiments.analysis.pool(answers::merged(doubts), key)?;
    let found = if groups.is_empty() { None } else { effect(experiments, &groups.concat())? };
    let (Some(mut outcome), mut guilty) = (found, 0) else { return Ok(None) };
    for (position, group) in groups.iter().enumerate().take(MOST_TRIED).filter(|_| groups.len() > 1) {
        if let Some(own) = effect(experiments, group)? {
            (guilty, outcome) = (position, own);
            break;
        }
    }

    let own = groups[guilty].first().map(|(local, doubt)| (experiments.analysis.rank(*local), doubt.test));
    let Some((rank, test)) = experiments.analysis.first(own)? else { return Ok(None) };
    let (mention, local) = (experiments.analysis.mentions(&[(rank, test)])?, experiments.analysis.local(rank));
    let is_affected = |experiments: &mut Experiments, injections: &[(usize, Injection)], garbage| {
        let doubts = examine(experiments, &samples, Fill::ZEROS, injections, garbage)?;
        experiments.analysis.any(doubts.iter().any(|(own, doubt)| (Some(*own), doubt.test) == (local, test)))
    };
    let place = mention.iter().filter_map(|it| it.rank).map(|rank| format!("rank {rank} ")).collect::<String>();
    let remark = format!("if {place}{test} gives other answers for what comes from there, {outcome}");
    for garbage in Garbage::ALL {
        if is_affected(experiments, &all, garbage)? && !reads.is_empty() {
            let culprit = Culprit::find(experiments, traces, &reads, depth, |it, some| is_affected(it, some, garbage))?;
            return Ok(culprit.finding(traces, remark).map(|finding| finding.naming(mention)));
        }
    }
    Ok(local.map(|local| {
        let message = format!("{test} compares what comes from an accumulator that nothing has reset");
        Finding::new(Kind::Uninitialised, message, traces[local].program, &[test])
            .remarks([remark])
            .on(traces[local].rank)
    }))
}
