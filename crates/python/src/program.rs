//! A loaded program. Its work is done without the GIL, and looks for Ctrl-C a few times a second.

use std::collections::HashMap;
use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use hadal_analysis::{Analysis, Error};
use hadal_asm::Loaded;
use hadal_cli::{Dumps, unconfirmed};
use hadal_files::Files;
use hadal_machine::observe::Observer;
use hadal_machine::{Machine, Options, Tensor, TensorSpec};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::array::{Description, Given, Output, describe};
use crate::interrupt::{self, abandonable};
use crate::{bad_input, exception, json};

pub type Inputs = HashMap<String, Given>;
type Dumped = (Description, Output);

/// What `hadal.load` takes by keyword.
#[derive(Default, FromPyObject)]
#[pyo3(from_item_all)]
pub struct Settings {
    schedule: Option<String>,
    threads: Option<NonZeroUsize>,
    stochastic_rounding: Option<u64>,
    budget: Option<u64>,
    unchecked: Option<bool>,
}

fn failed(error: hadal_machine::Error) -> PyErr {
    exception(error.kind().exit_status(), error)
}

#[pyclass(frozen)]
pub struct Program {
    loaded: Loaded,
    pub program: hadal_machine::Program,
    options: Options,
    unchecked: bool,
    /// The files that it was loaded from, which `save` must not replace.
    sources: Vec<PathBuf>,
}

impl Program {
    fn new(loaded: Loaded, settings: Settings) -> PyResult<Self> {
        Self::with(hadal_machine::Program::new(loaded.neff.clone()).map_err(failed)?, loaded, settings)
    }

    /// One that a compiler has just made.
    pub fn of(program: hadal_machine::Program, settings: Settings) -> PyResult<Self> {
        let loaded = Loaded::of(program.neff().clone()).map_err(bad_input)?;
        Self::with(program, loaded, settings)
    }

    fn with(program: hadal_machine::Program, loaded: Loaded, settings: Settings) -> PyResult<Self> {
        let mut options = hadal_loader::options(&loaded.settings);
        options.schedule = settings.schedule.map_or(Ok(options.schedule), |it| it.parse()).map_err(failed)?;
        options.threads = settings.threads;
        options.stochastic_rounding = settings.stochastic_rounding.or(options.stochastic_rounding);
        options.budget = settings.budget.unwrap_or(options.budget);
        let sources = loaded.files.iter().map(std::path::absolute).collect::<Result<_, _>>()?;
        Ok(Self { program, loaded, options, unchecked: settings.unchecked == Some(true), sources })
    }

    /// With no inputs at all, an assembly file's own serve, and the rest are drawn if they `may_be_drawn`.
    pub fn bind(&self, mut given: Inputs, may_be_drawn: bool) -> PyResult<Vec<Tensor>> {
        hadal_tensors::limit_threads(self.options.threads);
        let (specs, has_none) = (self.program.inputs(), given.is_empty());
        if let Some(name) = given.keys().filter(|name| !specs.iter().any(|spec| spec.name == **name)).min() {
            let names = Vec::from_iter(specs.iter().map(|spec| &spec.name));
            return Err(bad_input(format_args!("the program has no input `{name}`; its inputs are {names:?}")));
        }
        let tensor = |(spec, own): (&TensorSpec, &Option<_>)| match (given.remove(&spec.name), own) {
            (Some(array), _) => array.into_tensor(spec),
            (None, Some(bytes)) if has_none => {
                Tensor::from_bytes(spec.clone(), hadal_asm::OwnInput::clone(bytes).map_err(bad_input)?)
                    .map_err(bad_input)
            }
            (None, _) if has_none && may_be_drawn => Tensor::random(spec.clone(), 0).map_err(bad_input),
            (None, _) => Err(bad_input(format_args!("the input `{}`, a {spec}, is missing", spec.name))),
        };
        specs.iter().zip(&self.loaded.inputs).map(tensor).collect()
    }

    pub fn analyse<T>(&self, inputs: Vec<Tensor>, work: impl FnOnce(Analysis) -> Result<T, Error>) -> PyResult<T> {
        let mut raised = None;
        let analysis = Analysis::new(&self.program, inputs).options(&self.options);
        let result = work(analysis.progress(interrupt::watch(&mut raised)));
        result.map_err(|error| raised.unwrap_or_else(|| exception(error.exit_status(), error)))
    }

    /// Runs it as `hadal run` does. Gives what `take` makes of the machine, and what the run rested on unconfirmed.
    fn execute<T>(
        &self,
        inputs: Inputs,
        mut dumps: Dumps,
        take: impl FnOnce(Machine, Dumps) -> PyResult<T>,
    ) -> PyResult<(T, Option<String>)> {
        self.analyse(self.bind(inputs, false)?, |analysis| {
            let observer = dumps.are_due_early().then_some(&mut dumps as &mut dyn Observer);
            let run = if self.unchecked { analysis.unchecked_run(observer) } else { analysis.run(observer) }?;
            run.failure.map_or(Ok(()), Err)?;
            if !run.report.findings.is_empty() {
                return Ok(Err(exception(
                    1,
                    format_args!("{}; the setting `unchecked` skips the checks", run.report.to_string().trim_end()),
                )));
            }
            let note = unconfirmed(&run.machine.unconfirmed());
            Ok(take(run.machine, dumps).map(|taken| (taken, note)))
        })?
    }
}

#[pymethods]
impl Program {
    #[staticmethod]
    fn open(py: Python, path: PathBuf, settings: Settings) -> PyResult<Self> {
        abandonable(py, move |goes_on| {
            let mut program = Self::new(hadal_asm::open_while(&path, goes_on).map_err(bad_input)?, settings)?;
            program.sources.push(std::path::absolute(path)?);
            Ok(program)
        })
    }

    #[staticmethod]
    fn from_bytes(py: Python, bytes: PyBackedBytes, settings: Settings) -> PyResult<Self> {
        abandonable(py, move |_| {
            let neff = hadal_neff::Neff::from_bytes(&bytes).map_err(bad_input)?;
            Self::new(Loaded::of(neff).map_err(bad_input)?, settings)
        })
    }

    #[staticmethod]
    fn assemble(py: Python, text: String, name: PathBuf, settings: Settings) -> PyResult<Self> {
        abandonable(py, move |goes_on| {
            Self::new(hadal_asm::assemble_while(&text, name, goes_on).map_err(bad_input)?, settings)
        })
    }

    fn target(&self) -> &'static str {
        self.program.generation().name()
    }

    /// The name, type and shape of each input, and of each output.
    fn tensors(&self) -> [Vec<Description>; 2] {
        [self.program.inputs(), self.program.outputs()].map(|specs| specs.iter().map(describe).collect())
    }

    fn listing(&self, py: Python) -> String {
        py.detach(|| self.loaded.listing(|_, _| true).to_string())
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        py.detach(|| {
            let target = Files::reading(&self.sources).claim(path).map_err(bad_input)?;
            if hadal_asm::is_assembly(target.path()) {
                let text = self.loaded.assembly().map_err(bad_input)?;
                return target.write(|file| file.write_all(text.as_bytes())).map_err(bad_input);
            }
            self.loaded.neff.archive().and_then(|archive| archive.write_to(&target)).map_err(bad_input)
        })
    }

    fn run(&self, py: Python, inputs: Inputs) -> PyResult<(Vec<Output>, Option<String>)> {
        let outputs = |machine: Machine, _| Ok(machine.into_outputs().into_iter().map(Output).collect());
        py.detach(|| self.execute(inputs, Dumps::default(), outputs))
    }

    fn dump(&self, py: Python, inputs: Inputs, requests: Vec<String>) -> PyResult<(Vec<Dumped>, Option<String>)> {
        let parse = |text: &String| text.parse().map_err(|why| bad_input(format_args!("cannot dump `{text}`: {why}")));
        let probes: Vec<_> = requests.iter().map(parse).collect::<PyResult<_>>()?;
        let dumps = Dumps::new(&self.program, &probes).map_err(bad_input)?;
        py.detach(|| {
            self.execute(inputs, dumps, |machine, dumps| {
                let tensors = dumps.finish(&machine).map_err(bad_input)?;
                Ok(tensors.into_iter().map(|tensor| (describe(tensor.spec()), Output(tensor))).collect())
            })
        })
    }

    /// The report as JSON, and each finding as text.
    fn check(&self, py: Python, inputs: Inputs) -> PyResult<(String, Vec<String>)> {
        py.detach(|| {
            let arbitrary = inputs.is_empty() && self.loaded.inputs.iter().any(Option::is_none);
            let report = self.analyse(self.bind(inputs, true)?, |it| it.arbitrary_inputs(arbitrary).check())?;
            Ok((json(serde_json::to_string(&report))?, report.findings.iter().map(ToString::to_string).collect()))
        })
    }

    /// The report as JSON, and in the `form` asked for: `text`, `html` or `perfetto`.
    fn profile(
        &self,
        py: Python,
        inputs: Inputs,
        trace: Option<&[u8]>,
        form: &str,
        title: &str,
    ) -> PyResult<(String, String)> {
        py.detach(|| {
            let is_needed = self.program.needs_data() || !inputs.is_empty();
            self.analyse(if is_needed { self.bind(inputs, true)? } else { Vec::new() }, |mut analysis| {
                let (mut profile, mut events) = (analysis.profile()?, Vec::new());
                trace.into_iter().try_for_each(|trace| profile.add_trace(trace))?;
                let shown = match form {
                    "html" => Ok(profile.html(title)),
                    "perfetto" => profile.write_perfetto(&mut events).map(|()| String::from_utf8_lossy(&events).into()),
                    _ => Ok(profile.to_string()),
                };
                Ok(json(serde_json::to_string(&profile)).and_then(|report| Ok((report, shown?))))
            })?
        })
    }
}
