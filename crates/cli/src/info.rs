//! `hadal info`: what a program is, and what Hadal cannot run in it.

use std::collections::{BTreeMap, HashMap};
use std::fmt::{self, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::Args;
use hadal_files::one_line;
use hadal_isa::{Instruction, opcode_name};
use hadal_machine::observe::Contents;
use hadal_machine::{Engine, ErrorKind, Program, TensorSpec};
use hadal_neff::Origin;
use serde::Serialize;

use crate::batch::{self, Line, Tree};
use crate::failure::{Failure, Outcome, Verdict};
use crate::setup::{Opened, abandon, processors};
use crate::terminal::{ReportFlag, counted};

/// The causes of one kind that the text shows.
const SHOWN: usize = 20;

#[derive(Args)]
pub struct Info {
    /// A program in any form that `run` takes, or a folder tree of them, for a line on each
    program: PathBuf,
    /// The most threads to use; in a folder tree, each reads one program at a time [default: one for each processor]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    #[command(flatten)]
    report: ReportFlag,
}

impl Info {
    pub fn run(self) -> Outcome {
        if batch::is_tree(&self.program) {
            let workers = self.threads.unwrap_or_else(processors);
            let verdicts = Tree::open(&self.program)?.report(workers, self.report.json, line)?;
            return if verdicts.contains(&Verdict::Refused) { Err(Failure::input("")) } else { Ok(()) };
        }
        let opened = Opened::open(&self.program, self.threads)?;
        self.report.print(&Report::new(&opened.program))?;
        abandon(opened);
        Ok(())
    }
}

fn line(path: &Path) -> Line {
    let describe = |opened: Opened| {
        let Report { target, cores, instructions, gaps, faults, .. } = Report::new(&opened.program);
        let mut detail = format!("{target}, {}, {}", counted(cores, "core"), counted(instructions, "instruction"));
        let (status, causes) = match (&gaps[..], &faults[..]) {
            ([], []) => (Verdict::Ok, &[][..]),
            ([], faults) => (Verdict::Fault, &faults[..1]),
            (gaps, _) => (Verdict::Gap, &gaps[..gaps.len().min(3)]),
        };
        causes.iter().for_each(|cause| detail += &format!("; {}", cause.message));
        Line { status, detail, gaps: gaps.into_iter().map(|gap| gap.message).collect() }
    };
    Opened::open_quietly(path, Some(NonZeroUsize::MIN)).map_or_else(Line::from, describe)
}

#[derive(Serialize)]
pub struct Declared<'a> {
    pub name: &'a str,
    dtype: &'static str,
    shape: &'a [usize],
}

impl<'a> From<&'a TensorSpec> for Declared<'a> {
    fn from(spec: &'a TensorSpec) -> Self {
        Self { name: &spec.name, dtype: spec.dtype(), shape: &spec.shape }
    }
}

impl Declared<'_> {
    /// The name, padded to `width`, then the type and the shape.
    pub fn text(&self, width: usize) -> String {
        format!("{:width$}  {}{:?}", one_line(self.name), self.dtype, self.shape)
    }
}

/// The width of a column of these tensors' names.
pub fn name_width<'a>(names: impl Iterator<Item = &'a str>) -> usize {
    names.map(|name| name.chars().count()).max().unwrap_or(0).min(40)
}

#[derive(Serialize)]
struct Port<'a> {
    #[serde(flatten)]
    declared: Declared<'a>,
    /// The output or the input that shares its buffer.
    alias: Option<&'a str>,
}

#[derive(Serialize)]
struct Stream {
    core: usize,
    engine: &'static str,
    instructions: usize,
    opcodes: BTreeMap<String, usize>,
}

/// Instructions that would stop a run for the same cause.
#[derive(Serialize)]
pub struct Refusal {
    pub message: String,
    instructions: usize,
    first: String,
}

#[derive(Serialize)]
struct Report<'a> {
    target: &'static str,
    product: Option<&'static str>,
    compiler_version: Option<&'a str>,
    /// Whether it is just as AWS's compiler made it, so that a run does not search it for races.
    trusted: bool,
    #[serde(skip)]
    origin: Origin,
    cores: usize,
    inputs: Vec<Port<'a>>,
    outputs: Vec<Port<'a>>,
    /// Of the outputs and the scratch memory, which a run allocates.
    written_bytes: u64,
    instructions: usize,
    engines: Vec<Stream>,
    gaps: Vec<Refusal>,
    faults: Vec<Refusal>,
}

/// The gaps, then the faults, that can be seen without a run.
pub fn refusals(program: &Program) -> [Vec<Refusal>; 2] {
    let (mut lists, mut known) = ([Vec::new(), Vec::new()], HashMap::new());
    for error in program.refusals() {
        let (list, message) = match error.kind() {
            ErrorKind::Gap => (&mut lists[0], error.message().to_owned()),
            kind => (&mut lists[1], format!("{kind}: {}", error.message())),
        };
        let position = *known.entry(message).or_insert_with_key(|message| {
            let first = error.site().map(|site| program.describe(site)).unwrap_or_default();
            list.push(Refusal { message: message.clone(), instructions: 0, first });
            list.len() - 1
        });
        list[position].instructions += 1;
    }
    lists
}

impl<'a> Report<'a> {
    fn new(program: &'a Program) -> Self {
        let ports = |specs: &'a [TensorSpec], tensors: &[hadal_neff::Tensor], others: &'a [TensorSpec]| {
            let alias = |tensor: &hadal_neff::Tensor| tensor.alias.map(|other| others[other].name.as_str());
            specs
                .iter()
                .zip(tensors)
                .map(|(spec, tensor)| Port { declared: spec.into(), alias: alias(tensor) })
                .collect()
        };
        let streams =
            (0..program.cores()).flat_map(|core| Engine::ALL.map(|engine| Stream::new(program, core, engine)));
        let engines = Vec::from_iter(streams.filter(|stream| stream.instructions > 0));
        let ([gaps, faults], neff) = (refusals(program), program.neff());
        Self {
            target: program.generation().name(),
            product: program.generation().product(),
            compiler_version: neff.compiler_version.as_deref(),
            trusted: neff.origin() == Origin::Compiler,
            origin: neff.origin(),
            cores: program.cores(),
            inputs: ports(program.inputs(), &neff.inputs, program.outputs()),
            outputs: ports(program.outputs(), &neff.outputs, program.inputs()),
            written_bytes: (program.buffers().iter())
                .filter(|buffer| matches!(buffer.contents, Contents::Output { .. } | Contents::Scratch))
                .fold(0, |bytes, buffer| bytes.saturating_add(buffer.size)),
            instructions: engines.iter().map(|stream| stream.instructions).sum(),
            engines,
            gaps,
            faults,
        }
    }
}

impl Stream {
    fn new(program: &Program, core: usize, engine: Engine) -> Self {
        let (instructions, mut counts) = (program.instruction_count(core, engine), [0; 256]);
        for bytes in program.neff().cores[core].streams[engine as usize].instructions.chunks(Instruction::SIZE) {
            counts[usize::from(bytes[0])] += 1;
        }
        let name = |opcode| opcode_name(opcode).map_or_else(|| format!("{opcode:#04x}"), str::to_owned);
        let used = (0..=u8::MAX).zip(counts).filter(|&(_, count)| count > 0);
        let opcodes = used.map(|(opcode, count)| (name(opcode), count));
        Self { core, engine: engine.name(), instructions, opcodes: opcodes.collect() }
    }
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let product = self.product.map(|product| format!(" ({product})")).unwrap_or_default();
        writeln!(f, "target    {}{product}, {}", self.target, counted(self.cores, "core"))?;
        self.compiler_version.iter().try_for_each(|version| writeln!(f, "compiler  {}", one_line(version)))?;
        let trusted = match self.origin {
            Origin::Compiler => "yes: it is just as AWS's compiler made it",
            Origin::Hadal => "no, so `run` checks it: Hadal wrote the file",
            Origin::Altered => "no, so `run` checks it: its hash is wrong or absent",
            _ => "no, so `run` checks it: it is assembly or a folder",
        };
        writeln!(f, "trusted   {trusted}")?;
        let width = name_width(self.inputs.iter().chain(&self.outputs).map(|port| port.declared.name));
        for (kind, ports) in [("input", &self.inputs), ("output", &self.outputs)] {
            writeln!(f, "\n{}", counted(ports.len(), kind))?;
            for Port { declared, alias } in ports {
                let alias =
                    alias.map(|other| format!("  shares its buffer with {}", one_line(other))).unwrap_or_default();
                writeln!(f, "  {}{alias}", declared.text(width))?;
            }
        }
        writeln!(f, "\n{}", counted(self.instructions, "instruction"))?;
        for Stream { core, engine, instructions, opcodes } in &self.engines {
            writeln!(f, "  core {core} {engine:<4} {instructions:>8}")?;
            let mut opcodes = Vec::from_iter(opcodes);
            opcodes.sort_by_key(|&(_, &count)| std::cmp::Reverse(count));
            opcodes.iter().try_for_each(|(name, count)| writeln!(f, "{count:>22}  {name}"))?;
        }
        f.write_char('\n')?;
        if self.gaps.is_empty() {
            writeln!(f, "Hadal models every instruction in it.")?;
        }
        for (title, list) in [("not modelled by Hadal", &self.gaps), ("faults, if a run reaches them", &self.faults)] {
            if !list.is_empty() {
                writeln!(f, "{title}")?;
            }
            for Refusal { message, instructions, first } in list.iter().take(SHOWN) {
                writeln!(
                    f,
                    "  {}\n    {}, first at {first}",
                    one_line(message),
                    counted(*instructions, "instruction")
                )?;
            }
            if list.len() > SHOWN {
                writeln!(f, "  and {} more, which --json lists", list.len() - SHOWN)?;
            }
        }
        Ok(())
    }
}
