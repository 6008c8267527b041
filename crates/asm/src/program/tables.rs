//! Activation tables: borrowed from a NEFF, or Hadal's own.

use hadal_isa::Symbol;
use hadal_neff::limits::ACTIVATION_SETS;
use hadal_neff::{Bytes, Neff};

use super::{Program, Statement};
use crate::error::{Parsed, Problem, require};

#[derive(Clone)]
pub struct TableSet {
    pub name: String,
    /// The profile, the buckets and the control words.
    pub files: [Bytes; 3],
}

impl Program<'_> {
    /// `.tables "FILE" [SET, ...]`
    pub fn tables(&mut self, statement: &mut Statement) -> Parsed {
        let at = statement.start;
        require!(self.borrowings < ACTIVATION_SETS, at, "tables can be borrowed {ACTIVATION_SETS} times at most");
        self.borrowings += 1;
        let file = self.path.with_file_name(&*statement.cursor.name()?);
        let lender = Neff::open(file).map_err(|cause| Problem::new(at, cause))?;
        let all = lender.cores.iter().map(|core| &core.activation_sets[..]).find(|sets| !sets.is_empty());
        let all = all.ok_or_else(|| Problem::new(at, "this NEFF has no activation tables"))?;
        let chosen = match statement.cursor.rest() {
            "" => all.iter().collect(),
            _ => statement.cursor.one_or_list(|cursor| {
                let (at, name) = (cursor.at(), cursor.name()?);
                all.iter().find(|set| set.name == name).ok_or_else(|| {
                    let names = Vec::from_iter(all.iter().map(|set| set.name.as_str())).join(", ");
                    Problem::new(at, format_args!("this NEFF has no set `{name}`; its sets are {names}"))
                })
            })?,
        };
        for core in self.selected() {
            let started = core.streams.iter().any(|stream| !stream.bytes.is_empty());
            require!(!started, 0, "`.tables` must come before the core's instructions");
            for set in &chosen {
                let new = core.names.define(Symbol::TableSet, &set.name, core.tables.len() as u32);
                require!(new, at, "a set called `{}` is borrowed already", set.name);
                require!(core.tables.len() < ACTIVATION_SETS, at, "a core is limited to {ACTIVATION_SETS} sets");
                let files = [&set.profile, &set.buckets, &set.control].map(Bytes::clone);
                core.tables.push(TableSet { name: set.name.clone(), files });
            }
        }
        Ok(())
    }
}
