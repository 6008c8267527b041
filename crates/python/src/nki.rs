//! The NKI compiler. `python/hadal/nki` records a kernel, and gives errors their source lines.

use hadal_cli::unconfirmed;
use hadal_machine::Site;
use hadal_nki::{Compiled, ErrorKind, Record, Spills};
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pythonize::depythonize;

use crate::array::Output;
use crate::json;
use crate::program::{Inputs, Program, Settings};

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

/// The program, and for each memory that was too small the index of a line and a message.
#[pyfunction]
pub fn compile_nki(py: Python, record: &Bound<PyAny>, settings: Settings) -> PyResult<(Program, Vec<(u32, String)>)> {
    let record: Record = depythonize(record)?;
    py.detach(|| {
        let Compiled { program, spills } = hadal_nki::compile(record).map_err(refused)?;
        let spills = spills.into_iter().map(|Spills { line, message, .. }| (line, message)).collect();
        Ok((Program::of(program, settings)?, spills))
    })
}

/// What a run gave, in a form that leaves the front end to say what is an error, and at which line.
#[derive(IntoPyObject)]
pub struct Ran {
    outputs: Vec<Output>,
    /// Each as JSON and as text, with the names of the tiles that its first instruction touches.
    findings: Vec<(String, String, Vec<String>)>,
    /// What ended it early: its exit status, its message and its `FILE:LINE`.
    failure: Option<(u8, String, Option<String>)>,
    unconfirmed: Option<String>,
}

fn tile_names(program: &Program, site: Site) -> impl Iterator<Item = String> {
    let names = &program.program.neff().cores[site.core].names;
    names.tiles_of(site.engine as usize, site.index).map(|(_, tile)| tile.name.to_string())
}

/// Runs a compiled kernel, with the checks of `hadal run` or with none.
#[pyfunction]
pub fn run_nki(py: Python, program: &Program, inputs: Inputs, checked: bool) -> PyResult<Ran> {
    py.detach(|| {
        program.analyse(program.bind(inputs, false)?, |analysis| {
            let run = if checked { analysis.run(None) } else { analysis.unchecked_run(None) }?;
            let failure = run.failure.map(|error| {
                let source = error.site().and_then(|site| program.program.source_line(site)).map(ToString::to_string);
                (error.kind().exit_status(), format!("{}: {}", error.kind(), error.message()), source)
            });
            let findings = run.report.findings.iter().map(|it| {
                let tiles = it.instructions.iter().take(1).flat_map(|first| tile_names(program, first.site));
                Ok((json(serde_json::to_string(it))?, it.to_string(), tiles.collect()))
            });
            let unconfirmed = unconfirmed(&run.machine.unconfirmed());
            let outputs = run.machine.into_outputs().into_iter().map(Output).collect();
            Ok(findings.collect::<PyResult<_>>().map(|findings| Ran { outputs, findings, failure, unconfirmed }))
        })?
    })
}

/// The kernel's calls as a pass leaves them.
#[pyfunction]
pub fn explain_nki(record: &Bound<PyAny>, after: &Bound<PyAny>) -> PyResult<String> {
    hadal_nki::explain(depythonize(record)?, depythonize(after)?).map_err(refused)
}
