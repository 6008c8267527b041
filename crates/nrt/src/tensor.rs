//! Tensors, which are plain bytes here, and sets of them.

use std::ffi::{c_char, c_int};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use hadal_neff::Bytes;

use crate::boundary::{In, Out};
use crate::memory::{Allocation, ModelBytes};
use crate::runtime::{Handle, release, runtime};
use crate::status::{Failure, Outcome, Status, ensure};

const DEVICE: c_int = 0;
const HOST: c_int = 1;
const VIRTUAL: c_int = 2;
/// A tensor in the host's physical memory must fit in one of the kernel's pages.
const HOST_BYTES: usize = 4 << 20;

/// A stretch of memory that the caller can reach too, and must not change while a call uses it.
#[derive(Clone, Default)]
pub struct Tensor {
    /// Keeps the memory, unless that is a buffer which the caller keeps for as long as the tensor.
    allocation: Option<Arc<Allocation>>,
    address: usize,
    size: usize,
    pub core: u32,
    /// The executions that have written it.
    pub completions: Arc<AtomicU64>,
}

impl Tensor {
    pub fn of(handle: Handle) -> Outcome<Self> {
        runtime(|runtime| runtime.tensors.get(handle).cloned())
    }

    pub fn size(&self) -> usize {
        self.size
    }

    fn address_of(&self, offset: usize, size: usize) -> Outcome<usize> {
        let is_inside = offset.checked_add(size).is_some_and(|end| end <= self.size);
        ensure!(is_inside, INVALID, "{size} bytes at offset {offset} do not lie in a tensor of {}", self.size);
        Ok(self.address + offset)
    }

    /// The start of some of its bytes, ready for a use that reads them or `overwrites` them all.
    fn part(&self, offset: usize, size: usize, overwrites: bool) -> Outcome<*mut u8> {
        let address = self.address_of(offset, size)?;
        if let Some(allocation) = &self.allocation {
            let start = address - allocation.address();
            allocation.prepare(start..start + size, overwrites)?;
        }
        Ok(address as *mut u8)
    }

    /// All its bytes, shared and not copied.
    pub fn bytes(&self) -> Outcome<Bytes> {
        self.part(0, self.size, false).map(|_| Bytes::from_owner(Prepared(self.clone())))
    }

    /// # Safety
    /// The buffer, unless it is null, has room for `size` bytes.
    pub unsafe fn read(&self, buffer: *mut u8, offset: usize, size: usize) -> Outcome {
        // SAFETY: the tensor's side has been checked, and the buffer's is the caller's promise.
        unsafe { copy(self.part(offset, size, false)?, buffer, size) }
    }

    /// # Safety
    /// The buffer, unless it is null, has `size` bytes.
    pub unsafe fn write(&self, buffer: *const u8, offset: usize, size: usize) -> Outcome {
        // SAFETY: as in `read`.
        unsafe { copy(buffer, self.part(offset, size, !buffer.is_null())?, size) }
    }

    /// Writes a result over all its bytes, and counts that as a completion.
    pub fn fill(&self, bytes: &[u8]) -> Outcome {
        // SAFETY: the buffer is a slice of that length.
        unsafe { self.write(bytes.as_ptr(), 0, bytes.len()) }?;
        self.completions.fetch_add(1, Ordering::Release);
        Ok(())
    }

    /// A rank cannot use the memory of another's core.
    pub fn ensure_on(&self, core: u32, name: &str) -> Outcome {
        let own = self.allocation.as_ref().and_then(|allocation| allocation.device).unwrap_or(core);
        ensure!(own == core, INVALID, "{name} is on core {own}, and the rank that uses it is on core {core}");
        Ok(())
    }

    /// The chip cannot copy from one core's memory to another's.
    pub fn ensure_reaches(&self, other: &Self) -> Outcome {
        if let [Some(from), Some(to)] = [self, other].map(|tensor| tensor.allocation.as_ref()?.device) {
            ensure!(from == to, INVALID, "a copy cannot go from a tensor on core {from} to one on core {to}");
        }
        Ok(())
    }

    pub fn copy(&self, offset: usize, to: &Self, to_offset: usize, size: usize) -> Outcome {
        self.ensure_reaches(to)?;
        // SAFETY: `part` has checked the source.
        unsafe { to.write(self.part(offset, size, false)?, to_offset, size) }
    }

    fn register(self, handle: Out<Handle>) -> Outcome {
        let handle = handle.checked()?;
        runtime(|runtime| handle.set(runtime.tensors.add(self)))
    }
}

/// A tensor all of whose bytes are ready to be read.
struct Prepared(Tensor);

impl AsRef<[u8]> for Prepared {
    fn as_ref(&self) -> &[u8] {
        let Tensor { address, size, .. } = self.0;
        // SAFETY: the memory lasts as long as the tensor.
        if size == 0 { &[] } else { unsafe { std::slice::from_raw_parts(address as *const u8, size) } }
    }
}

/// # Safety
/// Each side, unless it is null, has `size` bytes.
unsafe fn copy(from: *const u8, to: *mut u8, size: usize) -> Outcome {
    ensure!(size == 0 || !from.is_null() && !to.is_null(), INVALID, "the buffer is a null pointer");
    // SAFETY: the caller's promise.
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

/// # Safety
/// There are `count` batches, each with as many operations as it says, and each buffer is as `act` needs it.
unsafe fn each_operation(
    batches: In<Batch>,
    count: usize,
    act: unsafe fn(&Tensor, *mut u8, usize, usize) -> Outcome,
) -> Outcome {
    // SAFETY: the caller's promise.
    unsafe {
        for batch in batches.slice(count)? {
            let tensor = Tensor::of(batch.tensor)?;
            for &Operation { offset, size, buffer } in batch.operations.slice(batch.count as usize)? {
                act(&tensor, buffer, offset, size)?;
            }
        }
    }
    Ok(())
}

exports! { "NRT_2.0.0":
    fn nrt_tensor_allocate(placement: c_int, core: c_int, size: usize, _name: In<c_char>, tensor: Out<Handle>) {
        let (core, allocation) = runtime(|runtime| {
            ensure!((DEVICE..=VIRTUAL).contains(&placement), INVALID, "there is no placement {placement}");
            ensure!(placement != HOST || size <= HOST_BYTES, INVALID, "a host tensor has at most {HOST_BYTES} bytes");
            let core = runtime.core(if placement == DEVICE && core != -1 { core as u32 } else { 0 }, Status::INVALID)?;
            if placement == DEVICE {
                runtime.ensure_room(core, ModelBytes { own: size, scratch: 0 })?;
            }
            Ok((core, Allocation::new(size, (placement == DEVICE).then_some(core))?))
        })?;
        let address = allocation.address();
        Tensor { allocation: Some(allocation.into()), address, size, core, ..Tensor::default() }.register(tensor)
    }

    fn nrt_tensor_allocate_empty(_name: In<c_char>, tensor: Out<Handle>) {
        Tensor::default().register(tensor)
    }

    fn nrt_tensor_allocate_slice(source: Handle, offset: usize, size: usize, _name: In<c_char>, slice: Out<Handle>) {
        let source = Tensor::of(source)?;
        let address = source.address_of(offset, size)?;
        Tensor { address, size, completions: Arc::default(), ..source }.register(slice)
    }

    fn nrt_tensor_attach_buffer(tensor: Handle, buffer: *mut u8, size: usize) {
        ensure!(!buffer.is_null() && size <= isize::MAX as usize, INVALID, "the buffer is null, or too large");
        runtime(|runtime| {
            let tensor = runtime.tensors.get(tensor)?;
            (tensor.allocation, tensor.address, tensor.size) = (None, buffer as usize, size);
            Ok(())
        })
    }

    fn nrt_tensor_free(tensor: Out<Handle>) -> () {
        // SAFETY: the caller's variable holds a handle.
        unsafe { release(tensor, |runtime, handle| runtime.tensors.remove(handle).map(drop)) }
    }

    fn nrt_tensor_read(tensor: Handle, buffer: *mut u8, offset: usize, size: usize) {
        // SAFETY: the caller's buffer has that size.
        unsafe { Tensor::of(tensor)?.read(buffer, offset, size) }
    }

    fn nrt_tensor_write(tensor: Handle, buffer: *const u8, offset: usize, size: usize) {
        // SAFETY: the caller's buffer has that size.
        unsafe { Tensor::of(tensor)?.write(buffer, offset, size) }
    }

    fn nrt_tensor_read_batch(batches: In<Batch>, count: usize, _untracked: bool) {
        // SAFETY: the caller's arrays and buffers have the sizes that it gives.
        unsafe { each_operation(batches, count, Tensor::read) }
    }

    fn nrt_tensor_write_batch(batches: In<Batch>, count: usize, _untracked: bool) {
        // SAFETY: as above.
        unsafe { each_operation(batches, count, |tensor, buffer, offset, size| tensor.write(buffer, offset, size)) }
    }

    fn nrt_tensor_copy(from: Handle, from_offset: usize, to: Handle, to_offset: usize, size: usize) {
        Tensor::of(from)?.copy(from_offset, &Tensor::of(to)?, to_offset, size)
    }

    fn nrt_tensor_memset(tensor: Handle, offset: usize, value: c_int, size: usize) {
        let tensor = Tensor::of(tensor)?;
        // SAFETY: the range has been checked.
        tensor.part(offset, size, true).map(|start| unsafe { start.write_bytes(value as u8, size) })
    }

    fn nrt_tensor_get_size(tensor: Handle) -> usize {
        Ok(Tensor::of(tensor)?.size)
    }

    fn nrt_tensor_get_va(tensor: Handle) -> *mut u8 {
        Tensor::of(tensor).and_then(|tensor| tensor.part(0, tensor.size, false))
    }

    fn nrt_tensor_get_lnc_index(tensor: Handle, core: Out<c_int>) {
        core.set(Tensor::of(tensor)?.core as c_int)
    }

    fn nrt_memcpy_to_device(to: *mut u8, from: *const u8, size: usize) {
        // SAFETY: the caller's buffers have that size.
        unsafe { copy(from, to, size) }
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
        // SAFETY: the caller's variable holds a handle.
        unsafe { release(set, |runtime, handle| runtime.sets.remove(handle).map(drop)) }
    }

    fn nrt_add_tensor_to_tensor_set(set: Handle, name: In<c_char>, tensor: Handle) {
        // SAFETY: the caller gives a C string.
        let name = unsafe { name.text() };
        runtime(|runtime| {
            runtime.tensors.get(tensor)?;
            runtime.sets.get(set)?.insert(name?, tensor);
            Ok(())
        })
    }

    fn nrt_get_tensor_from_tensor_set(set: Handle, name: In<c_char>, tensor: Out<Handle>) {
        // SAFETY: the caller gives a C string.
        let name = unsafe { name.text() }?;
        let found = runtime(|runtime| Ok(runtime.sets.get(set)?.get(&name).copied()))?;
        tensor.set(found.ok_or_else(|| Failure::new(Status::FAILURE, format_args!("the set has no tensor `{name}`")))?)
    }
}
