//! Turns each instruction into a closure, once, after checking all that can be checked without running it.

use std::cell::Cell;
use std::ops::Range;
use std::sync::OnceLock;

use hadal_asm::CoreNames;
use hadal_isa::{
    Capabilities, Dtype, Engine, Events, Generation, Instruction, Membership, Op, Space, Update, UpdateMode, Wait,
    WaitMode, opcode_name,
};
use hadal_neff::{Fp8Config, VariableKind};
use hadal_numerics::{Format, Overflow};

use crate::control::Scalar;
use crate::error::{Cause, Result};
use crate::lanes::Group;
use crate::memory::Span;
use crate::observe::{Access, Blocker, Footprint, Memory, Region, State, StateAccess, TransferFootprint, Use};
use crate::placement::Place;
use crate::sequencer::{REGISTERS, Registers};
use crate::state::Unit;
use crate::sync::BY_REGISTER;
use crate::tile::Tile;
use crate::{ErrorKind, Program, Site, activation, control, dma, pe, vector};

/// The work of an instruction that touches no data. The unit of work is one operation on one row of 32 lanes.
pub(crate) const INSTRUCTION_WORK: u64 = 64;

/// What the sequencer does after an instruction's body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flow {
    /// Does the update, and goes on.
    Next,
    /// As `Next`, and lets the scheduler choose again.
    Yield,
    /// Does the update, and goes to this position.
    Jump(u32),
    /// Runs the body again, in its next phase, once this has cleared.
    Await(Blocker),
}

/// The body of an instruction.
pub(crate) enum Kernel {
    General(Box<GeneralBody>),
    /// It cannot fail, and each group of its lanes works alone.
    Lanewise {
        lanes: u8,
        body: Box<LanewiseBody>,
    },
}

type GeneralBody = dyn Fn(&mut Unit) -> Result<Flow> + Send + Sync;
type LanewiseBody = dyn Fn(&mut Group) + Send + Sync;

impl Kernel {
    #[inline]
    pub fn run(&self, unit: &mut Unit, work: u64) -> Result<Flow> {
        match self {
            Self::General(body) => body(unit),
            Self::Lanewise { lanes, body } => {
                unit.each_group(*lanes, work, &|group| {
                    body(group);
                    Ok(())
                })?;
                Ok(Flow::Next)
            }
        }
    }
}

/// A body that cannot fail, and whose groups of lanes work alone.
pub(crate) fn grouped(lanes: u8, body: impl Fn(&mut Group) + Send + Sync + 'static) -> Result<Kernel> {
    Ok(Kernel::Lanewise { lanes, body: Box::new(body) })
}

/// A body after which the engine goes on with the next instruction.
pub(crate) fn kernel(body: impl Fn(&mut Unit) -> Result<()> + Send + Sync + 'static) -> Result<Kernel> {
    flow(move |unit| body(unit).map(|()| Flow::Next))
}

/// A body that says where the engine goes on.
pub(crate) fn flow(body: impl Fn(&mut Unit) -> Result<Flow> + Send + Sync + 'static) -> Result<Kernel> {
    Ok(Kernel::General(Box::new(body)))
}

/// The body of an instruction that only waits and updates.
pub(crate) fn nothing() -> Result<Kernel> {
    kernel(|_| Ok(()))
}

/// A lowered instruction.
pub(crate) struct Slot {
    pub events: Events,
    pub kernel: Kernel,
    pub work: u64,
    /// Its operands depend on registers, so it is lowered again whenever it runs.
    pub late: bool,
    /// It uses memory or its engine's state, which is found for an observer by lowering it again.
    pub has_operands: bool,
    /// Its part of [`Stream::spans`], unless it is late.
    pub spans: Range<u32>,
    pub breakpoint: bool,
    pub drains: bool,
    /// Its body only computes in SBUF and PSUM, so a dry run leaves it out.
    pub computes: bool,
}

/// An engine's lowered instructions.
#[derive(Default)]
pub(crate) struct Stream {
    pub slots: Vec<Slot>,
    /// By position, up to the last of them, the instructions that are nothing but a [`Scalar`] body.
    pub scalars: Vec<Option<Scalar>>,
    /// Where the instructions touch SBUF and PSUM, each one's reads before its writes.
    pub spans: Vec<Span>,
    pub refusals: Vec<(Site, Cause)>,
    pub work: u64,
    pub needs_data: bool,
}

impl Stream {
    pub fn lower(program: &Program, core: usize, engine: Engine) -> Self {
        let count = program.instruction_count(core, engine);
        let mut stream = Self { slots: Vec::with_capacity(count), ..Self::default() };
        let mut footprint = Footprint::default();
        for index in 0..count {
            let site = Site { core, engine, index };
            let mut cx = Lowering::new(program, site, Purpose::Load, &mut footprint);
            let (events, lowered) = cx.lower();
            let kernel = lowered.unwrap_or_else(|cause| {
                // Registers read as zero here, so only a gap is certain to be the instruction's own.
                if !cx.late || cause.kind() == ErrorKind::Gap {
                    stream.refusals.push((site, cause.clone()));
                }
                Kernel::General(Box::new(move |_| Err(cause.clone())))
            });
            stream.work += cx.work;
            stream.needs_data |= cx.needs_data;
            let Lowering { work, late, breakpoint, drains, computes, scalar, .. } = cx;
            let (first, has_operands) =
                (stream.spans.len() as u32, footprint.accesses.len() + footprint.state.len() > 0);
            for overwrites in [false, true].into_iter().filter(|_| !late) {
                let accesses = footprint.accesses.iter().filter(|access| (access.usage == Use::Write) == overwrites);
                stream.spans.extend(accesses.filter_map(Span::of));
            }
            let spans = first..stream.spans.len() as u32;
            if scalar.is_some() && events == Events::default() && !breakpoint {
                stream.scalars.resize(index, None);
                stream.scalars.push(scalar);
            }
            stream.slots.push(Slot { events, kernel, work, late, has_operands, spans, breakpoint, drains, computes });
        }
        stream
    }
}

/// What lowering knows of a core as a whole.
pub(crate) struct Context {
    pub fp8: Fp8Config,
    /// The id of the variable that lists others by position.
    pub address_table: Option<usize>,
    pub activation: activation::Tables,
    pub control: control::Context,
    pub dma: dma::Context,
    pub names: OnceLock<CoreNames>,
}

impl Context {
    pub fn new(generation: Generation, core: &hadal_neff::Core) -> Self {
        // Older chips carry the block too, but have only the legacy formats.
        let fp8 = core.fp8.filter(|_| generation.capabilities().ocp_formats).unwrap_or_default();
        let address_table = core.variables.iter().position(|it| matches!(it.kind, VariableKind::DgeTable(_)));
        let activation = activation::Tables::new(core);
        Self {
            fp8,
            address_table,
            activation,
            control: control::Context::new(generation, core),
            dma: dma::Context::new(core),
            names: OnceLock::new(),
        }
    }

    pub fn overflow(&self) -> Overflow {
        if self.fp8.ocp_sat { Overflow::Saturate } else { Overflow::Infinity }
    }
}

/// Why an instruction is being lowered.
#[derive(Clone, Copy)]
pub(crate) enum Purpose<'a> {
    /// The program is being loaded.
    Load,
    /// Its whole footprint is wanted, for any values of the registers.
    Describe,
    /// It is about to run with these registers.
    Run(&'a Registers),
}

/// The lowering of one instruction. Handlers get their operands from it, which validates and records them.
pub(crate) struct Lowering<'a> {
    pub program: &'a Program,
    pub site: Site,
    pub generation: Generation,
    pub context: &'a Context,
    /// The estimate that decides on threads, turns and the budget. Operands add their own share.
    pub work: u64,
    /// The body as data, if it touches only registers.
    pub scalar: Option<Scalar>,
    /// The indirect operands, whose indices are checked when the instruction runs.
    pub deferred: Vec<(Tile, Use)>,
    /// Its addresses or its effect on the sequencer depend on the contents of memory.
    pub needs_data: bool,
    purpose: Purpose<'a>,
    footprint: &'a mut Footprint,
    /// A bit for each register that is read, and for each that is written.
    registers: Cell<[u64; 2]>,
    breakpoint: bool,
    drains: bool,
    computes: bool,
    late: bool,
    /// Nothing bounds the addresses that it can use.
    is_unbounded: bool,
}

impl<'a> Lowering<'a> {
    pub fn new(program: &'a Program, site: Site, purpose: Purpose<'a>, footprint: &'a mut Footprint) -> Self {
        footprint.clear();
        Self {
            program,
            site,
            generation: program.generation(),
            context: &program.contexts[site.core],
            work: INSTRUCTION_WORK,
            scalar: None,
            deferred: Vec::new(),
            needs_data: false,
            purpose,
            footprint,
            registers: Cell::default(),
            breakpoint: false,
            drains: false,
            computes: false,
            late: false,
            is_unbounded: false,
        }
    }

    /// Completes the footprint, for [`Purpose::Describe`].
    pub fn describe(mut self) {
        let (events, lowered) = self.lower();
        self.record_wait(events.wait());
        self.footprint.waits.reverse();
        self.promise(self.site.core, events.update());
        // A failure may be that of the stand-ins for its registers, and the operands after it are then unknown.
        if lowered.is_err() && self.late {
            self.may_touch_anything();
            State::ALL.into_iter().for_each(|state| self.uses(Use::Update, state));
            self.registers.set([u64::MAX; 2]);
        }
        if self.is_unbounded {
            let anywhere = self.anywhere(Use::Update);
            self.footprint.transfer.iter_mut().for_each(|transfer| transfer.accesses.clone_from(&anywhere));
            if self.footprint.transfer.is_none() || lowered.is_err() {
                self.footprint.accesses = anywhere;
            }
        }
        let Footprint { accesses, transfer, is_exact, registers_read, registers_written, .. } = self.footprint;
        [*registers_read, *registers_written] = self.registers.get();
        let all = accesses.iter_mut().chain(transfer.iter_mut().flat_map(|transfer| &mut transfer.accesses));
        all.filter(|access| !*is_exact && access.usage == Use::Write).for_each(|access| access.usage = Use::Update);
    }

    pub fn lower(&mut self) -> (Events, Result<Kernel>) {
        let instruction = Instruction::decode(self.generation, &self.stream()[self.site.index]);
        self.breakpoint = instruction.has_breakpoint();
        self.drains = instruction.op.form().is_some_and(|form| form.drains());
        match self.admit(&instruction) {
            Ok(()) => (instruction.events, self.dispatch(&instruction)),
            Err(cause) => (Events::default(), Err(cause)),
        }
    }

    /// Checks the opcode and the events block, which every engine's sequencer does alike.
    fn admit(&self, instruction: &Instruction) -> Result<()> {
        let (generation, engine, opcode) = (self.generation, self.site.engine, instruction.opcode());
        let name = || name_of(opcode);
        ensure!(generation.engines().contains(&engine), BadOpcode, "{generation} has no {engine} engine");
        let membership = match instruction.op.form() {
            Some(form) => form.membership(generation, engine),
            None => generation.membership(engine, opcode),
        };
        ensure!(
            membership != Membership::Absent,
            BadOpcode,
            "{} is not on the roster of {generation}'s {engine}",
            name()
        );
        modelled!(membership != Membership::Unknown, "{} on {engine}: its engines are not public", name());
        if let Op::Raw(raw) = &instruction.op {
            let byte = raw.stray_byte().ok_or_else(|| cause!(Gap, "{}", name()))?;
            return Err(cause!(Gap, "{} with the value {:#04x} in byte {byte}", name(), raw.bytes()[byte]));
        }
        self.check_wait(instruction.events.wait())?;
        self.check_update(instruction.events.update())
    }

    fn dispatch(&mut self, instruction: &Instruction) -> Result<Kernel> {
        let op = &instruction.op;
        let computation =
            pe::lower(self, op).or_else(|| activation::lower(self, op)).or_else(|| vector::lower(self, op));
        self.computes = matches!(computation, Some(Ok(_)));
        computation
            .or_else(|| control::lower(self, op))
            .or_else(|| dma::lower(self, op))
            .unwrap_or_else(|| Err(cause!(Gap, "{}", name_of(instruction.opcode()))))
    }

    pub fn capabilities(&self) -> &'static Capabilities {
        self.generation.capabilities()
    }

    /// The container's part for this core.
    pub fn core(&self) -> &'a hadal_neff::Core {
        &self.program.neff().cores[self.site.core]
    }

    /// The bytes of this engine's instructions.
    pub fn stream(&self) -> &'a [[u8; Instruction::SIZE]] {
        self.program.encoded(self.site.core, self.site.engine)
    }

    pub fn variable(&self, id: u32) -> Result<Place> {
        self.program.placement.variable(self.program.neff(), self.site.core, id)
    }

    /// The value of a register that an operand depends on. That defers the lowering until the instruction runs.
    pub fn register(&mut self, number: u8) -> Result<u32> {
        require!(usize::from(number) < REGISTERS, "there is no register r{number}");
        self.late = true;
        self.record_register(Use::Read, number);
        Ok(if let Purpose::Run(registers) = self.purpose { registers[usize::from(number)] } else { 0 })
    }

    /// Whether an operand so far depends on a register or on indices.
    pub fn is_late(&self) -> bool {
        self.late
    }

    /// Whether registers have their true values, and do not read as zero.
    pub fn knows_registers(&self) -> bool {
        matches!(self.purpose, Purpose::Run(_))
    }

    /// Whether the parts of the footprint that a run does not need are wanted too.
    pub fn describes(&self) -> bool {
        matches!(self.purpose, Purpose::Describe)
    }

    pub fn record_register(&self, usage: Use, number: u8) {
        let mut registers = self.registers.get();
        registers[usize::from(usage != Use::Read)] |= 1 << (usize::from(number) % REGISTERS);
        self.registers.set(registers);
    }

    /// The 64-bit value of two such registers, low then high.
    pub fn register_pair(&mut self, [low, high]: [u8; 2]) -> Result<u64> {
        Ok(u64::from(self.register(low)?) | u64::from(self.register(high)?) << 32)
    }

    /// Leaves the check and the record of an indirect operand until the instruction runs.
    pub fn defer(&mut self, tile: Tile, usage: Use) {
        self.late = true;
        self.deferred.push((tile, usage));
    }

    /// Records a wait in one of the instruction's fields.
    pub fn record_wait(&mut self, wait: Wait) {
        if self.describes() && !matches!(wait.mode, WaitMode::NONE | WaitMode::UNORDERED) {
            self.footprint.waits.push(wait);
            if wait.mode.0 & BY_REGISTER != 0 {
                self.record_register(Use::Read, wait.register_and_offset().0);
            }
        }
    }

    /// Records an update that the engine will make.
    pub fn promise(&mut self, core: usize, update: Update) {
        if self.describes() && update.mode != UpdateMode::NONE {
            self.footprint.updates.push((core, update));
            if update.mode.0 & BY_REGISTER != 0 {
                self.record_register(Use::Read, update.value as u8);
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

    /// Records a use of the engine's state.
    #[inline]
    pub fn uses(&mut self, usage: Use, state: State) {
        self.footprint.state.push(StateAccess { usage, state });
    }

    /// Records the transfer that the instruction starts, if that is wanted.
    pub fn starts(&mut self, describe: impl FnOnce(&mut Self) -> TransferFootprint) {
        if self.describes() {
            self.footprint.transfer = Some(describe(self));
        }
    }

    /// Says that a run may touch less than what is recorded.
    pub fn may_touch_less(&mut self) {
        self.footprint.is_exact = false;
    }

    /// Records, if that is wanted, bytes among which registers or indices will choose.
    pub fn may_touch(&mut self, access: Access) {
        self.may_touch_less();
        if self.describes() {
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
        let bytes = self.generation.geometry().partition_bytes(space);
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
        let sbufs = (0..self.program.cores()).map(|core| self.all_of(core, Space::Sbuf));
        let buffers = self.program.buffers().iter().enumerate();
        let hbm = buffers.map(|(position, buffer)| Region::contiguous(Memory::Hbm(position), 1, 0, buffer.size));
        let regions = sbufs.chain([self.all_of(self.site.core, Space::Psum)]).chain(hbm).filter(|it| it.run > 0);
        regions.map(|region| Access { usage, region, format: Format::U8 }).collect()
    }

    pub fn format(&self, dtype: Dtype) -> Result<Format> {
        Ok(match dtype {
            Dtype::FP32 => Format::F32,
            Dtype::BF16 => Format::Bf16,
            Dtype::FP16 => Format::F16,
            Dtype::FP32R => Format::Tf32,
            Dtype::U8 => Format::U8,
            Dtype::I8 => Format::I8,
            Dtype::U16 => Format::U16,
            Dtype::I16 => Format::I16,
            Dtype::U32 => Format::U32,
            Dtype::I32 => Format::I32,
            Dtype::U64 => Format::U64,
            Dtype::I64 => Format::I64,
            Dtype::E3M4 => Format::E3m4,
            Dtype::E4M3 if self.context.fp8.fp8_range_extension => Format::E4m3Fn,
            Dtype::E4M3 => Format::E4m3,
            Dtype::E5M2 => Format::E5m2,
            Dtype::E2M1 if self.capabilities().ocp_formats => Format::E2m1,
            _ if dtype.bits().is_some() && self.capabilities().ocp_formats => {
                return Err(cause!(Gap, "the type {dtype}"));
            }
            _ => return Err(cause!(IllegalInstruction, "{dtype} is not a type on {}", self.generation)),
        })
    }
}

fn name_of(opcode: u8) -> String {
    opcode_name(opcode).map_or_else(|| format!("opcode {opcode:#04x}"), |name| format!("{name} ({opcode:#04x})"))
}
