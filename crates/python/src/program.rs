//! A loaded program.

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use hadal_analysis::Sources;
use hadal_asm::Loaded;
use hadal_files::Files;
use hadal_machine::Options;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::array::{Description, describe};
use crate::interrupt::abandonable;
use crate::{bad_input, exception};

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
    pub loaded: Loaded,
    pub program: hadal_machine::Program,
    pub options: Options,
    pub unchecked: bool,
    /// The files that it was loaded from, which `save` must not replace.
    sources: Vec<PathBuf>,
    /// The source text that the page of its profile may show.
    pub shown: Sources,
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
        Ok(Self {
            program,
            loaded,
            options,
            unchecked: settings.unchecked == Some(true),
            sources,
            shown: Sources::default(),
        })
    }
}

#[pymethods]
impl Program {
    #[staticmethod]
    fn open(py: Python, path: PathBuf, settings: Settings) -> PyResult<Self> {
        abandonable(py, move |goes_on| {
            let mut program = Self::new(hadal_asm::open_while(&path, goes_on).map_err(bad_input)?, settings)?;
            program.shown = Sources::default().near(&path, hadal_asm::is_assembly(&path));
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
            let program = Self::new(hadal_asm::assemble_while(&text, &name, goes_on).map_err(bad_input)?, settings)?;
            Ok(Self { shown: Sources::default().text(name.to_string_lossy(), text), ..program })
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
}
