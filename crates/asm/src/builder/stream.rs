//! One engine's instructions.

use hadal_isa::{Function, Instruction, Op};
use hadal_neff::{SourceLine, Touches};

/// The instructions of one engine, each with its source line and its tiles.
#[derive(Clone, Debug, Default)]
pub struct StreamBuilder {
    pub(crate) bytes: Vec<u8>,
    pub(crate) lines: Vec<Option<SourceLine>>,
    pub(crate) touches: Touches,
    /// The activation functions that the instructions name, each once.
    pub(super) functions: Vec<Function>,
    pub(super) uses_tables: bool,
    /// How many streams its collectives need.
    pub(super) collective_streams: u32,
    next_label: u32,
}

impl StreamBuilder {
    /// Adds an instruction, and returns its index. `tiles` are ids from [`super::CoreBuilder::tile`].
    pub fn push(&mut self, instruction: &Instruction, line: Option<SourceLine>, tiles: &[u32]) -> usize {
        let index = self.len();
        self.bytes.extend(instruction.encode());
        self.lines.push(line);
        self.touches.0.extend(tiles.iter().map(|&tile| (index as u32, tile)));
        self.note(&instruction.op);
        index
    }

    /// Puts another instruction in the place of an earlier one, whose line and tiles stay.
    ///
    /// # Panics
    /// If there is no instruction with this index.
    pub fn replace(&mut self, index: usize, instruction: &Instruction) {
        self.bytes.as_chunks_mut().0[index] = instruction.encode();
        self.note(&instruction.op);
    }

    /// An id for a `label` instruction and the branches to it, which no earlier label has.
    pub fn new_label(&mut self) -> u32 {
        let id = self.next_label;
        self.next_label = id.saturating_add(1);
        id
    }

    /// The number of instructions.
    pub fn len(&self) -> usize {
        self.lines.len()
    }

    /// Whether there are no instructions.
    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    fn note(&mut self, op: &Op) {
        let needed = match op {
            Op::CollectiveExtension(operands) => u32::from(operands.stream) + 1,
            Op::RankId(operands) => u32::from(operands.stream) + 1,
            Op::TriggerCollective(_) | Op::TriggerAllReduce(_) | Op::SendReceive(_) => 1,
            _ => 0,
        };
        self.collective_streams = self.collective_streams.max(needed);
        let function = match op {
            Op::Activate(operands) => Some(operands.function),
            Op::Activate2(operands) => Some(operands.function),
            Op::ActivateQuantize(operands) => Some(operands.function),
            Op::ActivationTableLoad(_) | Op::LoadFunctionSet(_) => None,
            Op::Label(label) => return self.next_label = self.next_label.max(label.id.saturating_add(1)),
            _ => return,
        };
        self.uses_tables = true;
        self.functions.extend(function.filter(|function| !self.functions.contains(function)));
    }
}
