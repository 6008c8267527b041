//! A loaded program, without its lowered instructions.

use hadal_isa::{Engine, Generation, Instruction};
use hadal_neff::{Fp8Config, Neff, VariableKind};
use hadal_numerics::Overflow;
use hadal_tensors::TensorSpec;

use super::activation_tables::ActivationTables;
use super::outline::Outline;
use super::placement::{Place, Placement, Pointer, Window};
use super::queues::QueueIndex;
use crate::base::error::{Error, Result};

/// What is known of one core as a whole.
pub(crate) struct CoreImage {
    pub fp8: Fp8Config,
    /// The id of the variable that lists others by position, unless a call has passed another.
    pub address_table: Option<usize>,
    /// For each position, the largest variable that any such table has there. It stands in for an unknown argument.
    pub largest_entries: Vec<u32>,
    pub activation_tables: ActivationTables,
    /// By engine.
    pub outlines: [Outline; Engine::ALL.len()],
    pub queues: QueueIndex,
}

impl CoreImage {
    fn new(generation: Generation, core: &hadal_neff::Core) -> Self {
        let outlines = core.streams.each_ref().map(|it| Outline::new(generation, it.instructions.as_chunks().0));
        let tables =
            (0..core.variables.len()).filter(|&id| matches!(core.variables[id].kind, VariableKind::DgeTable(_)));
        let is_passed = |&id: &usize| outlines.iter().any(|outline| outline.argument_tables.contains(&(id as u32)));
        Self {
            // Older chips carry the block too, but have only the legacy formats.
            fp8: core.fp8.filter(|_| generation.capabilities().ocp_formats).unwrap_or_default(),
            address_table: tables.min_by_key(is_passed),
            largest_entries: largest_entries(core),
            activation_tables: ActivationTables::new(core),
            outlines,
            queues: QueueIndex::new(core),
        }
    }

    pub fn overflow(&self) -> Overflow {
        if self.fp8.ocp_sat { Overflow::Saturate } else { Overflow::Infinity }
    }
}

fn largest_entries(core: &hadal_neff::Core) -> Vec<u32> {
    let mut largest = Vec::<u32>::new();
    for variable in &core.variables {
        let VariableKind::DgeTable(list) = &variable.kind else { continue };
        largest.extend(list.iter().skip(largest.len()));
        for (held, &id) in largest.iter_mut().zip(list) {
            *held = std::cmp::max_by_key(*held, id, |&id| core.variables[id as usize].size);
        }
    }
    largest
}

/// All that lowering and running need to know of a program. It never changes.
pub(crate) struct Image {
    pub neff: Neff,
    pub generation: Generation,
    pub inputs: Vec<TensorSpec>,
    pub outputs: Vec<TensorSpec>,
    pub placement: Placement,
    pub cores: Vec<CoreImage>,
}

impl Image {
    pub fn new(neff: Neff) -> Result<Self, Error> {
        let generation: Generation =
            (neff.target.parse()).map_err(|error| cause!(Input, "the NEFF is for an unknown target: {error}"))?;
        let (inputs, outputs) = (declarations(&neff.inputs)?, declarations(&neff.outputs)?);
        let sizes = |specs: &[TensorSpec]| specs.iter().map(|spec| spec.bytes() as u64).collect::<Vec<_>>();
        let placement = Placement::new(&neff, &sizes(&inputs), &sizes(&outputs));
        let cores = neff.cores.iter().map(|core| CoreImage::new(generation, core)).collect();
        Ok(Self { neff, generation, inputs, outputs, placement, cores })
    }

    /// The bytes of an engine's instructions.
    pub fn stream(&self, core: usize, engine: Engine) -> &[[u8; Instruction::SIZE]] {
        self.neff.cores.get(core).map_or(&[], |core| core.streams[engine as usize].instructions.as_chunks().0)
    }

    /// Where an absolute address leads. The lowest ones are those of the core's own SBUF.
    pub fn pointer(&self, core: usize, address: u64) -> Result<Pointer> {
        if address < self.generation.geometry().psum_base.into() {
            return Ok(Pointer { place: Place::Sbuf { core }, offset: address });
        }
        let found = self.placement.locate(address);
        let (window, offset) =
            found.ok_or_else(|| cause!(OutOfBounds, "no tensor lies at the address {address:#x}"))?;
        Ok(Pointer { place: Place::Hbm(window), offset })
    }

    pub fn variable(&self, core: usize, id: u32) -> Result<Place> {
        let variable = self.neff.cores[core].variables.get(id as usize);
        let variable = variable.ok_or_else(|| cause!(IllegalInstruction, "there is no variable {id}"))?;
        self.placement.places[core][id as usize].ok_or_else(|| match &variable.kind {
            VariableKind::Unknown(kind) => cause!(Gap, "variables of the type `{kind}`"),
            _ => cause!(IllegalInstruction, "the variable `{}` is a list, and has no address", variable.name),
        })
    }

    /// The name of a window's variable, or else of its buffer.
    pub fn name_of(&self, window: Window) -> &str {
        match window.variable {
            Some((core, id)) => &self.neff.cores[usize::from(core)].variables[id as usize].name,
            None => &self.placement.buffers[window.buffer].name,
        }
    }

    /// The variable of a core that a range of flat addresses stands for. Scratch variables can overlap, so one that
    /// a pointer leads to comes first, and then one that fits the range best.
    pub fn variable_at(&self, core: usize, address: u64, length: u64) -> Option<Window> {
        let (whole, offset) = self.placement.locate(address)?;
        let variables = &self.neff.cores[core].variables;
        let is_pointed_to = |id| variables.iter().any(|it| it.kind == VariableKind::Pointer(id));
        let holders = self.placement.places[core].iter().zip(0..).filter_map(|(place, id)| match *place {
            Some(Place::Hbm(it)) if it.buffer == whole.buffer && offset.wrapping_sub(it.offset) < it.size => {
                Some((it, id))
            }
            _ => None,
        });
        let best = holders.min_by_key(|&(it, id)| (offset - it.offset, !is_pointed_to(id), it.size.abs_diff(length)));
        Some(best.map_or(whole, |(window, _)| window))
    }
}

fn declarations(tensors: &[hadal_neff::Tensor]) -> Result<Vec<TensorSpec>, Error> {
    let declare = |tensor: &hadal_neff::Tensor| {
        let shape = Vec::from_iter(tensor.shape.iter().map(|&axis| axis as usize));
        let spec = TensorSpec::with_dtype(&tensor.name, &tensor.dtype, shape);
        Ok(spec.ok_or_else(|| cause!(Gap, "the type `{}` of the tensor `{}`", tensor.dtype, tensor.name))?)
    };
    tensors.iter().map(declare).collect()
}
