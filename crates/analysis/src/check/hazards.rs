//! Single instructions whose results the chip does not promise. Each is a finding if those results reach an output.

use std::collections::{BTreeMap, HashSet};

use hadal_isa::{Function, Op, ScalarForm};
use hadal_machine::observe::{Agent, Observer, OutOfRange, State, Step, Use, View};
use hadal_machine::{Engine, Fill, Program, Site};
use hadal_numerics::activation::ValidRange;
use serde_json::json;

use super::draft::Draft;
use super::experiment::{Experiments, Outcome};
use super::finding::{Finding, Kind, cause};
use super::injection::Injection;
use super::marks::StaleMarks;
use super::operands::result_lanes;
use super::span::Span;
use super::trace::Trace;
use crate::Error;

/// The executions that are kept. A program with more is not given the benefit of the doubt.
const MOST_SUSPECTS: usize = 1 << 14;

/// One execution of such an instruction.
struct Suspect {
    kind: Kind,
    site: Site,
    /// The bytes that it is about.
    at: Span,
    injection: Injection,
}

pub(super) struct Hazards<'p> {
    program: &'p Program,
    pub tick: u64,
    marks: Vec<StaleMarks>,
    /// The activations that copy and take their bias from memory.
    biased_copies: HashSet<Site>,
    suspects: Vec<Suspect>,
    /// For each engine's accumulator, the lanes that have been reset, and the first instruction that has used another.
    accumulators: BTreeMap<(usize, Engine), (u128, Option<Site>)>,
    /// The first argument out of range of each activation, and garbage for its result.
    out_of_range: BTreeMap<Site, (u64, OutOfRange, Injection)>,
}

fn is_biased_copy(program: &Program, site: Site) -> bool {
    let Some(Op::Activate(op)) = program.instruction(site).map(|it| it.op) else { return false };
    op.function == Function::COPY && matches!(op.bias.form(), ScalarForm::Pointer(_))
}

fn activations(program: &Program) -> impl Iterator<Item = Site> {
    (0..program.cores()).flat_map(move |core| {
        (0..program.instruction_count(core, Engine::Act)).map(move |index| Site { core, engine: Engine::Act, index })
    })
}

/// Whether any activation takes a function that is valid only on a range.
pub(super) fn has_valid_ranges(program: &Program) -> bool {
    let mut ops = activations(program).filter_map(|site| Some(program.instruction(site)?.op));
    ops.any(|op| matches!(op, Op::Activate(op) if ValidRange::of(op.function.0).is_some()))
}

impl Observer for Hazards<'_> {
    fn before(&mut self, step: &Step, view: &View) {
        if matches!(step.agent, Agent::Queue(_)) {
            return;
        }
        let doubtful = self.marks[step.site.core].before(step, view);
        if !doubtful.is_empty() {
            self.suspect(Kind::PsumMarks, step.site, Span::covering(&doubtful), Injection::after(self.tick, doubtful));
        }
        if !self.biased_copies.is_empty() && self.biased_copies.contains(&step.site) {
            let hulls =
                |usage| step.accesses.iter().filter(move |it| it.usage == usage).map(|it| Span::hull(&it.region));
            if let Some(bias) = hulls(Use::Read).next_back() {
                let injection = Injection::during(self.tick, vec![bias.clone()], hulls(Use::Write));
                self.suspect(Kind::IgnoredOperand, step.site, bias, injection);
            }
        }
        if let Some(access) = step.state.iter().find(|access| access.state == State::Accumulator) {
            let (reset, reader) = self.accumulators.entry((step.site.core, step.site.engine)).or_default();
            *reset |= if access.usage == Use::Write { result_lanes(step) } else { 0 };
            *reader = reader.or((result_lanes(step) & !*reset != 0).then_some(step.site));
        }
    }

    fn after(&mut self, step: &Step, _: &View) {
        if matches!(step.agent, Agent::Engine(_)) {
            self.marks[step.site.core].after(step);
        }
        let Some(found) = step.values.out_of_range else { return };
        let result = step.accesses.iter().filter(|it| it.usage != Use::Read).find_map(|access| {
            let (partition, start) =
                access.region.lanes().nth(found.lane).zip(access.region.runs().nth(found.element))?;
            Some(Span {
                memory: access.region.memory,
                partitions: 1 << partition,
                bytes: start..start + access.region.run,
            })
        });
        let injection = Injection::after(self.tick, Vec::from_iter(result));
        self.out_of_range.entry(step.site).or_insert((self.tick, found, injection));
    }

    fn pauses(&mut self, _: &View) -> bool {
        self.tick += 1;
        false
    }
}

impl<'p> Hazards<'p> {
    pub fn new(program: &'p Program) -> Self {
        Self {
            program,
            tick: 0,
            marks: (0..program.cores()).map(|_| StaleMarks::new(program)).collect(),
            biased_copies: activations(program).filter(|&site| is_biased_copy(program, site)).collect(),
            suspects: Vec::new(),
            accumulators: BTreeMap::new(),
            out_of_range: BTreeMap::new(),
        }
    }

    fn suspect(&mut self, kind: Kind, site: Site, at: Span, injection: Injection) {
        if self.suspects.len() < MOST_SUSPECTS {
            self.suspects.push(Suspect { kind, site, at, injection });
        }
    }

    /// The products that met stale marks.
    pub fn doubtful_products(&self) -> HashSet<Site> {
        self.suspects.iter().filter(|it| it.kind == Kind::PsumMarks).map(|it| it.site).collect()
    }

    fn describe(&self, Suspect { kind, site, at, .. }: &Suspect) -> Finding {
        let bytes = at.text_at(self.program, *site);
        let (message, remark) = match kind {
            Kind::PsumMarks => (
                format!("whether {site} adds to {bytes} or replaces them depends on marks left in PSUM"),
                "no product has opened a group there, or another engine has written there since; give the first \
                 product of the sum `first`, or on Trn3 `onto` to add to what is there",
            ),
            _ => (
                format!("{site} copies with a bias from {bytes}, which a Trn1 has been seen to ignore"),
                "AWS's compiler gives `copy` only inline biases; use function=identity",
            ),
        };
        Finding::new(*kind, message, self.program, &[*site]).remarks([remark.into()]).with("at", at.json(self.program))
    }

    fn describe_range(&self, site: Site, found: &OutOfRange) -> Finding {
        let OutOfRange { function, argument, lane, element, .. } = *found;
        let range = ValidRange::of(function.0).map(|range| format!(" of {range}")).unwrap_or_default();
        let message = format!(
            "{site} takes {function} of {argument:?} in lane {lane}, element {element}, outside the valid range{range}"
        );
        let remark = "the chip gives a wrong value there, which Hadal does not reproduce; scale or reduce the argument";
        let finding = Finding::new(Kind::OutOfRange, message, self.program, &[site]).remarks([remark.into()]);
        finding.with("argument", json!(argument)).with("lane", json!(lane)).with("element", json!(element))
    }
}

pub(super) fn report(experiments: &mut Experiments, traces: &[Trace], draft: &mut Draft) -> Result<(), Error> {
    let suspects = traces.iter().enumerate().flat_map(|(local, trace)| {
        let mut own = Vec::from_iter(&trace.hazards.suspects);
        own.sort_by_key(|suspect| suspect.kind as u8);
        own.into_iter().map(move |suspect| (local, suspect))
    });
    let groups = experiments.analysis.pool(suspects, |local, it| (it.kind, cause(traces[local].program, it.site)))?;
    let injections =
        groups.iter().map(|group| group.iter().map(|(local, it)| (*local, it.injection.clone())).collect());
    for (group, reaches) in groups.iter().zip(experiments.which_reach_an_output(&Vec::from_iter(injections))?) {
        for own in group.chunk_by(|one, other| one.0 == other.0) {
            let Trace { hazards, rank, .. } = &traces[own[0].0];
            let finding = hazards.describe(own[0].1).occurrences(own.len()).on(*rank);
            draft.add(finding, reaches || hazards.suspects.len() == MOST_SUSPECTS);
        }
    }
    report_ranges(experiments, traces, draft)
}

fn report_ranges(experiments: &mut Experiments, traces: &[Trace], draft: &mut Draft) -> Result<(), Error> {
    let all = traces.iter().enumerate().flat_map(|(local, trace)| {
        let mut own = Vec::from_iter(&trace.hazards.out_of_range);
        own.sort_by_key(|(_, (tick, ..))| *tick);
        own.into_iter().map(move |it| (local, it))
    });
    let groups = experiments.analysis.pool(all, |local, (site, _)| cause(traces[local].program, **site))?;
    let (mut options, mut any_reaches) = (experiments.filled_with(Fill::ZEROS), false);
    for result in [f32::NAN, f32::MAX, f32::MIN].into_iter().filter(|_| !groups.is_empty()) {
        options.out_of_range = Some(Fill(result.to_bits()));
        any_reaches = any_reaches || {
            let outcome = experiments.observe(&options, &mut [])?;
            experiments.against_control(&outcome)?.is_some()
        };
    }
    // Only one argument of each instruction is known. If none of those reaches an output, any other may be it.
    let injections = groups.iter().map(|group| group.iter().map(|(local, (_, it))| (*local, it.2.clone())).collect());
    let mut reach = vec![any_reaches; groups.len()];
    if any_reaches && groups.len() > 1 {
        let known = experiments.which_reach_an_output(&Vec::from_iter(injections))?;
        reach = if known.contains(&true) { known } else { reach };
    }
    for (group, reaches) in groups.iter().zip(reach) {
        for own in group.chunk_by(|one, other| one.0 == other.0) {
            let (local, (&site, (_, found, _))) = own[0];
            let finding = traces[local].hazards.describe_range(site, found).occurrences(own.len());
            draft.add(finding.on(traces[local].rank), reaches);
        }
    }
    Ok(())
}

/// The accumulators that are used before any reset, if the outputs depend on what they held. Nothing else that is
/// unwritten may reach them.
pub(super) fn unset_accumulators(
    experiments: &mut Experiments,
    traces: &[Trace],
    usual: &Outcome,
) -> Result<Vec<Finding>, Error> {
    let readers = |trace: &Trace| Vec::from_iter(trace.hazards.accumulators.values().filter_map(|(_, reader)| *reader));
    let is_needed = experiments.analysis.any(traces.iter().any(|trace| !readers(trace).is_empty()))?;
    for fill in [Fill::ZEROS, Fill::HUGE].into_iter().filter(|_| is_needed) {
        let outcome = experiments.observe(&experiments.filled_with(fill), &mut [])?;
        let Some(effect) = outcome.difference(usual, experiments.analysis)? else { continue };
        let finding = |trace: &Trace| {
            let sites = readers(trace);
            let message = format!("{} uses its engine's accumulator, which nothing has reset", sites.first()?);
            let finding = Finding::new(Kind::Uninitialised, message, trace.program, &sites);
            Some(finding.remarks([format!("with other contents there, {effect}")]).on(trace.rank))
        };
        return Ok(traces.iter().filter_map(finding).collect());
    }
    Ok(Vec::new())
}
