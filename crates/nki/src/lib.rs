//! Compiles a recorded NKI kernel to a program for the NeuronCore.
//!
//! The Python front end evaluates a kernel once for each core and makes a [`Record`] of its calls. The [`Pass`]es
//! rewrite those calls until each fits the chip and each tile has an address. Then each call becomes instructions,
//! the machine's footprints of those give their dependences, and a schedule and semaphores follow from that.

mod assemble;
mod code;
mod emit;
mod error;
mod kernel;
mod order;
mod passes;
mod print;
mod ranges;
pub mod record;
mod walk;

use hadal_isa::Engine;
use hadal_machine::Program;
use serde::Deserialize;

use crate::emit::variables::Variables;
pub use crate::error::{Error, ErrorKind};
use crate::kernel::Kernel;
use crate::order::{dependences, schedule, semaphores, tables};
pub use crate::passes::allocate::Spills;
pub use crate::record::Record;

/// A kernel that is ready to run.
#[derive(Debug)]
pub struct Compiled {
    /// Its inputs and outputs have the order of the record's.
    pub program: Program,
    /// An entry for each core and memory that was too small.
    pub spills: Vec<Spills>,
}

/// A stage in the rewriting of a kernel's calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pass {
    /// The calls as they were recorded.
    Record,
    /// Drops loads of what a tile already holds, if the record allows that.
    Reuse,
    /// Copies operands that an instruction cannot reach, and turns transposes into matmuls.
    Legalise,
    /// Chooses engines.
    Engines,
    /// Splits patterns that are too deep for one instruction.
    Split,
    /// Fills tiles that are read before they are written.
    Unwritten,
    /// Gives tiles their addresses, by their liveness, and spills.
    Allocate,
    /// Sets the flags of matmuls.
    Psum,
}

impl Pass {
    const ALL: [Self; 8] = [
        Self::Record,
        Self::Reuse,
        Self::Legalise,
        Self::Engines,
        Self::Split,
        Self::Unwritten,
        Self::Allocate,
        Self::Psum,
    ];
}

fn rewrite(record: Record, last: Pass) -> Result<(Kernel, Vec<Spills>), Error> {
    let (mut kernel, mut spills) = (Kernel::new(record)?, Vec::new());
    for pass in Pass::ALL.into_iter().filter(|&pass| pass <= last) {
        match pass {
            Pass::Record => {}
            Pass::Reuse => passes::reuse::run(&mut kernel),
            Pass::Legalise => passes::legalise::run(&mut kernel)?,
            Pass::Engines => passes::engines::run(&mut kernel),
            Pass::Split => passes::split::run(&mut kernel),
            Pass::Unwritten => passes::unwritten::run(&mut kernel),
            Pass::Allocate => spills = passes::allocate::run(&mut kernel)?,
            Pass::Psum => passes::psum::run(&mut kernel)?,
        }
    }
    Ok((kernel, spills))
}

/// The calls of a kernel as a pass leaves them, one to a line.
pub fn explain(record: Record, pass: Pass) -> Result<String, Error> {
    print::calls(&mut rewrite(record, pass)?.0).map_err(Error::record)
}

/// Compiles a kernel.
pub fn compile(record: Record) -> Result<Compiled, Error> {
    let (mut kernel, spills) = rewrite(record, Pass::Psum)?;
    let mut builder = assemble::start(&kernel)?;
    let variables = Variables::declare(&mut kernel, &mut builder)?;
    let codes = emit::run(&mut kernel, &mut builder, &variables)?;
    let sets = codes.iter().enumerate().map(|(core, code)| tables::declare(code, builder.core(core)));
    let sets = sets.collect::<Result<Vec<_>, _>>()?;

    let (draft, lines) = (assemble::draft(builder.clone(), &kernel, &codes)?, assemble::source_lines(&kernel.settings));
    for (index, (core, code)) in kernel.cores.iter_mut().zip(&codes).enumerate() {
        let graph = dependences::find(code, core, &kernel.tiles, index, &draft, &variables);
        let mut streams = semaphores::run(code, &graph, &schedule::run(code, &graph, &core.calls)?);
        let act = &mut streams[Engine::Act as usize];
        *act = tables::load(std::mem::take(act), &sets[index]);
        assemble::core(builder.core(index), core, &kernel.tiles, &lines, streams)?;
    }
    Ok(Compiled { program: assemble::finish(builder)?, spills })
}
