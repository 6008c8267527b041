//! The programs of one rank or of many. Their work is done without the GIL, and looks for Ctrl-C a few times a second.

use std::collections::HashSet;

use hadal_analysis::{Analysis, Checks, Detail, Error};
use hadal_cli::{Dumps, unconfirmed};
use hadal_machine::observe::Observer;
use hadal_machine::{Machine, Tensor};
use pyo3::prelude::*;

use crate::array::{Description, Output, describe};
use crate::inputs::Inputs;
use crate::program::Program;
use crate::{bad_input, exception, interrupt, json};

type Dumped = (Description, Output);

/// The settings of rank 0's program hold for all.
#[pyclass(frozen)]
pub struct World(Vec<Py<Program>>);

pub fn outputs(machines: Vec<Machine>) -> Vec<Vec<Output>> {
    machines.into_iter().map(|machine| machine.into_outputs().into_iter().map(Output).collect()).collect()
}

/// What any rank has rested on that no real program has confirmed.
pub fn unconfirmed_in(machines: &[Machine]) -> Option<String> {
    let mut seen = HashSet::new();
    let all = machines.iter().flat_map(Machine::unconfirmed);
    unconfirmed(&Vec::from_iter(all.filter(|it| seen.insert(it.what.clone()))))
}

impl World {
    pub fn program(&self, rank: usize) -> &Program {
        self.0[rank].get()
    }

    fn programs(&self) -> impl Iterator<Item = &Program> {
        self.0.iter().map(Py::get)
    }

    pub fn bind(&self, inputs: Inputs, may_be_drawn: bool) -> PyResult<Vec<Vec<Tensor>>> {
        hadal_tensors::limit_threads(self.program(0).options.threads);
        inputs.bind(self.programs(), may_be_drawn)
    }

    pub fn analyse<T>(&self, inputs: Vec<Vec<Tensor>>, work: impl FnOnce(Analysis) -> Result<T, Error>) -> PyResult<T> {
        let mut raised = None;
        let ranks = self.programs().map(|it| &it.program).zip(inputs).collect();
        let analysis = Analysis::of_ranks(ranks).options(&self.program(0).options);
        let result = work(analysis.progress(interrupt::watch(&mut raised)));
        result.map_err(|error| raised.unwrap_or_else(|| exception(error.exit_status(), error)))
    }

    /// Runs it as `hadal run` does. Gives what `take` makes of the machines, and what the run rested on unconfirmed.
    fn execute<T>(
        &self,
        inputs: Inputs,
        mut dumps: Dumps,
        take: impl FnOnce(Vec<Machine>, Dumps) -> PyResult<T>,
    ) -> PyResult<(T, Option<String>)> {
        self.analyse(self.bind(inputs, false)?, |analysis| {
            let mut observer = dumps.are_due_early().then_some(&mut dumps as &mut dyn Observer);
            let checks = if self.program(0).unchecked { Checks::None } else { Checks::Suitable };
            let mut run = analysis.run_with(checks, observer.as_mut_slice())?;
            run.failure.take().map_or(Ok(()), Err)?;
            if !run.report.findings.is_empty() {
                return Ok(Err(exception(
                    1,
                    format_args!("{}; the setting `unchecked` skips the checks", run.report.to_string().trim_end()),
                )));
            }
            let machines = run.into_machines();
            let note = unconfirmed_in(&machines);
            Ok(take(machines, dumps).map(|taken| (taken, note)))
        })?
    }
}

#[pymethods]
impl World {
    #[new]
    fn new(programs: Vec<Py<Program>>) -> PyResult<Self> {
        if programs.is_empty() { Err(bad_input("a run needs a rank")) } else { Ok(Self(programs)) }
    }

    fn run(&self, py: Python, inputs: Inputs) -> PyResult<(Vec<Vec<Output>>, Option<String>)> {
        py.detach(|| self.execute(inputs, Dumps::default(), |machines, _| Ok(outputs(machines))))
    }

    /// For a world of one rank.
    fn dump(&self, py: Python, inputs: Inputs, requests: Vec<String>) -> PyResult<(Vec<Dumped>, Option<String>)> {
        let parse = |text: &String| text.parse().map_err(|why| bad_input(format_args!("cannot dump `{text}`: {why}")));
        let probes: Vec<_> = requests.iter().map(parse).collect::<PyResult<_>>()?;
        let dumps = Dumps::new(&self.program(0).program, &probes).map_err(bad_input)?;
        py.detach(|| {
            self.execute(inputs, dumps, |machines, dumps| {
                let tensors = dumps.finish(&machines[0]).map_err(bad_input)?;
                Ok(tensors.into_iter().map(|tensor| (describe(tensor.spec()), Output(tensor))).collect())
            })
        })
    }

    /// The report as JSON, and each finding as text.
    fn check(&self, py: Python, inputs: Inputs) -> PyResult<(String, Vec<String>)> {
        py.detach(|| {
            let lacks_values = |program: &Program| program.loaded.inputs.iter().any(Option::is_none);
            let arbitrary = inputs.is_empty() && self.programs().any(lacks_values);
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
        advice: bool,
        form: &str,
        title: &str,
    ) -> PyResult<(String, String)> {
        py.detach(|| {
            let is_needed = self.programs().any(|it| it.program.needs_data()) || !inputs.is_empty();
            let inputs = if is_needed { self.bind(inputs, true)? } else { self.0.iter().map(|_| Vec::new()).collect() };
            self.analyse(inputs, |mut analysis| {
                let (mut profile, mut events) =
                    (analysis.profile_with(Detail::of(advice, form == "html"))?, Vec::new());
                trace.into_iter().try_for_each(|trace| profile.add_trace(trace))?;
                let shown = match form {
                    "html" => Ok(profile.html_with(title, &self.0[profile.rank()].get().shown)),
                    "perfetto" => profile.write_perfetto(&mut events).map(|()| String::from_utf8_lossy(&events).into()),
                    _ => Ok(profile.to_string()),
                };
                Ok(json(serde_json::to_string(&profile)).and_then(|report| Ok((report, shown?))))
            })?
        })
    }
}
