//! Ctrl-C during work that is done without the GIL.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

/// The time between two looks for a signal.
const PATIENCE: Duration = Duration::from_millis(50);
/// That of a main thread, on which the command line does the same work.
const STACK_BYTES: usize = 8 << 20;

/// For work that reports its progress: says whether to go on, and keeps what a signal handler has raised.
pub fn watch(raised: &mut Option<PyErr>) -> impl FnMut(f64) -> bool {
    let mut looked = Instant::now();
    move |_| {
        if raised.is_none() && looked.elapsed() > PATIENCE {
            (*raised, looked) = (Python::attach(|py| py.check_signals()).err(), Instant::now());
        }
        raised.is_none()
    }
}

/// For work that cannot stop everywhere: does it on a thread that Ctrl-C leaves behind. The work is given a function
/// that says whether its result is still wanted.
pub fn abandonable<T: Send + 'static>(
    py: Python,
    work: impl FnOnce(&dyn Fn() -> bool) -> PyResult<T> + Send + 'static,
) -> PyResult<T> {
    let ((sender, result), waiter) = (mpsc::channel(), Arc::new(()));
    let wanted = Arc::downgrade(&waiter);
    let worker = thread::Builder::new().stack_size(STACK_BYTES);
    let worker = worker.spawn(move || drop(sender.send(work(&|| wanted.strong_count() > 0))))?;
    py.detach(move || {
        loop {
            match result.recv_timeout(PATIENCE) {
                Ok(result) => return worker.join().map_or_else(|panic| std::panic::resume_unwind(panic), |()| result),
                Err(RecvTimeoutError::Timeout) => Python::attach(|py| py.check_signals())?,
                Err(RecvTimeoutError::Disconnected) => return Err(PyRuntimeError::new_err("Hadal has panicked")),
            }
        }
    })
}
