//! Where a stream's labels and functions are.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use hadal_isa::layout::FunctionBegin;
use hadal_isa::{Generation, Instruction, Name, Op};

use crate::base::error::Result;

/// The opcodes of a label, the start of a function, a return and a call.
const LANDMARKS: [u8; 4] = [0xcc, 0xd1, 0xd2, 0xd3];

/// In both maps, `None` marks a key that is defined twice.
#[derive(Default)]
pub(crate) struct Outline {
    /// In the order of the stream.
    functions: Vec<Function>,
    names: HashMap<Vec<u8>, Option<usize>>,
    /// By the start of the function that they are in, if any, and by id.
    labels: HashMap<(Option<usize>, u32), Option<u32>>,
    /// The ids of the argument tables that its calls pass.
    pub argument_tables: BTreeSet<u32>,
}

pub(crate) struct Function {
    pub head: FunctionBegin,
    /// From its start to the last return before the next function; without a return, to that function.
    pub span: Range<usize>,
}

impl Outline {
    pub fn new(generation: Generation, stream: &[[u8; Instruction::SIZE]]) -> Self {
        let (mut this, mut labels) = (Self::default(), Vec::new());
        for (position, bytes) in stream.iter().enumerate().filter(|(_, bytes)| LANDMARKS.contains(&bytes[0])) {
            let Instruction { op, events, .. } = Instruction::decode(generation, bytes);
            match (op, this.functions.last_mut()) {
                // A label names the next slot, and is worth a visit only for its wait, update or breakpoint.
                (Op::Label(label), _) => {
                    labels.push((label.id, position, events == Default::default() && bytes[2] == 0));
                }
                (Op::FunctionCall(call), _) if call.arguments != 0 => _ = this.argument_tables.insert(call.arguments),
                (Op::FunctionReturn(_), Some(last)) => last.span.end = position + 1,
                (Op::FunctionBegin(head), last) => {
                    last.into_iter().for_each(|last| last.span.end = last.span.end.min(position));
                    let entry = this.names.entry(head.name.as_bytes().to_vec());
                    entry.and_modify(|twice| *twice = None).or_insert(Some(this.functions.len()));
                    this.functions.push(Function { head, span: position..stream.len() });
                }
                _ => {}
            }
        }
        for (id, position, is_bare) in labels {
            let entry = this.labels.entry((this.scope(position), id));
            entry.and_modify(|twice| *twice = None).or_insert(Some(position as u32 + u32::from(is_bare)));
        }
        this
    }

    pub fn function_at(&self, position: usize) -> Option<&Function> {
        let started = self.functions.partition_point(|function| function.span.start <= position);
        self.functions[..started].last().filter(|function| function.span.contains(&position))
    }

    fn scope(&self, position: usize) -> Option<usize> {
        self.function_at(position).map(|function| function.span.start)
    }

    pub fn function_named(&self, name: Name<36>) -> Result<&Function> {
        match self.names.get(name.as_bytes()) {
            Some(&Some(index)) => Ok(&self.functions[index]),
            Some(None) => Err(cause!(IllegalInstruction, "the function {name:?} is defined twice")),
            None => Err(cause!(IllegalInstruction, "the stream has no function {name:?}")),
        }
    }

    /// The position that a label names for the instruction at `from`. Each function has labels of its own.
    pub fn label(&self, from: usize, id: u32) -> Result<u32> {
        match (self.labels.get(&(self.scope(from), id)), self.function_at(from).map(|function| function.head.name)) {
            (Some(&Some(position)), _) => Ok(position),
            (Some(None), _) => Err(cause!(IllegalInstruction, "the label {id} is defined twice")),
            (None, Some(name)) => Err(cause!(IllegalInstruction, "the function {name:?} has no label {id}")),
            (None, None) => Err(cause!(IllegalInstruction, "the stream has no label {id} outside its functions")),
        }
    }
}
