//! The contents of HBM during a run. The cores share it.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use hadal_numerics::Format;
use hadal_tensors::{Tensor, TensorSpec};

use super::unwritten::Touched;
use crate::base::error::{Cause, Error, Result};
use crate::base::options::Fill;
use crate::base::region::{Access, Memory, Region, Use};
use crate::image::loaded::Image;
use crate::image::placement::{Buffer, Contents};

/// The bytes that get their garbage together. Most transfers write runs that are whole blocks, and so need none.
const BLOCK: usize = 256;

/// The contents of one of the image's buffers.
struct Allocation {
    /// An input or a constant is copied only if it is written.
    tensor: RwLock<Tensor>,
    /// `None` if it starts without garbage. It is locked before the tensor.
    touched: Option<Mutex<Touched<BLOCK>>>,
    /// The program has written to it.
    is_written: AtomicBool,
}

pub(crate) struct Hbm {
    allocations: Vec<Allocation>,
    fill: Fill,
}

impl Hbm {
    /// For a run that moves no data.
    pub const EMPTY: Self = Self { allocations: Vec::new(), fill: Fill::ZEROS };

    pub fn new(image: &Image, inputs: Vec<Tensor>, fill: Fill) -> Result<Self, Error> {
        let mut inputs = in_declared_order(&image.inputs, inputs)?;
        let allocate = |buffer: &Buffer| {
            let plain = || TensorSpec::new(&buffer.name, Format::U8, [buffer.size as usize]);
            let tensor = match buffer.contents {
                Contents::Input(input) => Ok(inputs[input].share()),
                Contents::Output { output, input: Some(input) } => {
                    inputs[input].share().reinterpret(image.outputs[output].clone())
                }
                Contents::Output { output, input: None } => Tensor::zeros(image.outputs[output].clone()),
                Contents::Constant(ref bytes) => Tensor::from_bytes(plain(), bytes.clone()),
                Contents::Scratch => Tensor::zeros(plain()),
            };
            let tensor = RwLock::new(tensor.map_err(Error::input)?);
            let is_unwritten = matches!(buffer.contents, Contents::Scratch | Contents::Output { input: None, .. });
            let touched = (is_unwritten && fill != Fill::ZEROS).then(|| Touched::new(buffer.size as usize));
            Ok(Allocation { tensor, touched: touched.transpose()?.map(Mutex::new), is_written: AtomicBool::new(false) })
        };
        Ok(Self { allocations: image.placement.buffers.iter().map(allocate).collect::<Result<_, Error>>()?, fill })
    }

    /// Gives an access its garbage where it is new. This must come before the access, and reads before writes.
    pub fn prepare(&self, access: &Access) {
        let Memory::Hbm(buffer) = access.region.memory else { return };
        let Some(touched) = &self.allocations[buffer].touched else { return };
        let (region, is_exact) = access.region.coalesced(BLOCK as u64);
        let (mut touched, mut tensor) = (touched.lock().unwrap_or_else(PoisonError::into_inner), None);
        let overwritten = u8::from(is_exact && access.usage == Use::Write);
        region.runs().for_each(|start| {
            touched.claim(start as usize..(start + region.run) as usize, 1, overwritten, |block, _| {
                self.fill_block(tensor.get_or_insert_with(|| self.write(buffer)), block);
            });
        });
    }

    fn fill_block(&self, tensor: &mut Tensor, block: Range<usize>) {
        let all = tensor.as_bytes_mut().expect("a buffer that starts unwritten is not shared");
        let end = block.end.min(all.len());
        let (words, rest) = all[block.start..end].as_chunks_mut();
        words.fill(self.fill.0.to_le_bytes());
        rest.iter_mut().enumerate().for_each(|(offset, byte)| *byte = self.fill.byte(offset));
    }

    pub fn read(&self, buffer: usize) -> RwLockReadGuard<'_, Tensor> {
        self.allocations[buffer].tensor.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self, buffer: usize) -> RwLockWriteGuard<'_, Tensor> {
        self.allocations[buffer].tensor.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// A thread must hold no other buffer meanwhile, or two cores could block each other.
    pub fn modify(&self, buffer: usize, change: impl FnOnce(&mut [u8])) -> Result<(), Cause> {
        self.allocations[buffer].is_written.store(true, Relaxed);
        self.write(buffer).as_bytes_mut().map(change).map_err(|error| cause!(Input, "{error}"))
    }

    pub fn is_written(&self, buffer: usize) -> bool {
        self.allocations.get(buffer).is_some_and(|allocation| allocation.is_written.load(Relaxed))
    }

    pub fn into_outputs(self, count: usize) -> Vec<Tensor> {
        for buffer in 0..count.min(self.allocations.len()) {
            let size = self.read(buffer).as_bytes().len() as u64;
            let region = Region::contiguous(Memory::Hbm(buffer), 1, 0, size);
            self.prepare(&Access { usage: Use::Read, region, format: Format::U8 });
        }
        let tensors = self.allocations.into_iter().take(count).map(|allocation| allocation.tensor.into_inner());
        tensors.map(|tensor| tensor.unwrap_or_else(PoisonError::into_inner)).collect()
    }
}

/// Binds tensors by name.
fn in_declared_order(declared: &[TensorSpec], given: Vec<Tensor>) -> Result<Vec<Tensor>, Error> {
    let mut by_name = std::collections::BTreeMap::new();
    for tensor in given {
        if let Some(twice) = by_name.insert(tensor.spec().name.clone(), tensor) {
            return Err(cause!(Input, "the input `{}` is given twice", twice.spec().name).into());
        }
    }
    let bind = |spec: &TensorSpec| match by_name.remove(&spec.name) {
        Some(tensor) if tensor.spec() == spec => Ok(tensor),
        Some(tensor) => Err(cause!(Input, "`{}` must be a {spec}, not a {}", spec.name, tensor.spec()).into()),
        None => Err(cause!(Input, "the input `{}`, a {spec}, is missing", spec.name).into()),
    };
    let bound = declared.iter().map(bind).collect::<Result<_, Error>>()?;
    match by_name.into_keys().next() {
        Some(name) => Err(cause!(Input, "the program has no input `{name}`").into()),
        None => Ok(bound),
    }
}
