//! The `nrta_` functions. A request is carried out before its call returns, and then reported as any other would be.

use std::collections::HashMap;
use std::ffi::c_int;

use crate::boundary::{Out, guarded};
use crate::execute::Execution;
use crate::runtime::{Handle, Runtime, Table, runtime};
use crate::status::{Failure, Outcome, Status, ensure};
use crate::tensor::Tensor;

/// A sequence number has its unit's id above this bit.
const ID_SHIFT: u32 = 48;

/// A kind of execution unit. A core has one unit for each queue of each kind.
#[derive(Clone, Copy, Debug)]
enum Kind {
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

#[derive(Default)]
struct Unit {
    completed: u64,
    /// The caller's eventfd, which is told of each completion.
    listener: Option<c_int>,
}

#[derive(Default)]
pub struct Requests {
    /// By id.
    units: HashMap<u64, Unit>,
    /// For each tracker, the sequence number and the status of each request that has failed.
    trackers: Table<Vec<[u64; 2]>>,
    /// Whether the caller is one for the version with error trackers, which numbers the kinds in its own way.
    uses_trackers: bool,
}

impl Runtime {
    /// A unit, and the bits that name it in its sequence numbers.
    fn unit(&mut self, core: u32, kind: Kind, queue: c_int) -> Outcome<(u64, &mut Unit)> {
        let kind = match kind {
            Kind::Reads | Kind::Writes if !self.requests.uses_trackers => Kind::Tensors,
            _ => kind,
        };
        ensure!((0..kind.queues()).contains(&queue), INVALID, "the units of the kind {kind:?} have no queue {queue}");
        let id = u64::from(self.core(core, Status::INVALID)?) << 8 | (kind as u64) << 4 | queue as u64;
        Ok((id << ID_SHIFT, self.requests.units.entry(id).or_default()))
    }

    /// The same, for a kind as the caller numbers it. Only the version with trackers has the numbers 3 and 4.
    fn numbered_unit(&mut self, core: u32, number: u32, queue: c_int) -> Outcome<(u64, &mut Unit)> {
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

    fn check_issued(&self, sequence: u64) -> Outcome {
        let completed = self.requests.units.get(&(sequence >> ID_SHIFT)).map_or(0, |unit| unit.completed);
        let is_issued = (1..=completed).contains(&(sequence % (1 << ID_SHIFT)));
        ensure!(is_issued, INVALID, "no request has the number {sequence:#x}");
        Ok(())
    }
}

fn tell(eventfd: c_int) -> Outcome {
    // SAFETY: it reads the eight bytes of the count, and the descriptor is the caller's to give.
    match unsafe { libc::write(eventfd, [1u64].as_ptr().cast(), 8) } {
        -1 => Err(Failure::new(Status::INVALID, std::io::Error::last_os_error())),
        _ => Ok(()),
    }
}

/// Where a request's status goes: an error tracker, as the SDK's headers have it, or an address, as the manual has.
/// Only unsafe code makes one, and promises that an address is null or writable.
#[repr(transparent)]
struct Report(usize);

struct Request {
    /// Negative for the core of the tensor or the model.
    core: c_int,
    queue: c_int,
    report: Report,
    sequence: Out<u64>,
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

    fn carry_out(self, own_core: u32, kind: Kind, work: impl FnOnce() -> Outcome) -> Outcome {
        let (core, sequence) = (self.core.try_into().unwrap_or(own_core), self.sequence.checked()?);
        let tracker = Handle::among_addresses(self.report.0);
        runtime(|runtime| {
            if self.report.0 != 0 {
                runtime.requests.uses_trackers = tracker.is_some();
            }
            runtime.unit(core, kind, self.queue).map(drop)
        })?;
        let status = guarded("nrta", work).err().unwrap_or(Status::SUCCESS);
        runtime(|runtime| {
            let (id, unit) = runtime.unit(core, kind, self.queue)?;
            unit.completed += 1;
            let (number, listener) = (id | unit.completed, unit.listener);
            let failure = (status != Status::SUCCESS).then_some([number, status.0.into()]);
            match tracker {
                Some(tracker) => runtime.requests.trackers.get(tracker)?.extend(failure),
                // SAFETY: a report that is no tracker is null or the address of a status.
                None => unsafe { Out::at(self.report.0) }.set_if_wanted(status),
            }
            sequence.set(number)?;
            listener.map_or(Ok(()), tell)
        })
    }
}

exports! { "NRT_3.0.0":
    fn nrta_tensor_write(tensor: Handle, buffer: *const u8, offset: usize, size: usize, a: usize, b: usize, c: usize, d: usize) {
        let tensor = Tensor::of(tensor)?;
        // SAFETY: the caller's arguments are of one form, and its buffer has that size.
        unsafe { Request::of_either_form([a, b, c, d]).carry_out(tensor.core, Kind::Writes, || tensor.write(buffer, offset, size)) }
    }

    fn nrta_tensor_read(buffer: *mut u8, tensor: Handle, offset: usize, size: usize, a: usize, b: usize, c: usize, d: usize) {
        let tensor = Tensor::of(tensor)?;
        // SAFETY: as above.
        unsafe { Request::of_either_form([a, b, c, d]).carry_out(tensor.core, Kind::Reads, || tensor.read(buffer, offset, size)) }
    }

    fn nrta_tensor_copy(
        from: Handle, offset: usize, to: Handle, to_offset: usize, size: usize, queue: c_int, report: Report, sequence: Out<u64>
    ) {
        let (from, to) = (Tensor::of(from)?, Tensor::of(to)?);
        from.ensure_reaches(&to)?;
        Request { core: -1, queue, report, sequence }.carry_out(to.core, Kind::Tensors, || from.copy(offset, &to, to_offset, size))
    }

    fn nrta_execute_schedule(model: Handle, inputs: Handle, outputs: Handle, queue: c_int, report: Report, sequence: Out<u64>) {
        let execution = Execution::new(model, inputs, outputs)?;
        Request { core: -1, queue, report, sequence }.carry_out(execution.model.core, Kind::Compute, || execution.run())
    }

    fn nrta_is_completed(sequence: u64, is_completed: Out<bool>) {
        runtime(|runtime| runtime.check_issued(sequence)).and_then(|()| is_completed.set(true))
    }

    fn nrta_get_sequence(core: u32, kind: u32, queue: c_int, sequence: Out<u64>) {
        runtime(|runtime| runtime.numbered_unit(core, kind, queue).and_then(|(id, unit)| sequence.set(id | unit.completed)))
    }

    fn nrta_event_register_xu_completion(core: u32, kind: u32, queue: c_int, eventfd: c_int) {
        let listener = (eventfd >= 0).then_some(eventfd);
        runtime(|runtime| runtime.numbered_unit(core, kind, queue).map(|(_, unit)| unit.listener = listener))
    }

    fn nrta_event_register_seq_id_completion(sequence: u64, eventfd: c_int) {
        runtime(|runtime| runtime.check_issued(sequence))?;
        if eventfd >= 0 { tell(eventfd) } else { Ok(()) }
    }

    fn nrta_error_tracker_create(core: u32, tracker: Out<Handle>) {
        let tracker = tracker.checked()?;
        runtime(|runtime| {
            runtime.core(core, Status::INVALID)?;
            runtime.requests.uses_trackers = true;
            tracker.set(runtime.requests.trackers.add(Vec::new()))
        })
    }

    fn nrta_error_tracker_destroy(tracker: Handle) -> () {
        runtime(|runtime| runtime.requests.trackers.remove(tracker).map(drop))
    }

    /// The list is the tracker's own, and holds until its next request.
    fn nrta_error_tracker_get_list(tracker: Handle, list: Out<*const [u64; 2]>, count: Out<usize>) {
        runtime(|runtime| runtime.requests.trackers.get(tracker).and_then(|it| list.set(it.as_ptr()).and(count.set(it.len()))))
    }

    /// The end of a pipe that has something to read.
    fn nrta_get_completion_handle(sequence: u64, descriptor: Out<c_int>) {
        use std::io::Write;
        use std::os::fd::IntoRawFd;
        let ((), descriptor) = (runtime(|runtime| runtime.check_issued(sequence))?, descriptor.checked()?);
        let pipe = std::io::pipe().and_then(|(reader, mut writer)| writer.write_all(&[1]).map(|()| reader));
        descriptor.set(pipe.map_err(|why| Failure::new(Status::RESOURCE, why))?.into_raw_fd())
    }
}
