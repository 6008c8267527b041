//! The state between `nrt_init` and `nrt_close`: what each handle stands for.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{c_char, c_int};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use crate::asynchronous::{Tracker, Units};
use crate::boundary::{In, Out, characters};
use crate::model::Model;
use crate::settings::{self, CORES};
use crate::status::{Failure, Outcome, Status, ensure};
use crate::tensor::Tensor;

/// What C holds as an opaque pointer.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Handle(usize);

impl Handle {
    pub const NULL: Self = Self(0);
    /// Above every address of a process, and positive as a signed number.
    const FIRST: usize = 1 << (usize::BITS - 2);

    /// The handle in an argument that may be an address instead.
    pub fn among_addresses(word: usize) -> Option<Self> {
        (word >= Self::FIRST).then_some(Self(word))
    }
}

pub struct Table<T>(HashMap<Handle, T>);

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T> Table<T> {
    pub fn add(&mut self, value: T) -> Handle {
        static NEXT: AtomicUsize = AtomicUsize::new(Handle::FIRST);
        let handle = Handle(NEXT.fetch_add(16, Ordering::Relaxed));
        self.0.insert(handle, value);
        handle
    }

    pub fn get(&mut self, handle: Handle) -> Outcome<&mut T> {
        self.0.get_mut(&handle).ok_or_else(stale)
    }

    pub fn remove(&mut self, handle: Handle) -> Outcome<T> {
        self.0.remove(&handle).ok_or_else(stale)
    }
}

fn stale() -> Failure {
    Failure::new(Status::INVALID_HANDLE, "a handle is null, freed, or of another kind")
}

#[derive(Default)]
pub struct Runtime {
    pub cores: u32,
    pub models: Table<Arc<Model>>,
    pub tensors: Table<Tensor>,
    pub sets: Table<HashMap<String, Handle>>,
    /// The execution units of the asynchronous calls, by core.
    pub units: BTreeMap<u16, Units>,
    pub trackers: Table<Tracker>,
}

/// Without a runtime, the status that says why.
static STATE: Mutex<Result<Runtime, Status>> = Mutex::new(Err(Status::UNINITIALIZED));

/// Nothing slow is done under this lock.
pub fn runtime<T>(body: impl FnOnce(&mut Runtime) -> Outcome<T>) -> Outcome<T> {
    match &mut *STATE.lock().unwrap_or_else(PoisonError::into_inner) {
        Ok(runtime) => body(runtime),
        Err(status) => Err(Failure::new(*status, "the runtime is not running; call nrt_init")),
    }
}

/// For the functions that free something, and have no status: after `nrt_close` there is nothing left to free.
pub fn release(handle: Out<Handle>, free: impl FnOnce(&mut Runtime, Handle) -> Outcome) -> Outcome {
    match (
        handle.replace(Handle::NULL).unwrap_or(Handle::NULL),
        &mut *STATE.lock().unwrap_or_else(PoisonError::into_inner),
    ) {
        (Handle::NULL, _) | (_, Err(_)) => Ok(()),
        (handle, Ok(runtime)) => free(runtime, handle),
    }
}

impl Runtime {
    /// A core by its number among the visible ones, where -1 means any.
    pub fn core(&self, number: c_int, otherwise: Status) -> Outcome<u32> {
        let core = if number == -1 { 0 } else { number as u32 };
        let refusal =
            || Failure::new(otherwise, format_args!("core {number} is not one of the {} visible", self.cores));
        (core < self.cores).then_some(core).ok_or_else(refusal)
    }
}

#[repr(C)]
struct Version {
    numbers: [u64; 4],
    detail: [u8; 128],
    git_hash: [u8; 64],
}

#[repr(C)]
struct Instance {
    family: u32,
    size: u32,
    architecture: [u8; 16],
    revision: [u8; 8],
}

/// The codes of Trn2 and of its 48xlarge size.
const TRN2: u32 = 5;
const LARGEST: u32 = 7;

exports! { "NRT_2.0.0":
    fn nrt_init(_framework: c_int, _version: In<c_char>, _layer_version: In<c_char>) {
        let (cores, mut state) = (settings::visible_cores()?, STATE.lock().unwrap_or_else(PoisonError::into_inner));
        if state.is_err() {
            *state = Ok(Runtime { cores, ..Runtime::default() });
        }
        Ok(())
    }

    fn nrt_close() -> () {
        let mut state = STATE.lock().unwrap_or_else(PoisonError::into_inner);
        if state.is_ok() {
            *state = Err(Status::CLOSED);
        }
        Ok(())
    }

    fn nrt_get_version(version: Out<Version>, size: usize) {
        ensure!(size >= size_of::<[u64; 4]>(), INVALID, "{size} bytes cannot hold a version");
        let detail = characters(concat!("Hadal ", env!("CARGO_PKG_VERSION"), ", an emulator"));
        version.set_part(Version { numbers: [2, 0, 0, 0], detail, git_hash: [0; 64] }, size).map(drop)
    }

    fn nrt_get_instance_info(instance: Out<Instance>, size: usize) {
        let own = Instance { family: TRN2, size: LARGEST, architecture: characters("cayman"), revision: characters("hadal") };
        instance.set_part(own, size).map(drop)
    }

    fn nrt_get_total_vnc_count(count: Out<u32>) {
        count.set(CORES)
    }

    fn nrt_get_total_nc_count(count: Out<u32>) {
        count.set(CORES)
    }

    fn nrt_get_visible_vnc_count(count: Out<u32>) {
        count.set(visible()?)
    }

    fn nrt_get_visible_nc_count(count: Out<u32>) {
        count.set(visible()?)
    }
}

fn visible() -> Outcome<u32> {
    runtime(|runtime| Ok(runtime.cores)).or_else(|_| settings::visible_cores())
}
