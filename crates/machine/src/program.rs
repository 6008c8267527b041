//! A loaded program: every instruction decoded, validated and lowered once.

use std::path::Path;

use hadal_asm::CoreNames;
use hadal_isa::{Engine, Generation, Instruction, Update};
use hadal_neff::{Neff, SourceLine};
use hadal_tensors::{Tensor, TensorSpec};

use crate::control::Scalar;
use crate::lowering::{Context, Lowering, Purpose, Slot, Stream};
use crate::memory::Span;
use crate::observe::{Access, Buffer, Footprint, Memory, Region};
use crate::placement::{Place, Placement};
use crate::sequencer::Registers;
use crate::{Error, Machine, Options, Site, Stop};

/// A program that is ready to run, any number of times and from any thread.
pub struct Program {
    neff: Neff,
    generation: Generation,
    inputs: Vec<TensorSpec>,
    outputs: Vec<TensorSpec>,
    pub(crate) placement: Placement,
    /// By core, what lowering needs to know of the core as a whole.
    pub(crate) contexts: Vec<Context>,
    /// By core and by engine.
    streams: Vec<[Stream; 5]>,
}

impl Program {
    /// Loads a NEFF, an unpacked NEFF folder or an assembly file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::new(hadal_asm::open(path).map_err(Error::input)?.neff)
    }

    /// Loads a NEFF that is already in memory.
    pub fn new(neff: Neff) -> Result<Self, Error> {
        let generation: Generation = (neff.target.parse())
            .map_err(|error| Error::input(format_args!("the NEFF is for an unknown target: {error}")))?;
        let (inputs, outputs) = (declarations(&neff.inputs)?, declarations(&neff.outputs)?);
        let sizes = |specs: &[TensorSpec]| specs.iter().map(|spec| spec.bytes() as u64).collect::<Vec<_>>();
        let placement = Placement::new(&neff, &sizes(&inputs), &sizes(&outputs));
        let contexts = neff.cores.iter().map(|core| Context::new(generation, core)).collect();
        let mut program = Self { neff, generation, inputs, outputs, placement, contexts, streams: Vec::new() };
        let lower = |core| Engine::ALL.map(|engine| Stream::lower(&program, core, engine));
        program.streams = (0..program.cores()).map(lower).collect();
        Ok(program)
    }

    /// Runs to the end, and returns the outputs in their declared order. Inputs are bound by name.
    ///
    /// It passes over breakpoints, leaves a halted engine halted, and drops the notices. A [`Machine`] shows all three.
    pub fn run(&self, inputs: Vec<Tensor>, options: &Options) -> Result<Vec<Tensor>, Error> {
        let mut machine = Machine::new(self, inputs, options)?;
        while machine.advance(None)? != Stop::Finished {}
        Ok(machine.into_outputs())
    }

    /// The container that it came from.
    pub fn neff(&self) -> &Neff {
        &self.neff
    }

    /// The chip that it is for.
    pub fn generation(&self) -> Generation {
        self.generation
    }

    /// The number of physical cores that it runs on.
    pub fn cores(&self) -> usize {
        self.neff.cores.len()
    }

    /// The inputs that a run needs.
    pub fn inputs(&self) -> &[TensorSpec] {
        &self.inputs
    }

    /// The outputs that a run gives.
    pub fn outputs(&self) -> &[TensorSpec] {
        &self.outputs
    }

    /// Its allocations in HBM, in the order of their addresses.
    pub fn buffers(&self) -> &[Buffer] {
        &self.placement.buffers
    }

    /// The bytes of a core's variable, if it has one of this name in HBM.
    pub fn variable(&self, core: usize, name: &str) -> Option<Region> {
        let id = self.neff.cores.get(core)?.variables.iter().position(|variable| variable.name == name)?;
        let Ok(Place::Hbm(window)) = self.placement.variable(&self.neff, core, id as u32) else { return None };
        Some(Region::contiguous(Memory::Hbm(window.buffer), 1, window.offset, window.size))
    }

    /// The names of a core's DMA queues: the NEFF's, then one for each engine that generates transfers without
    /// owning a queue.
    pub fn queues(&self, core: usize) -> &[String] {
        self.contexts.get(core).map_or(&[], |context| &context.dma.queue_names)
    }

    /// The length of an engine's stream.
    pub fn instruction_count(&self, core: usize, engine: Engine) -> usize {
        self.encoded(core, engine).len()
    }

    /// The instruction at a site.
    pub fn instruction(&self, site: Site) -> Option<Instruction> {
        self.encoded(site.core, site.engine).get(site.index).map(|bytes| Instruction::decode(self.generation, bytes))
    }

    /// Where an instruction came from, if the debug records say.
    pub fn source_line(&self, site: Site) -> Option<&SourceLine> {
        self.neff.source_line(site.core, site.engine as usize, site.index)
    }

    /// A site with its disassembly and its source line, as errors give it.
    pub fn describe(&self, site: Site) -> String {
        let source =
            self.source_line(site).map(|line| format!("  ({})", printable(&line.to_string()))).unwrap_or_default();
        format!("{site}: {}{source}", self.disassembly(site))
    }

    /// The text of the instruction at a site.
    pub fn disassembly(&self, site: Site) -> String {
        let Some(instruction) = self.instruction(site) else { return "the end of the stream".into() };
        instruction.display(self.generation, self.names(site.core)).to_string()
    }

    /// The instructions that would stop a run that reached them: faults, and gaps in Hadal.
    pub fn refusals(&self) -> impl Iterator<Item = Error> {
        let streams = self.streams.iter().flatten();
        streams.flat_map(|stream| &stream.refusals).map(|(site, cause)| cause.clone().at(self, *site))
    }

    /// All that an instruction and its transfer read and write, whatever the registers and the data. An instruction that
    /// is [refused](Self::refusals), or that does not exist, may have only a part of one.
    pub fn footprint(&self, site: Site) -> Footprint {
        let mut footprint = Footprint { is_exact: true, ..Footprint::default() };
        if site.index < self.instruction_count(site.core, site.engine) {
            Lowering::new(self, site, Purpose::Describe, &mut footprint).describe();
        }
        footprint
    }

    /// The updates that an instruction and its transfer are known to make, each with its core. A value can be the
    /// number of a register.
    pub fn updates(&self, site: Site) -> Vec<(usize, Update)> {
        let Footprint { updates, transfer, .. } = self.footprint(site);
        transfer.into_iter().flat_map(|transfer| transfer.updates).chain(updates).collect()
    }

    /// The operands in memory that an instruction has with these values of its engine's registers.
    /// Those of a transfer are not among them.
    pub(crate) fn operands(&self, site: Site, registers: &Registers) -> Vec<Access> {
        let mut footprint = Footprint::default();
        if self.instruction(site).is_some() {
            let _ = Lowering::new(self, site, Purpose::Run(registers), &mut footprint).lower();
        }
        footprint.accesses
    }

    /// Whether data can steer the program: through a sequencer's loads and stores, or the indices of a transfer.
    pub fn needs_data(&self) -> bool {
        self.streams.iter().flatten().any(|stream| stream.needs_data)
    }

    fn names(&self, core: usize) -> &CoreNames {
        self.contexts[core].names.get_or_init(|| CoreNames::new(&self.neff.cores[core]))
    }

    pub(crate) fn encoded(&self, core: usize, engine: Engine) -> &[[u8; Instruction::SIZE]] {
        self.neff.cores.get(core).map_or(&[], |core| core.streams[engine as usize].instructions.as_chunks().0)
    }

    #[inline]
    pub(crate) fn scalars(&self, core: usize, engine: Engine) -> &[Option<Scalar>] {
        &self.streams[core][engine as usize].scalars
    }

    #[inline]
    pub(crate) fn slots(&self, core: usize, engine: Engine) -> &[Slot] {
        &self.streams[core][engine as usize].slots
    }

    #[inline]
    pub(crate) fn spans(&self, site: Site, slot: &Slot) -> &[Span] {
        &self.streams[site.core][site.engine as usize].spans[slot.spans.start as usize..slot.spans.end as usize]
    }

    /// The work of executing each of a core's instructions once.
    pub(crate) fn work(&self, core: usize) -> u64 {
        self.streams[core].iter().map(|stream| stream.work).sum()
    }
}

impl std::fmt::Debug for Program {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        (f.debug_struct("Program").field("generation", &self.generation))
            .field("inputs", &self.inputs)
            .field("outputs", &self.outputs)
            .finish_non_exhaustive()
    }
}

/// Text from a file, with its control characters escaped so that it cannot forge a line of a report.
fn printable(text: &str) -> String {
    text.chars().map(|it| if it.is_control() { it.escape_default().to_string() } else { it.into() }).collect()
}

fn declarations(tensors: &[hadal_neff::Tensor]) -> Result<Vec<TensorSpec>, Error> {
    let declare = |tensor: &hadal_neff::Tensor| {
        let shape = Vec::from_iter(tensor.shape.iter().map(|&axis| axis as usize));
        let spec = TensorSpec::with_dtype(&tensor.name, &tensor.dtype, shape);
        Ok(spec.ok_or_else(|| cause!(Gap, "the type `{}` of the tensor `{}`", tensor.dtype, tensor.name))?)
    };
    tensors.iter().map(declare).collect()
}
