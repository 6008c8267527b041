//! Chooses the instructions for each call.

mod act;
mod collective;
mod control;
mod operands;
mod pe;
mod pool;
mod registers;
mod transfer;
pub(crate) mod variables;
mod vector;

use hadal_asm::{Builder, CoreBuilder};
use hadal_isa::{Engine, Op as Instruction};

use self::registers::Registers;
use self::variables::Variables;
use crate::code::{Agent, Code, Step};
use crate::error::{Error, Result};
use crate::kernel::{Call, Kernel, Settings, Tiles};
use crate::record::{LineId, Op, View, Wish};

/// The code of each core. Their static blocks go into the builder.
pub(crate) fn run(kernel: &mut Kernel, builder: &mut Builder, variables: &Variables) -> Result<Vec<Code>> {
    let registers =
        kernel.cores.iter_mut().map(|core| Registers::assign(&mut core.calls)).collect::<Result<Vec<_>>>()?;
    let Kernel { settings, tiles, cores } = &*kernel;
    let emit = |(core, registers): (usize, &Registers)| {
        let peer = cores.get(core ^ 1).map_or(&[][..], |peer| &peer.calls);
        let mut emitter = Emitter {
            settings,
            tiles,
            variables,
            registers,
            core,
            builder: builder.core(core),
            crossings: peer.iter().filter(|call| call.op.meets_the_other_core()).collect(),
            crossed: 0,
            barriers: 0,
            has_peer: cores.len() == 2,
            code: Code::default(),
            region: 0,
            loops: Vec::new(),
            labels: 0,
            pairs: 0,
            position: 0,
            line: 0,
            engine: Engine::Sp,
            joins: false,
        };
        for (position, call) in cores[core].calls.iter().enumerate() {
            (emitter.position, emitter.line) = (position, call.line);
            emitter.call(call)?;
        }
        emitter.close_region();
        Ok(emitter.code)
    };
    registers.iter().enumerate().map(emit).collect()
}

struct Emitter<'k> {
    settings: &'k Settings,
    tiles: &'k Tiles,
    variables: &'k Variables,
    registers: &'k Registers,
    core: usize,
    builder: &'k mut CoreBuilder,
    /// The other core's barriers, exchanges and collectives, and how many of them this core has met.
    crossings: Vec<&'k Call>,
    crossed: usize,
    barriers: u32,
    has_peer: bool,
    code: Code,
    /// The first step of the open region.
    region: usize,
    loops: Vec<control::OpenLoop>,
    labels: u32,
    /// The scratch pair of registers that is next in turn.
    pairs: u8,
    position: usize,
    line: LineId,
    /// The engine of the open bundle, and whether it has a step yet.
    engine: Engine,
    joins: bool,
}

impl Op {
    fn meets_the_other_core(&self) -> bool {
        matches!(self, Self::Sendrecv { .. } | Self::CoreBarrier { .. } | Self::Collective { .. })
    }
}

impl Wish {
    pub(crate) fn engine(self) -> Engine {
        match self {
            Self::Tensor => Engine::Pe,
            Self::Scalar => Engine::Act,
            Self::Gpsimd => Engine::Pool,
            Self::Vector | Self::Unknown => Engine::Dve,
            Self::Sync => Engine::Sp,
        }
    }
}

impl Emitter<'_> {
    fn call(&mut self, call: &Call) -> Result {
        let Some(engine) = call.op.engine() else {
            return match &call.op {
                Op::DmaCopy { .. } | Op::DmaTranspose { .. } | Op::DmaCompute { .. } => self.transfer(&call.op),
                Op::Collective { .. } => self.collective(&call.op),
                op => self.control(op),
            };
        };
        self.begin(engine.engine());
        match &call.op {
            Op::NcMatmul { .. } | Op::NcMatmulMx { .. } => self.pe(&call.op, call.flags),
            Op::Activation { .. } | Op::Activate2 { .. } => self.act(&call.op),
            op => self.vector(op),
        }
    }

    /// Opens a bundle.
    fn begin(&mut self, engine: Engine) {
        (self.engine, self.joins) = (engine, false);
    }

    fn push(&mut self, op: Instruction) {
        self.push_for(Agent::Engine(self.engine), op);
    }

    fn push_for(&mut self, agent: Agent, op: Instruction) -> &mut Step {
        let joins = std::mem::replace(&mut self.joins, true);
        self.code.steps.push_mut(Step {
            engine: self.engine,
            op,
            agent,
            call: self.position as u32,
            joins,
            guards: Box::default(),
        })
    }

    fn close_region(&mut self) {
        self.code.regions.extend(Some(self.region..self.code.steps.len()).filter(|region| !region.is_empty()));
    }

    fn name(&self, view: &View) -> &str {
        &self.tiles[view.storage].storage.name
    }

    fn refuse<T>(&self, what: impl std::fmt::Display) -> Result<T> {
        Err(Error::not_modelled(self.line, what))
    }

    /// For a call that another part of this module emits.
    fn misplaced(&self, op: &Op) -> Result {
        Err(Error::record(format_args!("{} cannot do {op:?}", self.engine)))
    }
}
