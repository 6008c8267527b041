//! The `nrta_` functions. A request is carried out before its call returns, and then reported as any other would be.

use std::ffi::c_int;

use crate::boundary::{Out, guarded};
use crate::execute::Execution;
use crate::runtime::{Handle, Runtime, runtime};
use crate::status::{Failure, Outcome, Status, ensure};
use crate::tensor::Tensor;

/// The kinds of execution unit, as the manual numbers them. The SDK's headers number five, in another order, so all the
/// units of a core count their requests together.
const TENSORS: u32 = 0;
const COMPUTE: u32 = 1;
const KINDS: u32 = 5;
/// A sequence number has its unit's id above this bit.
const ID_SHIFT: u32 = 48;

#[derive(Default)]
pub struct Units {
    completed: u64,
    /// By kind, the caller's eventfd, which is told of each completion.
    listeners: [Option<c_int>; KINDS as usize],
}

/// The sequence number and the status of each request that has failed.
pub type Tracker = Vec<[u64; 2]>;

impl Runtime {
    fn units(&mut self, core: c_int, kind: u32, queue: c_int) -> Outcome<(u64, &mut Units)> {
        ensure!(kind < KINDS && queue == 0, INVALID, "there is no queue {queue} on a unit of the kind {kind}");
        let id = self.core(core, Status::INVALID)? as u16;
        Ok((u64::from(id) << ID_SHIFT, self.units.entry(id).or_default()))
    }

    fn check_issued(&self, sequence: u64) -> Outcome {
        let completed = self.units.get(&((sequence >> ID_SHIFT) as u16)).map_or(0, |units| units.completed);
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

struct Request {
    /// `None` for the core of the tensor or the model.
    core: Option<c_int>,
    queue: c_int,
    /// The address of a status, as the manual has it, or an error tracker, as the SDK's headers have.
    status: usize,
    sequence: Out<u64>,
}

impl Request {
    /// Reads and writes come in two forms: `queue, status, sequence` as the manual has them, and with a core in front,
    /// as AWS's own client does. The second word tells them apart, being either an address or a queue.
    fn of_either_form([first, second, third, fourth]: [usize; 4]) -> Self {
        match second > u16::MAX.into() {
            true => Self { core: None, queue: first as c_int, status: second, sequence: Out::at(third) },
            false => {
                Self { core: Some(first as c_int), queue: second as c_int, status: third, sequence: Out::at(fourth) }
            }
        }
    }

    fn carry_out(self, own_core: u32, kind: u32, work: impl FnOnce() -> Outcome) -> Outcome {
        let (core, sequence) =
            (self.core.filter(|&core| core >= 0).unwrap_or(own_core as c_int), self.sequence.checked()?);
        runtime(|runtime| runtime.units(core, kind, self.queue).map(drop))?;
        let status = guarded("nrta", work).err().unwrap_or(Status::SUCCESS);
        runtime(|runtime| {
            let (id, units) = runtime.units(core, kind, self.queue)?;
            units.completed += 1;
            let (number, listener) = (id | units.completed, units.listeners[kind as usize]);
            match Handle::among_addresses(self.status) {
                Some(tracker) => runtime
                    .trackers
                    .get(tracker)?
                    .extend((status != Status::SUCCESS).then_some([number, status.0.into()])),
                // The caller need not ask for the status.
                None => _ = Out::at(self.status).set(status),
            }
            sequence.set(number)?;
            listener.map_or(Ok(()), tell)
        })
    }
}

exports! { "NRT_3.0.0":
    fn nrta_tensor_write(tensor: Handle, buffer: *const u8, offset: usize, size: usize, a: usize, b: usize, c: usize, d: usize) {
        let tensor = Tensor::of(tensor)?;
        Request::of_either_form([a, b, c, d]).carry_out(tensor.core, TENSORS, || tensor.write(buffer, offset, size))
    }

    fn nrta_tensor_read(buffer: *mut u8, tensor: Handle, offset: usize, size: usize, a: usize, b: usize, c: usize, d: usize) {
        let tensor = Tensor::of(tensor)?;
        Request::of_either_form([a, b, c, d]).carry_out(tensor.core, TENSORS, || tensor.read(buffer, offset, size))
    }

    fn nrta_tensor_copy(
        from: Handle, offset: usize, to: Handle, to_offset: usize, size: usize, queue: c_int, status: usize, sequence: Out<u64>
    ) {
        let (from, to) = (Tensor::of(from)?, Tensor::of(to)?);
        Request { core: None, queue, status, sequence }.carry_out(to.core, TENSORS, || from.copy(offset, &to, to_offset, size))
    }

    fn nrta_execute_schedule(model: Handle, inputs: Handle, outputs: Handle, queue: c_int, status: usize, sequence: Out<u64>) {
        let execution = Execution::new(model, inputs, outputs)?;
        Request { core: None, queue, status, sequence }.carry_out(execution.model.core, COMPUTE, || execution.run())
    }

    fn nrta_is_completed(sequence: u64, is_completed: Out<bool>) {
        runtime(|runtime| runtime.check_issued(sequence)).and_then(|()| is_completed.set(true))
    }

    fn nrta_get_sequence(core: c_int, kind: u32, queue: c_int, sequence: Out<u64>) {
        runtime(|runtime| runtime.units(core, kind, queue).and_then(|(id, units)| sequence.set(id | units.completed)))
    }

    fn nrta_event_register_xu_completion(core: c_int, kind: u32, queue: c_int, eventfd: c_int) {
        let listener = (eventfd >= 0).then_some(eventfd);
        runtime(|runtime| runtime.units(core, kind, queue).map(|(_, units)| units.listeners[kind as usize] = listener))
    }

    fn nrta_event_register_seq_id_completion(sequence: u64, eventfd: c_int) {
        runtime(|runtime| runtime.check_issued(sequence))?;
        if eventfd >= 0 { tell(eventfd) } else { Ok(()) }
    }

    fn nrta_error_tracker_create(core: c_int, tracker: Out<Handle>) {
        let tracker = tracker.checked()?;
        runtime(|runtime| runtime.core(core, Status::INVALID).and_then(|_| tracker.set(runtime.trackers.add(Vec::new()))))
    }

    fn nrta_error_tracker_destroy(tracker: Handle) -> () {
        runtime(|runtime| runtime.trackers.remove(tracker).map(drop))
    }

    /// The list is the tracker's own, and holds until its next request.
    fn nrta_error_tracker_get_list(tracker: Handle, list: Out<*const [u64; 2]>, count: Out<usize>) {
        runtime(|runtime| runtime.trackers.get(tracker).and_then(|it| list.set(it.as_ptr()).and(count.set(it.len()))))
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
