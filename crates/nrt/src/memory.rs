//! The memory behind tensors, and how much of each core's is in use.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use hadal_machine::Options;
use memmap2::{MmapMut, MmapRaw};

use crate::boundary::Out;
use crate::runtime::{Runtime, runtime};
use crate::settings::CORES;
use crate::status::{Failure, Outcome, Status, ensure};

/// The HBM of one logical core of a Trn2.
const CORE_BYTES: usize = 24 << 30;
/// Garbage is written in chunks of this size, each when it is first used, so that the rest stays out of memory.
const CHUNK: usize = 64 << 10;

/// By core, the bytes of its allocations that some tensor still uses.
static ALLOCATED: [AtomicUsize; CORES as usize] = [const { AtomicUsize::new(0) }; CORES as usize];

/// What `nrt_tensor_allocate` gives. As on the chip, it does not start as zeros.
pub struct Allocation {
    pages: MmapRaw,
    /// The core whose HBM holds it, unless the host does.
    pub device: Option<u32>,
    /// By chunk, whether it has never been used.
    is_fresh: Mutex<Vec<bool>>,
}

impl Allocation {
    pub fn new(size: usize, device: Option<u32>) -> Outcome<Self> {
        let refusal = |why| Failure::new(Status::RESOURCE, format_args!("{size} bytes: {why}"));
        let pages = MmapMut::map_anon(size).map_err(refusal)?.into();
        if let Some(core) = device {
            ALLOCATED[core as usize].fetch_add(size, Ordering::Relaxed);
        }
        Ok(Self { pages, device, is_fresh: vec![true; size.div_ceil(CHUNK)].into() })
    }

    pub fn address(&self) -> usize {
        self.pages.as_mut_ptr() as usize
    }

    /// Readies some of its bytes for use: puts garbage in their fresh chunks, unless the use `overwrites` a whole one.
    pub fn prepare(&self, bytes: Range<usize>, overwrites: bool) -> Outcome {
        let mut is_fresh = self.is_fresh.lock().unwrap_or_else(PoisonError::into_inner);
        for index in bytes.start / CHUNK..bytes.end.div_ceil(CHUNK) {
            let chunk = index * CHUNK..self.pages.len().min((index + 1) * CHUNK);
            if is_fresh[index] && !(overwrites && bytes.start <= chunk.start && chunk.end <= bytes.end) {
                let word = Options::default().fill()?.0.to_le_bytes();
                // SAFETY: the chunk lies in the mapping, and nobody uses a chunk while it is fresh.
                let chunk =
                    unsafe { std::slice::from_raw_parts_mut(self.pages.as_mut_ptr().add(chunk.start), chunk.len()) };
                let (words, rest) = chunk.as_chunks_mut();
                words.fill(word);
                rest.copy_from_slice(&word[..rest.len()]);
            }
            is_fresh[index] = false;
        }
        Ok(())
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if let Some(core) = self.device {
            ALLOCATED[core as usize].fetch_sub(self.pages.len(), Ordering::Relaxed);
        }
    }
}

/// The HBM that a model takes, or several models on one core.
#[derive(Clone, Copy, Default)]
pub struct ModelBytes {
    /// Instructions and constants.
    pub own: usize,
    /// The models of a core run one at a time, and so share this part.
    pub scratch: usize,
}

impl Runtime {
    /// The bytes that a core would have in use with one `more` model.
    fn bytes_used(&self, core: u32, more: ModelBytes) -> usize {
        let ModelBytes { own, scratch } = self.models_on(core).fold(more, |all, model| ModelBytes {
            own: all.own.saturating_add(model.bytes.own),
            scratch: all.scratch.max(model.bytes.scratch),
        });
        ALLOCATED[core as usize].load(Ordering::Relaxed).saturating_add(own).saturating_add(scratch)
    }

    pub fn ensure_room(&self, core: u32, more: ModelBytes) -> Outcome {
        let needed = self.bytes_used(core, more);
        ensure!(needed <= CORE_BYTES, RESOURCE, "core {core} would need {needed} bytes, and has {CORE_BYTES}");
        Ok(())
    }
}

#[repr(C)]
struct Statistics {
    used: usize,
    limit: usize,
}

exports! { "NRT_2.0.0":
    fn nrt_get_vnc_memory_stats(core: u32, statistics: Out<Statistics>, size: usize, written: Out<usize>) {
        let used = runtime(|runtime| Ok(runtime.bytes_used(runtime.core(core, Status::INVALID)?, ModelBytes::default())))?;
        // SAFETY: the caller's struct has that size.
        let size = unsafe { statistics.set_part(Statistics { used, limit: CORE_BYTES }, size) }?;
        written.set_if_wanted(size);
        Ok(())
    }
}
