//! Finds the instructions of an image by following control flow.

use serde::Serialize;

use super::{Code, Constants, Effect, Instruction, Op};

/// The instructions that some roots reach.
pub(crate) struct Flow<'a> {
    code: Code<'a>,
    starts: Vec<bool>,
    unresolved: usize,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub(crate) struct Coverage {
    pub size: usize,
    /// Bytes inside an instruction that was reached.
    pub covered: usize,
    pub instructions: usize,
    pub bundles: usize,
    /// Instructions of a known length and an unknown meaning.
    pub unknown: usize,
    /// Instructions that start inside another: a sign that data was taken for code.
    pub overlaps: usize,
    /// Jumps and calls through a register that holds no constant.
    pub indirect: usize,
}

impl<'a> Flow<'a> {
    pub fn follow(code: Code<'a>, mut roots: Vec<u32>) -> Self {
        let mut flow = Self { code, starts: vec![false; code.bytes.len()], unresolved: 0 };
        while let Some(mut address) = roots.pop() {
            let mut constants = Constants::default();
            while let Some(instruction) = flow.visit(address) {
                let (target, effect) = (constants.target(instruction), instruction.effect());
                flow.unresolved += usize::from(target.is_none() && matches!(effect, Effect::Jump | Effect::Call));
                roots.extend(target);
                if matches!(effect, Effect::Jump | Effect::Stop) {
                    break;
                }
                constants.step(instruction);
                address = instruction.next();
            }
        }
        flow
    }

    /// Takes every byte for code, in order, and skips one byte where no instruction fits.
    pub fn sweep(code: Code<'a>) -> Self {
        let mut flow = Self::follow(code, Vec::new());
        let mut offset = 0;
        while offset < code.bytes.len() {
            offset += flow.visit(code.address(offset)).map_or(1, |instruction| instruction.length);
        }
        flow
    }

    fn visit(&mut self, address: u32) -> Option<Instruction> {
        let seen = &mut self.starts[self.code.offset(address)?];
        let instruction = self.code.decode(address).filter(|_| !*seen)?;
        *seen = true;
        Some(instruction)
    }

    /// In the order of their addresses, each with its offset.
    pub fn instructions(&self) -> impl Iterator<Item = (usize, Instruction)> {
        let offsets = (0..self.starts.len()).filter(|offset| self.starts[*offset]);
        offsets.filter_map(|offset| Some((offset, self.code.decode(self.code.address(offset))?)))
    }

    pub fn coverage(&self) -> Coverage {
        let mut coverage = Coverage { size: self.starts.len(), indirect: self.unresolved, ..Coverage::default() };
        let mut end = 0;
        for (offset, instruction) in self.instructions() {
            coverage.instructions += 1;
            coverage.bundles += usize::from(instruction.op == Op::Bundle);
            coverage.unknown += usize::from(instruction.op == Op::Unknown);
            coverage.overlaps += usize::from(offset < end);
            coverage.covered += (offset + instruction.length).saturating_sub(end.max(offset));
            end = end.max(offset + instruction.length);
        }
        coverage
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn reached(bytes: &[u8]) -> Vec<usize> {
        Flow::follow(Code { bytes, base: 0 }, vec![0]).instructions().map(|(offset, _)| offset).collect()
    }

    #[test]
    fn a_constant_is_followed_unless_a_bundle_may_have_changed_it() {
        let (load, jx, ret) = ([0x04, 0x00, 0x00, 0x04, 0x14, 0x00], [0xa0, 0x00, 0x00], [0x0d, 0xf0]);
        assert_eq!(reached(&[&load[..], &jx, &[0xff; 11], &ret].concat()), [0, 3, 6, 20]);
        let bundle = [0x4f, 0x80, 0xa0, 0x80, 0x11, 0xc3, 0x20, 0x21];
        assert_eq!(reached(&[&load[..], &bundle, &jx, &[0xff; 3], &ret].concat()), [0, 3, 6, 14]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn whatever_is_reached_leads_only_to_what_is_reached(bytes in vec(any::<u8>(), 0..400), base: u32) {
            let code = Code { bytes: &bytes, base };
            let flow = Flow::follow(code, vec![base, base.wrapping_add(6)]);
            let mut covered = vec![false; bytes.len()];
            for (offset, instruction) in flow.instructions() {
                covered[offset..offset + instruction.length].fill(true);
                let falls = !matches!(instruction.effect(), Effect::Jump | Effect::Stop);
                for successor in instruction.target().into_iter().chain(falls.then(|| instruction.next())) {
                    prop_assert!(code.decode(successor).is_none() || flow.starts[code.offset(successor).unwrap()]);
                }
            }
            prop_assert_eq!(flow.coverage().covered, covered.iter().filter(|byte| **byte).count());
        }
    }
}
