//! A core's sets of tables, each read, and each function prepared, when it is first needed.

use std::sync::{Arc, OnceLock};

use hadal_isa::Function as Id;
use hadal_neff::{ActivationSet, Core};
use hadal_numerics::activation::{Error, Function, Set};

use crate::base::error::Result;

pub(crate) struct ActivationTables(Vec<(ActivationSet, OnceLock<Result<Parsed>>)>);

type Prepared = Option<Result<Arc<Function>>>;

struct Parsed {
    set: Set,
    functions: Vec<(u8, OnceLock<Prepared>)>,
}

impl ActivationTables {
    pub fn new(core: &Core) -> Self {
        Self(core.activation_sets.iter().map(|files| (files.clone(), OnceLock::new())).collect())
    }

    /// Refuses a function that no set can give, whichever is loaded.
    pub fn offer(&self, id: Id) -> Result<()> {
        let mut first_refusal = None;
        for found in (0..self.0.len()).filter_map(|set| self.find(set, id)) {
            let Err(cause) = found else { return Ok(()) };
            first_refusal.get_or_insert(cause);
        }
        Err(first_refusal.unwrap_or_else(|| cause!(IllegalInstruction, "no set of activation tables has {id}")))
    }

    /// The function as the loaded set has it.
    pub fn function(&self, loaded: Option<usize>, id: Id) -> Result<&Arc<Function>> {
        let set = loaded.ok_or_else(|| cause!(IllegalInstruction, "no set of activation tables has been loaded"))?;
        let name = &self.0[set].0.name;
        self.find(set, id).unwrap_or_else(|| Err(cause!(IllegalInstruction, "the loaded set `{name}` lacks {id}")))
    }

    fn find(&self, set: usize, id: Id) -> Option<Result<&Arc<Function>>> {
        let (files, parsed) = &self.0[set];
        let refusal = |error| match error {
            Error::Multipass => cause!(Gap, "a table for {id} that takes more than one pass"),
            error => cause!(Input, "the activation tables `{}` cannot be used: {error}", files.name),
        };
        let parse = || {
            let set = Set::parse(&files.profile, &files.buckets, &files.control).map_err(refusal)?;
            Ok(Parsed { functions: set.ids().map(|id| (id, OnceLock::new())).collect(), set })
        };
        let Parsed { set, functions } = match parsed.get_or_init(parse) {
            Ok(parsed) => parsed,
            Err(cause) => return Some(Err(cause.clone())),
        };
        let (_, prepared) = functions.iter().find(|(known, _)| *known == id.0)?;
        let prepared = prepared.get_or_init(|| Some(set.function(id.0)?.map(Arc::new).map_err(refusal)));
        Some(prepared.as_ref()?.as_ref().map_err(Clone::clone))
    }
}

/// The position of the set with this name.
pub(crate) fn set_named(core: &Core, name: &[u8]) -> Result<usize> {
    let position = core.activation_sets.iter().position(|set| set.name.as_bytes() == name);
    position.ok_or_else(|| cause!(IllegalInstruction, "there is no set of activation tables `{}`", name.escape_ascii()))
}
