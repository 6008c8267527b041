//! Every generation against every engine.

use std::collections::{BTreeMap, BTreeSet};

use hadal_isa::{Engine, Generation};
use serde::Serialize;

use crate::analysis::Analysis;
use crate::diff::{Diff, Pair};
use crate::dispatch::Style;
use crate::name::{Class, Core, Region, Variant};
use crate::{Error, Library};

/// Each core's firmware, compared with that of the same engine in the generation before.
#[derive(Debug, Serialize)]
pub struct Matrix {
    pub(crate) generations: Vec<String>,
    pub(crate) engines: Vec<String>,
    pub(crate) cells: Vec<Cell>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Cell {
    pub generation: String,
    pub engine: String,
    pub variants: Vec<Variant>,
    pub size: u64,
    pub code_region: Option<Region>,
    pub dispatch: Option<Style>,
    pub opcodes: Option<usize>,
    pub handlers: Option<usize>,
    /// Against the latest earlier generation that has this engine.
    pub diff: Option<Diff>,
}

impl Library {
    /// Analyses every core, and compares each with its predecessor.
    pub fn matrix(&self) -> Result<Matrix, Error> {
        let cores = self.cores();
        if cores.is_empty() {
            return Err(self.lacks("nothing to compare"));
        }
        let generations: BTreeSet<Generation> = cores.iter().map(|core| core.generation).collect();
        let columns: BTreeSet<(Class, Engine)> = cores.iter().map(|core| (core.class, core.engine)).collect();
        let (mut cells, mut engines) = (Vec::new(), Vec::new());
        for column in columns {
            let mut previous = None;
            for &core in cores.iter().filter(|core| (core.class, core.engine) == column) {
                let analysis = Analysis::new(self.firmware(core)?);
                cells.push(cell(core, previous.as_ref(), &analysis));
                previous = Some(analysis);
            }
            engines.extend(cells.last().map(|cell| cell.engine.clone()));
        }
        let generations = generations.iter().map(|generation| generation.name().to_ascii_uppercase()).collect();
        Ok(Matrix { generations, engines, cells })
    }
}

fn cell(core: Core, previous: Option<&Analysis>, analysis: &Analysis) -> Cell {
    Cell {
        generation: core.generation_name(),
        engine: core.engine_name(),
        variants: analysis.firmware.variants.keys().copied().collect(),
        size: analysis.firmware.variants.values().map(|regions| regions.size()).sum(),
        code_region: analysis.lead().and_then(|build| build.code_region),
        dispatch: analysis.dispatch().map(|(_, dispatch)| dispatch.style),
        opcodes: analysis.opcodes().map(BTreeSet::len),
        handlers: analysis.handlers.as_ref().map(BTreeMap::len),
        diff: previous.map(|old| Diff::between(Pair { old, new: analysis })),
    }
}

impl Matrix {
    pub(crate) fn cell(&self, generation: &str, engine: &str) -> Option<&Cell> {
        self.cells.iter().find(|cell| cell.generation == generation && cell.engine == engine)
    }
}
