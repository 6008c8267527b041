//! The state of one engine's sequencer.

use std::collections::HashMap;

use hadal_isa::{Events, WaitMode};

use super::semaphores::resolve_wait;
use crate::base::agent::Blocker;
use crate::base::sizes::Registers;

/// An engine's shape registers, by class and number: four steps, then four counts.
pub(crate) type Shapes = HashMap<(u8, u8), [u32; 8]>;

pub(crate) struct Sequencer {
    pub position: usize,
    pub registers: Registers,
    /// How often the body of the present instruction has returned to wait again.
    pub phase: u32,
    pub shapes: Shapes,
    pub halted: bool,
    pub strongly_ordered: bool,
    /// The breakpoint bit of the present instruction has had its stop.
    pub past_breakpoint: bool,
    /// For each instruction, whether it has ever retired.
    pub executed: Vec<bool>,
    /// What its body has last asked to wait for.
    pub awaiting: Option<Blocker>,
    /// An observer has already paused before the present instruction.
    pub resumed: bool,
}

impl Sequencer {
    pub fn new(instructions: usize) -> Self {
        Self {
            position: 0,
            registers: [0; 256],
            phase: 0,
            shapes: Shapes::new(),
            halted: false,
            strongly_ordered: false,
            past_breakpoint: false,
            executed: vec![false; instructions],
            awaiting: None,
            resumed: false,
        }
    }

    /// What must clear before the body of an instruction with these events runs.
    #[inline]
    pub fn condition(&self, events: Events) -> Option<Blocker> {
        let own = || resolve_wait(events.wait(), &self.registers);
        self.awaiting.or_else(|| (events.wait_mode != WaitMode::NONE).then(|| Blocker::Wait(own())))
    }
}
