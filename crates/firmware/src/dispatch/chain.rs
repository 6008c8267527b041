//! Compare chains: one test of the opcode after another.

use std::collections::BTreeSet;

use super::{MOST_BETWEEN, MOST_CANDIDATES, OPCODES, Site, Style};
use crate::xtensa::{Code, Constants, Effect, Instruction, Op, Operand};

/// A walk along the not-equal edges.
#[derive(Default)]
struct Chain {
    constants: Constants,
    /// The register that the arms test, from the first arm on.
    subject: Option<Operand>,
    /// The last load before the first arm, which unoptimised code repeats.
    load: Option<[Operand; 4]>,
    after_bundle: bool,
    arms: Vec<u32>,
    opcodes: BTreeSet<u32>,
    hidden_arms: usize,
}

impl Chain {
    /// Where to go on, if `instruction` is part of the chain or may come before it.
    fn step(&mut self, instruction: Instruction) -> Option<u32> {
        let operands = instruction.operands();
        let started = self.subject.is_some();
        match instruction.op {
            Op::Bne | Op::Bnei => return self.arm(instruction).and(instruction.target()),
            Op::Beq | Op::Beqi => self.arm(instruction)?,
            Op::J => return instruction.target(),
            Op::Bundle => self.after_bundle = true,
            Op::Nop | Op::NopN => {}
            Op::Movi | Op::MoviN if self.subject != Some(operands[0]) => {}
            Op::L32i | Op::L32iN | Op::L8ui if !started || self.load == Some(operands) => self.load = Some(operands),
            Op::Bltu | Op::Bgeu | Op::Bltui | Op::Bgeui => return None,
            _ if started || matches!(instruction.effect(), Effect::Jump | Effect::Stop) => return None,
            _ => {}
        }
        self.constants.step(instruction);
        Some(instruction.next())
    }

    fn arm(&mut self, compare: Instruction) -> Option<()> {
        let [left, right, ..] = compare.operands();
        let (subject, opcode) = match (self.constants.value(left), self.constants.value(right)) {
            (Some(opcode), None) => (right, Some(opcode)),
            (_, opcode) => (left, opcode),
        };
        if *self.subject.get_or_insert(subject) != subject || self.arms.len() >= OPCODES as usize {
            return None;
        }
        match opcode {
            Some(opcode) if opcode < OPCODES as u32 && self.opcodes.insert(opcode) => {}
            None if self.after_bundle => self.hidden_arms += 1,
            _ => return None,
        }
        self.after_bundle = false;
        self.arms.push(compare.address);
        Some(())
    }

    /// The chain at or shortly after `address`, and the address at which it ends.
    fn walk(code: Code, mut address: u32) -> (Self, u32) {
        let (mut chain, mut idle) = (Self::default(), 0);
        while idle <= MOST_BETWEEN {
            let arms = chain.arms.len();
            let Some(next) = code.decode(address).and_then(|instruction| chain.step(instruction)) else { break };
            idle = if chain.arms.len() > arms { 0 } else { idle + 1 };
            address = next;
        }
        (chain, address)
    }

    fn site(self, address: u32) -> Option<Site> {
        let Self { opcodes, hidden_arms, .. } = self;
        (!opcodes.is_empty()).then_some(Site { address, style: Style::CompareChain, opcodes, hidden_arms, table: None })
    }
}

/// The chain at or shortly after `address`, and where control goes when no arm matches.
pub(super) fn read(code: Code, address: u32) -> Option<(Site, u32)> {
    let (chain, end) = Chain::walk(code, address);
    Some((chain.site(address)?, end))
}

/// Every chain that starts with a not-equal branch over one `j`.
pub(super) fn scan(code: Code) -> Vec<Site> {
    let is = |address, ops: &[Op]| code.decode(address).is_some_and(|instruction| ops.contains(&instruction.op));
    // Such a branch ends in the distance 2.
    let skips = memchr::memchr_iter(2, code.bytes).filter(|at| code.bytes.get(at + 1).is_some_and(|j| j & 0x3f == 6));
    let branches = skips.map(|at| code.address(at).wrapping_sub(2)).filter(|at| is(*at, &[Op::Bne, Op::Bnei]));
    let (mut sites, mut walked) = (Vec::new(), BTreeSet::<u32>::new());
    for branch in branches.take(MOST_CANDIDATES) {
        let starts = [(0, Op::Bnei), (3, Op::Movi), (2, Op::MoviN)].map(|(back, op)| (branch.wrapping_sub(back), op));
        if let Some((start, _)) = starts.into_iter().find(|(start, op)| is(*start, &[*op]))
            && !walked.contains(&branch)
        {
            let (chain, _) = Chain::walk(code, start);
            walked.extend(&chain.arms);
            sites.extend(chain.site(start));
        }
    }
    sites
}
