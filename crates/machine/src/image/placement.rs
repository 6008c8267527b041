//! Where a program's variables lie: the buffers of HBM, and their addresses in one flat space.

use std::collections::HashMap;

use hadal_neff::{Bytes, Neff, VariableKind};

/// The address of the first buffer: above SBUF's and PSUM's windows, and needing both halves of a 64-bit address.
const FIRST_ADDRESS: u64 = 0x100_0000_0000;

/// Buffers start on a multiple of this, with at least as many unused addresses between them.
const SPACING: u64 = 1 << 16;

/// One allocation in HBM.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Buffer {
    /// The name of its tensor or variable, or `scratch`.
    pub name: String,
    /// Its length in bytes.
    pub size: u64,
    /// Its place in the flat address space.
    pub address: u64,
    /// What it holds when a run starts.
    pub contents: Contents,
}

/// What a buffer holds when a run starts.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Contents {
    /// The input at this position.
    Input(usize),
    /// The output at this position, which starts as the input that it aliases, if any.
    Output {
        /// The position among the outputs.
        output: usize,
        /// The position among the inputs.
        input: Option<usize>,
    },
    /// A constant, or the address in a pointer variable.
    Constant(Bytes),
    /// Nothing yet.
    Scratch,
}

/// The bytes of a buffer that a variable covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Window {
    pub buffer: usize,
    pub offset: u64,
    pub size: u64,
    /// The core and the id of the variable, unless it is the whole buffer that is meant.
    pub variable: Option<(u8, u32)>,
}

/// What an address in a variable leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    Sbuf { core: usize },
    Hbm(Window),
}

pub(crate) struct Placement {
    /// In the order of their addresses. The outputs come first, in their own order.
    pub buffers: Vec<Buffer>,
    /// By core and by id; `None` for a variable that is not memory.
    pub places: Vec<Vec<Option<Place>>>,
}

impl Placement {
    pub fn new(neff: &Neff, input_sizes: &[u64], output_sizes: &[u64]) -> Self {
        let mut this = Self { buffers: Vec::new(), places: Vec::new() };
        for (output, (tensor, &size)) in neff.outputs.iter().zip(output_sizes).enumerate() {
            this.allocate(&tensor.name, size, Contents::Output { output, input: tensor.alias });
        }
        let inputs: Vec<usize> = (neff.inputs.iter().zip(input_sizes).enumerate())
            .map(|(input, (tensor, &size))| {
                tensor.alias.unwrap_or_else(|| this.allocate(&tensor.name, size, Contents::Input(input)))
            })
            .collect();
        for (core, image) in neff.cores.iter().enumerate() {
            let places = this.place_own(core, image, &inputs);
            this.places.push(places);
        }
        let mut address = FIRST_ADDRESS;
        for buffer in &mut this.buffers {
            buffer.address = address;
            address = address.saturating_add(buffer.size.next_multiple_of(SPACING) + SPACING);
        }
        this.link(neff);
        this
    }

    fn allocate(&mut self, name: &str, size: u64, contents: Contents) -> usize {
        self.buffers.push(Buffer { name: name.into(), size, address: 0, contents });
        self.buffers.len() - 1
    }

    fn place_own(&mut self, core: usize, image: &hadal_neff::Core, inputs: &[usize]) -> Vec<Option<Place>> {
        let mut areas = HashMap::new();
        let place = |(variable, id): (&hadal_neff::Variable, u32)| {
            let (name, size) = (&variable.name, variable.size);
            let (buffer, offset) = match &variable.kind {
                VariableKind::StateBuffer => return Some(Place::Sbuf { core }),
                VariableKind::Input(input) => (inputs[*input], 0),
                VariableKind::Output(output) => (*output, 0),
                VariableKind::Constant(bytes) => (self.allocate(name, size, Contents::Constant(bytes.clone())), 0),
                VariableKind::Temporary | VariableKind::Pointer(_) => (self.allocate(name, size, Contents::Scratch), 0),
                VariableKind::Scratch { area, offset } => {
                    let buffer = *areas.entry(*area).or_insert_with(|| self.allocate("scratch", 0, Contents::Scratch));
                    self.buffers[buffer].size = self.buffers[buffer].size.max(offset + size);
                    (buffer, *offset)
                }
                _ => return None,
            };
            Some(Place::Hbm(Window {
                buffer,
                offset,
                size: size.min(self.buffers[buffer].size),
                variable: Some((core as u8, id)),
            }))
        };
        image.variables.iter().zip(0..).map(place).collect()
    }

    /// Resolves the variables that refer to others.
    fn link(&mut self, neff: &Neff) {
        let kinds = || {
            let of_core = neff.cores.iter().enumerate();
            of_core.flat_map(|(core, it)| it.variables.iter().enumerate().map(move |(id, it)| (core, id, &it.kind)))
        };
        for (core, id, kind) in kinds() {
            if let VariableKind::Remote { core: owner, variable } = *kind {
                self.places[core][id] = self.places[owner][variable as usize];
            }
        }
        for (core, id, kind) in kinds() {
            if let (VariableKind::Pointer(target), Some(Place::Hbm(pointer))) = (kind, self.places[core][id]) {
                let address = match self.places[core][*target as usize] {
                    Some(Place::Hbm(window)) => self.buffers[window.buffer].address.saturating_add(window.offset),
                    _ => 0,
                };
                self.buffers[pointer.buffer].contents = Contents::Constant(address.to_le_bytes().to_vec().into());
            }
        }
    }

    /// The buffer that holds a flat address, and the offset of that address in it.
    pub fn locate(&self, address: u64) -> Option<(Window, u64)> {
        let buffer = self.buffers.partition_point(|buffer| buffer.address <= address).checked_sub(1)?;
        let Buffer { address: start, size, .. } = self.buffers[buffer];
        (address - start < size).then_some((Window { buffer, offset: 0, size, variable: None }, address - start))
    }
}

/// An offset from the start of a variable, of a buffer or of an SBUF. It may lie outside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Pointer {
    pub place: Place,
    pub offset: u64,
}
