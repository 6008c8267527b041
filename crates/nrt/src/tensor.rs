//! Tensors, which are plain bytes here, and sets of them.

use std::ffi::{c_char, c_int};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use memmap2::{MmapMut, MmapRaw};

use crate::boundary::{In, Out};
use crate::runtime::{Handle, release, runtime};
use crate::status::{Failure, Outcome, Status, ensure};

const DEVICE: c_int = 0;
const VIRTUAL: c_int = 2;

/// A stretch of memory that the caller can reach too, and must not change while a call uses it.
#[derive(Clone, Default)]
pub struct Tensor {
    /// Keeps the memory, unless it is the caller's own.
    pages: Option<Arc<MmapRaw>>,
    address: usize,
    pub size: usize,
    pub core: u32,
    /// The executions that have written it.
    pub completions: Arc<AtomicU64>,
}

impl Tensor {
    pub fn of(handle: Handle) -> Outcome<Self> {
        runtime(|runtime| runtime.tensors.get(handle).cloned())
    }

    fn part(&self, offset: usize, size: usize) -> Outcome<*mut u8> {
        let is_inside = offset.checked_add(size).is_some_and(|end| end <= self.size);
        ensure!(is_inside, INVALID, "{size} bytes at offset {offset} do not lie in a tensor of {}", self.size);
        Ok((self.address + offset) as *mut u8)
    }

    pub fn read(&self, buffer: *mut u8, offset: usize, size: usize) -> Outcome {
        copy(self.part(offset, size)?, buffer, size)
    }

    pub fn write(&self, buffer: *const u8, offset: usize, size: usize) -> Outcome {
        copy(buffer, self.part(offset, size)?, size)
    }

    pub fn copy(&self, offset: usize, to: &Self, to_offset: usize, size: usize) -> Outcome {
        copy(self.part(offset, size)?, to.part(to_offset, size)?, size)
    }

    fn register(self, handle: Out<Handle>) -> Outcome {
        let handle = handle.checked()?;
        runtime(|runtime| handle.set(runtime.tensors.add(self)))
    }
}

impl AsRef<[u8]> for Tensor {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the memory is that of `pages`, or a buffer that the caller keeps for as long as the tensor.
        if self.size == 0 { &[] } else { unsafe { std::slice::from_raw_parts(self.address as *const u8, self.size) } }
    }
}

fn copy(from: *const u8, to: *mut u8, size: usize) -> Outcome {
    ensure!(size == 0 || !from.is_null() && !to.is_null(), INVALID, "the buffer is a null pointer");
    // SAFETY: a tensor's side has been checked, and a buffer's size is the caller's promise.
    unsafe { to.copy_from(from, size) };
    Ok(())
}

#[repr(C)]
struct Batch {
    tensor: Handle,
    operations: In<Operation>,
    count: u32,
}

#[repr(C)]
struct Operation {
    offset: usize,
    size: usize,
    buffer: *mut u8,
}

fn each_operation(batches: &[Batch], act: impl Fn(&Tensor, &Operation) -> Outcome) -> Outcome {
    batches.iter().try_for_each(|batch| {
        let tensor = Tensor::of(batch.tensor)?;
        batch.operations.slice(batch.count as usize)?.iter().try_for_each(|operation| act(&tensor, operation))
    })
}

exports! { "NRT_2.0.0":
    fn nrt_tensor_allocate(placement: c_int, core: c_int, size: usize, _name: In<c_char>, tensor: Out<Handle>) {
        let core = runtime(|runtime| runtime.core(if placement == DEVICE { core } else { -1 }, Status::INVALID))?;
        ensure!((DEVICE..=VIRTUAL).contains(&placement), INVALID, "there is no placement {placement}");
        let pages = MmapMut::map_anon(size).map_err(|why| Failure::new(Status::RESOURCE, format_args!("{size} bytes: {why}")))?;
        let pages = MmapRaw::from(pages);
        let address = pages.as_mut_ptr() as usize;
        Tensor { pages: Some(pages.into()), address, size, core, ..Tensor::default() }.register(tensor)
    }

    fn nrt_tensor_allocate_empty(_name: In<c_char>, tensor: Out<Handle>) {
        Tensor::default().register(tensor)
    }

    fn nrt_tensor_allocate_slice(source: Handle, offset: usize, size: usize, _name: In<c_char>, slice: Out<Handle>) {
        let source = Tensor::of(source)?;
        let address = source.part(offset, size)? as usize;
        Tensor { address, size, completions: Arc::default(), ..source }.register(slice)
    }

    fn nrt_tensor_attach_buffer(tensor: Handle, buffer: *mut u8, size: usize) {
        ensure!(!buffer.is_null() && size <= isize::MAX as usize, INVALID, "the buffer is null, or too large");
        runtime(|runtime| {
            let tensor = runtime.tensors.get(tensor)?;
            (tensor.pages, tensor.address, tensor.size) = (None, buffer as usize, size);
            Ok(())
        })
    }

    fn nrt_tensor_free(tensor: Out<Handle>) -> () {
        release(tensor, |runtime, handle| runtime.tensors.remove(handle).map(drop))
    }

    fn nrt_tensor_read(tensor: Handle, buffer: *mut u8, offset: usize, size: usize) {
        Tensor::of(tensor)?.read(buffer, offset, size)
    }

    fn nrt_tensor_write(tensor: Handle, buffer: *const u8, offset: usize, size: usize) {
        Tensor::of(tensor)?.write(buffer, offset, size)
    }

    fn nrt_tensor_read_batch(batches: In<Batch>, count: usize, _untracked: bool) {
        each_operation(batches.slice(count)?, |tensor, it| tensor.read(it.buffer, it.offset, it.size))
    }

    fn nrt_tensor_write_batch(batches: In<Batch>, count: usize, _untracked: bool) {
        each_operation(batches.slice(count)?, |tensor, it| tensor.write(it.buffer, it.offset, it.size))
    }

    fn nrt_tensor_copy(from: Handle, from_offset: usize, to: Handle, to_offset: usize, size: usize) {
        Tensor::of(from)?.copy(from_offset, &Tensor::of(to)?, to_offset, size)
    }

    fn nrt_tensor_memset(tensor: Handle, offset: usize, value: c_int, size: usize) {
        let tensor = Tensor::of(tensor)?;
        // SAFETY: the range has been checked.
        tensor.part(offset, size).map(|start| unsafe { start.write_bytes(value as u8, size) })
    }

    fn nrt_tensor_get_size(tensor: Handle) -> usize {
        Ok(Tensor::of(tensor)?.size)
    }

    fn nrt_tensor_get_va(tensor: Handle) -> *mut u8 {
        Tensor::of(tensor)?.part(0, 0)
    }

    fn nrt_tensor_get_lnc_index(tensor: Handle, core: Out<c_int>) {
        core.set(Tensor::of(tensor)?.core as c_int)
    }

    fn nrt_memcpy_to_device(to: *mut u8, from: *const u8, size: usize) {
        copy(from, to, size)
    }

    fn nrt_tensor_check_output_completion(tensor: Handle, microseconds: i64, expected: u64) {
        ensure!(tensor != Handle::NULL, INVALID, "the tensor is null");
        let started = Instant::now();
        while Tensor::of(tensor)?.completions.load(Ordering::Acquire) < expected {
            let has_time = microseconds < 0 || started.elapsed().as_micros() < microseconds as u128;
            ensure!(has_time, TIMEOUT, "the tensor has not been written {expected} times");
            std::thread::sleep(Duration::from_micros(200));
        }
        Ok(())
    }

    fn nrt_tensor_reset_output_completion(tensor: Handle) {
        ensure!(tensor != Handle::NULL, INVALID, "the tensor is null");
        Tensor::of(tensor).map(|tensor| tensor.completions.store(0, Ordering::Release))
    }

    fn nrt_allocate_tensor_set(set: Out<Handle>) {
        let set = set.checked()?;
        runtime(|runtime| set.set(runtime.sets.add(Default::default())))
    }

    fn nrt_destroy_tensor_set(set: Out<Handle>) -> () {
        release(set, |runtime, handle| runtime.sets.remove(handle).map(drop))
    }

    fn nrt_add_tensor_to_tensor_set(set: Handle, name: In<c_char>, tensor: Handle) {
        runtime(|runtime| {
            runtime.tensors.get(tensor)?;
            runtime.sets.get(set)?.insert(name.text()?, tensor);
            Ok(())
        })
    }

    fn nrt_get_tensor_from_tensor_set(set: Handle, name: In<c_char>, tensor: Out<Handle>) {
        let name = name.text()?;
        let found = runtime(|runtime| Ok(runtime.sets.get(set)?.get(&name).copied()))?;
        tensor.set(found.ok_or_else(|| Failure::new(Status::FAILURE, format_args!("the set has no tensor `{name}`")))?)
    }
}
