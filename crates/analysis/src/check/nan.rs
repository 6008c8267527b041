//! Where a NaN or an infinity in the outputs comes from. A run in which each is replaced by 1 as it appears meets only
//! those that make one. Leaving more and more of them alone then shows the first that reaches an output.

use std::collections::HashSet;

use hadal_isa::Op;
use hadal_machine::observe::{Access, Agent, Memory, Observer, Region, Step, Use, View};
use hadal_machine::{Format, Program, Site, Tensor};
use hadal_numerics::Overflow;
use serde_json::json;

use super::finding::{Finding, Kind};
use super::least_count;
use crate::{Analysis, Error};

fn values(format: Format, bytes: &[u8]) -> impl Iterator<Item = f32> {
    let code = |bytes: &[u8]| bytes.iter().rfold(0, |code, &byte| code << 8 | u64::from(byte));
    bytes.chunks_exact(format.bytes()).map(move |bytes| format.decode(code(bytes)))
}

/// The positions and values of the elements that are not finite.
fn not_finite(format: Format, bytes: &[u8]) -> Vec<(usize, f32)> {
    // The top byte of each such element has its four highest exponent bits set, or three in e3m4.
    let tops = bytes.iter().skip(format.bytes() - 1).step_by(format.bytes());
    if format.is_integer() || !tops.fold(false, |any, top| any | (top & 0x70 == 0x70)) {
        return Vec::new();
    }
    values(format, bytes).enumerate().filter(|(_, value)| !value.is_finite()).collect()
}

fn count_in(tensors: &[Tensor]) -> usize {
    tensors.iter().map(|tensor| not_finite(tensor.spec().format, tensor.as_bytes()).len()).sum()
}

/// The first element with which an instruction went wrong.
struct Origin {
    site: Site,
    value: f32,
    lane: usize,
    element: usize,
    operands: Vec<String>,
}

/// Replaces what instructions make, unless they are spared.
struct Healer<'a> {
    /// The only instructions to look at, if not all.
    only: Option<&'a HashSet<Site>>,
    sources: Vec<(Access, Vec<u8>)>,
    origins: Vec<Origin>,
    known: HashSet<Site>,
    repairs: Vec<(Region, Vec<u8>)>,
}

/// Whether an infinity that an instruction writes is one that it was given as a mask or as the start of a fold.
fn fills_with(program: &Program, site: Site, infinity: f32) -> bool {
    let Some(instruction) = program.instruction(site) else { return false };
    let is_immediate = instruction.encode().as_chunks().0.contains(&infinity.to_le_bytes());
    is_immediate
        || matches!(
            instruction.op,
            Op::Memset(_) | Op::AffineSelect(_) | Op::RangeSelect(_) | Op::CopyPredicatedScalar(_)
        )
}

impl Healer<'_> {
    fn results<'s>(&self, step: &Step<'s>) -> impl Iterator<Item = &'s Access> + use<'s> {
        // A transfer that only copies makes nothing, and its type is a mere label.
        let converts = step.accesses.len() > 2 || step.accesses.windows(2).any(|it| it[0].format != it[1].format);
        let is_watched = self.only.is_none_or(|only| only.contains(&step.site))
            && (converts || matches!(step.agent, Agent::Engine(_)));
        step.accesses.iter().filter(move |it| is_watched && it.usage != Use::Read && !it.format.is_integer())
    }

    fn origin(&self, site: Site, result: &Access, (position, value): (usize, f32)) -> Origin {
        let per_lane = |access: &Access| access.region.bytes() as usize / access.format.bytes();
        let (lane, element) = (position / per_lane(result), position % per_lane(result));
        let operand = |(access, bytes): &(Access, Vec<u8>)| {
            let (count, width) = (per_lane(access), access.format.bytes());
            let own = Vec::from_iter(values(access.format, bytes.chunks(count * width).nth(lane)?));
            let (least, most) =
                own.iter().fold((f32::INFINITY, f32::NEG_INFINITY), |(a, b), &it| (a.min(it), b.max(it)));
            let place = match access.region.memory {
                Memory::OnChip { space, .. } => {
                    format!("{}+{:#x}", space.to_string().to_lowercase(), access.region.start)
                }
                Memory::Hbm(_) => "HBM".into(),
            };
            Some(match count {
                _ if count == 1 || count == per_lane(result) => format!("{place} is {:?}", own[element % count]),
                _ if own.iter().any(|it| it.is_nan()) => format!("{place} holds a NaN"),
                _ => format!("{place} ranges from {least:?} to {most:?}"),
            })
        };
        Origin { site, value, lane, element, operands: self.sources.iter().filter_map(operand).collect() }
    }
}

impl Observer for Healer<'_> {
    fn before(&mut self, step: &Step, view: &View) {
        self.sources.clear();
        if self.results(step).next().is_some() {
            let sources = step.accesses.iter().filter(|access| access.usage != Use::Write);
            self.sources.extend(sources.filter_map(|access| Some((*access, view.read(&access.region)?))));
        }
    }

    fn after(&mut self, step: &Step, view: &View) {
        for result in self.results(step) {
            let (Some(mut bytes), format) = (view.read(&result.region), result.format) else { continue };
            let mut made = not_finite(format, &bytes);
            if made.is_empty() {
                continue;
            }
            let given = Vec::from_iter(self.sources.iter().flat_map(|(it, bytes)| not_finite(it.format, bytes)));
            let is_given = |infinity: f32| {
                fills_with(view.program(), step.site, infinity) || given.iter().any(|it| it.1.is_infinite())
            };
            let excused = [f32::INFINITY, f32::NEG_INFINITY].map(|infinity| is_given(infinity).then_some(infinity));
            made.retain(|&(_, value)| !excused.contains(&Some(value)));
            let Some(&first) = made.first() else { continue };
            if self.known.insert(step.site) {
                self.origins.push(self.origin(step.site, result, first));
            }
            let (width, one) = (format.bytes(), format.encode_f32(1.0, Overflow::Infinity).to_le_bytes());
            made.iter().for_each(|(position, _)| bytes[position * width..][..width].copy_from_slice(&one[..width]));
            self.repairs.push((result.region, bytes));
        }
    }

    fn pauses(&mut self, _: &View) -> bool {
        !self.repairs.is_empty()
    }
}

impl Analysis<'_> {
    pub(super) fn nan(&mut self, outputs: Vec<Tensor>) -> Result<Option<Finding>, Error> {
        let first = |tensor: &Tensor| {
            let found = not_finite(tensor.spec().format, tensor.as_bytes());
            let is_mask = found.iter().all(|it| it.1 == f32::NEG_INFINITY);
            (!found.is_empty()).then(|| (tensor.spec().name.clone(), found.len(), is_mask))
        };
        let (spoilt, total) = (Vec::from_iter(outputs.iter().filter_map(first)), count_in(&outputs));
        drop(outputs);
        if total == 0 {
            return Ok(None);
        }
        let given = Vec::from_iter(self.inputs.iter().filter_map(first).filter(|(.., is_mask)| !is_mask));
        let given = given.iter().map(|(name, count, _)| format!("the input `{name}` has {count} that are not finite"));
        let reached =
            spoilt.iter().map(|(name, count, _)| format!("the output `{name}` has {count} that are not finite"));

        let (origins, left) = self.healed(None)?;
        if left.is_some_and(|left| left >= total) || origins.is_empty() {
            let is_passed_on = given.len() > 0 && spoilt.iter().any(|(.., is_mask)| !is_mask);
            let finding = Finding::new(Kind::Nan, "the inputs bring it with them".into(), self.program, &[]);
            return Ok(is_passed_on.then(|| finding.remarks(given.chain(reached))));
        }
        let count = least_count(origins.len(), |spared| {
            let later = origins[spared..].iter().map(|origin| origin.site).collect();
            Ok(self.healed(Some(&later))?.1.is_none_or(|count| count > left.unwrap_or(0)))
        })?;
        let Origin { site, value, lane, element, operands } = &origins[count - 1];
        let message = format!("{site} gives {value} in lane {lane}, element {element}, and that reaches an output");
        let remarks = operands.iter().map(|operand| format!("in that lane, {operand}")).chain(given).chain(reached);
        let finding = Finding::new(Kind::Nan, message, self.program, &[*site]).remarks(remarks);
        let finding = finding.with("value", json!(value.to_string())).with("operands", json!(operands));
        Ok(Some(finding.with("lane", json!(lane)).with("element", json!(element))))
    }

    /// The instructions that were healed, and how many outputs are still not finite unless the run has failed.
    fn healed(&mut self, only: Option<&HashSet<Site>>) -> Result<(Vec<Origin>, Option<usize>), Error> {
        let (sources, origins, known, repairs) = Default::default();
        let (mut healer, mut machine) = (Healer { only, sources, origins, known, repairs }, self.start()?);
        loop {
            match self.advance(&mut machine, Some(&mut healer)) {
                Ok(true) => return Ok((healer.origins, Some(count_in(&machine.into_outputs())))),
                Ok(false) => healer.repairs.drain(..).try_for_each(|(region, bytes)| machine.write(&region, &bytes))?,
                Err(Error::Run(_)) => return Ok((healer.origins, None)),
                Err(error) => return Err(error),
            }
        }
    }
}
