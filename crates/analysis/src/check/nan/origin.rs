//! The instructions that make a NaN or an infinity, and the operands from which they do.

use std::collections::HashSet;

use hadal_isa::Nans;
use hadal_machine::observe::{Access, Agent, Meeting, Memory, Observer, Region, Step, Use, View};
use hadal_machine::{Format, Machine, Program, Site};
use hadal_numerics::Overflow;
use serde_json::json;

use crate::Error;
use crate::check::finding::{Finding, Kind};
use crate::check::instrument::Instrument;
use crate::check::values::{element_count, element_text, not_finite, value};

pub(super) fn replace_with_one(format: Format, bytes: &mut [u8], elements: &[(usize, f32)]) {
    let (width, one) = (format.bytes(), format.encode_f32(1.0, Overflow::Infinity).to_le_bytes());
    elements.iter().for_each(|(position, _)| bytes[position * width..][..width].copy_from_slice(&one[..width]));
}

/// The first element with which an instruction went wrong.
#[derive(Clone, Copy)]
pub(super) struct Origin {
    pub site: Site,
    tick: u64,
    /// The position of the result among the step's accesses, and of the element in that result.
    access: usize,
    position: usize,
}

/// Replaces what instructions make, unless they are spared.
#[derive(Default)]
pub(super) struct Healer {
    /// The only instructions to look at, if not all.
    only: Option<HashSet<Site>>,
    /// Another rank may give a collective a mask, which cannot be seen from here.
    expects_masks: bool,
    /// A collective of this rank has read one.
    pub has_sent_a_mask: bool,
    /// If the present step is a collective, whether it reduces.
    reduces: Option<bool>,
    tick: u64,
    /// The present step has an infinity among its operands.
    reads_infinity: bool,
    pub origins: Vec<Origin>,
    known: HashSet<Site>,
    repairs: Vec<(Region, Vec<u8>)>,
}

/// Whether an infinity that an instruction writes is one that it was given as a mask or as the start of a fold.
fn fills_with(program: &Program, site: Site, infinity: f32) -> bool {
    let Some(instruction) = program.instruction(site) else { return false };
    let is_immediate = instruction.encode().as_chunks().0.contains(&infinity.to_le_bytes());
    is_immediate || instruction.op.form().is_some_and(|form| form.nans() == Nans::Fills)
}

fn sources(step: &Step, view: &View) -> impl Iterator<Item = (Access, Vec<u8>)> {
    step.accesses.iter().filter(|it| it.usage != Use::Write).filter_map(|it| Some((*it, view.read(&it.region)?)))
}

impl Healer {
    pub fn new(only: Option<HashSet<Site>>, expects_masks: bool) -> Self {
        Self { only, expects_masks, ..Self::default() }
    }

    fn results<'s>(&self, step: &Step<'s>) -> impl Iterator<Item = (usize, &'s Access)> + use<'s> {
        // A transfer that only copies makes nothing, and its type is a mere label.
        let converts = step.accesses.len() > 2 || step.accesses.windows(2).any(|it| it[0].format != it[1].format);
        let is_watched = self.only.as_ref().is_none_or(|only| only.contains(&step.site))
            && self.reduces.unwrap_or(converts || matches!(step.agent, Agent::Engine(_)));
        step.accesses
            .iter()
            .enumerate()
            .filter(move |(_, it)| is_watched && it.usage != Use::Read && !it.format.is_integer())
    }
}

impl Observer for Healer {
    fn met(&mut self, _: Site, _: usize, meeting: &Meeting) {
        self.reduces = Some(meeting.collective.reduction.is_some());
    }

    fn before(&mut self, step: &Step, view: &View) {
        self.reads_infinity = self.results(step).next().is_some()
            && sources(step, view).any(|(it, bytes)| not_finite(it.format, &bytes).any(|it| it.1.is_infinite()));
        self.has_sent_a_mask |= self.reduces.is_some() && self.reads_infinity;
        self.reads_infinity |= self.reduces.is_some() && self.expects_masks;
    }

    fn after(&mut self, step: &Step, view: &View) {
        for (access, result) in self.results(step) {
            let Some(mut bytes) = view.read(&result.region) else { continue };
            let mut made = Vec::from_iter(not_finite(result.format, &bytes));
            if made.is_empty() {
                continue;
            }
            let is_given = |&infinity: &f32| self.reads_infinity || fills_with(view.program(), step.site, infinity);
            let given = Vec::from_iter([f32::INFINITY, f32::NEG_INFINITY].into_iter().filter(is_given));
            made.retain(|(_, value)| !given.contains(value));
            let Some(&(position, _)) = made.first() else { continue };
            if self.known.insert(step.site) {
                self.origins.push(Origin { site: step.site, tick: self.tick, access, position });
            }
            replace_with_one(result.format, &mut bytes, &made);
            self.repairs.push((result.region, bytes));
        }
    }

    fn pauses(&mut self, _: &View) -> bool {
        (self.tick, self.reduces) = (self.tick + 1, None);
        !self.repairs.is_empty()
    }
}

impl Instrument for Healer {
    fn act(&mut self, machine: &mut Machine) -> Result<(), Error> {
        Ok(self.repairs.drain(..).try_for_each(|(region, bytes)| machine.write(&region, &bytes))?)
    }
}

/// Reads the operands and the result of an origin in a run in which nothing is replaced.
pub(super) struct Probe {
    origin: Option<Origin>,
    tick: u64,
    sources: Vec<(Access, Vec<u8>)>,
    result: Option<(Access, Vec<u8>)>,
}

impl Observer for Probe {
    fn before(&mut self, step: &Step, view: &View) {
        if self.origin.is_some_and(|origin| origin.tick == self.tick) {
            self.sources = sources(step, view).collect();
        }
    }

    fn after(&mut self, step: &Step, view: &View) {
        if let Some(origin) = self.origin.filter(|origin| (origin.tick, origin.site) == (self.tick, step.site)) {
            self.result = step.accesses.get(origin.access).and_then(|it| Some((*it, view.read(&it.region)?)));
        }
    }

    fn pauses(&mut self, _: &View) -> bool {
        self.tick += 1;
        false
    }
}

fn per_lane(access: &Access) -> usize {
    element_count(access.format, access.region.bytes() as usize)
}

/// What a source holds for one element of a result that has `length` in each lane.
fn operand(
    program: &Program,
    (access, bytes): &(Access, Vec<u8>),
    [lane, element, length]: [usize; 3],
) -> Option<String> {
    let (format, count, start) = (access.format, per_lane(access), access.region.start);
    let own = bytes.chunks(access.region.bytes() as usize).nth(lane)?;
    let place = match access.region.memory {
        Memory::OnChip { space, .. } => format!("{}+{start:#x}", space.to_string().to_lowercase()),
        Memory::Hbm(buffer) => format!("{}+{start:#x}", program.buffers()[buffer].name),
    };
    let order = |&one: &usize, &other: &usize| value(format, own, one).total_cmp(&value(format, own, other));
    let text = |position| element_text(format, own, position);
    Some(match count {
        _ if count == 1 || count == length => format!("{place} is {}", text(element % count)),
        _ if not_finite(format, own).any(|it| it.1.is_nan()) => format!("{place} holds a NaN"),
        _ => format!("{place} ranges from {} to {}", text((0..count).min_by(order)?), text((0..count).max_by(order)?)),
    })
}

impl Probe {
    /// Without an origin it looks at nothing.
    pub fn new(origin: Option<Origin>) -> Self {
        Self { origin, tick: 0, sources: Vec::new(), result: None }
    }

    pub fn finding(self, program: &Program) -> Option<Finding> {
        let Origin { site, position, .. } = self.origin?;
        let Some((result, bytes)) = self.result else {
            let message = format!("{site} gives a NaN or an infinity, and that reaches an output");
            return Some(Finding::new(Kind::Nan, message, program, &[site]));
        };
        let (length, value) = (per_lane(&result), value(result.format, &bytes, position));
        let (lane, element) = (position / length, position % length);
        let operands =
            Vec::from_iter(self.sources.iter().filter_map(|source| operand(program, source, [lane, element, length])));
        let message = format!("{site} gives {value} in lane {lane}, element {element}, and that reaches an output");
        let remarks = operands.iter().map(|operand| format!("in that lane, {operand}"));
        let finding = Finding::new(Kind::Nan, message, program, &[site]).remarks(remarks);
        let finding = finding.with("value", json!(value.to_string())).with("operands", json!(operands));
        Some(finding.with("lane", json!(lane)).with("element", json!(element)))
    }
}
