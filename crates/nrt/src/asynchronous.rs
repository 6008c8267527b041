//! The `nrta_` functions. A request is carried out before its call returns, and then reported as any other would be.

use std::ffi::c_int;

use crate::boundary::{Out, guarded};
use crate::execute::Execution;
use crate::runtime::{Handle, Runtime, runtime};
use crate::status::{Failure, Outcome, Status, ensure};
use crate::tensor::Tensor;

/// The kinds of execution unit, of which each core has one each.
const TENSORS: u32 = 0;
const COMPUTE: u32 = 1;
const KINDS: u32 = 3;
/// A sequence number has its unit's id above this bit.
const ID_SHIFT: u32 = 48;

#[derive(Default)]
pub struct Unit {
    completed: u64,
    /// The caller's eventfd, which is told of each completion.
    listener: Option<c_int>,
}

impl Runtime {
    fn unit(&mut self, core: c_int, kind: u32, queue: c_int) -> Outcome<(u64, &mut Unit)> {
        ensure!(kind < KINDS && queue == 0, INVALID, "there is no queue {queue} on a unit of the kind {kind}");
        let id = (self.core(core, Status::INVALID)? * KINDS + kind) as u16;
        Ok((u64::from(id) << ID_SHIFT, self.units.entry(id).or_default()))
    }

    fn check_issued(&self, sequence: u64) -> Outcome {
        let completed = self.units.get(&((sequence >> ID_SHIFT) as u16)).map_or(0, |unit| unit.completed);
        ensure!(
            (1..=completed).contains(&(sequence % (1 << ID_SHIFT))),
            INVALID,
            "no request has the number {sequence:#x}"
        );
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
    status: Out<Status>,
    sequence: Out<u64>,
}

impl Request {
    /// Reads and writes come in two forms: `queue, status, sequence` as the manual has them, and with a core in front,
    /// as AWS's own client does. The second word tells them apart, being either an address or a queue.
    fn of_either_form([first, second, third, fourth]: [usize; 4]) -> Self {
        match second > u16::MAX.into() {
            true => Self { core: None, queue: first as c_int, status: Out::at(second), sequence: Out::at(third) },
            false => Self {
                core: Some(first as c_int),
                queue: second as c_int,
                status: Out::at(third),
                sequence: Out::at(fourth),
            },
        }
    }

    fn carry_out(self, own_core: u32, kind: u32, work: impl FnOnce() -> Outcome) -> Outcome {
        let (core, sequence) =
            (self.core.filter(|&core| core >= 0).unwrap_or(own_core as c_int), self.sequence.checked()?);
        runtime(|runtime| runtime.unit(core, kind, self.queue).map(drop))?;
        let status = guarded("nrta", work).err().unwrap_or(Status::SUCCESS);
        // The caller need not ask for the status.
        let _ = self.status.set(status);
        runtime(|runtime| {
            let (id, unit) = runtime.unit(core, kind, self.queue)?;
            unit.completed += 1;
            sequence.set(id | unit.completed)?;
            unit.listener.map_or(Ok(()), tell)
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
        from: Handle, offset: usize, to: Handle, to_offset: usize, size: usize, queue: c_int, status: Out<Status>, sequence: Out<u64>
    ) {
        let (from, to) = (Tensor::of(from)?, Tensor::of(to)?);
        Request { core: None, queue, status, sequence }.carry_out(to.core, TENSORS, || from.copy(offset, &to, to_offset, size))
    }

    fn nrta_execute_schedule(model: Handle, inputs: Handle, outputs: Handle, queue: c_int, status: Out<Status>, sequence: Out<u64>) {
        let execution = Execution::new(model, inputs, outputs)?;
        Request { core: None, queue, status, sequence }.carry_out(execution.model.core, COMPUTE, || execution.run())
    }

    fn nrta_is_completed(sequence: u64, is_completed: Out<bool>) {
        runtime(|runtime| runtime.check_issued(sequence)).and_then(|()| is_completed.set(true))
    }

    fn nrta_get_sequence(core: c_int, kind: u32, queue: c_int, sequence: Out<u64>) {
        runtime(|runtime| runtime.unit(core, kind, queue).and_then(|(id, unit)| sequence.set(id | unit.completed)))
    }

    fn nrta_event_register_xu_completion(core: c_int, kind: u32, queue: c_int, eventfd: c_int) {
        runtime(|runtime| runtime.unit(core, kind, queue).map(|(_, unit)| unit.listener = (eventfd >= 0).then_some(eventfd)))
    }

    fn nrta_event_register_seq_id_completion(sequence: u64, eventfd: c_int) {
        runtime(|runtime| runtime.check_issued(sequence))?;
        if eventfd >= 0 { tell(eventfd) } else { Ok(()) }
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
