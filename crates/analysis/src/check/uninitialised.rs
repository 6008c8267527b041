//! Memory that nothing wrote. Real programs read much of it, so a read counts only if other contents there give other
//! outputs.

use hadal_machine::observe::{Contents, Memory, Region};
use hadal_machine::{Program, Tensor};
use serde_json::json;

use super::finding::{Finding, Kind, Stretch};
use super::history::FirstRead;
use super::least_count;
use super::ledger::Ledger;
use crate::{Analysis, Error};

/// Each takes a search of its own.
const MOST_FINDINGS: usize = 8;

pub(super) fn unwritten_outputs(program: &Program, ledger: &mut Ledger) -> Vec<Finding> {
    let outputs = program.buffers().iter().enumerate();
    let own = outputs.filter(|(_, buffer)| matches!(buffer.contents, Contents::Output { input: None, .. }));
    let finding = |(index, buffer): (usize, &hadal_machine::observe::Buffer)| {
        let (mut first, mut count) = (None, 0);
        ledger.unwritten(index, |bytes| {
            count += bytes.end - bytes.start;
            let first = first.get_or_insert(bytes.start..bytes.start);
            first.end = if first.end == bytes.start { bytes.end } else { first.end };
        });
        let (at, size) = (Stretch { memory: Memory::Hbm(index), partitions: 1, bytes: first? }, buffer.size);
        let message = format!("{count} of {size} bytes are never written, the first being {}", at.text(program));
        Some(
            Finding::new(Kind::UnwrittenOutput, message, program, &[])
                .with("at", at.json(program))
                .with("unwritten", json!(count)),
        )
    };
    own.filter_map(finding).collect()
}

/// Bytes that are finite numbers of either sign, well away from zero, in every format.
fn garbage(seed: u64) -> impl Iterator<Item = u8> {
    (seed << 32..)
        .map(|position| 0x40 | ((position ^ position >> 7).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8 & 0x87)
}

impl Analysis<'_> {
    pub(super) fn uninitialised(&mut self, reads: &[FirstRead], outputs: &[Tensor]) -> Result<Vec<Finding>, Error> {
        let (program, mut suspects, mut findings) = (self.program, Vec::from_iter(reads), Vec::new());
        while !suspects.is_empty() && findings.len() < MOST_FINDINGS {
            let Some(mut effect) = self.effect(&suspects, outputs)? else { break };
            let count = least_count(suspects.len(), |count| {
                Ok(self.effect(&suspects[..count], outputs)?.map(|fewer| effect = fewer).is_some())
            })?;
            let FirstRead { site, memory, pieces, .. } = suspects[count - 1];
            let partitions = pieces.iter().fold(0, |all, (lanes, _)| all | lanes);
            let (start, end) =
                pieces.iter().fold((u64::MAX, 0), |(start, end), (_, it)| (start.min(it.start), end.max(it.end)));
            let at = Stretch { memory: *memory, partitions, bytes: start..end };
            let message = format!("{site} reads {}, which nothing has written", at.text(program));
            let finding = Finding::new(Kind::Uninitialised, message, program, &[*site]).with("at", at.json(program));
            findings.push(finding.remarks([format!("with other contents there, {effect}")]));

            let cause = |site| (program.source_line(site), program.instruction(site).map(|it| it.opcode()));
            suspects.drain(..count);
            suspects.retain(|other| cause(other.site) != cause(*site));
        }
        Ok(findings)
    }

    /// What garbage under these reads does to a run, if anything.
    fn effect(&mut self, reads: &[&FirstRead], outputs: &[Tensor]) -> Result<Option<String>, Error> {
        let mut machine = self.start()?;
        for read in reads {
            for (lanes, bytes) in &read.pieces {
                let region = Region::contiguous(read.memory, *lanes, bytes.start, bytes.end - bytes.start);
                let size = region.run as usize * lanes.count_ones() as usize;
                machine.write(&region, &Vec::from_iter(garbage(bytes.start).take(size)))?;
            }
        }
        match self.advance(&mut machine, None) {
            Err(Error::Run(error)) => return Ok(Some(format!("the run fails: {}", error.message()))),
            ended => ended?,
        };
        Ok(machine.into_outputs().iter().zip(outputs).find_map(|(changed, usual)| {
            let comparison = changed.compare(usual, Default::default()).ok().filter(|it| it.differing > 0)?;
            Some(format!(
                "{} of {} elements of `{}` change",
                comparison.differing,
                comparison.elements,
                usual.spec().name
            ))
        }))
    }
}
