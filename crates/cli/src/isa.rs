//! `hadal isa`: rosters, the fields of an instruction, and what changes between generations.

use std::fmt::{self, Display};

use clap::Args;
use hadal_isa::{Engine, Form, Generation, Membership};
use serde::Serialize;

use crate::failure::{Failure, Outcome};
use crate::terminal;

const EXAMPLES: &str = "\
Examples:
  hadal isa trn3 pe            the roster of an engine; without one, of all engines
  hadal isa matmul             an instruction's fields; also by opcode, as in 0x02
  hadal isa maverick matmul    its fields on one generation
  hadal isa cayman mariana     what the second generation adds and removes; an engine can follow";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Isa {
    /// Up to two generations, and an engine or an instruction
    #[arg(required = true, value_name = "NAME")]
    names: Vec<String>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

impl Isa {
    pub fn run(self) -> Outcome {
        let (mut generations, mut engines, mut instruction) = (Vec::<Generation>::new(), Vec::<Engine>::new(), None);
        let names = Vec::from_iter(self.names.iter().flat_map(|name| name.split('/')));
        for &name in &names {
            match (name.parse(), name.parse()) {
                (Ok(generation), _) => generations.push(generation),
                // `pool` is an instruction too, which is what it means without a generation.
                (_, Ok(engine)) if names.len() > 1 => engines.push(engine),
                _ if instruction.replace(name).is_some() => return Err(usage()),
                _ => {}
            }
        }
        let chosen = |engine: &Engine| engines.is_empty() || engines.contains(engine);
        let engines = Engine::ALL.into_iter().filter(chosen);
        match (&generations[..], instruction) {
            ([] | [_], Some(name)) => self.show(&[Description::new(form(generations.first().copied(), name)?)]),
            (&[generation], None) => self.show(&Vec::from_iter(engines.map(|it| Roster::new(generation, it)))),
            (&[old, new], None) => self.show(&Vec::from_iter(engines.map(|it| Change::new(old, new, it)))),
            _ => Err(usage()),
        }
    }

    fn show(&self, parts: &[impl Display + Serialize]) -> Outcome {
        let text = || Vec::from_iter(parts.iter().map(ToString::to_string)).join("\n");
        Ok(if self.json { terminal::print_json(&parts) } else { terminal::print(&text()) }?)
    }
}

fn usage() -> Failure {
    Failure::input(format_args!("give a generation, two of them, or an instruction\n\n{EXAMPLES}"))
}

fn form(generation: Option<Generation>, name: &str) -> Outcome<&'static Form> {
    let opcode = name.to_ascii_lowercase().strip_prefix("0x").and_then(|digits| u8::from_str_radix(digits, 16).ok());
    let found =
        Form::named(generation.unwrap_or(Generation::Mariana), opcode.and_then(hadal_isa::opcode_name).unwrap_or(name));
    match (found, generation) {
        (Some(form), Some(it)) if !form.exists_on(it) => Err(Failure::input(format_args!("{it} has no {name}"))),
        (Some(form), _) => Ok(form),
        (None, _) if name.parse::<Engine>().is_ok() => Err(usage()),
        (None, _) => {
            let why = name.parse::<Generation>().err().map(|why| why.to_string()).unwrap_or_default();
            Err(Failure::input(format_args!("`{name}` is neither an engine nor an instruction, and it is an {why}")))
        }
    }
}

#[derive(Serialize)]
struct Entry {
    opcode: u8,
    mnemonic: &'static str,
    summary: &'static str,
}

impl From<&Form> for Entry {
    fn from(form: &Form) -> Self {
        Self { opcode: form.opcode(), mnemonic: form.mnemonic(), summary: form.summary() }
    }
}

impl Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{:#04x}  {:<32}  {}", self.opcode, self.mnemonic, self.summary)
    }
}

#[derive(Serialize)]
struct Roster {
    generation: &'static str,
    engine: &'static str,
    opcodes: Vec<Entry>,
}

impl Roster {
    fn new(generation: Generation, engine: Engine) -> Self {
        let opcodes = generation.roster(engine).map(Entry::from).collect();
        Self { generation: generation.name(), engine: engine.name(), opcodes }
    }
}

impl Display for Roster {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { generation, engine, opcodes } = self;
        if opcodes.is_empty() {
            return writeln!(f, "{generation} has no {engine} engine");
        }
        writeln!(f, "{generation} {engine}: {} opcodes", opcodes.len())?;
        opcodes.iter().try_for_each(|entry| write!(f, "  {entry}"))
    }
}

#[derive(Serialize)]
struct Change {
    old: &'static str,
    new: &'static str,
    engine: &'static str,
    added: Vec<Entry>,
    removed: Vec<Entry>,
    /// The opcodes that both have, with different layouts.
    changed: Vec<Entry>,
}

impl Change {
    fn new(old: Generation, new: Generation, engine: Engine) -> Self {
        let beyond = |one: Generation, other: Generation, shared: bool| {
            let own = one.roster(engine).filter(|form| form.membership(other, engine) != Membership::Listed);
            let is_shared = |form: &Form| other.membership(engine, form.opcode()) == Membership::Listed;
            own.filter(|form| is_shared(form) == shared).map(Entry::from).collect()
        };
        let (added, removed, changed) = (beyond(new, old, false), beyond(old, new, false), beyond(new, old, true));
        Self { old: old.name(), new: new.name(), engine: engine.name(), added, removed, changed }
    }
}

impl Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { old, new, engine, added, removed, changed } = self;
        let counts = format!("{} added, {} removed, {} changed", added.len(), removed.len(), changed.len());
        writeln!(f, "{engine} from {old} to {new}: {counts}")?;
        let lists = [('+', added), ('-', removed), ('~', changed)];
        lists.iter().try_for_each(|(mark, list)| list.iter().try_for_each(|entry| write!(f, "{mark} {entry}")))
    }
}

#[derive(Serialize)]
struct Description {
    #[serde(flatten)]
    entry: Entry,
    rests_on: String,
    pseudo: bool,
    /// Each generation that has it, with the engines that are known to.
    rosters: Vec<(&'static str, Vec<&'static str>)>,
    fields: Vec<Field>,
}

#[derive(Serialize)]
struct Field {
    name: &'static str,
    offset: usize,
    first_bit: u32,
    bits: u32,
    required: bool,
    default: Option<String>,
    choices: Vec<String>,
    meaning: &'static str,
}

impl Description {
    fn new(form: &'static Form) -> Self {
        let roster = |generation: Generation| {
            let engines = Engine::ALL.into_iter().filter(|&it| form.membership(generation, it) == Membership::Listed);
            (generation.name(), engines.map(Engine::name).collect())
        };
        let field = |field: &hadal_isa::Field| Field {
            name: field.name(),
            offset: field.offset(),
            first_bit: field.first_bit(),
            bits: field.width(),
            required: field.is_required(),
            default: field.default_text(),
            choices: field.choices(),
            meaning: field.meaning(),
        };
        Self {
            entry: form.into(),
            rests_on: form.basis().to_string(),
            pseudo: form.is_pseudo(),
            rosters: Generation::ALL.into_iter().filter(|&it| form.exists_on(it)).map(roster).collect(),
            fields: form.fields().map(field).collect(),
        }
    }
}

impl Display for Description {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Entry { opcode, mnemonic, summary } = self.entry;
        writeln!(f, "{mnemonic} ({opcode:#04x}): {summary}\nrests on {}\n", self.rests_on)?;
        for (generation, engines) in &self.rosters {
            let none = if self.pseudo { "a pseudo-instruction" } else { "its engines are not public" };
            writeln!(f, "  {generation:<13} {}", if engines.is_empty() { none.into() } else { engines.join(" ") })?;
        }
        writeln!(f, "\n  {:<22} {:>5} {:>4}  {:<9} meaning", "field", "byte", "bits", "default")?;
        let mut listed = Vec::new();
        for Field { name, offset, first_bit, bits, required, default, choices, meaning } in &self.fields {
            let byte = if *first_bit == 0 { offset.to_string() } else { format!("{offset}.{first_bit}") };
            let default = if *required { "required" } else { default.as_deref().unwrap_or("") };
            writeln!(f, "  {name:<22} {byte:>5} {bits:>4}  {default:<9} {meaning}")?;
            if !choices.is_empty() && !listed.contains(&choices) {
                choices.chunks(6).try_for_each(|some| writeln!(f, "{:48}{}", "", some.join(" ")))?;
                listed.push(choices);
            }
        }
        Ok(())
    }
}
