//! Activation tables: Hadal's own, or borrowed from a NEFF.

use hadal_isa::Function;
use hadal_neff::limits::ACTIVATION_SETS;
use hadal_neff::{ActivationSet, Bytes, Neff};

use super::{Program, Statement};
use crate::error::{Parsed, Problem, require};
use crate::language::cursor::{Cursor, unknown_option};
use crate::language::expression::Scope;
use crate::own_tables;

pub const SHARE_OUT: &str = "share the functions out among sets with `.tables NAME = FUNCTION, ...`";

fn function(cursor: &mut Cursor) -> Parsed<Function> {
    let (at, name) = (cursor.at(), cursor.keyword("a function")?);
    let known = || (0..=u8::MAX).map(Function).filter(|function| function.is_known());
    known().find(|function| function.to_string() == name).ok_or_else(|| {
        let names = Vec::from_iter(known().map(|function| function.to_string())).join(" ");
        Problem::new(at, format_args!("unknown function `{name}`")).hint(format_args!("the functions are {names}"))
    })
}

impl Program<'_, '_> {
    /// `.tables NAME = FUNCTION, ...`, `.tables "FILE" [SET, ...]` or `.tables NAME profile=VALUES ...`
    pub fn tables(&mut self, statement: &mut Statement) -> Parsed {
        let (at, cursor) = (statement.start, &mut statement.cursor);
        self.table_statements += 1;
        require!(self.table_statements <= ACTIVATION_SETS, at, "a file is limited to {ACTIVATION_SETS} `.tables`");
        let name = cursor.name()?;
        let sets = if cursor.eat("=") {
            let mut functions = cursor.one_or_list(function)?;
            while cursor.eat(",") {
                functions.push(function(cursor)?);
            }
            vec![own_tables(&name, &functions).map_err(|cause| Problem::new(at, cause).hint(SHARE_OUT))?]
        } else if cursor.clone().option().is_some() {
            vec![spelled_out(name.into_owned(), cursor, statement.scope)?]
        } else {
            let path = self.path.with_file_name(&*name);
            let lender = Neff::open(&path).map_err(Problem::at(at))?;
            self.lenders.push(path);
            borrowed(at, &lender, cursor)?
        };
        sets.iter().try_for_each(|set| self.on_selected(at, |core| core.tables(set.clone())))
    }
}

/// A set whose three files are the bytes of earlier tensors.
fn spelled_out(name: String, cursor: &mut Cursor, scope: &Scope) -> Parsed<ActivationSet> {
    let mut set = ActivationSet { name, profile: Bytes::new(), buckets: Bytes::new(), control: Bytes::new() };
    while let Some((at, key)) = cursor.option() {
        let file = match key.as_str() {
            "profile" => &mut set.profile,
            "buckets" => &mut set.buckets,
            "control" => &mut set.control,
            _ => return Err(unknown_option(at, &key).hint("the options are profile, buckets and control")),
        };
        let (at, name) = (cursor.at(), cursor.name()?);
        let unknown = || Problem::new(at, format_args!("no earlier tensor with values is called `{name}`"));
        *file = scope.tensors.get(&*name).ok_or_else(unknown)?.bytes.clone();
    }
    Ok(set)
}

fn borrowed(at: usize, lender: &Neff, cursor: &mut Cursor) -> Parsed<Vec<ActivationSet>> {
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
    Ok(chosen.into_iter().cloned().collect())
}
