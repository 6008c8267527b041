//! The native part of the Python package. `python/hadal` gives it its public shape.

mod array;
mod inputs;
mod interrupt;
mod nki;
mod program;
mod world;

use std::ffi::OsString;
use std::fmt::Display;
use std::path::PathBuf;

use hadal_firmware::Library;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

pyo3::import_exception!(hadal._errors, ProgramFault);
pyo3::import_exception!(hadal._errors, InputError);
pyo3::import_exception!(hadal._errors, NotModelled);

/// The exception for one of the command line's exit statuses.
fn exception(status: u8, message: impl Display) -> PyErr {
    match status {
        1 => ProgramFault::new_err(message.to_string()),
        3 => NotModelled::new_err(message.to_string()),
        _ => InputError::new_err(message.to_string()),
    }
}

fn bad_input(message: impl Display) -> PyErr {
    exception(2, message)
}

fn json(text: serde_json::Result<String>) -> PyResult<String> {
    text.map_err(|why| PyRuntimeError::new_err(why.to_string()))
}

#[pyfunction]
fn main(py: Python, arguments: Vec<OsString>, others: Vec<(String, String)>) -> u8 {
    py.detach(|| hadal_cli::main_beside(others, arguments))
}

#[pyfunction]
fn firmware_diff(py: Python, old_library: PathBuf, old: &str, new_library: PathBuf, new: &str) -> PyResult<String> {
    py.detach(|| {
        let [old_library, new_library] = [old_library, new_library].map(|path| Library::open(path).map_err(bad_input));
        let (old, new) = (old.parse().map_err(bad_input)?, new.parse().map_err(bad_input)?);
        json(serde_json::to_string(&old_library?.diff(old, &new_library?, new).map_err(bad_input)?))
    })
}

#[pymodule]
mod _hadal {
    #[pymodule_export]
    use super::nki::{CompileError, compile_nki, explain_nki, run_nki};
    #[pymodule_export]
    use super::program::Program;
    #[pymodule_export]
    use super::world::World;
    #[pymodule_export]
    use super::{firmware_diff, main};

    #[pymodule_export]
    const MOST_RANKS: usize = hadal_machine::World::MOST_RANKS;
}
