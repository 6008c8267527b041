//! The names that a compiled program gives to the numbers in its instructions.

use std::collections::HashMap;

use hadal_isa::{Symbol, Symbols};
use hadal_neff::{Core, VariableKind};

/// The names of one core's variables and activation sets, for printing and parsing its instructions.
#[derive(Clone, Debug)]
pub struct CoreNames {
    variables: Numbering,
    table: Numbering,
    sets: Numbering,
    sbuf: u32,
}

#[derive(Clone, Debug)]
struct Numbering {
    names: Vec<String>,
    ids: HashMap<String, u32>,
}

impl<'a> FromIterator<&'a String> for Numbering {
    fn from_iter<I: IntoIterator<Item = &'a String>>(names: I) -> Self {
        let names = Vec::from_iter(names.into_iter().cloned());
        Self { ids: names.iter().cloned().zip(0..).collect(), names }
    }
}

impl CoreNames {
    /// Collects a core's names.
    pub fn new(core: &Core) -> Self {
        let table = core.variables.iter().find_map(|variable| match &variable.kind {
            VariableKind::DgeTable(ids) => Some(&ids[..]),
            _ => None,
        });
        let sbuf = core.variables.iter().position(|variable| variable.kind == VariableKind::StateBuffer);
        // An instruction has 16 bits for a position.
        let table = table.unwrap_or_default().iter().take(1 << 16);
        Self {
            variables: core.variables.iter().map(|variable| &variable.name).collect(),
            table: table.map(|&id| &core.variables[id as usize].name).collect(),
            sets: core.activation_sets.iter().map(|set| &set.name).collect(),
            sbuf: sbuf.map_or(u32::MAX, |id| id as u32),
        }
    }

    fn numbering(&self, kind: Symbol) -> Option<&Numbering> {
        match kind {
            Symbol::Variable => Some(&self.variables),
            Symbol::TableEntry => Some(&self.table),
            Symbol::TableSet => Some(&self.sets),
            _ => None,
        }
    }
}

impl Symbols for CoreNames {
    fn name(&self, kind: Symbol, id: u32) -> Option<&str> {
        self.numbering(kind)?.names.get(id as usize).map(String::as_str)
    }

    fn id(&self, kind: Symbol, name: &str) -> Option<u32> {
        self.numbering(kind)?.ids.get(name).copied()
    }

    fn sbuf(&self) -> u32 {
        self.sbuf
    }
}
