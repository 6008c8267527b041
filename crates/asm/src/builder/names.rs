//! The names that a core's instructions can use in place of numbers.

use std::cell::RefCell;
use std::collections::HashMap;

use hadal_isa::{Symbol, Symbols};

#[derive(Clone, Debug, Default)]
pub struct Names {
    /// For variables, table sets, semaphores and registers.
    ids: HashMap<Symbol, HashMap<String, u32>>,
    /// The address table, which takes in each variable that an instruction wants to find there.
    table: RefCell<Table>,
}

#[derive(Clone, Debug, Default)]
struct Table {
    variables: Vec<u32>,
    positions: HashMap<u32, u32>,
}

impl Names {
    /// Gives a name to a number, unless the name is taken.
    pub fn define(&mut self, kind: Symbol, name: &str, id: u32) -> bool {
        *self.ids.entry(kind).or_default().entry(name.to_owned()).or_insert(id) == id
    }

    pub fn table_position(&self, variable: u32) -> u32 {
        let Table { variables, positions } = &mut *self.table.borrow_mut();
        *positions.entry(variable).or_insert_with(|| {
            variables.push(variable);
            variables.len() as u32 - 1
        })
    }

    pub fn set_table(&mut self, variables: Vec<u32>) {
        *self.table.get_mut() = Table { positions: variables.iter().copied().zip(0..).collect(), variables };
    }

    pub fn table(&self) -> Vec<u32> {
        self.table.borrow().variables.clone()
    }
}

impl Symbols for Names {
    fn id(&self, kind: Symbol, name: &str) -> Option<u32> {
        match kind {
            Symbol::TableEntry => Some(self.table_position(self.id(Symbol::Variable, name)?)),
            _ => self.ids.get(&kind)?.get(name).copied(),
        }
    }
}
