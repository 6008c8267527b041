//! A loaded program. Its work is done without the GIL, and looks for Ctrl-C a few times a second.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use hadal_analysis::{Analysis, Error};
use hadal_asm::Loaded;
use hadal_machine::{Machine, Options, Stop, Tensor, TensorSpec};
use pyo3::prelude::*;

use crate::array::{Given, Output};
use crate::{bad_input, exception, json};

const PATIENCE: Duration = Duration::from_millis(50);

type Inputs = HashMap<String, Given>;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Settings {
    schedule: Option<String>,
    threads: Option<NonZeroUsize>,
    stochastic_rounding: Option<u64>,
    budget: Option<u64>,
}

fn failed(error: hadal_machine::Error) -> PyErr {
    exception(error.kind().exit_status(), error)
}

/// Says whether to go on, and keeps what a signal handler has raised.
fn signal_watch(raised: &mut Option<PyErr>) -> impl FnMut(f64) -> bool {
    let mut looked = Instant::now();
    move |_| {
        if looked.elapsed() > PATIENCE {
            (*raised, looked) = (Python::attach(|py| py.check_signals()).err(), Instant::now());
        }
        raised.is_none()
    }
}

#[pyclass(frozen)]
pub struct Program {
    loaded: Loaded,
    program: hadal_machine::Program,
    options: Options,
}

impl Program {
    fn new(loaded: Result<Loaded, hadal_asm::Error>, settings: Settings) -> PyResult<Self> {
        let loaded = loaded.map_err(bad_input)?;
        let mut options = Options::from(&loaded.settings);
        options.schedule = settings.schedule.map_or(Ok(options.schedule), |it| it.parse()).map_err(failed)?;
        options.threads = settings.threads;
        options.stochastic_rounding = settings.stochastic_rounding.or(options.stochastic_rounding);
        options.budget = settings.budget.unwrap_or(options.budget);
        Ok(Self { program: hadal_machine::Program::new(loaded.neff.clone()).map_err(failed)?, loaded, options })
    }

    /// With no inputs at all, an assembly file's own serve, and the rest are drawn if they `may_be_drawn`.
    fn bind(&self, mut given: Inputs, may_be_drawn: bool) -> PyResult<Vec<Tensor>> {
        let (specs, has_none) = (self.program.inputs(), given.is_empty());
        if let Some(name) = given.keys().filter(|name| !specs.iter().any(|spec| spec.name == **name)).min() {
            let names = Vec::from_iter(specs.iter().map(|spec| &spec.name));
            return Err(bad_input(format_args!("the program has no input `{name}`; its inputs are {names:?}")));
        }
        let tensor = |(spec, own): (&TensorSpec, &Option<_>)| match (given.remove(&spec.name), own) {
            (Some(array), _) => array.into_tensor(spec),
            (None, Some(bytes)) if has_none => {
                Tensor::from_bytes(spec.clone(), hadal_neff::Bytes::clone(bytes)).map_err(bad_input)
            }
            (None, _) if has_none && may_be_drawn => Tensor::random(spec.clone(), 0).map_err(bad_input),
            (None, _) => Err(bad_input(format_args!("the input `{}`, a {spec}, is missing", spec.name))),
        };
        specs.iter().zip(&self.loaded.inputs).map(tensor).collect()
    }

    fn analyse<T>(&self, inputs: Vec<Tensor>, work: impl FnOnce(Analysis) -> Result<T, Error>) -> PyResult<T> {
        let mut raised = None;
        let result =
            work(Analysis::new(&self.program, inputs).options(&self.options).progress(signal_watch(&mut raised)));
        result.map_err(|error| raised.unwrap_or_else(|| exception(error.exit_status(), error)))
    }
}

#[pymethods]
impl Program {
    #[staticmethod]
    fn open(py: Python, path: PathBuf, settings: Settings) -> PyResult<Self> {
        py.detach(|| Self::new(hadal_asm::open(path), settings))
    }

    #[staticmethod]
    fn from_bytes(py: Python, bytes: &[u8], settings: Settings) -> PyResult<Self> {
        py.detach(|| Self::new(Loaded::of(hadal_neff::Neff::from_bytes(bytes).map_err(bad_input)?), settings))
    }

    #[staticmethod]
    fn assemble(py: Python, text: &str, name: PathBuf, settings: Settings) -> PyResult<Self> {
        py.detach(|| Self::new(hadal_asm::assemble(text, name), settings))
    }

    fn target(&self) -> &'static str {
        self.program.generation().name()
    }

    /// The name, type and shape of each input, and of each output.
    fn tensors(&self) -> [Vec<(&str, &'static str, Vec<usize>)>; 2] {
        [self.program.inputs(), self.program.outputs()]
            .map(|specs| specs.iter().map(|it| (&*it.name, it.format.name(), it.shape.clone())).collect())
    }

    fn listing(&self, py: Python) -> String {
        py.detach(|| self.loaded.listing(|_, _| true).to_string())
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        py.detach(|| self.loaded.neff.archive().and_then(|archive| archive.write(path)).map_err(bad_input))
    }

    fn run(&self, py: Python, inputs: Inputs) -> PyResult<Vec<Output>> {
        py.detach(|| {
            let mut machine = Machine::new(&self.program, self.bind(inputs, false)?, &self.options).map_err(failed)?;
            let mut raised = None;
            let mut goes_on = signal_watch(&mut raised);
            while machine.advance(None).map_err(failed)? != Stop::Finished && goes_on(0.0) {}
            drop(goes_on);
            raised.map_or_else(|| Ok(machine.into_outputs().into_iter().map(Output).collect()), Err)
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
