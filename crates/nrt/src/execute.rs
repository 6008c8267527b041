//! One execution: from sets of tensors to a run, and from its end to the runtime's status.

use std::ffi::c_int;
use std::num::NonZeroU64;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, PoisonError};
use std::time::Instant;

use hadal_analysis::{Analysis, Detail};
use hadal_machine::observe::{Contents, Memory, Region};
use hadal_machine::{Error, ErrorKind, Format, Link, Machine, Program, Stop, TensorSpec, World};

use crate::asynchronous::Kind;
use crate::boundary::with_stack;
use crate::communicator::{Meeting, Purpose};
use crate::model::{Carried, Model};
use crate::runtime::{Handle, Runtime, runtime};
use crate::settings::{Level, log};
use crate::status::{Failure, Outcome, Status, ensure};
use crate::tensor::Tensor;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match error.kind() {
            ErrorKind::Mismatch | ErrorKind::Absent => {
                return Self::new(Status::INVALID, format_args!("replica group signature mismatch: {error}"));
            }
            ErrorKind::Deadlock | ErrorKind::Budget | ErrorKind::PeerTimeout => Status::TIMEOUT,
            ErrorKind::PeerLost => Status::EXEC_HW_ERR_COLLECTIVES,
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

fn bind(runtime: &mut Runtime, set: Handle, model: &Model, specs: &[TensorSpec]) -> Outcome<Vec<Tensor>> {
    let set = runtime.sets.get(set)?;
    let find = |spec: &TensorSpec| {
        let bad = |what| Failure::new(Status::EXEC_BAD_INPUT, format_args!("`{}`, a {spec}, {what}", spec.name));
        let handle = set.get(&spec.name).ok_or_else(|| bad("is not in its set".into()))?;
        let tensor = runtime.tensors.get(*handle).map_err(|_| bad("has been freed".into()))?;
        if model.party.size() > 1 {
            tensor.ensure_on(model.core, &format!("`{}`", spec.name))?;
        }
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

/// The runtime sets a program's collectives up at its first execution, together with the programs that the other ranks
/// run then. So that must be the first of theirs too, and the same programs must run together ever after.
fn pair(meeting: &mut Meeting, pairing: &mut Option<NonZeroU64>) -> Outcome {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    let words = [pairing.map_or(0, u64::from), NEXT.fetch_add(1, Ordering::Relaxed)].map(u64::to_le_bytes);
    let all = meeting.gather(words.as_flattened())?;
    let word = |rank: usize, index: usize| NonZeroU64::new(u64::from_le_bytes(all[rank].as_chunks().0[index]));
    if let Some(other) = (0..all.len()).find(|&rank| word(rank, 0) != *pairing) {
        let own = meeting.rank();
        let what = match (*pairing, word(other, 0)) {
            (None, _) => {
                format!("rank {own} runs a model for the first time, and rank {other} one that has run before")
            }
            (_, None) => {
                format!("rank {other} runs a model for the first time, and rank {own} one that has run before")
            }
            _ => format!("ranks {own} and {other} run models that have not run together before"),
        };
        return Err(Failure::new(Status::INVALID, format_args!("MPMD detected: {what}")));
    }
    *pairing = pairing.or(word(0, 1));
    Ok(())
}

impl Execution {
    pub fn new(model: Handle, inputs: Handle, outputs: Handle) -> Outcome<Self> {
        runtime(|runtime| {
            let model = runtime.models.get(model)?.clone();
            let inputs = bind(runtime, inputs, &model, model.program.inputs())?;
            let outputs = bind(runtime, outputs, &model, model.program.outputs())?;
            Ok(Self { model, inputs, outputs })
        })
    }

    fn inputs(&self) -> Outcome<Vec<hadal_machine::Tensor>> {
        let pairs = self.model.program.inputs().iter().zip(&self.inputs);
        let bad = |why| Failure::new(Status::EXEC_BAD_INPUT, why);
        pairs.map(|(spec, it)| hadal_machine::Tensor::from_bytes(spec.clone(), it.bytes()?).map_err(bad)).collect()
    }

    fn analysis(&self, link: Option<&Link>) -> Outcome<Analysis<'_>> {
        let (Model { program, settings, party, .. }, inputs) = (&*self.model, self.inputs()?);
        let analysis = match link {
            Some(link) => Analysis::joined(program, inputs, link),
            None => Analysis::new(program, inputs),
        };
        Ok(analysis.options(&settings.options).progress(|_| party.lifetime.ensure_open().is_ok()))
    }

    /// The number of findings, which go to the log.
    fn check(&self, link: Option<&Link>) -> Outcome<usize> {
        let report = self.analysis(link)?.check().map_err(|why| match why {
            hadal_analysis::Error::Run(error)
                if matches!(error.kind(), ErrorKind::PeerLost | ErrorKind::PeerTimeout) =>
            {
                error.into()
            }
            _ => Failure::new(Status::FAILURE, why),
        })?;
        report.findings.iter().for_each(|finding| log(Level::Error, "check", &finding.to_string()));
        Ok(report.findings.len())
    }

    /// The time that the profiler predicts, if a trace wants it. What stops the profiler need not stop the execution.
    fn predict(&self, carried: &mut Carried) -> Outcome<Option<u64>> {
        if !runtime(|runtime| Ok(runtime.trace.as_ref().is_some_and(|trace| trace.covers(self.model.core))))? {
            return Ok(None);
        }
        if carried.predicted_ns.is_none() || self.model.program.needs_data() {
            let party = &self.model.party;
            let profile = self.analysis(None)?.profile_as(party.position, party.size(), Detail::Time);
            let predicted = profile.map(|profile| profile.estimated_ns());
            let complain = |why| log(Level::Error, "trace", &format!("an execution is left out: {why}"));
            carried.predicted_ns = predicted.map_err(complain).ok();
        }
        Ok(carried.predicted_ns)
    }

    /// There is no link if the program has no collectives.
    fn emulate(&self, link: Option<&Link>, carried: &mut Carried) -> Outcome<Machine<'_>> {
        let (Model { program, settings, party, .. }, started) = (&*self.model, Instant::now());
        let mut options = settings.options.clone();
        options.watch_values = true;
        let mut world = match link {
            Some(link) => World::join(program, self.inputs()?, link, &options),
            None => World::alone(program, Some(self.inputs()?), party.position, party.size(), &options),
        }?;
        let machine = &mut world.machines_mut()[0];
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
        while world.advance(&mut [])? != Stop::Finished {
            party.lifetime.ensure_open()?;
            let has_time = !settings.timeout.is_over(started);
            ensure!(has_time, TIMEOUT, "the execution has taken longer than NEURON_RT_EXEC_TIMEOUT allows");
        }
        let machine = world.into_machines().remove(0);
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
        results.iter().zip(&self.outputs).try_for_each(|(bytes, tensor)| tensor.fill(bytes))?;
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
            let Model { program, settings, party, .. } = &*self.model;
            let perform = |link: Option<&Link>, carried: &mut Carried| {
                let findings = if settings.checks { self.check(link)? } else { 0 };
                Ok((findings, self.emulate(link, carried)?))
            };
            let call = if settings.checks { "an execution under HADAL_CHECK" } else { "an execution" };
            let (findings, machine) = match program.collectives().next() {
                Some(_) => party.meet(Purpose::Execution, call, settings.timeout, |mut meeting| {
                    pair(&mut meeting, &mut carried.pairing)?;
                    perform(Some(&Link::new(meeting)), &mut carried)
                }),
                None => perform(None, &mut carried),
            }?;
            if let Some(predicted_ns) = self.predict(&mut carried)? {
                runtime(|runtime| Ok(runtime.trace.as_mut().map(|trace| trace.record(self.model.core, predicted_ns))))?;
            }
            self.deliver(machine)?;
            ensure!(findings == 0, EXEC_COMPLETED_WITH_ERR, "the findings of HADAL_CHECK: {findings}");
            Ok(())
        })
    }
}

/// Waits for the executions that have been scheduled on a core, whose one queue serves `nrt_execute` too.
fn drain(core: u32) -> Outcome {
    runtime(|runtime| runtime.unit(core, Kind::Compute, 0)).map(|unit| unit.drain())
}

exports! { "NRT_2.0.0":
    fn nrt_execute(model: Handle, inputs: Handle, outputs: Handle) {
        let execution = Execution::new(model, inputs, outputs)?;
        drain(execution.model.core).and_then(|()| execution.run())
    }

    fn nrt_execute_repeat(model: Handle, inputs: Handle, outputs: Handle, count: c_int) {
        let mut execution = Execution::new(model, inputs, outputs)?;
        ensure!(count > 0, INVALID, "a model cannot run {count} times");
        let feedback = if count > 1 { feedback(&execution.model.program)? } else { Vec::new() };
        drain(execution.model.core).and_then(|()| execution.run())?;
        for (output, input) in feedback {
            execution.inputs[input] = execution.outputs[output].clone();
        }
        (1..count).try_for_each(|_| execution.run())
    }

    fn nrt_async_drain_queued_execs(core: c_int) {
        drain(if core == -1 { 0 } else { core as u32 })
    }
}
