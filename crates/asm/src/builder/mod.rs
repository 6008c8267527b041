//! Makes a program from typed parts. The assembler and the NKI compiler both end here.

mod core;
mod dma;
mod names;
mod stream;
mod tables;
mod tensor;

use hadal_isa::Generation;
use hadal_neff::{Neff, Tensor, VariableKind};

pub use self::core::CoreBuilder;
pub use self::dma::{BlockOptions, dma_type, queue};
pub use self::stream::StreamBuilder;
pub use self::tables::own_tables;
pub use self::tensor::{TensorType, tensor_bytes};
use crate::{Loaded, Settings};

/// Why a part does not go into a program.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct BuildError(String);

impl From<hadal_neff::Error> for BuildError {
    fn from(error: hadal_neff::Error) -> Self {
        Self(error.to_string())
    }
}

pub(crate) type Built<T = ()> = Result<T, BuildError>;

macro_rules! refuse {
    ($($format:tt)*) => { $crate::builder::BuildError(format!($($format)*)) };
}

macro_rules! ensure {
    ($condition:expr, $($format:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::builder::refuse!($($format)*));
        }
    };
}

use {ensure, refuse};

/// The physical cores that a program can have.
pub(crate) const CORES: usize = 2;

/// A program that is being made. It checks that each part is well formed, and not that the program would run well.
///
/// ```
/// use hadal_asm::Builder;
/// use hadal_isa::{Engine, Generation, Instruction};
/// use hadal_numerics::Format;
///
/// let mut builder = Builder::new("seven", Generation::Cayman);
/// builder.output("y", Format::I32, &[2], None)?;
/// let core = builder.core(0);
/// let store = Instruction::parse(Generation::Cayman, "store data=[7,7] address=y dtype=i32", core.symbols())?;
/// core.stream(Engine::Sp).push(&store, None, &[]);
/// assert_eq!(builder.finish()?.neff.outputs[0].name, "y");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Builder {
    name: String,
    pub(crate) generation: Generation,
    inputs: Vec<Tensor>,
    outputs: Vec<Tensor>,
    pub(crate) cores: [CoreBuilder; CORES],
    pub(crate) core_count: usize,
}

impl Builder {
    /// An empty program for one core. The name goes into the header of its NEFF.
    pub fn new(name: &str, generation: Generation) -> Self {
        let cores = std::array::from_fn(CoreBuilder::new);
        Self { name: name.into(), generation, inputs: Vec::new(), outputs: Vec::new(), cores, core_count: 1 }
    }

    /// Core 0 or core 1. Asking for core 1 makes this a program for two cores.
    ///
    /// # Panics
    /// For any other number.
    pub fn core(&mut self, index: usize) -> &mut CoreBuilder {
        self.core_count = self.core_count.max(index + 1);
        &mut self.cores[index]
    }

    /// Declares an input, and returns its index. It becomes a variable of every core.
    pub fn input(&mut self, name: &str, dtype: impl Into<TensorType>, shape: &[u64]) -> Built<usize> {
        let dtype = dtype.into();
        let (index, size) = (self.inputs.len(), tensor_bytes(dtype, shape)?);
        self.share(name, size, VariableKind::Input(index))?;
        self.inputs.push(dtype.declared(name, shape, None));
        Ok(index)
    }

    /// Declares an output, and returns its index. With `alias`, it shares the buffer of the input of that name.
    pub fn output(
        &mut self,
        name: &str,
        dtype: impl Into<TensorType>,
        shape: &[u64],
        alias: Option<&str>,
    ) -> Built<usize> {
        let dtype = dtype.into();
        let (index, size) = (self.outputs.len(), tensor_bytes(dtype, shape)?);
        let alias = alias.map(|input| self.aliasable(input, size)).transpose()?;
        self.share(name, size, VariableKind::Output(index))?;
        if let Some(input) = alias {
            self.inputs[input].alias = Some(index);
        }
        self.outputs.push(dtype.declared(name, shape, alias));
        Ok(index)
    }

    /// The index of an input whose buffer an output of this size can share.
    pub(crate) fn aliasable(&self, name: &str, size: u64) -> Built<usize> {
        let variable = self.cores[0].variable(name).map(|id| self.cores[0].declared(id));
        let Some((VariableKind::Input(index), has)) = variable.map(|variable| (&variable.kind, variable.size)) else {
            return Err(refuse!("no earlier input is called `{name}`"));
        };
        ensure!(has == size, "`{name}` has {has} bytes, not {size}");
        ensure!(self.inputs[*index].alias.is_none(), "`{name}` is aliased already");
        Ok(*index)
    }

    fn share(&mut self, name: &str, size: u64, kind: VariableKind) -> Built {
        self.cores.iter().try_for_each(|core| core.check_name(name))?;
        self.cores
            .iter_mut()
            .try_for_each(|core| core.declare(name, size, kind.clone()).map(|id| _ = core.table_entry(id)))
    }

    /// The program. To finish it a second time with other instructions, finish a clone.
    pub fn finish(self) -> Built<Loaded> {
        let cores = &self.cores[..self.core_count];
        ensure!(cores.iter().any(CoreBuilder::has_instructions), "the program has no instructions");
        let cores = self.cores.into_iter().take(self.core_count).map(CoreBuilder::finish).collect::<Built<_>>()?;
        let inputs = vec![None; self.inputs.len()];
        let neff = Neff::from_parts(&self.name, self.generation.name(), self.inputs, self.outputs, cores)?;
        let (settings, expectations) = (Settings::default(), Vec::new());
        Ok(Loaded { neff, generation: self.generation, inputs, settings, expectations, stop: None, files: Vec::new() })
    }
}
