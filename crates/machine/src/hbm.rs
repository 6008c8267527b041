//! The contents of HBM during a run. The cores share it.

use std::sync::{PoisonError, RwLock, RwLockReadGuard};

use hadal_numerics::Format;
use hadal_tensors::{Tensor, TensorSpec};

use crate::error::Cause;
use crate::observe::Contents;
use crate::{Error, Program};

/// A tensor for each of the program's buffers. Inputs and constants are copied only if they are written.
#[derive(Default)]
pub(crate) struct Hbm(Vec<RwLock<Tensor>>);

impl Hbm {
    pub fn new(program: &Program, inputs: Vec<Tensor>) -> Result<Self, Error> {
        let mut inputs = in_declared_order(program.inputs(), inputs)?;
        let fill = |buffer: &crate::observe::Buffer| {
            let plain = || TensorSpec::new(&buffer.name, Format::U8, [buffer.size as usize]);
            let tensor = match buffer.contents {
                Contents::Input(input) => Ok(inputs[input].share()),
                Contents::Output { output, input: Some(input) } => {
                    inputs[input].share().reinterpret(program.outputs()[output].clone())
                }
                Contents::Output { output, input: None } => Tensor::zeros(program.outputs()[output].clone()),
                Contents::Constant(ref bytes) => Tensor::from_bytes(plain(), bytes.clone()),
                Contents::Scratch => Tensor::zeros(plain()),
            };
            tensor.map(RwLock::new).map_err(Error::input)
        };
        program.buffers().iter().map(fill).collect::<Result<_, _>>().map(Self)
    }

    pub fn read(&self, buffer: usize) -> RwLockReadGuard<'_, Tensor> {
        self.0[buffer].read().unwrap_or_else(PoisonError::into_inner)
    }

    /// A thread must hold no other buffer meanwhile, or two cores could block each other.
    pub fn modify(&self, buffer: usize, change: impl FnOnce(&mut [u8])) -> Result<(), Cause> {
        let mut tensor = self.0[buffer].write().unwrap_or_else(PoisonError::into_inner);
        tensor.as_bytes_mut().map(change).map_err(|error| cause!(Input, "{error}"))
    }

    pub fn into_outputs(self, count: usize) -> Vec<Tensor> {
        self.0.into_iter().take(count).map(|lock| lock.into_inner().unwrap_or_else(PoisonError::into_inner)).collect()
    }
}

/// Binds tensors by name.
fn in_declared_order(declared: &[TensorSpec], given: Vec<Tensor>) -> Result<Vec<Tensor>, Error> {
    let mut by_name = std::collections::BTreeMap::new();
    for tensor in given {
        if let Some(twice) = by_name.insert(tensor.spec().name.clone(), tensor) {
            return Err(Error::input(format_args!("the input `{}` is given twice", twice.spec().name)));
        }
    }
    let bind = |spec: &TensorSpec| match by_name.remove(&spec.name) {
        Some(tensor) if tensor.spec() == spec => Ok(tensor),
        Some(tensor) => Err(Error::input(format_args!("`{}` must be a {spec}, not a {}", spec.name, tensor.spec()))),
        None => Err(Error::input(format_args!("the input `{}`, a {spec}, is missing", spec.name))),
    };
    let bound = declared.iter().map(bind).collect::<Result<_, _>>()?;
    match by_name.into_keys().next() {
        Some(name) => Err(Error::input(format_args!("the program has no input `{name}`"))),
        None => Ok(bound),
    }
}
