//! `hadal dis`

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use hadal_asm::{CoreNames, Loaded};
use hadal_files::Files;
use hadal_isa::{Engine, Instruction};
use serde::Serialize;

use crate::failure::{Failure, Outcome};
use crate::terminal;

#[derive(clap::Args)]
pub struct Arguments {
    /// A NEFF, a wrapped_neff.hlo, an unpacked or editable folder, or an assembly file
    program: PathBuf,
    /// Write the program as text for `hadal asm` or `hadal run`: one file if PATH ends in .hasm, else an editable folder
    #[arg(short, long, value_name = "PATH", conflicts_with_all = ["core", "engine", "json"])]
    output: Option<PathBuf>,
    /// List only this core
    #[arg(long, value_name = "N")]
    core: Option<usize>,
    /// List only these engines: pe, act, pool, dve or sp
    #[arg(long, value_delimiter = ',')]
    engine: Vec<Engine>,
    /// Print the instructions as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report<'a> {
    target: &'static str,
    instructions: Vec<Line<'a>>,
}

#[derive(Serialize)]
struct Line<'a> {
    core: usize,
    engine: &'static str,
    index: usize,
    opcode: u8,
    text: String,
    file: Option<&'a str>,
    line: Option<u32>,
}

impl Arguments {
    pub fn run(self) -> Outcome {
        let loaded = hadal_asm::open(&self.program).map_err(Failure::input)?;
        terminal::warn(&loaded.neff.warnings);
        if let Some(file) = self.output.as_ref().filter(|path| hadal_asm::is_assembly(path) && !path.is_dir()) {
            let target = Files::reading(loaded.files.iter().chain([&self.program])).claim(file)?;
            let text = loaded.assembly().map_err(Failure::input)?;
            return Ok(target.write(|out| out.write_all(text.as_bytes()))?);
        }
        if let Some(folder) = &self.output {
            return loaded.write_folder(folder).map_err(Failure::input);
        }
        if let Some(core) = self.core.filter(|&core| core >= loaded.neff.cores.len()) {
            return Err(Failure::input(format_args!("the program has no core {core}")));
        }
        if self.json {
            return Ok(terminal::print_json(&self.report(&loaded))?);
        }
        let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
        write!(out, "{}", loaded.listing(|core, engine| self.wants(core, engine)))?;
        Ok(out.flush()?)
    }

    fn wants(&self, core: usize, engine: Engine) -> bool {
        self.core.is_none_or(|wanted| wanted == core) && (self.engine.is_empty() || self.engine.contains(&engine))
    }

    fn report<'a>(&self, Loaded { neff, generation, .. }: &'a Loaded) -> Report<'a> {
        let mut instructions = Vec::new();
        for (core, program) in neff.cores.iter().enumerate() {
            let names = CoreNames::new(program);
            for engine in Engine::ALL.into_iter().filter(|&engine| self.wants(core, engine)) {
                let (slots, _) = program.streams[engine as usize].instructions.as_chunks();
                instructions.extend(slots.iter().enumerate().map(|(index, slot)| {
                    let source = neff.source_line(core, engine as usize, index);
                    let text =
                        Instruction::decode_at(*generation, slots, index).display(*generation, &names).to_string();
                    let (file, line) = source.map(|source| (&*source.file, source.line)).unzip();
                    Line { core, engine: engine.name(), index, opcode: slot[0], text, file, line }
                }));
            }
        }
        Report { target: generation.name(), instructions }
    }
}
