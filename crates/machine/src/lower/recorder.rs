//! Collects an instruction's footprint while it is lowered.

use std::cell::Cell;

use hadal_isa::{Events, Space, Update, UpdateMode, Wait, WaitMode};
use hadal_numerics::{Format, LaneMask};

use crate::base::footprint::{Footprint, State, StateAccess, TransferFootprint};
use crate::base::region::{Access, Memory, Region, Use};
use crate::base::sizes::REGISTERS;
use crate::image::loaded::Image;
use crate::image::placement::Place;
use crate::state::semaphores::BY_REGISTER;

pub(crate) struct Recorder<'a> {
    image: &'a Image,
    core: usize,
    footprint: &'a mut Footprint,
    /// The parts of the footprint that a run does not need are wanted too.
    pub is_complete: bool,
    /// A bit for each register that is read, and for each that is written.
    registers: Cell<[u64; 2]>,
    /// Nothing bounds the addresses that the instruction can use.
    is_unbounded: bool,
}

impl<'a> Recorder<'a> {
    pub fn new(image: &'a Image, core: usize, footprint: &'a mut Footprint, is_complete: bool) -> Self {
        footprint.clear();
        Self { image, core, footprint, is_complete, registers: Cell::default(), is_unbounded: false }
    }

    /// Completes the footprint. If lowering has stopped at a stand-in for a register, the later operands are unknown.
    pub fn finish(mut self, events: Events, has_stopped: bool) {
        self.wait(events.wait());
        self.footprint.waits.reverse();
        self.update(self.core, events.update());
        if has_stopped {
            self.may_touch_anything();
            State::ALL.into_iter().for_each(|state| self.uses(Use::Update, state));
            self.registers.set([u64::MAX; 2]);
        }
        if self.is_unbounded {
            let anywhere = self.anywhere(Use::Update);
            self.footprint.transfer.iter_mut().for_each(|transfer| transfer.accesses.clone_from(&anywhere));
            if self.footprint.transfer.is_none() || has_stopped {
                self.footprint.accesses = anywhere;
            }
        }
        let Footprint { accesses, transfer, is_exact, registers_read, registers_written, .. } = self.footprint;
        [*registers_read, *registers_written] = self.registers.get();
        let all = accesses.iter_mut().chain(transfer.iter_mut().flat_map(|transfer| &mut transfer.accesses));
        all.filter(|access| !*is_exact && access.usage == Use::Write).for_each(|access| access.usage = Use::Update);
    }

    /// Records a register that exists.
    pub fn register(&self, usage: Use, number: u8) {
        let mut registers = self.registers.get();
        registers[usize::from(usage != Use::Read)] |= 1 << (usize::from(number) % REGISTERS);
        self.registers.set(registers);
    }

    /// Records a wait in one of the instruction's fields.
    pub fn wait(&mut self, wait: Wait) {
        if self.is_complete && !matches!(wait.mode, WaitMode::NONE | WaitMode::UNORDERED) {
            self.footprint.waits.push(wait);
            if wait.mode.0 & BY_REGISTER != 0 {
                self.register(Use::Read, wait.register_and_offset().0);
            }
        }
    }

    /// Records an update that the engine will make.
    pub fn update(&mut self, core: usize, update: Update) {
        if self.is_complete && update.mode != UpdateMode::NONE {
            self.footprint.updates.push((core, update));
            if update.mode.0 & BY_REGISTER != 0 {
                self.register(Use::Read, update.value as u8);
            }
        }
    }

    /// Records an operand in memory.
    #[inline]
    pub fn touch(&mut self, access: Access) {
        self.footprint.accesses.push(access);
    }

    /// Gives the operand that was recorded last the type of the values that are packed in its elements.
    pub fn retype_last_access(&mut self, format: Format) {
        self.footprint.accesses.last_mut().into_iter().for_each(|access| access.format = format);
    }

    /// Says that the operands so far are used only in these lanes of each quadrant.
    pub fn keep_lanes(&mut self, lanes: LaneMask) {
        self.footprint.accesses.iter_mut().for_each(|access| access.region.keep_lanes(lanes));
    }

    /// Records a use of the engine's state.
    #[inline]
    pub fn uses(&mut self, usage: Use, state: State) {
        self.footprint.state.push(StateAccess { usage, state });
    }

    /// Records the transfer that the instruction starts, if that is wanted.
    pub fn transfer(&mut self, describe: impl FnOnce() -> TransferFootprint) {
        if self.is_complete {
            self.footprint.transfer = Some(describe());
        }
    }

    /// Says that a run may touch less than what is recorded.
    pub fn may_touch_less(&mut self) {
        self.footprint.is_exact = false;
    }

    /// Records, if that is wanted, bytes among which registers or indices will choose.
    pub fn may_touch(&mut self, access: Access) {
        self.may_touch_less();
        if self.is_complete {
            self.touch(access);
        }
    }

    /// Says that the instruction, or its transfer if it has one, can use any address.
    pub fn may_touch_anything(&mut self) {
        self.may_touch_less();
        self.is_unbounded = true;
    }

    /// All of a core's SBUF or PSUM.
    pub fn all_of(&self, core: usize, space: Space) -> Region {
        let bytes = self.image.generation.geometry().partition_bytes(space);
        Region::contiguous(Memory::OnChip { core, space }, u128::MAX, 0, bytes.into())
    }

    /// All of a variable.
    pub fn all_in(&self, place: Place) -> Region {
        match place {
            Place::Sbuf { core } => self.all_of(core, Space::Sbuf),
            Place::Hbm(window) => Region::contiguous(Memory::Hbm(window.buffer), 1, window.offset, window.size),
        }
    }

    fn anywhere(&self, usage: Use) -> Vec<Access> {
        let sbufs = (0..self.image.cores.len()).map(|core| self.all_of(core, Space::Sbuf));
        let buffers = self.image.placement.buffers.iter().enumerate();
        let hbm = buffers.map(|(position, buffer)| Region::contiguous(Memory::Hbm(position), 1, 0, buffer.size));
        let regions = sbufs.chain([self.all_of(self.core, Space::Psum)]).chain(hbm).filter(|it| it.run > 0);
        regions.map(|region| Access { usage, region, format: Format::U8 }).collect()
    }
}
