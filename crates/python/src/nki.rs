//! The NKI compiler. `python/hadal/nki` records a kernel, and gives errors their source lines.

use hadal_analysis::Checks;
use hadal_machine::Site;
use hadal_nki::{Compiled, ErrorKind, Record, Spills};
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pythonize::depythonize;

use crate::array::Output;
use crate::inputs::Inputs;
use crate::json;
use crate::program::{Program, Settings};
use crate::world::{World, outputs, unconfirmed_in};

pyo3::create_exception!(
    hadal._hadal,
    CompileError,
    PyException,
    "A kernel that cannot be compiled. Its arguments are whose fault it is, the index of a line, and the message."
);

fn refused(error: hadal_nki::Error) -> PyErr {
    let kind = match error.kind {
        ErrorKind::Kernel => "kernel",
        ErrorKind::NotModelled => "not_modelled",
        ErrorKind::Record => "record",
    };
    CompileError::new_err((kind, error.line, error.message))
}

/// The program, and for each memory that was too small the index of a line and a message. `texts` has the name and the
/// text of each of the kernel's files.
#[pyfunction]
pub fn compile_nki(
    py: Python,
    record: &Bound<PyAny>,
    texts: Vec<(String, String)>,
    settings: Settings,
) -> PyResult<(Program, Vec<(u32, String)>)> {
    let record: Record = depythonize(record)?;
    py.detach(|| {
        let Compiled { program, spills } = hadal_nki::compile(record).map_err(refused)?;
        let spills = spills.into_iter().map(|Spills { line, message, .. }| (line, message)).collect();
        let mut program = Program::of(program, settings)?;
        program.shown = texts.into_iter().fold(program.shown, |shown, (name, text)| shown.text(name, text));
        Ok((program, spills))
    })
}

/// What a run gave, in a form that leaves the front end to say what is an error, and at which line.
#[derive(IntoPyObject)]
pub struct Ran {
    outputs: Vec<Vec<Output>>,
    /// Each as JSON and as text, with the names of the tiles that its first instruction touches.
    findings: Vec<(String, String, Vec<String>)>,
    failure: Option<Failure>,
    /// Only a checked run looks for this.
    unconfirmed: Option<String>,
}

/// What has ended a run early.
#[derive(IntoPyObject)]
struct Failure {
    status: u8,
    message: String,
    /// `FILE:LINE` of each instruction that it names.
    sources: Vec<String>,
    is_between_ranks: bool,
}

impl Failure {
    fn new(world: &World, error: &hadal_machine::Error) -> Self {
        let own = error.site().map(|site| (error.rank().unwrap_or(0), site));
        let source = |&(rank, site): &(usize, Site)| world.program(rank).program.source_line(site);
        let place = error.rank().map(|rank| format!(" on rank {rank}")).unwrap_or_default();
        Self {
            status: error.kind().exit_status(),
            message: format!("{}{place}: {}", error.kind(), error.message()),
            sources: own.iter().chain(error.parties()).filter_map(source).map(ToString::to_string).collect(),
            is_between_ranks: error.rank().is_none() && !error.parties().is_empty(),
        }
    }
}

fn tile_names(program: &Program, site: Site) -> impl Iterator<Item = String> {
    let names = &program.program.neff().cores[site.core].names;
    names.tiles_of(site.engine as usize, site.index).map(|(_, tile)| tile.name.to_string())
}

/// Runs a compiled kernel, with the checks of `hadal run`, or only for arguments out of range.
#[pyfunction]
pub fn run_nki(py: Python, world: &World, inputs: Inputs, checked: bool) -> PyResult<Ran> {
    py.detach(|| {
        world.analyse(world.bind(inputs, false)?, |analysis| {
            let run = analysis.run_with(if checked { Checks::Suitable } else { Checks::Ranges }, &mut [])?;
            let failure = run.failure.as_ref().map(|error| Failure::new(world, error));
            let findings = run.report.findings.iter().map(|it| {
                let first = it.instructions.iter().take(1);
                let tiles = first.flat_map(|first| tile_names(world.program(first.rank.unwrap_or(0)), first.site));
                Ok((json(serde_json::to_string(it))?, it.to_string(), tiles.collect()))
            });
            let (findings, machines) = (findings.collect::<PyResult<_>>(), run.into_machines());
            let unconfirmed = if checked { unconfirmed_in(&machines) } else { None };
            Ok(findings.map(|findings| Ran { outputs: outputs(machines), findings, failure, unconfirmed }))
        })?
    })
}

/// The kernel's calls as a pass leaves them.
#[pyfunction]
pub fn explain_nki(record: &Bound<PyAny>, after: &Bound<PyAny>) -> PyResult<String> {
    hadal_nki::explain(depythonize(record)?, depythonize(after)?).map_err(refused)
}
