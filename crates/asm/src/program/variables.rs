//! The statements that declare memory, and `.expect`.

use std::rc::Rc;

use hadal_numerics::Format;
use hadal_tensors::MxType;

use super::{Program, Statement};
use crate::Overflowed;
use crate::builder::Built;
use crate::error::{Parsed, Problem, require};
use crate::language::cursor::unknown_option;
use crate::language::number::TYPE_NAMES;
use crate::language::values::{self, Budget, Values};
use crate::{CoreBuilder, Expectation, ExpectedStop, Stop, TensorType, tensor_bytes};

const NO_OUTPUTS: &str = "a file cannot expect both values and a fault or a gap: a run that stops gives no outputs";

/// A name with its type and shape.
pub struct Tensor {
    pub name: String,
    pub dtype: TensorType,
    pub shape: Vec<u64>,
    pub size: u64,
}

impl Tensor {
    /// Reads its values. Each element of an `x4` type takes four, and a scale is written as its byte.
    fn values(&self, statement: &mut Statement, budget: &mut Budget) -> Parsed<Values> {
        let (format, packed) = match self.dtype {
            TensorType::Mx(MxType::E4m3FnX4) => (Format::E4m3Fn, true),
            TensorType::Mx(MxType::E5m2X4) => (Format::E5m2, true),
            TensorType::Mx(MxType::E2m1X4) => (Format::E2m1, true),
            other => (other.storage(), false),
        };
        let shape = Vec::from_iter(self.shape.iter().copied().chain(packed.then_some(4)));
        values::parse(&mut statement.cursor, statement.scope, budget, format, &shape)
    }
}

/// The id of a variable that a statement names.
pub fn variable(core: &CoreBuilder, at: usize, name: &str) -> Parsed<u32> {
    let id = core.variable(name).or(name.eq_ignore_ascii_case(CoreBuilder::SBUF_NAME).then_some(CoreBuilder::SBUF));
    id.ok_or_else(|| Problem::new(at, format_args!("no earlier variable is called `{name}`")))
}

impl Statement<'_, '_> {
    pub fn dtype(&mut self) -> Parsed<TensorType> {
        let at = self.cursor.at();
        let name = self.cursor.keyword("a type")?;
        TensorType::named(&name).ok_or_else(|| Problem::new(at, format_args!("unknown type `{name}`")).hint(TYPE_NAMES))
    }

    pub fn shape(&mut self) -> Parsed<Vec<u64>> {
        self.cursor.expect("[")?;
        self.cursor.list("]", |cursor| self.scope.integer(cursor))
    }

    fn tensor(&mut self) -> Parsed<Tensor> {
        let name = self.cursor.name()?.into_owned();
        let dtype = self.dtype()?;
        let at = self.cursor.at();
        let shape = self.shape()?;
        let size = tensor_bytes(dtype, &shape).map_err(Problem::at(at))?;
        Ok(Tensor { name, dtype, shape, size })
    }
}

impl Program<'_, '_> {
    /// Reads the values of an input or a constant, and lets later values refer to them.
    fn given_values(&mut self, statement: &mut Statement, tensor: &Tensor) -> Parsed<Rc<Values>> {
        let at = statement.cursor.at();
        let values = tensor.values(statement, &mut self.budget)?;
        require!(!values.has_unchecked(), at, "`_` can only stand among expected values");
        let values = Rc::new(values);
        statement.scope.tensors.insert(tensor.name.clone(), values.clone());
        Ok(values)
    }

    /// Lets descriptors default to the type of a tensor that has just been declared on these cores.
    fn note_format(&mut self, cores: std::ops::Range<usize>, tensor: &Tensor) {
        for core in cores {
            let id = self.builder.cores[core].variable(&tensor.name);
            self.cores[core].formats.extend(id.map(|id| (id, tensor.dtype.storage())));
        }
    }

    fn declare(&mut self, at: usize, tensor: &Tensor, declare: impl FnMut(&mut CoreBuilder) -> Built<u32>) -> Parsed {
        self.on_selected(at, declare)?;
        self.note_format(self.selected(), tensor);
        Ok(())
    }

    pub fn input(&mut self, statement: &mut Statement) -> Parsed {
        let tensor = statement.tensor()?;
        let values = statement.cursor.eat("=").then(|| self.given_values(statement, &tensor)).transpose()?;
        self.builder.input(&tensor.name, tensor.dtype, &tensor.shape).map_err(Problem::at(statement.start))?;
        self.note_format(0..self.cores.len(), &tensor);
        self.inputs.push(values.map(|values| match values.overflow {
            None => Ok(values.bytes.clone()),
            Some((element, number)) => Err(Overflowed {
                input: tensor.name.to_string(),
                element,
                value: number.to_string(),
                dtype: tensor.dtype.short_name().to_string(),
            }),
        }));
        Ok(())
    }

    pub fn output(&mut self, statement: &mut Statement) -> Parsed {
        let (tensor, mut alias) = (statement.tensor()?, None);
        while let Some((at, key)) = statement.cursor.option() {
            if key != "alias" {
                return Err(unknown_option(at, &key));
            }
            let (at, name) = (statement.cursor.at(), statement.cursor.name()?);
            self.builder.aliasable(&name, tensor.size).map_err(Problem::at(at))?;
            require!(alias.replace(name).is_none(), at, "an output shares the buffer of one input at most");
        }
        let declared = self.builder.output(&tensor.name, tensor.dtype, &tensor.shape, alias.as_deref());
        declared.map_err(Problem::at(statement.start))?;
        self.note_format(0..self.cores.len(), &tensor);
        self.outputs.push(tensor);
        Ok(())
    }

    pub fn constant(&mut self, statement: &mut Statement) -> Parsed {
        let tensor = statement.tensor()?;
        statement.cursor.expect("=")?;
        let values = self.given_values(statement, &tensor)?;
        self.declare(statement.start, &tensor, |core| core.constant(&tensor.name, values.bytes.clone()))
    }

    /// Values for other values to refer to. They are no part of the program.
    pub fn values(&mut self, statement: &mut Statement) -> Parsed {
        let tensor = statement.tensor()?;
        statement.cursor.expect("=")?;
        self.given_values(statement, &tensor).map(drop)
    }

    pub fn temporary(&mut self, statement: &mut Statement) -> Parsed {
        let tensor = statement.tensor()?;
        self.declare(statement.start, &tensor, |core| core.temporary(&tensor.name, tensor.size))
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
        self.declare(statement.start, &tensor, |core| core.scratch(&tensor.name, tensor.size, given))
    }

    pub fn pointer(&mut self, statement: &mut Statement) -> Parsed {
        let name = statement.cursor.name()?;
        statement.cursor.expect("=")?;
        let (at, target) = (statement.cursor.at(), statement.cursor.name()?);
        for core in self.selected() {
            let core = &mut self.builder.cores[core];
            core.pointer(&name, variable(core, at, &target)?).map_err(Problem::at(statement.start))?;
        }
        Ok(())
    }

    /// `.ids [NAME, ...]`
    pub fn ids(&mut self, statement: &mut Statement) -> Parsed {
        let names = statement.cursor.one_or_list(|cursor| cursor.name())?;
        self.on_selected(statement.start, |core| names.iter().try_for_each(|name| core.reserve(name).map(drop)))
    }

    /// `NAME = [VARIABLE, ...]`
    pub fn list(
        &mut self,
        statement: &mut Statement,
        declare: fn(&mut CoreBuilder, &str, Vec<u32>) -> Built<u32>,
    ) -> Parsed {
        let name = statement.cursor.name()?;
        statement.cursor.expect("=")?;
        let members = statement.cursor.one_or_list(|cursor| Ok((cursor.at(), cursor.name()?)))?;
        for core in self.selected() {
            let core = &mut self.builder.cores[core];
            let ids = members.iter().map(|(at, name)| variable(core, *at, name)).collect::<Parsed<_>>()?;
            declare(core, &name, ids).map_err(Problem::at(statement.start))?;
        }
        Ok(())
    }

    /// The other core's variable. It is checked at the end, since that core may come later.
    pub fn remote(&mut self, statement: &mut Statement) -> Parsed {
        let name = statement.cursor.name()?;
        let here = self.core.ok_or_else(|| Problem::new(0, "`.remote` must follow `.core 0` or `.core 1`"))?;
        self.builder.cores[here].remote(&name).map_err(Problem::at(statement.start))?;
        self.cores[here].remotes.push((name.into_owned(), statement.place));
        Ok(())
    }

    pub fn check_remotes(&self) -> Parsed {
        for (core, owner) in self.cores.iter().zip(self.builder.cores.iter().rev()) {
            for (name, place) in &core.remotes {
                let owned = owner.variable(name).is_some_and(|id| owner.declared(id).name == *name);
                require!(owned && self.builder.core_count == 2, place.offset, "the other core declares no `{name}`");
            }
        }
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
        let values = self.outputs[output].values(statement, &mut self.budget)?;
        self.expectations.push(Expectation { name, output, line: statement.place.line, tolerance, values });
        Ok(())
    }
}
