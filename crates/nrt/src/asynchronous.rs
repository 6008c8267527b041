//! The `nrta_` functions, which put requests on the queues of execution units and ask how far those have come.

use std::collections::HashMap;
use std::ffi::c_int;
use std::os::fd::IntoRawFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, PoisonError};

use crate::boundary::{Out, guarded};
use crate::execute::Execution;
use crate::runtime::{Handle, Runtime, Table, runtime};
use crate::status::{Failure, Outcome, Status, ensure};
use crate::tensor::Tensor;
use crate::unit::{ID_SHIFT, Unit, Waiter};

/// A kind of execution unit. A core has one unit for each queue of each kind.
#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Tensors,
    Compute,
    Collectives,
    /// Only the version of the API with error trackers has these two. Later ones leave their work to `Tensors`.
    Reads,
    Writes,
}

impl Kind {
    fn queues(self) -> c_int {
        match self {
            Self::Compute => 1,
            Self::Collectives => 3,
            Self::Tensors | Self::Reads | Self::Writes => 2,
        }
    }
}

/// The sequence number and the status of each request that has failed.
#[derive(Default)]
struct Tracker {
    /// Those since the caller last asked.
    failures: Arc<Mutex<Vec<[u64; 2]>>>,
    /// Those that the caller has been given, which no unit changes while it reads them.
    shown: Vec<[u64; 2]>,
}

#[derive(Default)]
pub struct Requests {
    /// By id.
    units: HashMap<u64, Arc<Unit>>,
    trackers: Table<Tracker>,
    /// Whether the caller is one for the version with error trackers, which numbers the kinds in its own way.
    uses_trackers: bool,
}

impl Requests {
    pub fn drain(&self) {
        self.units.values().for_each(|unit| unit.drain());
    }
}

impl Runtime {
    pub fn unit(&mut self, core: u32, kind: Kind, queue: c_int) -> Outcome<Arc<Unit>> {
        let kind = match kind {
            Kind::Reads | Kind::Writes if !self.requests.uses_trackers => Kind::Tensors,
            _ => kind,
        };
        ensure!((0..kind.queues()).contains(&queue), INVALID, "the units of the kind {kind:?} have no queue {queue}");
        let id = u64::from(self.core(core, Status::INVALID)?) << 8 | (kind as u64) << 4 | queue as u64;
        Ok(self.requests.units.entry(id).or_insert_with(|| Unit::new(id).into()).clone())
    }

    /// The same, for a kind as the caller numbers it. Only the version with trackers has the numbers 3 and 4.
    fn numbered_unit(&mut self, core: u32, number: u32, queue: c_int) -> Outcome<Arc<Unit>> {
        let kind = match (number, self.requests.uses_trackers) {
            (0, true) => Kind::Reads,
            (1, true) => Kind::Writes,
            (0, false) | (2, true) => Kind::Tensors,
            (1, false) | (3, _) => Kind::Compute,
            (2, false) | (4, _) => Kind::Collectives,
            _ => return Err(Failure::new(Status::INVALID, format_args!("there is no kind of unit {number}"))),
        };
        self.unit(core, kind, queue)
    }
}

fn unit_of(sequence: u64) -> Outcome<Arc<Unit>> {
    let unit = runtime(|runtime| Ok(runtime.requests.units.get(&(sequence >> ID_SHIFT)).cloned()))?;
    unit.ok_or_else(|| Failure::new(Status::INVALID, format_args!("no request has the number {sequence:#x}")))
}

/// A negative descriptor stands for none.
fn waiter(eventfd: c_int) -> Outcome<Option<Waiter>> {
    // SAFETY: it only asks whether the descriptor is open.
    ensure!(eventfd < 0 || unsafe { libc::fcntl(eventfd, libc::F_GETFD) } != -1, INVALID, "{eventfd} is no open file");
    Ok((eventfd >= 0).then_some(Waiter::Eventfd(eventfd)))
}

/// Where a request's status goes: an error tracker, as the SDK's headers have it, or an address, as the manual has.
/// Only unsafe code makes one, and promises that an address is null or writable.
#[repr(transparent)]
pub struct Report(usize);

pub struct Request {
    /// Negative for the core of the tensor or the model.
    pub core: c_int,
    pub queue: c_int,
    pub report: Report,
    pub sequence: Out<u64>,
}

impl Request {
    /// Reads and writes come in two forms: `queue, status, sequence` as the manual has them, and with a core in front,
    /// as AWS's own client does. The second word tells them apart, being either an address or a queue.
    ///
    /// # Safety
    /// The words are the arguments of one of those forms.
    unsafe fn of_either_form([first, second, third, fourth]: [usize; 4]) -> Self {
        let (core, [queue, report, sequence]) = match second > u16::MAX.into() {
            true => (-1, [first, second, third]),
            false => (first as c_int, [second, third, fourth]),
        };
        // SAFETY: the caller's promise.
        Self { core, queue: queue as c_int, report: Report(report), sequence: unsafe { Out::at(sequence) } }
    }

    /// Queues the work. If the runtime is closed before its turn comes, it is not done, and its status says so.
    pub fn schedule(self, own_core: u32, kind: Kind, work: impl FnOnce() -> Outcome + Send + 'static) -> Outcome {
        let Self { core, queue, report: Report(report), sequence } = self;
        let (unit, failures, lifetime) = runtime(|runtime| {
            let tracker = Handle::among_addresses(report).map(|handle| runtime.requests.trackers.get(handle));
            let failures = tracker.transpose()?.map(|tracker| tracker.failures.clone());
            if report != 0 {
                runtime.requests.uses_trackers = failures.is_some();
            }
            Ok((runtime.unit(core.try_into().unwrap_or(own_core), kind, queue)?, failures, runtime.lifetime.clone()))
        })?;
        let reported = move |number| {
            let failed = guarded("nrta", || lifetime.ensure_open().and_then(|()| work())).err();
            let failure = failed.map(|status| [number, status.0.into()]);
            match failures {
                Some(failures) => failures.lock().unwrap_or_else(PoisonError::into_inner).extend(failure),
                // SAFETY: a report that is no tracker is null, or the address of a status that outlasts the request.
                None => unsafe { Out::at(report) }.set_if_wanted(failed.unwrap_or(Status::SUCCESS)),
            }
        };
        unit.schedule(Box::new(reported), |number| sequence.set(number))
    }
}

exports! { "NRT_3.0.0":
    fn nrta_tensor_write(tensor: Handle, buffer: usize, offset: usize, size: usize, a: usize, b: usize, c: usize, d: usize) {
        let tensor = Tensor::of(tensor)?;
        // SAFETY: the caller's arguments are of one form, and its buffer has that size until the request is complete.
        unsafe {
            let request = Request::of_either_form([a, b, c, d]);
            request.schedule(tensor.core, Kind::Writes, move || tensor.write(buffer as *const u8, offset, size))
        }
    }

    fn nrta_tensor_read(buffer: usize, tensor: Handle, offset: usize, size: usize, a: usize, b: usize, c: usize, d: usize) {
        let tensor = Tensor::of(tensor)?;
        // SAFETY: as above.
        unsafe {
            let request = Request::of_either_form([a, b, c, d]);
            request.schedule(tensor.core, Kind::Reads, move || tensor.read(buffer as *mut u8, offset, size))
        }
    }

    fn nrta_tensor_copy(
        from: Handle, offset: usize, to: Handle, to_offset: usize, size: usize, queue: c_int, report: Report, sequence: Out<u64>
    ) {
        let (from, to) = (Tensor::of(from)?, Tensor::of(to)?);
        from.ensure_reaches(&to)?;
        let request = Request { core: -1, queue, report, sequence };
        request.schedule(to.core, Kind::Tensors, move || from.copy(offset, &to, to_offset, size))
    }

    fn nrta_execute_schedule(model: Handle, inputs: Handle, outputs: Handle, queue: c_int, report: Report, sequence: Out<u64>) {
        let execution = Execution::new(model, inputs, outputs)?;
        Request { core: -1, queue, report, sequence }.schedule(execution.model.core, Kind::Compute, move || execution.run())
    }

    fn nrta_is_completed(sequence: u64, is_completed: Out<bool>) {
        is_completed.set(unit_of(sequence)?.is_completed(sequence)?)
    }

    fn nrta_get_sequence(core: u32, kind: u32, queue: c_int, sequence: Out<u64>) {
        sequence.set(runtime(|runtime| runtime.numbered_unit(core, kind, queue))?.last_completed())
    }

    fn nrta_event_register_xu_completion(core: u32, kind: u32, queue: c_int, eventfd: c_int) {
        runtime(|runtime| runtime.numbered_unit(core, kind, queue))?.set_listener(waiter(eventfd)?);
        Ok(())
    }

    fn nrta_event_register_seq_id_completion(sequence: u64, eventfd: c_int) {
        unit_of(sequence)?.on_completion(sequence, waiter(eventfd)?)
    }

    fn nrta_error_tracker_create(core: u32, tracker: Out<Handle>) {
        let tracker = tracker.checked()?;
        runtime(|runtime| {
            runtime.core(core, Status::INVALID)?;
            runtime.requests.uses_trackers = true;
            tracker.set(runtime.requests.trackers.add(Tracker::default()))
        })
    }

    fn nrta_error_tracker_destroy(tracker: Handle) -> () {
        runtime(|runtime| runtime.requests.trackers.remove(tracker).map(drop))
    }

    /// The list is the tracker's own, and holds until it is asked for again.
    fn nrta_error_tracker_get_list(tracker: Handle, list: Out<*const [u64; 2]>, count: Out<usize>) {
        runtime(|runtime| {
            let Tracker { failures, shown } = runtime.requests.trackers.get(tracker)?;
            shown.extend(failures.lock().unwrap_or_else(PoisonError::into_inner).drain(..));
            list.set(shown.as_ptr()).and(count.set(shown.len()))
        })
    }

    /// A descriptor that has something to read once the request is complete.
    fn nrta_get_completion_handle(sequence: u64, descriptor: Out<c_int>) {
        let descriptor = descriptor.checked()?;
        let (ours, theirs) = UnixStream::pair().map_err(|why| Failure::new(Status::RESOURCE, why))?;
        unit_of(sequence)?.on_completion(sequence, Some(Waiter::Socket(ours)))?;
        descriptor.set(theirs.into_raw_fd())
    }
}
