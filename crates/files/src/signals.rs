//! Signals that would end the process in the middle of a file.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::{io, mem, ptr};

use libc::{SIG_DFL, SIG_IGN, SIGBUS, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ, sigaction, sighandler_t};

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn action(handler: sighandler_t, flags: c_int) -> sigaction {
    // SAFETY: all zeros are a valid `sigaction`, with an empty mask.
    let mut action: sigaction = unsafe { mem::zeroed() };
    (action.sa_sigaction, action.sa_flags) = (handler, flags);
    action
}

/// Sets what a signal does, if `new` is given, and returns what it did before.
fn exchange(signal: c_int, new: Option<&sigaction>) -> sigaction {
    let mut old = action(SIG_DFL, 0);
    // SAFETY: the pointers are valid, and each handler is of this file or was installed before.
    unsafe { sigaction(signal, new.map_or(ptr::null(), ptr::from_ref), &mut old) };
    old
}

/// The number of postponements, and the signals that the first of them took over.
static POSTPONED: Mutex<(usize, Vec<c_int>)> = Mutex::new((0, Vec::new()));
static PENDING: AtomicI32 = AtomicI32::new(0);

/// While one exists, a signal that would end the process waits. One that the process ignores or handles, as Python and
/// the debugger do Ctrl-C, is left alone.
pub(crate) struct Postponement(());

impl Postponement {
    pub fn begin() -> Self {
        extern "C" fn remember(signal: c_int) {
            PENDING.store(signal, SeqCst);
        }
        let (count, taken) = &mut *lock(&POSTPONED);
        if mem::replace(count, *count + 1) == 0 {
            let is_fatal = |&signal: &c_int| exchange(signal, None).sa_sigaction == SIG_DFL;
            taken.extend([SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGXFSZ].into_iter().filter(is_fatal));
            for &signal in &*taken {
                // Without its signal, a write past the limit on a file's size fails as one to a full disk does.
                let handler = if signal == SIGXFSZ { SIG_IGN } else { remember as *const () as sighandler_t };
                exchange(signal, Some(&action(handler, 0)));
            }
        }
        Self(())
    }
}

impl Drop for Postponement {
    fn drop(&mut self) {
        let (count, taken) = &mut *lock(&POSTPONED);
        *count -= 1;
        if *count == 0 {
            taken.drain(..).for_each(|signal| _ = exchange(signal, Some(&action(SIG_DFL, 0))));
            if let signal @ 1.. = PENDING.swap(0, SeqCst) {
                // SAFETY: raising a signal has no preconditions.
                unsafe { libc::raise(signal) };
            }
        }
    }
}

/// Fails once a postponed signal has come.
pub(crate) fn check() -> io::Result<()> {
    if PENDING.load(SeqCst) == 0 { Ok(()) } else { Err(io::Error::other("interrupted")) }
}

/// The length and the flag of each shielded mapping, by its address.
static SHIELDED: Mutex<BTreeMap<usize, (usize, Arc<AtomicBool>)>> = Mutex::new(BTreeMap::new());
static EARLIER_BUS_ACTION: OnceLock<sigaction> = OnceLock::new();

/// While it exists, reading a mapping whose file was cut short gives zeros and sets a flag, where it would be fatal.
pub(crate) struct Shield(usize);

impl Shield {
    pub fn over(pages: &[u8], faulted: Arc<AtomicBool>) -> Self {
        let ours = action(on_bus_error as *const () as sighandler_t, libc::SA_SIGINFO | libc::SA_ONSTACK);
        EARLIER_BUS_ACTION.get_or_init(|| exchange(SIGBUS, Some(&ours)));
        lock(&SHIELDED).insert(pages.as_ptr().addr(), (pages.len(), faulted));
        Self(pages.as_ptr().addr())
    }
}

impl Drop for Shield {
    fn drop(&mut self) {
        lock(&SHIELDED).remove(&self.0);
    }
}

/// It may take the lock: the signal comes from the thread's own read, and no thread reads a mapping while it holds that.
extern "C" fn on_bus_error(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel passes a valid record, which for this signal has an address.
    let address = unsafe { (*info).si_addr() }.addr();
    if let Some((&start, (length, faulted))) = lock(&SHIELDED).range(..=address).next_back()
        && address - start < *length
    {
        faulted.store(true, SeqCst);
        let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANON;
        // SAFETY: this replaces exactly the pages of a live mapping, which are only ever read.
        let zeros = unsafe { libc::mmap(ptr::without_provenance_mut(start), *length, libc::PROT_READ, flags, -1, 0) };
        if zeros != libc::MAP_FAILED {
            return;
        }
    }
    // The read is tried again on return, and then meets whatever it would have met without this handler.
    exchange(signal, Some(EARLIER_BUS_ACTION.get().unwrap_or(&action(SIG_DFL, 0))));
}
