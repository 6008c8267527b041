//! Memory that nothing wrote. Real programs read much of it, so a read counts only if other contents there give other
//! outputs.

use hadal_machine::Site;
use hadal_machine::observe::{Contents, Memory};
use serde_json::json;

use super::agreement::{Local, first_rank};
use super::experiment::{Experiments, Outcome};
use super::finding::{Finding, Kind, cause, grouped, ranks_text};
use super::injection::{Garbage, Injection};
use super::least_count;
use super::route::Route;
use super::search::Depth;
use super::span::Span;
use super::trace::{FirstRead, Trace};
use crate::{Analysis, Error};

/// The causes that a thorough search traces, each with runs of its own.
const MOST_CAUSES: usize = 8;

/// The outputs with bytes that nothing wrote.
pub(super) fn unwritten_outputs(trace: &mut Trace) -> Vec<Finding> {
    let (program, mut findings) = (trace.program, Vec::new());
    for (index, buffer) in program.buffers().iter().enumerate() {
        if !matches!(buffer.contents, Contents::Output { input: None, .. }) {
            continue;
        }
        let (whole, size) = (Span { memory: Memory::Hbm(index), partitions: 1, bytes: 0..buffer.size }, buffer.size);
        let (mut first, mut count) = (None, 0);
        trace.shadow.visit(&whole, |bytes, is_written| {
            if !is_written {
                count += bytes.end - bytes.start;
                let first = first.get_or_insert(bytes.start..bytes.start);
                first.end = if first.end == bytes.start { bytes.end } else { first.end };
            }
        });
        let Some(at) = first.map(|bytes| Span { bytes, ..whole }) else { continue };
        let message = format!("{count} of {size} bytes are never written, the first being {}", at.text(program));
        let finding = Finding::new(Kind::UnwrittenOutput, message, program, &[]);
        findings.push(finding.with("at", at.json(program)).with("unwritten", json!(count)).on(trace.rank));
    }
    findings
}

/// Forgets the reads of bytes that were written afterwards. Where there are races, those explain such reads.
pub(super) fn forget_early_reads(trace: &mut Trace) {
    let Trace { first_reads, shadow, .. } = trace;
    first_reads.retain(|read| {
        let mut is_early = false;
        read.spans.iter().for_each(|span| shadow.visit(span, |_, is_written| is_early |= is_written));
        !is_early
    });
}

/// The first reads of all ranks, by source line.
pub(super) fn suspects<'t>(analysis: &Analysis, traces: &'t [Trace]) -> Result<Vec<Local<&'t FirstRead>>, Error> {
    let reads = traces.iter().enumerate().flat_map(|(local, it)| it.first_reads.iter().map(move |read| (local, read)));
    analysis.pool(reads, |local, read| cause(traces[local].program, read.site))
}

pub(super) fn garbage_under(reads: &[(usize, &FirstRead)]) -> Local<Injection> {
    let garbage = |read: &FirstRead| match read.clobbered_at {
        Some(tick) => Injection::after(tick, read.spans.clone()),
        None => Injection::at_the_start(read.spans.clone()),
    };
    reads.iter().map(|(local, read)| (*local, garbage(read))).collect()
}

/// Whether the outputs of the first run, whose unwritten memory held NaNs, change with other contents.
pub(super) fn matters(
    experiments: &mut Experiments,
    traces: &[Trace],
    usual: &Outcome,
    depth: Depth,
) -> Result<bool, Error> {
    let (options, injections) =
        (experiments.analysis.options.clone(), garbage_under(&suspects(experiments.analysis, traces)?.concat()));
    for rotation in 0..if depth == Depth::Thorough { 3 } else { 1 } {
        let outcome = experiments.run(&options, &injections, Garbage::Mixed(rotation), &mut [])?;
        if outcome.difference(usual, experiments.analysis)?.is_some() {
            return Ok(true);
        }
    }
    // Memory that is all zeros can pass a test that each mixture fails.
    Ok(experiments.against_control(usual)?.is_some())
}

/// Finds the reads that reach an output.
pub(super) fn trace_reads(
    experiments: &mut Experiments,
    traces: &[Trace],
    depth: Depth,
) -> Result<Vec<Finding>, Error> {
    let (mut suspects, mut findings) = (suspects(experiments.analysis, traces)?, Vec::new());
    for _ in 0..if depth == Depth::Thorough { MOST_CAUSES } else { 1 } {
        let all = garbage_under(&suspects.concat());
        let found = if suspects.is_empty() { None } else { experiments.any_effect(&all)? };
        let Some((garbage, mut effect)) = found else { break };
        let culprit = Culprit::find(experiments, traces, &suspects, depth, |experiments, injections| {
            Ok(experiments.effect(injections, garbage)?.map(|fewer| effect = fewer).is_some())
        })?;
        let options = experiments.filled_with(hadal_machine::Fill::ZEROS);
        let route = Route::find(experiments, culprit.rank, |experiments, is_bad, observers| {
            experiments.run(&options, &culprit.injections[usize::from(is_bad)], garbage, observers)
        })?;
        let finding = culprit.finding(traces, format!("with other contents there, {effect}"));
        findings.extend(finding.map(|finding| route.add_to(finding)));
        suspects.drain(..culprit.lines);
    }
    Ok(findings)
}

/// The first read whose garbage has some effect.
pub(super) struct Culprit<'t> {
    /// How many of the suspects come up to its own.
    lines: usize,
    rank: usize,
    /// The later ranks that read unwritten memory at the same line.
    others: Vec<usize>,
    /// `None` if its rank is in another process.
    read: Option<(usize, &'t FirstRead)>,
    /// The garbage of all reads before it, and that with its own.
    injections: [Local<Injection>; 2],
}

impl<'t> Culprit<'t> {
    /// Bisects among the source lines, then among the ranks that have one, and then among the reads of a rank. All
    /// suspects together must have the effect.
    pub fn find(
        experiments: &mut Experiments,
        traces: &[Trace],
        suspects: &[Local<&'t FirstRead>],
        depth: Depth,
        mut has_effect: impl FnMut(&mut Experiments, &[(usize, Injection)]) -> Result<bool, Error>,
    ) -> Result<Self, Error> {
        let lines =
            least_count(suspects.len(), |count| has_effect(experiments, &garbage_under(&suspects[..count].concat())))?;
        let (innocent, guilty) = (suspects[..lines - 1].concat(), &suspects[lines - 1]);
        let with = |count: usize| garbage_under(&[&innocent, &guilty[..count]].concat());
        let (owners, first) = (experiments.analysis.owners(guilty)?, experiments.analysis.rank(0));
        let before = |rank: usize| guilty.partition_point(|(local, _)| first + local < rank);
        let rank = first_rank(&owners, |rank| has_effect(experiments, &with(before(rank + 1))))?;

        let (start, own) = (before(rank), &guilty[before(rank)..before(rank + 1)]);
        // Without a source line, only the instruction itself says where to look.
        let is_lineless =
            own.first().is_some_and(|(local, read)| traces[*local].program.source_line(read.site).is_none());
        let (position, count) = match experiments.analysis.any(depth == Depth::Thorough || is_lineless)? {
            true => {
                let most = experiments.analysis.sum(own.len())?;
                let count = least_count(most, |count| has_effect(experiments, &with(start + count.min(own.len()))))?;
                (count - 1, count)
            }
            false => (0, own.len()),
        };
        let injections = [position, count].map(|count| with(start + count.min(own.len())));
        let others = owners.into_iter().filter(|&owner| owner > rank).collect();
        Ok(Self { lines, rank, others, read: own.get(position).copied(), injections })
    }

    pub fn finding(&self, traces: &[Trace], effect: String) -> Option<Finding> {
        let (local, read) = self.read?;
        let (trace @ Trace { program, .. }, at) = (&traces[local], Span::covering(&read.spans));
        // The first read of some bytes need not be the one through which they reach the output.
        let again = trace.repeated_reads.iter().filter(|(_, span)| read.clobbered_at.is_none() && span.overlaps(&at));
        let mut others: Vec<Site> = again.map(|(site, _)| *site).collect();
        others.sort();
        let readers = grouped([read.site].into_iter().chain(others), |&site| cause(program, site));
        let sites = Vec::from_iter(readers.iter().map(|same| same[0]));

        let (site, bytes) = (read.site, at.text_at(program, read.site));
        let message = match read.clobbered_at {
            Some(_) => format!("{site} lets the runtime overwrite {bytes}, and they are read afterwards"),
            None => format!("{site} reads {bytes}, which nothing has written"),
        };
        let readers = (sites.len() > 1).then(|| "each of these instructions reads some of those bytes".into());
        let ranks = (!self.others.is_empty())
            .then(|| format!("unwritten memory is read there on {} too", ranks_text(&self.others)));
        let finding = Finding::new(Kind::Uninitialised, message, program, &sites).with("at", at.json(program));
        Some(finding.remarks(readers.into_iter().chain([effect]).chain(ranks)).on(trace.rank))
    }
}
