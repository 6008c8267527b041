//! Where a NaN or an infinity in the outputs comes from. A run in which each is replaced by 1 as it appears meets only
//! the instructions that make one. Leaving more and more of them alone then shows the first that reaches an output.

mod origin;

use std::collections::HashSet;

use hadal_machine::observe::Observer;
use hadal_machine::{Fill, Machine, Tensor, World};
use serde_json::json;

use self::origin::{Healer, Probe, replace_with_one};
use super::agreement::first_rank;
use super::draft::Draft;
use super::experiment::{Experiments, Outcome};
use super::finding::{Finding, Kind, ranks_text};
use super::injection::Injector;
use super::instrument::observers;
use super::least_count;
use super::route::Route;
use super::values::not_finite;
use crate::session::Rank;
use crate::{Analysis, Error};

/// The inputs with NaNs that are each tried as the cause.
const MOST_INPUTS: usize = 8;

/// The elements of an input that are neither finite nor a mask's minus infinity.
fn spoilt(input: &Tensor) -> impl Iterator<Item = (usize, f32)> {
    not_finite(input.spec().format, input.as_bytes()).filter(|it| it.1 != f32::NEG_INFINITY)
}

/// How many elements in the outputs of all ranks are not finite, unless the run has failed.
fn count(analysis: &Analysis, outcome: &Outcome) -> Result<Option<usize>, Error> {
    let Outcome::Outputs(outputs) = outcome else { return Ok(None) };
    let all = analysis.ranks.iter().flat_map(|rank| rank.program.outputs()).zip(outputs.iter().flatten());
    analysis.sum(all.map(|(spec, bytes)| not_finite(spec.format, bytes).count()).sum()).map(Some)
}

/// Reports the cause of the NaNs and infinities in the outputs of a run that has ended, and a NaN that vanished.
pub(super) fn report(experiments: &mut Experiments, world: World, draft: &mut Draft) -> Result<(), Error> {
    // Those put NaNs of Hadal's own into the outputs.
    if draft.has(&[Kind::Race, Kind::Uninitialised, Kind::UnwrittenOutput, Kind::PsumMarks], experiments.analysis)? {
        return Ok(());
    }
    let (generated, mut counts) = (Vec::from_iter(world.machines().iter().map(|it| it.nans().generated)), Vec::new());
    for (local, outputs) in world.into_machines().into_iter().map(Machine::into_outputs).enumerate() {
        let count = |it: &Tensor| (it.spec().name.clone(), not_finite(it.spec().format, it.as_bytes()).count());
        counts
            .extend(outputs.iter().map(count).filter(|it| it.1 > 0).map(|it| (it, experiments.analysis.label(local))));
    }
    let counts = experiments.analysis.gather(counts)?.concat();
    let (total, mut blame) = (counts.iter().map(|((_, count), _)| count).sum(), None);
    if total > 0 {
        blame = blame_an_input(experiments, total)?;
        blame = if blame.is_none() { blame_an_instruction(experiments, total)? } else { blame };
    }
    let Some(Blame { finding, route }) = blame else {
        for (local, site) in generated.into_iter().enumerate().filter_map(|(local, site)| Some((local, site?))) {
            let place = experiments.analysis.ranks[local].program.describe(site);
            let note = format!(
                "a NaN is generated that reaches no output, for which the chip still gives status 1003, at {place}"
            );
            draft.notes.push((experiments.analysis.label(local), note));
        }
        return Ok(());
    };
    let Some(mut finding) = finding.map(|finding| route.add_to(finding)) else { return Ok(()) };
    for same in super::finding::grouped(counts, |(output, _)| output.clone()) {
        let ((name, count), ranks) = (&same[0].0, Vec::from_iter(same.iter().filter_map(|(_, rank)| *rank)));
        let ranks = if ranks.is_empty() { String::new() } else { format!(" on {}", ranks_text(&ranks)) };
        finding.remarks.push(format!("the output `{name}` has {count} that are not finite{ranks}"));
    }
    draft.findings.push(finding);
    Ok(())
}

struct Blame {
    /// `None` if its rank is in another process.
    finding: Option<Finding>,
    route: Route,
}

/// The first input without whose NaNs the outputs have fewer.
fn blame_an_input(experiments: &mut Experiments, total: usize) -> Result<Option<Blame>, Error> {
    let (ranks, first) = (&experiments.analysis.ranks, experiments.analysis.rank(0));
    let inputs =
        ranks.iter().enumerate().flat_map(|(local, rank)| (0..rank.inputs.len()).map(move |input| (local, input)));
    let suspects = inputs.filter(|&(local, input)| spoilt(&ranks[local].inputs[input]).next().is_some());
    let suspects = experiments.analysis.pool(suspects, |local, &input| &ranks[local].inputs[input].spec().name)?;
    for (tried, own) in
        suspects.iter().enumerate().filter(|(tried, _)| *tried < MOST_INPUTS || tried + 1 == suspects.len())
    {
        // The earlier inputs are mended on all ranks, and this one on those below a rank.
        let run = |experiments: &mut Experiments, below: usize, observers: &mut [&mut dyn Observer]| {
            let mended =
                suspects[..tried].iter().flatten().chain(own.iter().filter(|(local, _)| first + local < below));
            run_mended(experiments, mended, observers)
        };
        let has_fewer = |experiments: &mut Experiments, below: usize| {
            let outcome = run(experiments, below, &mut [])?;
            Ok(count(experiments.analysis, &outcome)?.is_some_and(|count| count < total))
        };
        if !has_fewer(experiments, usize::MAX)? {
            continue;
        }
        let rank = first_rank(&experiments.analysis.owners(own)?, |rank| has_fewer(experiments, rank + 1))?;
        let route =
            Route::find(experiments, rank, |it, is_bad, observers| run(it, rank + usize::from(!is_bad), observers))?;
        let guilty = own.iter().find(|(local, _)| first + local == rank);
        let finding = guilty.map(|&(local, input)| {
            describe_input(&experiments.analysis.ranks[local], input).on(experiments.analysis.label(local))
        });
        return Ok(Some(Blame { finding, route }));
    }
    Ok(None)
}

fn run_mended<'m>(
    experiments: &mut Experiments,
    mended: impl Iterator<Item = &'m (usize, usize)>,
    observers: &mut [&mut dyn Observer],
) -> Result<Outcome, Error> {
    let mut ranks = Vec::from_iter(experiments.analysis.ranks.iter_mut().map(Rank::share));
    for &(local, input) in mended {
        let input = &mut ranks[local].1[input];
        let (spec, mut bytes) = (input.spec().clone(), input.as_bytes().to_vec());
        replace_with_one(spec.format, &mut bytes, &Vec::from_iter(spoilt(input)));
        *input = Tensor::from_bytes(spec, bytes).expect("the size is the same");
    }
    let world = experiments.analysis.start_on(ranks, &experiments.analysis.options)?;
    experiments.conduct(world, Injector::none(), observers)
}

fn describe_input(rank: &Rank, input: usize) -> Finding {
    let (spec, found) = (rank.inputs[input].spec(), Vec::from_iter(spoilt(&rank.inputs[input])));
    let ((mut rest, value), mut position) = (found[0], spec.shape.clone());
    position.iter_mut().rev().for_each(|axis| (*axis, rest) = (rest % *axis, rest / *axis));
    let message = format!("the input `{}` has {value} at {position:?}, and that reaches an output", spec.name);
    let finding = Finding::new(Kind::Nan, message, rank.program, &[]).with("value", json!(value.to_string()));
    let remark = format!("the input `{}` has {} that are NaN or inf", spec.name, found.len());
    finding.with("input", json!(spec.name)).with("position", json!(position)).remarks([remark])
}

fn blame_an_instruction(experiments: &mut Experiments, total: usize) -> Result<Option<Blame>, Error> {
    // Garbage in padding would make every instruction that touches it a suspect.
    let (options, locals) = (experiments.filled_with(Fill::ZEROS), experiments.analysis.ranks.len());
    let heal = |experiments: &mut Experiments, healers: &mut [Healer], observers: &mut [&mut dyn Observer]| {
        let world = experiments.analysis.start_with(&options)?;
        experiments.conduct(world, healers, observers)
    };
    let everything = |expects_masks| Vec::from_iter((0..locals).map(|_| Healer::new(None, expects_masks)));
    let mut healers = everything(false);
    let mut outcome = heal(experiments, &mut healers, &mut [])?;
    let expects_masks = experiments.analysis.any(healers.iter().any(|healer| healer.has_sent_a_mask))?;
    if expects_masks {
        healers = everything(true);
        outcome = heal(experiments, &mut healers, &mut [])?;
    }
    let (left, first) = (count(experiments.analysis, &outcome)?, experiments.analysis.rank(0));
    let origins =
        healers.iter().enumerate().flat_map(|(local, it)| it.origins.iter().map(move |origin| (local, *origin)));
    let origins = experiments.analysis.pool(origins, |_, origin| origin.site)?;
    if left.is_some_and(|left| left >= total) || origins.is_empty() {
        return Ok(None);
    }

    // It spares the first origins on all ranks, but the last of those only below a rank.
    let run = |experiments: &mut Experiments, spared: usize, below: usize, observers: &mut [&mut dyn Observer]| {
        let mut only = vec![HashSet::new(); locals];
        let healed = origins[spared - 1]
            .iter()
            .filter(|(local, _)| first + local >= below)
            .chain(origins[spared..].iter().flatten());
        healed.for_each(|(local, origin)| _ = only[*local].insert(origin.site));
        heal(
            experiments,
            &mut Vec::from_iter(only.into_iter().map(|only| Healer::new(Some(only), expects_masks))),
            observers,
        )
    };
    let has_more = |experiments: &mut Experiments, spared: usize, below: usize| {
        let outcome = run(experiments, spared, below, &mut [])?;
        Ok(count(experiments.analysis, &outcome)?.is_none_or(|count| count > left.unwrap_or(0)))
    };
    let spared = least_count(origins.len(), |spared| has_more(experiments, spared, usize::MAX))?;
    let guilty = &origins[spared - 1];
    let rank = first_rank(&experiments.analysis.owners(guilty)?, |rank| has_more(experiments, spared, rank + 1))?;
    let route =
        Route::find(experiments, rank, |it, is_bad, observers| run(it, spared, rank + usize::from(is_bad), observers))?;

    let origin = |local| guilty.iter().find(|it| it.0 == local && first + local == rank).map(|it| it.1);
    let mut probes = Vec::from_iter((0..locals).map(|local| Probe::new(origin(local))));
    experiments.observe(&options, &mut observers(&mut probes))?;
    let analysis = &*experiments.analysis;
    let finding =
        |(local, probe): (usize, Probe)| Some(probe.finding(analysis.ranks[local].program)?.on(analysis.label(local)));
    Ok(Some(Blame { finding: probes.into_iter().enumerate().find_map(finding), route }))
}
