//! Expressions: parsed once, then computed for each element that needs them.

use std::collections::HashMap;
use std::rc::Rc;

use hadal_isa::Generation;
use hadal_numerics::{Format, Overflow};

use super::cursor::Cursor;
use super::number::{self, COMPARISON_PRECEDENCE, Computed, Number, OPERATORS, Operator, POWER_PRECEDENCE};
use super::pulse::Pulse;
use super::values::Values;
use crate::error::{Parsed, Problem, require};
use crate::limits;

/// What names stand for.
#[derive(Default)]
pub struct Scope {
    pub numbers: HashMap<String, Number>,
    pub tensors: HashMap<String, Rc<Values>>,
}

pub enum Expression {
    Number(Number),
    /// An index of an enclosing `each` or `sum`, by its depth.
    Index(usize),
    Unary(fn(Number) -> Computed, Box<Self>),
    Binary(Operator, Box<[Self; 2]>),
    Cast(Format, Box<Self>),
    Where(Box<[Self; 3]>),
    /// Combines the values for a new index from 0 up to a count.
    Reduce(Operator, u32, Box<Self>),
    Element(Rc<Values>, Vec<Self>),
}

impl Expression {
    pub fn compute(&self, indices: &mut Vec<u64>, pulse: &mut Pulse) -> Computed {
        match self {
            Self::Number(number) => Ok(*number),
            Self::Index(depth) => Ok(Number::Integer(indices[*depth].into())),
            Self::Unary(function, argument) => function(argument.compute(indices, pulse)?),
            Self::Binary(operator, sides) => {
                operator(sides[0].compute(indices, pulse)?, sides[1].compute(indices, pulse)?)
            }
            Self::Cast(format, argument) => {
                let value = argument.compute(indices, pulse)?;
                let rounded = |_| format.encode(value.float(), Overflow::Infinity);
                Ok(Number::Element(*format, value.code(*format).unwrap_or_else(rounded)))
            }
            Self::Where(parts) => {
                parts[if parts[0].compute(indices, pulse)?.float() == 0.0 { 2 } else { 1 }].compute(indices, pulse)
            }
            Self::Reduce(operator, count, body) => {
                let depth = indices.len();
                indices.push(0);
                let mut result = body.compute(indices, pulse)?.value();
                for index in 1..*count {
                    pulse.step()?;
                    indices[depth] = index.into();
                    result = operator(result, body.compute(indices, pulse)?)?;
                }
                indices.pop();
                Ok(result)
            }
            Self::Element(tensor, subscripts) => {
                let flat = [tensor.len() as u64];
                let mut position = 0;
                for (subscript, &length) in
                    subscripts.iter().zip(if subscripts.len() == 1 { &flat[..] } else { &tensor.shape })
                {
                    let index = u64::try_from(subscript.compute(indices, pulse)?.integer()?).ok();
                    position =
                        position * length + index.filter(|&index| index < length).ok_or("an index is out of range")?;
                }
                Ok(tensor.get(position as usize))
            }
        }
    }
}

pub struct Parser<'a, 'c> {
    cursor: &'a mut Cursor<'c>,
    scope: &'a Scope,
    indices: Vec<&'c str>,
    depth: usize,
    operands: usize,
    /// How often what is being parsed will be computed.
    repeats: u64,
    steps: u64,
}

/// The most operations in an expression that stands outside a list of values.
const SCALAR_STEPS: u64 = limits::OPERANDS as u64;

impl Scope {
    /// Defines the names whose values depend on the target.
    pub fn learn_target(&mut self, generation: Generation) {
        self.numbers.insert("PARTITION".into(), Number::Integer(generation.geometry().sbuf_stride.into()));
    }

    /// Parses an expression over these indices, and tells how many operations one value takes.
    pub fn parse<'c>(&self, cursor: &mut Cursor<'c>, indices: Vec<&'c str>) -> Parsed<(Expression, u64)> {
        let mut parser = Parser { cursor, scope: self, indices, depth: 0, operands: 0, repeats: 1, steps: 0 };
        Ok((parser.binary(0)?, parser.steps))
    }

    pub fn number(&self, cursor: &mut Cursor) -> Parsed<Number> {
        let at = cursor.at();
        let (expression, steps) = self.parse(cursor, Vec::new())?;
        require!(steps <= SCALAR_STEPS, at, "outside `each`, an expression is limited to {SCALAR_STEPS} operations");
        expression.compute(&mut Vec::new(), &mut Pulse::default()).map_err(|cause| Problem::new(at, cause))
    }

    pub fn integer<T: TryFrom<i128>>(&self, cursor: &mut Cursor) -> Parsed<T> {
        let at = cursor.at();
        let integer = self.number(cursor)?.integer().map_err(|cause| Problem::new(at, cause))?;
        T::try_from(integer).map_err(|_| Problem::new(at, format_args!("{integer} is out of range here")))
    }

    pub fn flag(&self, cursor: &mut Cursor) -> Parsed<bool> {
        Ok(self.number(cursor)?.float() != 0.0)
    }
}

impl Parser<'_, '_> {
    fn binary(&mut self, lowest: u8) -> Parsed<Expression> {
        self.depth += 1;
        require!(
            self.depth <= limits::NESTING,
            self.cursor.at(),
            "nesting is over the limit of {} levels",
            limits::NESTING
        );
        let mut left = self.operand()?;
        let mut compared = false;
        loop {
            let rest = self.cursor.rest();
            let next = OPERATORS.iter().find(|(sign, ..)| rest.starts_with(sign) && !rest.starts_with("->"));
            let Some(&(sign, precedence, operator)) = next.filter(|(_, precedence, _)| *precedence >= lowest) else {
                break;
            };
            require!(!compared, self.cursor.at(), "comparisons do not chain; write `(a < b) & (b < c)`");
            compared = precedence == COMPARISON_PRECEDENCE;
            self.cursor.eat(sign);
            let right = self.binary(precedence + u8::from(precedence != POWER_PRECEDENCE))?;
            left = Expression::Binary(operator, Box::new([left, right]));
        }
        self.depth -= 1;
        Ok(left)
    }

    fn operand(&mut self) -> Parsed<Expression> {
        let at = self.cursor.at();
        self.operands += 1;
        self.steps = self.steps.saturating_add(self.repeats);
        require!(self.operands <= limits::OPERANDS, at, "an expression is limited to {} operands", limits::OPERANDS);
        if self.cursor.rest().starts_with(|first: char| first.is_ascii_digit() || first == '.') {
            return literal(self.cursor).map(Expression::Number);
        }
        type Unary = fn(Number) -> Computed;
        let signs: [(&str, Unary); 3] =
            [("-", Number::negated), ("+", |x| Ok(x.value())), ("~", |x| Ok(Number::Integer(!x.integer()?)))];
        if let Some((_, function)) = signs.into_iter().find(|(sign, _)| self.cursor.eat(sign)) {
            return Ok(Expression::Unary(function, Box::new(self.binary(POWER_PRECEDENCE)?)));
        }
        if self.cursor.eat("(") {
            return self.last_argument();
        }
        let name = self.cursor.name().map_err(|_| self.cursor.expected("a number"))?;
        if self.cursor.eat("(") {
            return self.call(at, &name.to_ascii_lowercase());
        }
        if let Some(depth) = self.indices.iter().rposition(|index| *index == name) {
            return Ok(Expression::Index(depth));
        }
        if let Some(number) = self.scope.numbers.get(&*name) {
            return Ok(Expression::Number(*number));
        }
        if let Some(tensor) = self.scope.tensors.get(&*name) {
            return self.element(at, tensor.clone());
        }
        Ok(Expression::Number(match name.to_ascii_lowercase().as_str() {
            "true" => Number::Integer(1),
            "false" => Number::Integer(0),
            "inf" => Number::Float(f64::INFINITY),
            "nan" => Number::Float(f64::NAN),
            _ => {
                let problem = Problem::new(at, format_args!("`{name}` is not defined"));
                return Err(
                    problem.hint("a name must come from an earlier `.let`, a `.repeat` or a tensor with values")
                );
            }
        }))
    }

    fn argument(&mut self, close: &str) -> Parsed<Expression> {
        let argument = self.binary(0)?;
        self.cursor.expect(close)?;
        Ok(argument)
    }

    fn last_argument(&mut self) -> Parsed<Expression> {
        self.argument(")")
    }

    fn element(&mut self, at: usize, tensor: Rc<Values>) -> Parsed<Expression> {
        self.cursor.expect("[")?;
        let mut subscripts = vec![self.binary(0)?];
        while self.cursor.eat(",") {
            subscripts.push(self.binary(0)?);
        }
        self.cursor.expect("]")?;
        let axes = tensor.shape.len();
        require!([1, axes].contains(&subscripts.len()), at, "this tensor takes {axes} indices, or one flat index");
        Ok(Expression::Element(tensor, subscripts))
    }

    fn call(&mut self, at: usize, name: &str) -> Parsed<Expression> {
        Ok(match name {
            "min" => Expression::Binary(number::MIN, Box::new([self.argument(",")?, self.last_argument()?])),
            "max" => Expression::Binary(number::MAX, Box::new([self.argument(",")?, self.last_argument()?])),
            "where" => Expression::Where(Box::new([self.argument(",")?, self.argument(",")?, self.last_argument()?])),
            "sum" => self.reduce(number::ADD)?,
            "least" => self.reduce(number::MIN)?,
            "greatest" => self.reduce(number::MAX)?,
            _ => match (number::function(name), number::format_named(name)) {
                (Some(function), _) => Expression::Unary(function, Box::new(self.last_argument()?)),
                (_, Some(format)) => Expression::Cast(format, Box::new(self.last_argument()?)),
                _ => {
                    let known = "abs floor round sqrt exp log log2 tanh sin bits min max where sum least greatest";
                    let problem = Problem::new(at, format_args!("unknown function `{name}`"));
                    return Err(problem.hint(format_args!("the functions are {known}, and the names of types")));
                }
            },
        })
    }

    /// The part of `sum(k < 128: ...)` behind its opening bracket.
    fn reduce(&mut self, operator: Operator) -> Parsed<Expression> {
        let index = self.cursor.word().ok_or_else(|| self.cursor.expected("an index, as in `sum(k < 128: a[k])`"))?;
        self.cursor.expect("<")?;
        // The count may not depend on an index, so that the work is known before it starts.
        let (at, mut indices, steps) = (self.cursor.at(), std::mem::take(&mut self.indices), self.steps);
        let repeats = std::mem::replace(&mut self.repeats, 1);
        self.steps = 0;
        let count = self.argument(":")?;
        require!(self.steps <= SCALAR_STEPS, at, "a count is limited to {SCALAR_STEPS} operations");
        let count = count
            .compute(&mut Vec::new(), &mut Pulse::default())
            .and_then(Number::integer)
            .map_err(|cause| Problem::new(at, cause))?;
        require!((1..=u32::MAX.into()).contains(&count), at, "the count must be from 1 to 2^32 - 1");
        indices.push(index);
        (self.indices, self.steps, self.repeats) = (indices, steps, repeats.saturating_mul(count as u64));
        let body = self.last_argument()?;
        self.indices.pop();
        self.repeats = repeats;
        Ok(Expression::Reduce(operator, count as u32, Box::new(body)))
    }
}

fn literal(cursor: &mut Cursor) -> Parsed<Number> {
    let (at, bytes) = (cursor.at(), cursor.rest().as_bytes());
    let radix = match bytes {
        [b'0', b'x' | b'X', ..] => 16,
        [b'0', b'b' | b'B', ..] => 2,
        _ => 10,
    };
    let belongs = |index: usize| match bytes[index] {
        b'+' | b'-' => radix == 10 && bytes[index - 1].eq_ignore_ascii_case(&b'e'),
        byte => byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.'),
    };
    let text = cursor.take((0..bytes.len()).take_while(|&index| belongs(index)).count());
    let digits = text.replace('_', "");
    let number = match radix {
        10 => digits.parse().map(Number::Integer).or_else(|_| digits.parse().map(Number::Float)).ok(),
        _ => u64::from_str_radix(&digits[2..], radix).map(Number::Bits).ok(),
    };
    number.ok_or_else(|| Problem::new(at, format_args!("`{text}` is not a number")))
}
