//! `hadal asm`

use std::path::PathBuf;

use hadal_files::Files;

use crate::failure::{Failure, Outcome};

#[derive(clap::Args)]
pub struct Arguments {
    /// An assembly file (.hasm), or a folder from `hadal dis --output`
    source: PathBuf,
    /// The NEFF to write
    #[arg(short, long, value_name = "NEFF")]
    output: PathBuf,
}

impl Arguments {
    pub fn run(self) -> Outcome {
        if hadal_asm::is_assembly(&self.output) {
            let output = self.output.display();
            return Err(Failure::input(format_args!("{output} names an assembly file; end the output in .neff")));
        }
        let loaded = hadal_asm::open(&self.source).map_err(Failure::input)?;
        let target = Files::reading(loaded.files.iter().chain([&self.source])).claim(&self.output)?;
        loaded.neff.archive().and_then(|archive| archive.write_to(&target)).map_err(Failure::input)
    }
}
