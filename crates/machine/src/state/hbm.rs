//! The buffers of HBM during a run. The cores share them.

use std::ops::Range;

use hadal_executor::Memory as Pages;
use hadal_numerics::Format;
use hadal_tensors::{Tensor, TensorSpec};

use super::unwritten::Touched;
use crate::base::error::{Error, Result};
use crate::base::options::Fill;
use crate::base::region::{Access, Use};
use crate::image::loaded::Image;
use crate::image::placement::{Buffer, Contents};

/// The bytes that get their garbage together. Most transfers write runs that are whole blocks, and so need none.
const BLOCK: usize = 256;

/// What has happened to one of the image's buffers.
pub(crate) struct Allocation {
    pub size: usize,
    /// `None` if it starts without garbage.
    touched: Option<Touched<BLOCK>>,
    /// It is an input or a constant, which is copied before it is written.
    pub is_shared: bool,
    /// The program has written to it.
    pub is_written: bool,
}

impl Allocation {
    /// Notes an access, and lists the bytes that need their garbage first, lowest first within each run.
    pub fn touch(&mut self, access: &Access) -> Vec<Range<usize>> {
        let mut new = Vec::<Range<usize>>::new();
        let Some(touched) = &mut self.touched else { return new };
        let (region, is_exact) = access.region.coalesced(BLOCK as u64);
        let overwritten = u8::from(is_exact && access.usage == Use::Write);
        region.runs().for_each(|start| {
            touched.claim(start as usize..(start + region.run) as usize, 1, overwritten, |block, _| {
                let end = block.end.min(self.size);
                match new.last_mut() {
                    Some(last) if last.end == block.start => last.end = end,
                    _ => new.push(block.start..end),
                }
            });
        });
        new
    }
}

/// The buffers of a run, each with its contents.
pub(crate) fn allocate(image: &Image, inputs: Vec<Tensor>, fill: Fill) -> Result<(Vec<Allocation>, Vec<Pages>), Error> {
    let mut inputs = in_declared_order(&image.inputs, inputs)?;
    let allocate = |buffer: &Buffer| {
        let size = buffer.size as usize;
        let plain = || TensorSpec::new(&buffer.name, Format::U8, [size]);
        let tensor = match buffer.contents {
            Contents::Input(input) => Ok(inputs[input].share()),
            Contents::Output { output, input: Some(input) } => {
                inputs[input].share().reinterpret(image.outputs[output].clone())
            }
            Contents::Output { output, input: None } => Tensor::zeros(image.outputs[output].clone()),
            Contents::Constant(ref bytes) => Tensor::from_bytes(plain(), bytes.clone()),
            Contents::Scratch => Tensor::zeros(plain()),
        };
        let is_shared = !matches!(buffer.contents, Contents::Scratch | Contents::Output { input: None, .. });
        let touched = (!is_shared && fill != Fill::ZEROS).then(|| Touched::new(size)).transpose()?;
        Ok((
            Allocation { size, touched, is_shared, is_written: false },
            pages(tensor.map_err(Error::input)?, is_shared),
        ))
    };
    image.placement.buffers.iter().map(allocate).collect()
}

/// Hands a tensor's bytes to the executor.
pub(crate) fn pages(tensor: Tensor, is_shared: bool) -> Pages {
    match is_shared {
        true => Pages::read_only(tensor, Tensor::as_bytes),
        false => Pages::writable(tensor, |tensor| tensor.as_bytes_mut().expect("it needs no copy")),
    }
}

/// Takes them back.
pub(crate) fn take_tensor(pages: &mut Pages) -> Tensor {
    std::mem::replace(pages, Pages::tokens()).into_owner().expect("a buffer is a tensor")
}

/// Writes garbage over bytes that start at a whole word.
pub(crate) fn fill_bytes(bytes: &mut [u8], fill: Fill) {
    let (words, rest) = bytes.as_chunks_mut();
    words.fill(fill.0.to_le_bytes());
    rest.iter_mut().enumerate().for_each(|(offset, byte)| *byte = fill.byte(offset));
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
