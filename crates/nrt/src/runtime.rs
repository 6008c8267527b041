//! The state between `nrt_init` and `nrt_close`: what each handle stands for.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{c_char, c_int};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use crate::asynchronous::Requests;
use crate::boundary::{In, Out};
use crate::collective::Collective;
use crate::communicator::Communicator;
use crate::model::Model;
use crate::settings;
use crate::status::{Failure, Outcome, Status, ensure};
use crate::tensor::Tensor;
use crate::trace::Trace;

/// What C holds as an opaque pointer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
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

pub struct Table<T>(BTreeMap<Handle, T>);

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Table<T> {
    pub const fn new() -> Self {
        Self(BTreeMap::new())
    }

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

/// Lets work that is under way see that the runtime which started it has been closed.
#[derive(Clone, Default)]
pub struct Lifetime(Arc<AtomicBool>);

impl Lifetime {
    pub fn ensure_open(&self) -> Outcome {
        ensure!(!self.0.load(Ordering::Relaxed), CLOSED, "nrt_close has been called");
        Ok(())
    }
}

#[derive(Default)]
pub struct Runtime {
    pub lifetime: Lifetime,
    pub cores: u32,
    pub models: Table<Arc<Model>>,
    pub tensors: Table<Tensor>,
    pub sets: Table<HashMap<String, Handle>>,
    /// By core.
    pub communicators: BTreeMap<u32, Arc<Communicator>>,
    pub collectives: Table<Arc<Collective>>,
    pub requests: Requests,
    pub trace: Option<Trace>,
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

/// Frees what a handle stands for and makes it null. After `nrt_close` there is nothing left to free.
///
/// # Safety
/// The place, unless it is null, holds a handle.
pub unsafe fn release(handle: Out<Handle>, free: impl FnOnce(&mut Runtime, Handle) -> Outcome) -> Outcome {
    // SAFETY: the caller's promise.
    let handle = unsafe { handle.replace(Handle::NULL) }.unwrap_or(Handle::NULL);
    match &mut *STATE.lock().unwrap_or_else(PoisonError::into_inner) {
        Ok(runtime) if handle != Handle::NULL => free(runtime, handle),
        _ => Ok(()),
    }
}

impl Runtime {
    /// Checks a core's number, which counts from the first visible one.
    pub fn core(&self, number: u32, otherwise: Status) -> Outcome<u32> {
        let refusal = || format!("core {} is not one of the {} visible", number as c_int, self.cores);
        (number < self.cores).then_some(number).ok_or_else(|| Failure::new(otherwise, refusal()))
    }

    pub fn models_on(&self, core: u32) -> impl Iterator<Item = &Arc<Model>> {
        self.models.0.values().filter(move |model| model.core == core)
    }
}

exports! { "NRT_2.0.0":
    fn nrt_init(_framework: c_int, _version: In<c_char>, _layer_version: In<c_char>) {
        let (cores, mut state) = (settings::visible_cores()?, STATE.lock().unwrap_or_else(PoisonError::into_inner));
        if state.is_err() {
            *state = Ok(Runtime { cores, ..Runtime::default() });
        }
        Ok(())
    }

    /// Once it returns, no request touches the caller's memory.
    fn nrt_close() -> () {
        let mut state = STATE.lock().unwrap_or_else(PoisonError::into_inner);
        let Ok(running) = &mut *state else { return Ok(()) };
        let closed = std::mem::take(running);
        *state = Err(Status::CLOSED);
        drop(state);
        closed.lifetime.0.store(true, Ordering::Relaxed);
        closed.requests.drain();
        Ok(())
    }
}
