//! One execution: from sets of tensors to a run, and from its end to the runtime's status.

use std::ffi::c_int;
use std::sync::atomic::Ordering;
use std::sync::{Arc, PoisonError};
use std::time::Instant;

use hadal_analysis::Analysis;
use hadal_machine::observe::{Contents, Memory, Region};
use hadal_machine::{Error, ErrorKind, Format, Machine, Program, Stop, TensorSpec};

use crate::boundary::with_stack;
use crate::model::{Carried, Model};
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
        match tensor.size() {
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

/// Pairs of an output and the input that it becomes in the next of several repeats.
fn feedback(program: &Program) -> Outcome<Vec<(usize, usize)>> {
    let aliases = Vec::from_iter(program.buffers().iter().filter_map(|buffer| match buffer.contents {
        Contents::Output { output, input } => Some((output, input?)),
        _ => None,
    }));
    if !aliases.is_empty() {
        return Ok(aliases);
    }
    let sizes = |specs: &[TensorSpec]| Vec::from_iter(specs.iter().map(TensorSpec::bytes));
    ensure!(
        sizes(program.outputs()) == sizes(program.inputs()),
        INVALID,
        "the outputs cannot become the next inputs: none aliases an input, and their number or sizes differ"
    );
    Ok(Vec::from_iter((0..program.inputs().len()).map(|position| (position, position))))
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
        let bad = |why| Failure::new(Status::EXEC_BAD_INPUT, why);
        pairs.map(|(spec, it)| hadal_machine::Tensor::from_bytes(spec.clone(), it.bytes()?).map_err(bad)).collect()
    }

    fn analysis(&self) -> Outcome<Analysis<'_>> {
        Ok(Analysis::new(&self.model.program, self.inputs()?).options(&self.model.settings.options))
    }

    /// The number of findings, which go to the log.
    fn check(&self) -> Outcome<usize> {
        let report = self.analysis()?.check().map_err(|why| Failure::new(Status::FAILURE, why))?;
        report.findings.iter().for_each(|finding| log(Level::Error, "check", &finding.to_string()));
        Ok(report.findings.len())
    }

    /// The time that the profiler predicts, if a trace wants it. What stops the profiler need not stop the execution.
    fn predict(&self, carried: &mut Carried) -> Outcome<Option<u64>> {
        if !runtime(|runtime| Ok(runtime.trace.as_ref().is_some_and(|trace| trace.covers(self.model.core))))? {
            return Ok(None);
        }
        if carried.predicted_ns.is_none() || self.model.program.needs_data() {
            let predicted = self.analysis()?.profile().map(|profile| profile.estimated_ns());
            let complain = |why| log(Level::Error, "trace", &format!("an execution is left out: {why}"));
            carried.predicted_ns = predicted.map_err(complain).ok();
        }
        Ok(carried.predicted_ns)
    }

    fn emulate(&self, carried: &mut Carried) -> Outcome<Machine<'_>> {
        let (Model { program, settings, .. }, started) = (&*self.model, Instant::now());
        let mut options = settings.options.clone();
        options.watch_values = true;
        let mut machine = Machine::new(program, self.inputs()?, &options)?;
        if let Some(generators) = &carried.generators {
            machine.set_generators(generators);
        }
        // As on the chip, bytes that the program does not write keep what they hold.
        for (position, buffer) in program.buffers().iter().enumerate() {
            if let Contents::Output { output, input: None } = buffer.contents {
                let whole = Region::contiguous(Memory::Hbm(position), 1, 0, buffer.size);
                machine.write(&whole, &self.outputs[output].bytes()?)?;
            }
        }
        while machine.advance(None)? != Stop::Finished {
            let has_time = settings.timeout.is_none_or(|timeout| started.elapsed() < timeout);
            ensure!(has_time, TIMEOUT, "the execution has taken longer than NEURON_RT_EXEC_TIMEOUT allows");
        }
        carried.generators = Some(machine.generators());
        Ok(machine)
    }

    /// Writes the outputs. Fails, once they are written, if an engine has computed a NaN.
    fn deliver(&self, machine: Machine) -> Outcome {
        let (program, nans) = (&self.model.program, machine.nans());
        // An aliased output that was never written is still the caller's input, so it is copied before any write.
        let mut results = machine.into_outputs();
        let results = results.iter_mut().map(|it| it.as_bytes_mut()).collect::<Result<Vec<_>, _>>();
        let results = results.map_err(|why| Failure::new(Status::RESOURCE, why))?;
        for (bytes, tensor) in results.iter().zip(&self.outputs) {
            // SAFETY: the buffer is a slice of that length.
            unsafe { tensor.write(bytes.as_ptr(), 0, bytes.len()) }?;
            tensor.completions.fetch_add(1, Ordering::Release);
        }
        let numeric = |message| Err(Failure::new(Status::EXEC_COMPLETED_WITH_NUM_ERR, message));
        if let Some(site) = nans.generated {
            return numeric(format!("a NaN is generated by {}", program.describe(site)));
        }
        // Hadal's garbage is NaN where the chip's need not be, so arithmetic on a NaN counts only if an output shows it.
        let Some(site) = nans.passed_on else { return Ok(()) };
        match results.iter().zip(program.outputs()).find(|(bytes, spec)| has_nan(spec.format, bytes)) {
            Some((_, spec)) => numeric(format!(
                "`{}` has a NaN. The first one, from an input or from unwritten memory, is met by {}",
                spec.name,
                program.describe(site)
            )),
            None => Ok(()),
        }
    }

    pub fn run(&self) -> Outcome {
        with_stack(|| {
            let mut carried = self.model.carried.lock().unwrap_or_else(PoisonError::into_inner);
            let findings = if self.model.settings.checks { self.check()? } else { 0 };
            let machine = self.emulate(&mut carried)?;
            if let Some(predicted_ns) = self.predict(&mut carried)? {
                runtime(|runtime| Ok(runtime.trace.as_mut().map(|trace| trace.record(self.model.core, predicted_ns))))?;
            }
            self.deliver(machine)?;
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
        let mut execution = Execution::new(model, inputs, outputs)?;
        ensure!(count > 0, INVALID, "a model cannot run {count} times");
        let feedback = if count > 1 { feedback(&execution.model.program)? } else { Vec::new() };
        execution.run()?;
        for (output, input) in feedback {
            execution.inputs[input] = execution.outputs[output].clone();
        }
        (1..count).try_for_each(|_| execution.run())
    }

    /// No execution is ever left queued.
    fn nrt_async_drain_queued_execs(core: c_int) {
        runtime(|runtime| runtime.core(if core == -1 { 0 } else { core as u32 }, Status::INVALID)).map(drop)
    }
}
