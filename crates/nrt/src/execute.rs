//! One execution: from sets of tensors to a run, and from its end to the runtime's status.

use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use hadal_analysis::Analysis;
use hadal_machine::observe::{Contents, Memory, Region};
use hadal_machine::{Error, ErrorKind, Format, Machine, Stop, TensorSpec};
use hadal_neff::Bytes;

use crate::boundary::with_stack;
use crate::model::Model;
use crate::runtime::{Handle, Runtime, runtime};
use crate::settings::{Level, log};
use crate::status::{Failure, Outcome, Status, ensure};
use crate::tensor::Tensor;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match error.kind() {
            ErrorKind::Deadlock | ErrorKind::Budget => Status::TIMEOUT,
            ErrorKind::OutOfBounds => Status::EXEC_OOB,
            ErrorKind::Input => Status::EXEC_BAD_INPUT,
            ErrorKind::Gap => Status::FAILURE,
            _ => Status::EXEC_COMPLETED_WITH_ERR,
        };
        Self::new(status, error)
    }
}

/// A model and its tensors, which stay alive whatever other threads free meanwhile.
pub struct Execution {
    pub model: Arc<Model>,
    inputs: Vec<Tensor>,
    outputs: Vec<Tensor>,
}

fn bind(runtime: &mut Runtime, set: Handle, specs: &[TensorSpec]) -> Outcome<Vec<Tensor>> {
    let set = runtime.sets.get(set)?;
    let find = |spec: &TensorSpec| {
        let bad = |what| Failure::new(Status::EXEC_BAD_INPUT, format_args!("`{}`, a {spec}, {what}", spec.name));
        let handle = set.get(&spec.name).ok_or_else(|| bad("is not in its set".into()))?;
        let tensor = runtime.tensors.get(*handle).map_err(|_| bad("has been freed".into()))?;
        match tensor.size {
            size if size == spec.bytes() => Ok(tensor.clone()),
            size => Err(bad(format!("needs {} bytes, and its tensor has {size}", spec.bytes()))),
        }
    };
    specs.iter().map(find).collect()
}

fn has_nan(format: Format, bytes: &[u8]) -> bool {
    let halves = |infinity| {
        bytes.as_chunks().0.iter().fold(false, |any, &it| any | (u16::from_le_bytes(it) & 0x7fff > infinity))
    };
    match format {
        _ if format.is_integer() => false,
        Format::F32 | Format::Tf32 => {
            bytes.as_chunks().0.iter().fold(false, |any, &it| any | f32::from_le_bytes(it).is_nan())
        }
        Format::Bf16 => halves(0x7f80),
        Format::F16 => halves(0x7c00),
        _ => bytes.iter().any(|&code| format.decode(code.into()).is_nan()),
    }
}

impl Execution {
    pub fn new(model: Handle, inputs: Handle, outputs: Handle) -> Outcome<Self> {
        runtime(|runtime| {
            let model = runtime.models.get(model)?.clone();
            let (inputs, outputs) =
                (bind(runtime, inputs, model.program.inputs())?, bind(runtime, outputs, model.program.outputs())?);
            Ok(Self { model, inputs, outputs })
        })
    }

    fn inputs(&self) -> Outcome<Vec<hadal_machine::Tensor>> {
        let pairs = self.model.program.inputs().iter().zip(&self.inputs);
        let shared =
            pairs.map(|(spec, it)| hadal_machine::Tensor::from_bytes(spec.clone(), Bytes::from_owner(it.clone())));
        shared.collect::<Result<_, _>>().map_err(|why| Failure::new(Status::EXEC_BAD_INPUT, why))
    }

    /// The number of findings, which go to the log.
    fn check(&self) -> Outcome<usize> {
        let mut analysis = Analysis::new(&self.model.program, self.inputs()?).options(&self.model.settings.options);
        let report = analysis.check().map_err(|why| Failure::new(Status::FAILURE, why))?;
        report.findings.iter().for_each(|finding| log(Level::Error, "check", &finding.to_string()));
        Ok(report.findings.len())
    }

    pub fn run(&self) -> Outcome {
        with_stack(|| {
            let Model { program, settings, .. } = &*self.model;
            let findings = if settings.checks { self.check()? } else { 0 };
            let mut machine = Machine::new(program, self.inputs()?, &settings.options)?;
            // As on the chip, bytes that the program does not write keep what they hold.
            for (position, buffer) in program.buffers().iter().enumerate() {
                if let Contents::Output { output, input: None } = buffer.contents {
                    machine.write(
                        &Region::contiguous(Memory::Hbm(position), 1, 0, buffer.size),
                        self.outputs[output].as_ref(),
                    )?;
                }
            }
            while machine.advance(None)? != Stop::Finished {}

            // An aliased output that was never written is still the caller's input, so it is copied before any write.
            let (mut results, mut spoilt) = (machine.into_outputs(), None);
            let results = results.iter_mut().map(|it| it.as_bytes_mut()).collect::<Result<Vec<_>, _>>();
            let results = results.map_err(|why| Failure::new(Status::RESOURCE, why))?;
            for ((bytes, tensor), spec) in results.iter().zip(&self.outputs).zip(program.outputs()) {
                tensor.write(bytes.as_ptr(), 0, bytes.len())?;
                tensor.completions.fetch_add(1, Ordering::Release);
                spoilt = spoilt.or_else(|| has_nan(spec.format, bytes).then_some(&spec.name));
            }
            if let Some(name) = spoilt {
                let hint = if settings.checks { "" } else { "; HADAL_CHECK=1 finds where it is made" };
                return Err(Failure::new(
                    Status::EXEC_COMPLETED_WITH_NUM_ERR,
                    format_args!("`{name}` has a NaN{hint}"),
                ));
            }
            ensure!(findings == 0, EXEC_COMPLETED_WITH_ERR, "the findings of HADAL_CHECK: {findings}");
            Ok(())
        })
    }
}

exports! { "NRT_2.0.0":
    fn nrt_execute(model: Handle, inputs: Handle, outputs: Handle) {
        Execution::new(model, inputs, outputs)?.run()
    }

    fn nrt_execute_repeat(model: Handle, inputs: Handle, outputs: Handle, count: c_int) {
        let execution = Execution::new(model, inputs, outputs)?;
        ensure!(count > 0, INVALID, "a model cannot run {count} times");
        (0..count).try_for_each(|_| execution.run())
    }

    /// No execution is ever left queued.
    fn nrt_async_drain_queued_execs(core: c_int) {
        runtime(|runtime| runtime.core(core, Status::INVALID)).map(drop)
    }
}
