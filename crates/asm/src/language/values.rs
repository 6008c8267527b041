//! The values of a tensor, as they stand behind its equals sign.

use hadal_neff::Bytes;
use hadal_numerics::Format;
use rand_xoshiro::SplitMix64;
use rand_xoshiro::rand_core::{Rng, SeedableRng};

use super::cursor::Cursor;
use super::expression::Scope;
use super::number::{ADD, MULTIPLY, Number};
use super::pulse::Pulse;
use crate::error::{Parsed, Problem, require};
use crate::limits;

/// Elements in C order, little-endian. Two 4-bit elements share a byte, the first in its low half.
#[derive(Clone, Debug)]
pub struct Values {
    pub format: Format,
    pub shape: Vec<u64>,
    pub bytes: Bytes,
    /// The first element whose value its type cannot hold, and that value.
    pub overflow: Option<(usize, Number)>,
    /// One bit for each element that is written `_`; shorter than the tensor where the rest is clear.
    unchecked: Vec<u64>,
}

pub fn element(format: Format, bytes: &[u8], index: usize) -> u64 {
    if format.bits() == 4 {
        return u64::from(bytes[index / 2] >> (index % 2 * 4) & 0xf);
    }
    bytes[index * format.bytes()..][..format.bytes()].iter().rfold(0, |code, &byte| code << 8 | u64::from(byte))
}

impl Values {
    pub fn len(&self) -> usize {
        self.shape.iter().product::<u64>() as usize
    }

    pub fn get(&self, index: usize) -> Number {
        Number::Element(self.format, element(self.format, &self.bytes, index))
    }

    pub fn is_unchecked(&self, index: usize) -> bool {
        self.unchecked.get(index / 64).is_some_and(|word| word >> (index % 64) & 1 == 1)
    }

    pub fn has_unchecked(&self) -> bool {
        !self.unchecked.is_empty()
    }
}

/// What a file has spent on values so far.
#[derive(Default)]
pub struct Budget<'p> {
    pub pulse: Pulse<'p>,
    bytes: u64,
    steps: u64,
}

impl<'p> Budget<'p> {
    pub fn new(pulse: Pulse<'p>) -> Self {
        Self { pulse, ..Self::default() }
    }

    pub fn spend_bytes(&mut self, at: usize, bytes: u64) -> Parsed {
        self.bytes = self.bytes.saturating_add(bytes);
        require!(
            self.bytes <= limits::VALUE_BYTES,
            at,
            "a file's values are limited to {} GiB",
            limits::VALUE_BYTES >> 30
        );
        Ok(())
    }
}

struct Filler<'a, 'p> {
    values: Values,
    bytes: Vec<u8>,
    filled: usize,
    total: usize,
    scope: &'a Scope,
    budget: &'a mut Budget<'p>,
    /// Where the item being read starts.
    at: usize,
    depth: usize,
}

/// Reads values up to the end of the statement.
pub fn parse(cursor: &mut Cursor, scope: &Scope, budget: &mut Budget, format: Format, shape: &[u64]) -> Parsed<Values> {
    let at = cursor.at();
    let size = crate::tensor_bytes(format, shape).map_err(Problem::at(at))?;
    budget.spend_bytes(at, size)?;
    let values = Values { format, shape: shape.to_vec(), bytes: Bytes::new(), overflow: None, unchecked: Vec::new() };
    let mut bytes = Vec::new();
    require!(bytes.try_reserve_exact(size as usize).is_ok(), at, "there is not enough memory for these values");
    let mut filler = Filler { total: values.len(), values, bytes, filled: 0, scope, budget, at, depth: 0 };
    let listed = cursor.rest().starts_with('[');
    filler.item(cursor)?;
    if filler.filled == 1 && !listed && cursor.rest().is_empty() {
        filler.again(0, filler.total - 1)?;
    }
    while cursor.eat(",") && !cursor.rest().is_empty() {
        filler.item(cursor)?;
    }
    cursor.finish().map_err(|problem| problem.hint("values are separated by commas"))?;
    if filler.filled < filler.total {
        let problem =
            Problem::new(at, format_args!("{} values are given for {} elements", filler.filled, filler.total));
        return Err(problem.hint("end the list with `cycle(0)` to fill the rest with zeros"));
    }
    Ok(Values { bytes: filler.bytes.into(), ..filler.values })
}

impl Filler<'_, '_> {
    fn item(&mut self, cursor: &mut Cursor) -> Parsed {
        self.at = cursor.at();
        if cursor.eat("[") {
            return self.items(cursor, "]");
        }
        let mut ahead = cursor.clone();
        let name =
            if ahead.rest().starts_with(|first: char| first.is_ascii_digit()) { None } else { ahead.name().ok() };
        if let Some(name) = name {
            let known = if ahead.eat("(") { self.generator(&name, &mut ahead)? } else { self.named(&name, &ahead)? };
            if known {
                *cursor = ahead;
                return Ok(());
            }
        }
        let number = self.scope.number(cursor)?;
        self.generate(1, |_| Ok(Some(number)))
    }

    fn items(&mut self, cursor: &mut Cursor, close: &str) -> Parsed {
        let at = self.at;
        self.depth += 1;
        require!(self.depth <= limits::NESTING, at, "nesting is over the limit of {} levels", limits::NESTING);
        cursor.list(close, |cursor| self.item(cursor))?;
        (self.depth, self.at) = (self.depth - 1, at);
        Ok(())
    }

    /// `_`, `identity` or another tensor; false for any other name.
    fn named(&mut self, name: &str, after: &Cursor) -> Parsed<bool> {
        let (scope, start) = (self.scope, self.filled as u64);
        if after.rest().starts_with('[') || scope.numbers.contains_key(name) {
            return Ok(false);
        } else if let Some(tensor) = scope.tensors.get(name) {
            self.generate(tensor.len(), |index| Ok(Some(tensor.get(index as usize))))?;
        } else if name == "_" {
            self.generate(1, |_| Ok(None))?;
        } else if name.eq_ignore_ascii_case("identity") {
            let &[.., rows, columns] = &self.values.shape[..] else {
                return Err(Problem::new(self.at, "`identity` needs two axes or more"));
            };
            let on_diagonal = |position: u64| position / columns % rows == position % columns;
            self.generate(self.rest(), |index| Ok(Some(Number::Integer(on_diagonal(start + index).into()))))?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// What follows `name(`; false if that is a function of expressions.
    fn generator(&mut self, name: &str, cursor: &mut Cursor) -> Parsed<bool> {
        let (scope, start) = (self.scope, self.filled);
        match name.to_ascii_lowercase().as_str() {
            "cycle" => {
                self.items(cursor, ")")?;
                require!(self.filled > start, self.at, "`cycle` needs a value");
                self.again(start, self.rest())?;
            }
            "repeat" => {
                let times: usize = scope.integer(cursor)?;
                require!(times > 0, self.at, "`repeat` needs a count of 1 or more");
                cursor.expect(",")?;
                self.items(cursor, ")")?;
                self.again(start, (self.filled - start).saturating_mul(times - 1))?;
            }
            "each" => self.each(cursor)?,
            name @ ("ramp" | "random" | "randint") => {
                let arguments = cursor.list(")", |cursor| scope.number(cursor))?;
                self.series(name, &arguments)?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn series(&mut self, name: &str, arguments: &[Number]) -> Parsed {
        let (at, rest) = (self.at, self.rest());
        let whole = |number: &Number| {
            let fitting = number.integer().ok().filter(|integer| integer.unsigned_abs() <= 1 << 64);
            fitting.ok_or_else(|| Problem::new(at, format_args!("{number} is not a whole number of 64 bits")))
        };
        match (name, arguments) {
            ("ramp", [first, step, count @ ..]) if count.len() <= 1 => {
                let count =
                    count.first().map_or(Ok(rest), |count| Ok(whole(count)?.try_into().unwrap_or(usize::MAX)))?;
                self.generate(count, |index| ADD(*first, MULTIPLY(*step, Number::Integer(index.into()))?).map(Some))
            }
            ("random", [seed] | [seed, _, _]) => {
                let mut noise = SplitMix64::seed_from_u64(whole(seed)? as u64);
                let bound = |index: usize| arguments.get(index).copied().map(Number::float);
                let (low, high) = (bound(1).unwrap_or(-1.0), bound(2).unwrap_or(1.0));
                let mut unit = || (noise.next_u64() >> 11) as f64 / (1u64 << 53) as f64;
                self.generate(rest, |_| Ok(Some(Number::Float(low + (high - low) * unit()))))
            }
            ("randint", [seed, low, high]) => {
                let (mut noise, low, high) =
                    (SplitMix64::seed_from_u64(whole(seed)? as u64), whole(low)?, whole(high)?);
                require!(low < high, at, "`randint` needs LOW below HIGH, which is itself left out");
                self.generate(rest, |_| Ok(Some(Number::Integer(low + i128::from(noise.next_u64()) % (high - low)))))
            }
            _ => Err(Problem::new(at, format_args!("wrong number of arguments for `{name}`"))
                .hint("write ramp(FIRST, STEP[, COUNT]), random(SEED[, LOW, HIGH]) or randint(SEED, LOW, HIGH)")),
        }
    }

    fn each(&mut self, cursor: &mut Cursor) -> Parsed {
        let names = cursor.list(":", |cursor| cursor.word().ok_or_else(|| cursor.expected("the name of an index")))?;
        let shape = if names.len() == 1 { vec![self.total as u64] } else { self.values.shape.clone() };
        require!(names.len() == shape.len(), self.at, "`each` takes {} indices here, or one flat index", shape.len());
        let (expression, steps) = self.scope.parse(cursor, names)?;
        cursor.expect(")")?;
        let (start, mut indices) = (self.filled as u64, shape.clone());
        self.compute(self.rest(), steps, |index, pulse| {
            let mut position = start + index;
            for (index, length) in indices.iter_mut().zip(&shape).rev() {
                (*index, position) = (position % length, position / length);
            }
            expression.compute(&mut indices, pulse).map(Some)
        })
    }

    fn rest(&self) -> usize {
        self.total - self.filled
    }

    /// Adds `count` elements by going through those from `start` on again and again.
    fn again(&mut self, start: usize, count: usize) -> Parsed {
        self.admit(count, 1)?;
        for index in start..start + count {
            self.budget.pulse.step().map_err(Problem::at(self.at))?;
            self.push((!self.values.is_unchecked(index)).then(|| element(self.values.format, &self.bytes, index)));
        }
        Ok(())
    }

    fn generate(&mut self, count: usize, mut value: impl FnMut(u64) -> Result<Option<Number>, &'static str>) -> Parsed {
        self.compute(count, 1, |index, _| value(index))
    }

    /// Adds `count` elements, each of which takes `steps` operations.
    fn compute(
        &mut self,
        count: usize,
        steps: u64,
        mut value: impl FnMut(u64, &mut Pulse) -> Result<Option<Number>, &'static str>,
    ) -> Parsed {
        self.admit(count, steps)?;
        for index in 0..count as u64 {
            let (pulse, format) = (&mut self.budget.pulse, self.values.format);
            let coded = |number: Number| number.code(format).map(|code| (number, code));
            let element = pulse
                .step()
                .and_then(|()| value(index, pulse))
                .map_err(String::from)
                .and_then(|it| it.map(coded).transpose());
            let element =
                element.map_err(|cause| Problem::new(self.at, format_args!("element {}: {cause}", self.filled)))?;
            if let Some((number, _)) =
                element.filter(|&(number, code)| self.values.overflow.is_none() && number.overflows(format, code))
            {
                self.values.overflow = Some((self.filled, number));
            }
            self.push(element.map(|(_, code)| code));
        }
        Ok(())
    }

    fn admit(&mut self, count: usize, steps: u64) -> Parsed {
        require!(count <= self.rest(), self.at, "there are more values than the {} elements", self.total);
        self.budget.steps = self.budget.steps.saturating_add(steps.saturating_mul(count as u64));
        let limit = limits::VALUE_STEPS;
        require!(self.budget.steps <= limit, self.at, "computing the values is over the limit of {limit} operations");
        Ok(())
    }

    fn push(&mut self, code: Option<u64>) {
        let (Values { format, unchecked, .. }, bytes) = (&mut self.values, &mut self.bytes);
        if code.is_none() {
            unchecked.resize(self.filled / 64 + 1, 0);
            unchecked[self.filled / 64] |= 1 << (self.filled % 64);
        }
        let code = code.unwrap_or(0);
        match bytes.last_mut() {
            Some(shared) if format.bits() == 4 && self.filled % 2 == 1 => *shared |= (code as u8) << 4,
            _ => bytes.extend_from_slice(&code.to_le_bytes()[..format.bytes()]),
        }
        self.filled += 1;
    }
}
