//! Turns each instruction into a closure, once, after checking all that can be checked without running it.

use std::sync::OnceLock;

use hadal_asm::CoreNames;
use hadal_isa::{Capabilities, Dtype, Engine, Events, Generation, Instruction, Membership, Op, Update, opcode_name};
use hadal_neff::{Fp8Config, VariableKind};
use hadal_numerics::{Format, Overflow};

use crate::control::Scalar;
use crate::error::{Cause, Result};
use crate::lanes::Group;
use crate::observe::{Access, Blocker, Use};
use crate::placement::Place;
use crate::sequencer::{REGISTERS, Registers};
use crate::state::Unit;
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
    /// It has operands in memory, which are found for an observer by lowering it again.
    pub touches_memory: bool,
    pub breakpoint: bool,
    /// Its body only computes in SBUF and PSUM, so a dry run leaves it out.
    pub computes: bool,
}

/// An engine's lowered instructions.
#[derive(Default)]
pub(crate) struct Stream {
    pub slots: Vec<Slot>,
    /// By position, up to the last of them, the instructions that are nothing but a [`Scalar`] body.
    pub scalars: Vec<Option<Scalar>>,
    pub refusals: Vec<(Site, Cause)>,
    pub work: u64,
    pub needs_data: bool,
}

impl Stream {
    pub fn lower(program: &Program, core: usize, engine: Engine) -> Self {
        let count = program.instruction_count(core, engine);
        let mut stream = Self { slots: Vec::with_capacity(count), ..Self::default() };
        for index in 0..count {
            let site = Site { core, engine, index };
            let mut cx = Lowering::new(program, site, None, None);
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
            let Lowering { work, late, touches_memory, breakpoint, computes, scalar, .. } = cx;
            if scalar.is_some() && events == Events::default() && !breakpoint {
                stream.scalars.resize(index, None);
                stream.scalars.push(scalar);
            }
            stream.slots.push(Slot { events, kernel, work, late, touches_memory, breakpoint, computes });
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
    /// If someone is asking, the updates that it brings about besides its own, each with its core.
    pub promised: Option<Vec<(usize, Update)>>,
    registers: Option<&'a Registers>,
    accesses: Option<&'a mut Vec<Access>>,
    breakpoint: bool,
    computes: bool,
    late: bool,
    touches_memory: bool,
}

impl<'a> Lowering<'a> {
    pub fn new(
        program: &'a Program,
        site: Site,
        registers: Option<&'a Registers>,
        accesses: Option<&'a mut Vec<Access>>,
    ) -> Self {
        let (generation, context) = (program.generation(), &program.contexts[site.core]);
        let (work, scalar, [breakpoint, late, touches_memory]) = (INSTRUCTION_WORK, None, [false; 3]);
        Self {
            program,
            site,
            generation,
            context,
            work,
            scalar,
            deferred: Vec::new(),
            needs_data: false,
            promised: None,
            computes: false,
            registers,
            accesses,
            breakpoint,
            late,
            touches_memory,
        }
    }

    pub fn lower(&mut self) -> (Events, Result<Kernel>) {
        let instruction = Instruction::decode(self.generation, &self.stream()[self.site.index]);
        self.breakpoint = instruction.has_breakpoint();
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
        Ok(self.registers.map_or(0, |registers| registers[usize::from(number)]))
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

    /// Records an update that the body, or a transfer that it starts, will make.
    pub fn promise(&mut self, core: usize, update: Update) {
        self.promised.iter_mut().for_each(|promised| promised.push((core, update)));
    }

    /// Records an operand in memory. It is described only if someone is looking.
    #[inline]
    pub fn touch(&mut self, access: impl FnOnce() -> Access) {
        self.touches_memory = true;
        if let Some(accesses) = &mut self.accesses {
            accesses.push(access());
        }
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
