//! The names that a core's instructions can use in place of numbers.

use std::cell::RefCell;
use std::collections::HashMap;

use hadal_isa::{Symbol, Symbols};

#[derive(Default)]
pub struct Names {
    /// For variables, table sets, semaphores and registers.
    ids: HashMap<Symbol, HashMap<String, u32>>,
    variable_count: u32,
    /// The address table, which takes in each variable that an instruction wants to find there.
    table: RefCell<Table>,
}

#[derive(Default)]
struct Table {
    variables: Vec<u32>,
    positions: HashMap<u32, u32>,
}

impl Names {
    /// Gives a name to a number, unless the name is taken.
    pub fn define(&mut self, kind: Symbol, name: &str, id: u32) -> bool {
        *self.ids.entry(kind).or_default().entry(name.to_owned()).or_insert(id) == id
    }

    /// Gives the next id to a variable, unless its name is taken.
    pub fn declare(&mut self, name: &str) -> Option<u32> {
        let id = self.variable_count;
        self.variable_count += 1;
        self.define(Symbol::Variable, name, id).then_some(id)
    }

    pub fn variable(&self, name: &str) -> Option<u32> {
        self.id(Symbol::Variable, name)
    }

    pub fn table_position(&self, variable: u32) -> u32 {
        let Table { variables, positions } = &mut *self.table.borrow_mut();
        *positions.entry(variable).or_insert_with(|| {
            variables.push(variable);
            variables.len() as u32 - 1
        })
    }

    pub fn table(&self) -> Vec<u32> {
        self.table.borrow().variables.clone()
    }
}

impl Symbols for Names {
    fn id(&self, kind: Symbol, name: &str) -> Option<u32> {
        match kind {
            Symbol::TableEntry => Some(self.table_position(self.variable(name)?)),
            _ => self.ids.get(&kind)?.get(name).copied(),
        }
    }
}
