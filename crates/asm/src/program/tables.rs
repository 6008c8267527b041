//! Activation tables: Hadal's own, or borrowed from a NEFF.

use hadal_isa::{Function, Generation, Instruction, Op, Symbol};
use hadal_neff::limits::ACTIVATION_SETS;
use hadal_neff::{Bytes, Neff};
use hadal_numerics::activation::{Files, generate};

use super::{Core, Program, Statement};
use crate::error::{Parsed, Problem, require};
use crate::language::cursor::Cursor;

/// The set of a core that declares none.
const DEFAULT_SET: &str = "hadal";

#[derive(Clone)]
pub struct TableSet {
    pub name: String,
    /// The profile, the buckets and the control words.
    pub files: [Bytes; 3],
}

impl TableSet {
    fn generated(at: usize, name: &str, functions: &[u8]) -> Parsed<Self> {
        let hint = "share the functions out among sets with `.tables NAME = FUNCTION, ...`";
        let files = generate(functions).map_err(|cause| Problem::new(at, cause).hint(hint))?;
        let Files { profile, buckets, control } = files;
        Ok(Self { name: name.to_owned(), files: [profile, buckets, control].map(Bytes::from) })
    }
}

fn function(cursor: &mut Cursor) -> Parsed<u8> {
    let (at, name) = (cursor.at(), cursor.keyword("a function")?);
    let known = || (0..=u8::MAX).map(Function).filter(|function| function.is_known());
    let found = known().find(|function| function.to_string() == name).ok_or_else(|| {
        let names = Vec::from_iter(known().map(|function| function.to_string())).join(" ");
        Problem::new(at, format_args!("unknown function `{name}`")).hint(format_args!("the functions are {names}"))
    });
    Ok(found?.0)
}

impl Program<'_> {
    /// `.tables NAME = FUNCTION, ...` or `.tables "FILE" [SET, ...]`
    pub fn tables(&mut self, statement: &mut Statement) -> Parsed {
        let (at, cursor) = (statement.start, &mut statement.cursor);
        self.table_statements += 1;
        require!(self.table_statements <= ACTIVATION_SETS, at, "a file is limited to {ACTIVATION_SETS} `.tables`");
        let name = cursor.name()?;
        let sets = if cursor.eat("=") {
            let mut functions = vec![function(cursor)?];
            while cursor.eat(",") {
                functions.push(function(cursor)?);
            }
            vec![TableSet::generated(at, &name, &functions)?]
        } else {
            let lender = Neff::open(self.path.with_file_name(&*name)).map_err(|cause| Problem::new(at, cause))?;
            borrowed(at, &lender, cursor)?
        };
        for core in self.selected() {
            for set in &sets {
                let new = core.names.define(Symbol::TableSet, &set.name, core.tables.len() as u32);
                require!(new, at, "a set called `{}` is declared already", set.name);
                require!(core.tables.len() < ACTIVATION_SETS, at, "a core is limited to {ACTIVATION_SETS} sets");
                core.tables.push(set.clone());
            }
        }
        Ok(())
    }
}

fn borrowed(at: usize, lender: &Neff, cursor: &mut Cursor) -> Parsed<Vec<TableSet>> {
    let all = lender.cores.iter().map(|core| &core.activation_sets[..]).find(|sets| !sets.is_empty());
    let all = all.ok_or_else(|| Problem::new(at, "this NEFF has no activation tables"))?;
    let chosen = match cursor.rest() {
        "" => all.iter().collect(),
        _ => cursor.one_or_list(|cursor| {
            let (at, name) = (cursor.at(), cursor.name()?);
            all.iter().find(|set| set.name == name).ok_or_else(|| {
                let names = Vec::from_iter(all.iter().map(|set| set.name.as_str())).join(", ");
                Problem::new(at, format_args!("this NEFF has no set `{name}`; its sets are {names}"))
            })
        })?,
    };
    let sets = chosen.into_iter().map(|set| TableSet {
        name: set.name.clone(),
        files: [&set.profile, &set.buckets, &set.control].map(Bytes::clone),
    });
    Ok(sets.collect())
}

impl Core {
    /// Gives a core that uses tables and declares none one set, with just the functions that it names.
    pub fn default_tables(&mut self, generation: Generation) -> Parsed {
        let (mut wanted, mut functions) = (false, Vec::new());
        for slot in self.streams.iter().flat_map(|stream| stream.bytes.as_chunks().0) {
            let function = match Instruction::decode(generation, slot).op {
                Op::Activate(operands) => Some(operands.function.0),
                Op::Activate2(operands) => Some(operands.function.0),
                Op::ActivateQuantize(operands) => Some(operands.function.0),
                Op::ActivationTableLoad(_) | Op::LoadFunctionSet(_) => None,
                _ => continue,
            };
            wanted = true;
            functions.extend(function.filter(|function| !functions.contains(function)));
        }
        if wanted && self.tables.is_empty() {
            self.tables.push(TableSet::generated(0, DEFAULT_SET, &functions)?);
        }
        Ok(())
    }
}
