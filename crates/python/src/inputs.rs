//! From the caller's arrays to each rank's tensors.

use std::collections::HashMap;

use hadal_machine::{Tensor, TensorSpec};
use pyo3::prelude::*;

use crate::array::Given;
use crate::bad_input;
use crate::program::Program;

/// The arrays of a run, and for each rank the position among them of each input.
#[derive(FromPyObject)]
pub struct Inputs(Vec<Given>, Vec<HashMap<String, usize>>);

struct Binder<'a> {
    arrays: &'a [Given],
    may_be_drawn: bool,
    /// By the position of its array, or `None` if it is drawn, and by its name. Ranks share these.
    made: HashMap<(Option<usize>, &'a str), Tensor>,
}

impl Inputs {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// With no inputs at all, an assembly file's own serve, and the rest are drawn if they `may_be_drawn`.
    pub fn bind<'p>(
        self,
        programs: impl Iterator<Item = &'p Program>,
        may_be_drawn: bool,
    ) -> PyResult<Vec<Vec<Tensor>>> {
        let Self(arrays, ranks) = &self;
        let mut binder = Binder { arrays, may_be_drawn, made: HashMap::new() };
        let blame = |rank, why| bad_input(if ranks.len() > 1 { format!("rank {rank}: {why}") } else { why });
        let each = programs.zip(ranks).enumerate();
        each.map(|(rank, (program, given))| binder.rank(program, given).map_err(|why| blame(rank, why))).collect()
    }
}

impl<'a> Binder<'a> {
    fn rank(&mut self, program: &'a Program, given: &HashMap<String, usize>) -> Result<Vec<Tensor>, String> {
        let (specs, has_none) = (program.program.inputs(), self.arrays.is_empty());
        let names = Vec::from_iter(specs.iter().map(|spec| &spec.name));
        if names.iter().filter(|&&name| given.contains_key(name)).count() < given.len() {
            let stray = given.keys().filter(|name| !names.contains(name)).min().map_or("", String::as_str);
            return Err(format!("the program has no input `{stray}`; its inputs are {names:?}"));
        }
        let tensor = |(spec, own): (&'a TensorSpec, &Option<hadal_asm::OwnInput>)| match (given.get(&spec.name), own) {
            (Some(&position), _) => self.shared(Some(position), spec),
            (None, Some(bytes)) if has_none => {
                let bytes = bytes.clone().map_err(|why| why.to_string())?;
                Tensor::from_bytes(spec.clone(), bytes).map_err(|why| why.to_string())
            }
            (None, _) if has_none && self.may_be_drawn => self.shared(None, spec),
            (None, _) => Err(format!("the input `{}`, a {spec}, is missing", spec.name)),
        };
        specs.iter().zip(&program.loaded.inputs).map(tensor).collect()
    }

    fn shared(&mut self, position: Option<usize>, spec: &'a TensorSpec) -> Result<Tensor, String> {
        let key = (position, spec.name.as_str());
        if let Some(earlier) = self.made.get_mut(&key).filter(|earlier| earlier.spec() == spec) {
            return Ok(earlier.share());
        }
        let tensor = match position {
            Some(position) => self.arrays[position].tensor(spec)?,
            None => Tensor::random(spec.clone(), 0).map_err(|why| why.to_string())?,
        };
        Ok(self.made.entry(key).insert_entry(tensor).get_mut().share())
    }
}
