//! Tests for equality that read unwritten memory. They give the same answer to nearly all garbage, although the chip's
//! leftovers could be just what they look for. So the garbage goes into their answers instead.

use hadal_isa::{AluOp, Op};
use hadal_machine::observe::{Region, Step, Use};
use hadal_machine::{Program, Site};

use super::experiment::{Experiments, Garbage, Injection};
use super::finding::{Finding, Kind, cause, grouped};
use super::span::Span;
use crate::Error;

/// The source lines that are each tried as the cause.
const MOST_TRIED: usize = 8;

/// One operand of one execution of such a test.
pub(super) struct BlindTest {
    site: Site,
    at: Span,
    injection: Injection,
}

pub(super) fn tests_equality(program: &Program, site: Site) -> bool {
    let ops = match program.instruction(site).map(|it| it.op) {
        Some(Op::TensorTensor(op)) => [op.op; 2],
        Some(Op::TensorScalar(op) | Op::TensorScalarPtr(op)) => [op.op0, op.op1],
        Some(Op::ScalarTensorTensor(op)) => [op.op0, op.op1],
        _ => return false,
    };
    ops.iter().any(|op| matches!(*op, AluOp::EQ | AluOp::NE | AluOp::INT_EQ | AluOp::INT_NE))
}

impl BlindTest {
    /// Finds the elements of a step's result that come from the unwritten spans of one source.
    pub fn new(step: &Step, tick: u64, source: Region, mut unwritten: Vec<Span>) -> Option<Self> {
        let result = step.accesses.iter().find(|it| it.usage != Use::Read)?.region;
        unwritten.sort_unstable_by_key(|span| span.bytes.start);
        let mut answers = Vec::<Span>::new();
        // A scalar serves each element in turn.
        for (from, to) in Vec::from_iter(source.runs()).into_iter().cycle().zip(result.runs()) {
            let near = unwritten[unwritten.partition_point(|span| span.bytes.end <= from)..].iter();
            let lanes = near.take_while(|it| it.bytes.start < from + source.run).fold(0, |all, it| all | it.partitions);
            let partitions = lanes >> source.partitions.trailing_zeros() << result.partitions.trailing_zeros();
            match answers.last_mut() {
                _ if partitions == 0 => {}
                Some(last) if (last.partitions, last.bytes.end) == (partitions, to) => last.bytes.end += result.run,
                _ => answers.push(Span { memory: result.memory, partitions, bytes: to..to + result.run }),
            }
        }
        Some(Self { site: step.site, at: Span::covering(&unwritten), injection: Injection::after(tick, answers) })
    }
}

/// The first test whose answers reach an output. An answer is never a NaN, so a weight of zero does hide it.
pub(super) fn finding(experiments: &mut Experiments, tests: &[BlindTest]) -> Result<Option<Finding>, Error> {
    let program = experiments.analysis.program;
    let groups = grouped(tests, |test| cause(program, test.site));
    let injections = |tests: &[&BlindTest]| Vec::from_iter(tests.iter().map(|it| it.injection.clone()));
    for garbage in (0..3).map(Garbage::Mixed).filter(|_| !tests.is_empty()) {
        let Some(mut effect) = experiments.effect(&injections(&groups.concat()), garbage)? else { continue };
        let mut guilty = &groups[0];
        for group in groups.iter().take(MOST_TRIED).filter(|_| groups.len() > 1) {
            if let Some(own) = experiments.effect(&injections(group), garbage)? {
                (guilty, effect) = (group, own);
                break;
            }
        }
        let BlindTest { site, at, .. } = guilty[0];
        let message = format!("{site} reads {}, which nothing has written", at.text_at(program, *site));
        let finding = Finding::new(Kind::Uninitialised, message, program, &[*site]).with("at", at.json(program));
        return Ok(Some(finding.remarks([format!("if its test for equality gives other answers there, {effect}")])));
    }
    Ok(None)
}
