//! The names that a compiled program gives to the numbers in its instructions.

use std::collections::HashMap;
use std::hash::Hash;

use hadal_isa::{Symbol, Symbols};

use crate::{Core, VariableKind};

/// The names of one core's variables and activation sets, for printing and parsing its instructions.
#[derive(Clone, Debug)]
pub struct CoreNames {
    variables: Numbering<String>,
    table: Numbering<u32>,
    sets: Numbering<String>,
    sbuf: u32,
}

#[derive(Clone, Debug)]
struct Numbering<T> {
    items: Vec<T>,
    numbers: HashMap<T, u32>,
}

impl<'a, T: Clone + Eq + Hash> FromIterator<&'a T> for Numbering<T> {
    fn from_iter<I: IntoIterator<Item = &'a T>>(items: I) -> Self {
        let items = Vec::from_iter(items.into_iter().cloned());
        Self { numbers: items.iter().cloned().zip(0..).collect(), items }
    }
}

impl CoreNames {
    /// Collects a core's names.
    pub fn new(core: &Core) -> Self {
        let mut tables = core.variables.iter().filter_map(|variable| match &variable.kind {
            VariableKind::DgeTable(ids) => Some(&ids[..]),
            _ => None,
        });
        // With argument tables, what a position stands for depends on the call.
        let table = tables.next().filter(|_| tables.next().is_none());
        let sbuf = core.variables.iter().position(|variable| variable.kind == VariableKind::StateBuffer);
        Self {
            variables: core.variables.iter().map(|variable| &variable.name).collect(),
            table: table.unwrap_or_default().iter().collect(),
            sets: core.activation_sets.iter().map(|set| &set.name).collect(),
            sbuf: sbuf.map_or(u32::MAX, |id| id as u32),
        }
    }
}

impl Symbols for CoreNames {
    fn name(&self, kind: Symbol, id: u32) -> Option<&str> {
        let name = match kind {
            Symbol::Variable => self.variables.items.get(id as usize),
            Symbol::TableEntry => self.variables.items.get(*self.table.items.get(id as usize)? as usize),
            Symbol::TableSet => self.sets.items.get(id as usize),
            _ => None,
        };
        name.map(String::as_str)
    }

    fn id(&self, kind: Symbol, name: &str) -> Option<u32> {
        let id = match kind {
            Symbol::Variable => self.variables.numbers.get(name),
            Symbol::TableEntry => self.table.numbers.get(self.variables.numbers.get(name)?),
            Symbol::TableSet => self.sets.numbers.get(name),
            _ => None,
        };
        id.copied()
    }

    fn sbuf(&self) -> u32 {
        self.sbuf
    }
}
