//! The statements that declare memory, and `.expect`.

use std::rc::Rc;

use hadal_isa::Symbol;
use hadal_neff::limits::{AXES, VARIABLE_BYTES};
use hadal_numerics::Format;
use serde_json::{Value, json};

use super::{Program, Statement};
use crate::error::{Parsed, Problem, require};
use crate::language::cursor::unknown_option;
use crate::language::number::{TYPE_NAMES, format_named};
use crate::language::unroll::Place;
use crate::language::values::{self, Values, byte_count};
use crate::{Expectation, ExpectedStop, Stop};

const SCRATCH_ALIGNMENT: u64 = 64;
const NO_OUTPUTS: &str = "a file cannot expect both values and a fault or a gap: a run that stops gives no outputs";

/// A name with its type and shape.
#[derive(Clone)]
pub struct Tensor {
    pub name: String,
    pub format: Format,
    pub shape: Vec<u64>,
    pub values: Option<Rc<Values>>,
    /// For an input, the output that shares its buffer.
    pub alias: Option<String>,
}

impl Tensor {
    fn size(&self) -> u64 {
        byte_count(self.format, &self.shape)
    }
}

#[derive(Clone)]
pub struct Variable {
    pub name: String,
    /// Its entry in `def.json`, without its id and its file.
    pub entry: Value,
    pub format: Format,
    pub constant: Option<Rc<Values>>,
    pub place: Place,
}

impl Variable {
    pub fn untyped(name: String, entry: Value, place: Place) -> Self {
        Self { name, entry, format: Format::U8, constant: None, place }
    }

    fn of(tensor: &Tensor, kind: &str, place: Place) -> Self {
        let entry = json!({"type": kind, "size": tensor.size()});
        Self { format: tensor.format, ..Self::untyped(tensor.name.clone(), entry, place) }
    }
}

impl Statement<'_, '_> {
    pub fn format(&mut self) -> Parsed<Format> {
        let at = self.cursor.at();
        let name = self.cursor.keyword("a type")?;
        format_named(&name).ok_or_else(|| Problem::new(at, format_args!("unknown type `{name}`")).hint(TYPE_NAMES))
    }

    fn tensor(&mut self) -> Parsed<Tensor> {
        let name = self.cursor.name()?.into_owned();
        require!(!name.is_empty() && !name.starts_with('#'), self.start, "a name cannot be empty or start with `#`");
        let format = self.format()?;
        let at = self.cursor.at();
        self.cursor.expect("[")?;
        let shape: Vec<u64> = self.cursor.list("]", |cursor| self.scope.integer(cursor))?;
        require!(!shape.contains(&0), at, "an axis cannot have length 0");
        let within = byte_count(format, &shape) <= VARIABLE_BYTES && shape.len() <= AXES;
        require!(within, at, "a tensor is limited to {AXES} axes and {} GiB", VARIABLE_BYTES >> 30);
        let whole_bytes = format.bits() >= 8 || shape.last().is_some_and(|length| length % 2 == 0);
        require!(whole_bytes, at, "the last axis of a 4-bit tensor must be even");
        Ok(Tensor { name, format, shape, values: None, alias: None })
    }
}

impl Program<'_> {
    /// Reads the values of an input or a constant, and lets later values refer to them.
    fn given_values(&mut self, statement: &mut Statement, tensor: &Tensor) -> Parsed<Rc<Values>> {
        let at = statement.cursor.at();
        let values =
            values::parse(&mut statement.cursor, statement.scope, &mut self.budget, tensor.format, &tensor.shape)?;
        require!(!values.has_unchecked(), at, "`_` can only stand among expected values");
        let values = Rc::new(values);
        statement.scope.tensors.insert(tensor.name.clone(), values.clone());
        Ok(values)
    }

    pub fn input(&mut self, statement: &mut Statement) -> Parsed {
        let mut tensor = statement.tensor()?;
        if statement.cursor.eat("=") {
            tensor.values = Some(self.given_values(statement, &tensor)?);
        }
        self.share(statement, Variable::of(&tensor, "input", statement.place))?;
        self.inputs.push(tensor);
        Ok(())
    }

    pub fn output(&mut self, statement: &mut Statement) -> Parsed {
        let tensor = statement.tensor()?;
        while let Some((at, key)) = statement.cursor.option() {
            if key != "alias" {
                return Err(unknown_option(at, &key));
            }
            let (at, name) = (statement.cursor.at(), statement.cursor.name()?);
            let input = self.inputs.iter_mut().find(|input| input.name == name);
            let input = input.ok_or_else(|| Problem::new(at, format_args!("no earlier input is called `{name}`")))?;
            require!(input.size() == tensor.size(), at, "`{name}` has {} bytes, not {}", input.size(), tensor.size());
            require!(input.alias.replace(tensor.name.clone()).is_none(), at, "`{name}` is aliased already");
        }
        self.share(statement, Variable::of(&tensor, "output", statement.place))?;
        self.outputs.push(tensor);
        Ok(())
    }

    /// Inputs and outputs belong to every core, wherever they are declared.
    fn share(&mut self, statement: &Statement, variable: Variable) -> Parsed {
        self.cores.iter_mut().try_for_each(|core| {
            let id = core.declare(statement.start, variable.clone())?;
            core.names.table_position(id);
            Ok(())
        })
    }

    fn declare(&mut self, statement: &Statement, variable: Variable) -> Parsed {
        self.selected().iter_mut().try_for_each(|core| core.declare(statement.start, variable.clone()).map(drop))
    }

    pub fn constant(&mut self, statement: &mut Statement) -> Parsed {
        let tensor = statement.tensor()?;
        statement.cursor.expect("=")?;
        let constant = Some(self.given_values(statement, &tensor)?);
        self.declare(statement, Variable { constant, ..Variable::of(&tensor, "file", statement.place) })
    }

    /// Values for other values to refer to. They are no part of the program.
    pub fn values(&mut self, statement: &mut Statement) -> Parsed {
        let tensor = statement.tensor()?;
        statement.cursor.expect("=")?;
        self.given_values(statement, &tensor).map(drop)
    }

    pub fn temporary(&mut self, statement: &mut Statement) -> Parsed {
        let tensor = statement.tensor()?;
        self.declare(statement, Variable::of(&tensor, "tmp-buf", statement.place))
    }

    pub fn scratch(&mut self, statement: &mut Statement) -> Parsed {
        let tensor = statement.tensor()?;
        let mut given: Option<u64> = None;
        while let Some((at, key)) = statement.cursor.option() {
            if key != "offset" {
                return Err(unknown_option(at, &key));
            }
            given = Some(statement.integer()?);
        }
        for core in self.selected() {
            let offset = given.unwrap_or(core.scratch_end.next_multiple_of(SCRATCH_ALIGNMENT));
            core.scratch_end = core.scratch_end.max(offset.saturating_add(tensor.size()));
            require!(
                core.scratch_end <= VARIABLE_BYTES,
                statement.start,
                "scratch is limited to {} GiB",
                VARIABLE_BYTES >> 30
            );
            let mut variable = Variable::of(&tensor, "virtual", statement.place);
            variable.entry["backing_variable_off"] = offset.into();
            core.declare(statement.start, variable)?;
        }
        Ok(())
    }

    pub fn pointer(&mut self, statement: &mut Statement) -> Parsed {
        let name = statement.cursor.name()?;
        statement.cursor.expect("=")?;
        let (at, target) = (statement.cursor.at(), statement.cursor.name()?);
        for core in self.selected() {
            let entry = json!({"type": "pointer", "size": 8, "referenced_var_id": core.id(at, &target)?});
            core.declare(statement.start, Variable::untyped(name.to_string(), entry, statement.place))?;
        }
        Ok(())
    }

    /// The other core's variable. It is checked at the end, since that core may come later.
    pub fn remote(&mut self, statement: &mut Statement) -> Parsed {
        let name = statement.cursor.name()?;
        let here = self.core.ok_or_else(|| Problem::new(0, "`.remote` must follow `.core 0` or `.core 1`"))?;
        let variable = Variable::untyped(format!("{name}{{{}}}", 1 - here), json!({"type": "remote"}), statement.place);
        let id = self.cores[here].declare(statement.start, variable)?;
        self.cores[here].names.define(Symbol::Variable, &name, id);
        Ok(())
    }

    fn expect_stop(&mut self, statement: &mut Statement, kind: Stop) -> Parsed {
        require!(self.expectations.is_empty(), 0, "{NO_OUTPUTS}");
        require!(self.stop.is_none(), 0, "a fault or a gap is expected already");
        let mut pieces = Vec::new();
        while statement.cursor.rest().starts_with('"') {
            pieces.push(statement.cursor.name()?.into_owned());
            statement.cursor.eat(",");
        }
        self.stop = Some(ExpectedStop { kind, pieces, line: statement.place.line });
        Ok(())
    }

    pub fn expect(&mut self, statement: &mut Statement) -> Parsed {
        let name = statement.cursor.name()?.into_owned();
        let stop = [Stop::Fault, Stop::Gap].into_iter().find(|kind| name.eq_ignore_ascii_case(&kind.to_string()));
        if let Some(kind) = stop.filter(|_| statement.cursor.rest().chars().next().is_none_or(|next| next == '"')) {
            return self.expect_stop(statement, kind);
        }
        require!(self.stop.is_none(), 0, "{NO_OUTPUTS}");
        let output = self.outputs.iter().position(|output| output.name == name);
        let output = output
            .ok_or_else(|| Problem::new(statement.start, format_args!("no earlier output is called `{name}`")))?;
        let mut tolerance: Option<(f64, f64)> = None;
        while let Some((at, key)) = statement.cursor.option() {
            let (absolute, relative) = tolerance.get_or_insert_default();
            let bound = match key.as_str() {
                "atol" => absolute,
                "rtol" => relative,
                _ => return Err(unknown_option(at, &key)),
            };
            *bound = statement.scope.number(&mut statement.cursor)?.float();
            require!(*bound >= 0.0 && bound.is_finite(), at, "a tolerance must be finite, and 0 or more");
        }
        statement.cursor.expect("=")?;
        let Tensor { format, shape, .. } = &self.outputs[output];
        let values = values::parse(&mut statement.cursor, statement.scope, &mut self.budget, *format, shape)?;
        self.expectations.push(Expectation { name, output, line: statement.place.line, tolerance, values });
        Ok(())
    }
}
