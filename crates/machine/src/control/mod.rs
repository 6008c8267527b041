//! The instructions that every sequencer executes itself.

use std::collections::HashMap;

use hadal_isa::layout::EventSemaphore;
use hadal_isa::{Engine, Generation, Instruction, Name, Op, UpdateMode};

use crate::error::Result;
use crate::lowering::{Flow, Kernel, Lowering, flow, nothing};
use crate::observe::Blocker;
use crate::sync::{resolve_update, resolve_wait};

const LABEL: u8 = 0xcc;
const FUNCTION: u8 = 0xd1;

/// Where each engine's labels are.
pub(crate) struct Context {
    labels: [HashMap<u32, u32>; Engine::ALL.len()],
    /// The start and the name of each function, in the order of the stream.
    functions: [Vec<(usize, Name<36>)>; Engine::ALL.len()],
}

impl Context {
    pub fn new(generation: Generation, core: &hadal_neff::Core) -> Self {
        let label = |(bytes, position)| match Instruction::decode(generation, bytes).op {
            Op::Label(label) => Some((label.id, position)),
            _ => None,
        };
        let labels = core.streams.each_ref().map(|stream| {
            let instructions = stream.instructions.as_chunks().0.iter().zip(0..);
            instructions.filter(|(bytes, _)| bytes[0] == LABEL).filter_map(label).collect()
        });
        let function = |(position, bytes)| match Instruction::decode(generation, bytes).op {
            Op::FunctionBegin(function) => Some((position, function.name)),
            _ => None,
        };
        let functions = core.streams.each_ref().map(|stream| {
            let instructions = stream.instructions.as_chunks().0.iter().enumerate();
            instructions.filter(|(_, bytes)| bytes[0] == FUNCTION).filter_map(function).collect()
        });
        Self { labels, functions }
    }
}

impl Lowering<'_> {
    /// The name of the function that this instruction is in.
    pub fn function(&self) -> Option<Name<36>> {
        let functions = &self.context.control.functions[self.site.engine as usize];
        functions[..functions.partition_point(|(start, _)| *start <= self.site.index)].last().map(|(_, name)| *name)
    }

    /// The position of a label of this stream.
    pub fn label(&self, id: u32) -> Result<u32> {
        let position = self.context.control.labels[self.site.engine as usize].get(&id);
        position.copied().ok_or_else(|| cause!(IllegalInstruction, "the stream has no label {id}"))
    }
}

pub(crate) fn lower(cx: &mut Lowering, op: &Op) -> Option<Result<Kernel>> {
    Some(match op {
        Op::EventSemaphore(op) => event_semaphore(cx, *op),
        Op::Nop(_) | Op::SetOrderingMode(_) | Op::Label(_) => nothing(),
        _ => return None,
    })
}

/// Both waits come before both updates.
fn event_semaphore(cx: &Lowering, op: EventSemaphore) -> Result<Kernel> {
    cx.check_wait(op.wait2)?;
    cx.check_update(op.update2)?;
    flow(move |unit| {
        if unit.sequencer().phase == 0 && op.wait2.mode != hadal_isa::WaitMode::NONE {
            return Ok(Flow::Await(Blocker::Wait(resolve_wait(op.wait2, unit.registers()))));
        }
        if op.update2.mode != UpdateMode::NONE {
            let update = resolve_update(op.update2, unit.registers());
            unit.signal(unit.site.core, update);
        }
        Ok(Flow::Next)
    })
}
