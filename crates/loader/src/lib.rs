//! Opens files as programs. The machine knows only NEFFs, and this crate joins it to the assembler.
//!
//! ```
//! let program = hadal_loader::load("../../examples/softmax.hasm")?;
//! assert_eq!(program.inputs()[0].name, "x");
//! # Ok::<(), hadal_machine::Error>(())
//! ```

use std::path::Path;

use hadal_asm::Settings;
use hadal_machine::{Error, Options, Program, Schedule};

/// Loads a NEFF, an unpacked or editable folder, or an assembly file.
pub fn load(path: impl AsRef<Path>) -> Result<Program, Error> {
    Program::new(hadal_asm::open(path).map_err(Error::input)?.neff)
}

/// The default options, but for what an assembly file's `.option` sets.
pub fn options(settings: &Settings) -> Options {
    let mut options = Options::default();
    if settings.lazy == Some(true) {
        options.schedule = Schedule::Lazy;
    }
    options.budget = settings.budget.unwrap_or(options.budget);
    (options.stochastic_rounding, options.ring_depth) = (settings.stochastic_rounding, settings.ring_depth);
    options
}
