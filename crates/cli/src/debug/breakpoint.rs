//! What a run can stop at.

use std::fmt;

use hadal_isa::Form;
use hadal_machine::observe::{Region, View};
use hadal_machine::{Engine, Machine, Program, Site};

use crate::subject::number;

type Relation = fn(&u32, &u32) -> bool;

const RELATIONS: [(&str, Relation); 6] =
    [(">=", u32::ge), ("<=", u32::le), ("==", u32::eq), (">", u32::gt), ("<", u32::lt), ("=", u32::eq)];

pub enum Breakpoint {
    Instruction(Site),
    Opcode(&'static Form),
    /// The end of a file's path, and a line.
    Line(String, u32),
    /// It stops a run when it comes to hold. The relation is a position in [`RELATIONS`].
    Semaphore {
        core: usize,
        index: u8,
        relation: usize,
        value: u32,
        held: bool,
    },
    /// As it was typed, and its bytes.
    Write(String, Region),
}

/// `ENGINE:INDEX`
pub fn site(program: &Program, core: usize, text: &str) -> Option<Result<Site, String>> {
    let (engine, index) = text.split_once([':', '#'])?;
    let engine: Engine = engine.parse().ok()?;
    Some(number(index).and_then(|index| match program.instruction_count(core, engine) {
        count if index < count => Ok(Site { core, engine, index }),
        count => Err(format!("core {core} {engine} has {count} instructions, counted from 0")),
    }))
}

/// Whether an operand's region shares a byte with a contiguous one.
pub fn overlap(region: &Region, range: &Region) -> bool {
    let meets = |start: u64| start < range.start + range.run && range.start < start + region.run;
    region.memory == range.memory && region.partitions & range.partitions != 0 && region.runs().any(meets)
}

impl Breakpoint {
    pub fn parse(program: &Program, core: usize, text: &str) -> Result<Self, String> {
        if let Some(site) = site(program, core, text) {
            return site.map(Self::Instruction);
        }
        let related =
            RELATIONS.iter().zip(0..).find_map(|((sign, _), relation)| Some((text.split_once(sign)?, relation)));
        if let Some(((name, value), relation)) = related {
            let index = name.strip_prefix(['s', 'S']).and_then(|digits| digits.parse().ok());
            let index = index.ok_or_else(|| format!("`{name}` is not a semaphore; those are s0 to s255"))?;
            let value = number(value)?.try_into().map_err(|_| "a semaphore has 32 bits")?;
            return Ok(Self::Semaphore { core, index, relation, value, held: false });
        }
        let (file, line) = text.rsplit_once(':').unwrap_or(("", text));
        let opcode = text.strip_prefix("0x").and_then(|digits| u8::from_str_radix(digits, 16).ok());
        let form = Form::named(program.generation(), opcode.and_then(hadal_isa::opcode_name).unwrap_or(text));
        let breakpoint = line.parse().ok().map(|line| Self::Line(file.into(), line)).or(form.map(Self::Opcode));
        let breakpoint = breakpoint.ok_or("write ENGINE:INDEX, a mnemonic, [FILE:]LINE, s5>=16, or `write PLACE`")?;
        let streams = (0..program.cores()).flat_map(|core| Engine::ALL.map(|engine| (core, engine)));
        let mut sites = streams.flat_map(|(core, engine)| {
            (0..program.instruction_count(core, engine)).map(move |index| Site { core, engine, index })
        });
        match sites.any(|site| breakpoint.is_before(site, program)) {
            true => Ok(breakpoint),
            false => Err(format!("the program has no instruction for {breakpoint}")),
        }
    }

    /// Whether it is for every core of every rank.
    pub fn is_everywhere(&self) -> bool {
        matches!(self, Self::Opcode(_) | Self::Line(..))
    }

    pub fn is_before(&self, site: Site, program: &Program) -> bool {
        match self {
            Self::Instruction(own) => *own == site,
            Self::Opcode(form) => program.instruction(site).is_some_and(|it| it.opcode() == form.opcode()),
            Self::Line(file, line) => {
                program.source_line(site).is_some_and(|it| it.line == *line && it.file.ends_with(file))
            }
            _ => false,
        }
    }

    pub fn arm(&mut self, machine: &Machine) {
        if let Self::Semaphore { core, .. } = *self {
            self.has_come_true(&machine.view(core));
        }
    }

    pub fn has_come_true(&mut self, view: &View) -> bool {
        let Self::Semaphore { core, index, relation, value, held } = self else { return false };
        let holds = RELATIONS[*relation].1(&view.semaphores()[usize::from(*index)], value);
        view.core() == *core && !std::mem::replace(held, holds) && holds
    }
}

impl fmt::Display for Breakpoint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Instruction(site) => site.fmt(f),
            Self::Opcode(form) => f.write_str(form.mnemonic()),
            Self::Line(file, line) if file.is_empty() => write!(f, "line {line}"),
            Self::Line(file, line) => write!(f, "{file}:{line}"),
            Self::Semaphore { core, index, relation, value, .. } => {
                write!(f, "core {core} s{index}{}{value}", RELATIONS[*relation].0)
            }
            Self::Write(text, _) => write!(f, "a write to {text}"),
        }
    }
}
