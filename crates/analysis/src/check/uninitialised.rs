//! Memory that nothing wrote. Real programs read much of it, so a read counts only if other contents there give other
//! outputs.

use hadal_machine::observe::{Contents, Memory};
use hadal_machine::{Program, Site};
use serde_json::json;

use super::experiment::{Experiments, Garbage, Injection, Outcome};
use super::finding::{Finding, Kind, cause, grouped};
use super::span::Span;
use super::trace::{FirstRead, Trace};
use super::{Depth, least_count};
use crate::Error;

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
        findings.push(finding.with("at", at.json(program)).with("unwritten", json!(count)));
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

fn garbage_under(reads: &[&FirstRead]) -> [Injection; 1] {
    [Injection::at_the_start(reads.iter().flat_map(|read| read.spans.iter().cloned()).collect())]
}

/// Whether the outputs of the first run, whose unwritten memory held NaNs, change with other contents.
pub(super) fn matters(
    experiments: &mut Experiments,
    trace: &Trace,
    usual: &Outcome,
    depth: Depth,
) -> Result<bool, Error> {
    let (options, injections) =
        (experiments.analysis.options.clone(), garbage_under(&Vec::from_iter(&trace.first_reads)));
    for rotation in 0..if depth == Depth::Thorough { 3 } else { 1 } {
        if experiments.run(&options, &injections, Garbage::Mixed(rotation))?.difference(usual, trace.program).is_some()
        {
            return Ok(true);
        }
    }
    // A test for equality answers no to each mixture, and yet yes to memory that is all zeros.
    Ok(experiments.control()?.difference(usual, trace.program).is_some())
}

/// Finds the reads that reach an output by bisection: among the source lines, and then among the reads of one.
pub(super) fn trace_reads(experiments: &mut Experiments, trace: &Trace, depth: Depth) -> Result<Vec<Finding>, Error> {
    let (program, mut findings) = (trace.program, Vec::new());
    let mut suspects = grouped(&trace.first_reads, |read| cause(program, read.site));
    while !suspects.is_empty() && findings.len() < if depth == Depth::Thorough { MOST_CAUSES } else { 1 } {
        let Some((garbage, mut effect)) = experiments.any_effect(&garbage_under(&suspects.concat()))? else { break };
        let mut has_effect = |reads: &[&FirstRead]| {
            Ok(experiments.effect(&garbage_under(reads), garbage)?.map(|fewer| effect = fewer).is_some())
        };
        let count = least_count(suspects.len(), |count| has_effect(&suspects[..count].concat()))?;
        let (innocent, guilty) = (suspects[..count - 1].concat(), &suspects[count - 1]);
        // Without a source line, only the instruction itself says where to look.
        let read = match depth == Depth::Thorough || program.source_line(guilty[0].site).is_none() {
            true => least_count(guilty.len(), |count| has_effect(&[&innocent, &guilty[..count]].concat()))?,
            false => 1,
        };
        findings.push(describe(program, guilty[read - 1], trace, &effect));
        suspects.drain(..count);
    }
    Ok(findings)
}

fn describe(program: &Program, read: &FirstRead, trace: &Trace, effect: &str) -> Finding {
    let at = Span::covering(&read.spans);
    // The first read of some bytes need not be the one through which they reach the output.
    let again = trace.repeated_reads.iter().filter(|(_, span)| span.overlaps(&at));
    let mut others: Vec<Site> = again.map(|(site, _)| *site).collect();
    others.sort();
    let readers = grouped([read.site].into_iter().chain(others), |&site| cause(program, site));
    let sites = Vec::from_iter(readers.iter().map(|same| same[0]));

    let message = format!("{} reads {}, which nothing has written", read.site, at.text_at(program, read.site));
    let others = (sites.len() > 1).then(|| "each of these instructions reads some of those bytes".into());
    let finding = Finding::new(Kind::Uninitialised, message, program, &sites).with("at", at.json(program));
    finding.remarks(others.into_iter().chain([format!("with other contents there, {effect}")]))
}
