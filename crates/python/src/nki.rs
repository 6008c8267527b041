//! The NKI compiler. `python/hadal/nki` records a kernel, and gives errors their source lines.

use hadal_nki::{Compiled, ErrorKind, Record, Spills};
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pythonize::depythonize;

use crate::program::{Program, Settings};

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

/// The kernel's calls as a pass leaves them.
#[pyfunction]
pub fn explain_nki(record: &Bound<PyAny>, after: &Bound<PyAny>) -> PyResult<String> {
    hadal_nki::explain(depythonize(record)?, depythonize(after)?).map_err(refused)
}
