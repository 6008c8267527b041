//! Where a NaN or an infinity in the outputs comes from. A run in which each is replaced by 1 as it appears meets only
//! the instructions that make one. Leaving more and more of them alone then shows the first that reaches an output.

use std::collections::HashSet;

use hadal_isa::Nans;
use hadal_machine::observe::{Access, Agent, Memory, Observer, Region, Step, Use, View};
use hadal_machine::{Fill, Format, Machine, Options, Program, Site, Tensor};
use hadal_numerics::Overflow;
use serde_json::json;

use super::finding::{Finding, Findings, Kind};
use super::least_count;
use super::values::{element_count, element_text, not_finite, value};
use crate::{Analysis, Error};

/// The inputs with NaNs that are each tried as the cause.
const MOST_INPUTS: usize = 8;

fn count_in(tensor: &Tensor) -> usize {
    not_finite(tensor.spec().format, tensor.as_bytes()).count()
}

/// The elements of an input that are neither finite nor a mask's minus infinity.
fn spoilt(input: &Tensor) -> impl Iterator<Item = (usize, f32)> {
    not_finite(input.spec().format, input.as_bytes()).filter(|it| it.1 != f32::NEG_INFINITY)
}

fn replace_with_one(format: Format, bytes: &mut [u8], elements: &[(usize, f32)]) {
    let (width, one) = (format.bytes(), format.encode_f32(1.0, Overflow::Infinity).to_le_bytes());
    elements.iter().for_each(|(position, _)| bytes[position * width..][..width].copy_from_slice(&one[..width]));
}

/// The first element with which an instruction went wrong.
#[derive(Clone, Copy)]
struct Origin {
    site: Site,
    tick: u64,
    /// The position of the result among the step's accesses, and of the element in that result.
    access: usize,
    position: usize,
}

/// Replaces what instructions make, unless they are spared.
#[derive(Default)]
struct Healer<'a> {
    /// The only instructions to look at, if not all.
    only: Option<&'a HashSet<Site>>,
    tick: u64,
    /// The present step has an infinity among its operands.
    reads_infinity: bool,
    origins: Vec<Origin>,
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

impl Healer<'_> {
    fn results<'s>(&self, step: &Step<'s>) -> impl Iterator<Item = (usize, &'s Access)> + use<'s> {
        // A transfer that only copies makes nothing, and its type is a mere label.
        let converts = step.accesses.len() > 2 || step.accesses.windows(2).any(|it| it[0].format != it[1].format);
        let is_watched = self.only.is_none_or(|only| only.contains(&step.site))
            && (converts || matches!(step.agent, Agent::Engine(_)));
        step.accesses
            .iter()
            .enumerate()
            .filter(move |(_, it)| is_watched && it.usage != Use::Read && !it.format.is_integer())
    }
}

impl Observer for Healer<'_> {
    fn before(&mut self, step: &Step, view: &View) {
        self.reads_infinity = self.results(step).next().is_some()
            && sources(step, view).any(|(it, bytes)| not_finite(it.format, &bytes).any(|it| it.1.is_infinite()));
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
        self.tick += 1;
        !self.repairs.is_empty()
    }
}

/// Reads the operands and the result of an origin in a run in which nothing is replaced.
struct Probe {
    origin: Origin,
    tick: u64,
    sources: Vec<(Access, Vec<u8>)>,
    result: Option<(Access, Vec<u8>)>,
}

impl Observer for Probe {
    fn before(&mut self, step: &Step, view: &View) {
        if self.tick == self.origin.tick {
            self.sources = sources(step, view).collect();
        }
    }

    fn after(&mut self, step: &Step, view: &View) {
        if self.tick == self.origin.tick && step.site == self.origin.site {
            self.result = step.accesses.get(self.origin.access).and_then(|it| Some((*it, view.read(&it.region)?)));
        }
    }

    fn pauses(&mut self, _: &View) -> bool {
        self.tick += 1;
        self.tick > self.origin.tick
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

impl Analysis<'_> {
    /// Reports the cause of the NaNs and infinities in the outputs of a run that has ended, and a NaN that vanished.
    pub(super) fn trace_nans(&mut self, machine: Machine, report: &mut Findings) -> Result<(), Error> {
        if [Kind::Race, Kind::Uninitialised, Kind::UnwrittenOutput, Kind::PsumMarks].iter().any(|&it| report.has(it)) {
            // Those put NaNs of Hadal's own into the outputs.
            return Ok(());
        }
        let (generated, outputs) = (machine.nans().generated, machine.into_outputs());
        let counts = Vec::from_iter(outputs.into_iter().map(|it| (it.spec().name.clone(), count_in(&it))));
        let total = counts.iter().map(|(_, count)| count).sum();
        let finding = match total {
            0 => None,
            _ => match self.blame_an_input(total)? {
                None => self.blame_an_instruction(total)?,
                input => input,
            },
        };
        let Some(mut finding) = finding else {
            report.notes.extend(generated.map(|site| {
                let place = self.program.describe(site);
                format!(
                    "a NaN is generated that reaches no output, for which the chip still gives status 1003, at {place}"
                )
            }));
            return Ok(());
        };
        let spoilt = counts.iter().filter(|(_, count)| *count > 0);
        finding
            .remarks
            .extend(spoilt.map(|(name, count)| format!("the output `{name}` has {count} that are not finite")));
        report.findings.push(finding);
        Ok(())
    }

    /// The first input without whose NaNs the outputs have fewer.
    fn blame_an_input(&mut self, total: usize) -> Result<Option<Finding>, Error> {
        let suspects = Vec::from_iter((0..self.inputs.len()).filter(|&it| spoilt(&self.inputs[it]).next().is_some()));
        let mut inputs = Vec::from_iter(self.inputs.iter_mut().map(Tensor::share));
        for (tried, &input) in suspects.iter().enumerate() {
            let (spec, found) = (inputs[input].spec().clone(), Vec::from_iter(spoilt(&inputs[input])));
            let mut bytes = inputs[input].as_bytes().to_vec();
            replace_with_one(spec.format, &mut bytes, &found);
            inputs[input] = Tensor::from_bytes(spec.clone(), bytes).expect("the size is the same");
            if tried >= MOST_INPUTS && tried + 1 < suspects.len() {
                continue;
            }
            let mut machine =
                Machine::new(self.program, inputs.iter_mut().map(Tensor::share).collect(), &self.options)?;
            if self.finish(&mut machine, None)?.is_some()
                || machine.into_outputs().iter().map(count_in).sum::<usize>() >= total
            {
                continue;
            }
            let (mut rest, value) = found[0];
            let mut position = spec.shape.clone();
            position.iter_mut().rev().for_each(|axis| (*axis, rest) = (rest % *axis, rest / *axis));
            let message = format!("the input `{}` has {value} at {position:?}, and that reaches an output", spec.name);
            let finding = Finding::new(Kind::Nan, message, self.program, &[]).with("value", json!(value.to_string()));
            let remark = format!("the input `{}` has {} that are NaN or inf", spec.name, found.len());
            return Ok(Some(
                finding.with("input", json!(spec.name)).with("position", json!(position)).remarks([remark]),
            ));
        }
        Ok(None)
    }

    fn blame_an_instruction(&mut self, total: usize) -> Result<Option<Finding>, Error> {
        let (origins, left) = self.healed(None)?;
        if left.is_some_and(|left| left >= total) || origins.is_empty() {
            return Ok(None);
        }
        let count = least_count(origins.len(), |spared| {
            let later = origins[spared..].iter().map(|origin| origin.site).collect();
            Ok(self.healed(Some(&later))?.1.is_none_or(|count| count > left.unwrap_or(0)))
        })?;
        let origin @ Origin { site, position, .. } = origins[count - 1];
        let mut probe = Probe { origin, tick: 0, sources: Vec::new(), result: None };
        let mut machine = self.start_with(&self.without_garbage())?;
        self.advance(&mut machine, Some(&mut probe))?;
        let Some((result, bytes)) = probe.result else {
            let message = format!("{site} gives a NaN or an infinity, and that reaches an output");
            return Ok(Some(Finding::new(Kind::Nan, message, self.program, &[site])));
        };
        let (length, value) = (per_lane(&result), value(result.format, &bytes, position));
        let (lane, element) = (position / length, position % length);
        let operands = probe.sources.iter().filter_map(|source| operand(self.program, source, [lane, element, length]));
        let operands = Vec::from_iter(operands);
        let message = format!("{site} gives {value} in lane {lane}, element {element}, and that reaches an output");
        let remarks = operands.iter().map(|operand| format!("in that lane, {operand}"));
        let finding = Finding::new(Kind::Nan, message, self.program, &[site]).remarks(remarks);
        let finding = finding.with("value", json!(value.to_string())).with("operands", json!(operands));
        Ok(Some(finding.with("lane", json!(lane)).with("element", json!(element))))
    }

    /// Garbage in padding would make every instruction that touches it a suspect.
    fn without_garbage(&self) -> Options {
        let mut options = self.options.clone();
        options.unwritten = Some(Fill::ZEROS);
        options
    }

    /// The instructions that were healed, and how many outputs are still not finite unless the run has failed.
    fn healed(&mut self, only: Option<&HashSet<Site>>) -> Result<(Vec<Origin>, Option<usize>), Error> {
        let (mut healer, mut machine) =
            (Healer { only, ..Healer::default() }, self.start_with(&self.without_garbage())?);
        loop {
            match self.advance(&mut machine, Some(&mut healer)) {
                Ok(true) => return Ok((healer.origins, Some(machine.into_outputs().iter().map(count_in).sum()))),
                Ok(false) => healer.repairs.drain(..).try_for_each(|(region, bytes)| machine.write(&region, &bytes))?,
                Err(Error::Run(_)) => return Ok((healer.origins, None)),
                Err(error) => return Err(error),
            }
        }
    }
}
