//! Everything that one core's firmware shows.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::analysis::{Analysis, Build};
use crate::dispatch::{Dispatch, Table};
use crate::layout::{Boot, DataHeader};
use crate::markers::{Marker, SELF_NAME};
use crate::name::{Class, Core, Region, Variant};
use crate::profiler::Profiler;
use crate::xtensa::{Coverage, Flow};
use crate::{Error, Library, strings};

/// The layout, dispatch, handlers, markers and profiler set-up of one core's firmware.
#[derive(Debug, Serialize)]
pub struct Inspection {
    pub(crate) core: Core,
    pub(crate) self_name: Option<String>,
    pub(crate) code_region: Option<Region>,
    pub(crate) boot: Option<Boot>,
    pub(crate) data_header: Option<DataHeader>,
    pub(crate) dispatch_variant: Option<Variant>,
    pub(crate) dispatch: Option<Dispatch>,
    pub(crate) dispatch_log: Option<usize>,
    pub(crate) opcodes: Option<BTreeSet<u32>>,
    pub(crate) opcode_names: BTreeMap<u32, &'static str>,
    pub(crate) roster: Option<RosterDifference>,
    pub(crate) handlers: Option<Vec<String>>,
    pub(crate) handler_offsets: BTreeMap<String, usize>,
    pub(crate) markers: Vec<MarkerCounts>,
    pub(crate) profiler: Option<Profiler>,
    pub(crate) variants: Vec<VariantFacts>,
}

#[derive(Debug, Serialize)]
pub(crate) struct RosterDifference {
    pub only_in_firmware: Vec<u32>,
    pub only_in_hadal: Vec<u32>,
}

#[derive(Debug, Serialize)]
pub(crate) struct MarkerCounts {
    #[serde(flatten)]
    pub marker: Marker,
    pub counts: BTreeMap<Variant, usize>,
}

#[derive(Debug, Serialize)]
pub(crate) struct VariantFacts {
    pub variant: Variant,
    pub code_region: Option<Region>,
    pub code_size: usize,
    pub data_size: usize,
    pub boot: Option<Boot>,
    pub data_header: Option<DataHeader>,
    pub coverage: Coverage,
    pub strings: usize,
    pub log_lines: usize,
    pub dispatch: Option<Dispatch>,
    pub tables: Vec<Table>,
}

impl Library {
    /// Analyses every variant of one core's firmware.
    pub fn inspect(&self, core: Core) -> Result<Inspection, Error> {
        let analysis = Analysis::new(self.firmware(core)?);
        let mut markers = BTreeMap::<_, BTreeMap<_, _>>::new();
        for build in &analysis.builds {
            for (marker, count) in &build.markers {
                markers.entry(marker.clone()).or_default().insert(build.variant, *count);
            }
        }
        let (dispatch_variant, dispatch) = analysis.dispatch().unzip();
        let opcodes = analysis.opcodes();
        Ok(Inspection {
            core,
            self_name: markers.keys().find(|marker| marker.kind == SELF_NAME).map(|marker| marker.text.clone()),
            code_region: analysis.lead().and_then(|build| build.code_region),
            boot: analysis.lead().and_then(|build| build.boot.clone()),
            data_header: analysis.builds.iter().find_map(|build| DataHeader::read(build.images.data)),
            dispatch_variant,
            dispatch: dispatch.cloned(),
            dispatch_log: analysis.dispatch_log(),
            opcodes: opcodes.cloned(),
            opcode_names: opcodes
                .into_iter()
                .flatten()
                .filter_map(|&opcode| Some((opcode, opcode_name(opcode)?)))
                .collect(),
            roster: opcodes.filter(|_| core.class == Class::Nx).map(|opcodes| against_roster(core, opcodes)),
            handlers: analysis.handlers.as_ref().map(|names| names.keys().map(|name| name.to_string()).collect()),
            handler_offsets: analysis.handlers.iter().flatten().map(|(name, at)| (name.to_string(), *at)).collect(),
            markers: markers.into_iter().map(|(marker, counts)| MarkerCounts { marker, counts }).collect(),
            profiler: analysis.profiler.clone(),
            variants: analysis.builds.iter().map(facts).collect(),
        })
    }
}

pub(crate) fn opcode_name(opcode: u32) -> Option<&'static str> {
    hadal_isa::opcode_name(opcode.try_into().ok()?)
}

fn against_roster(core: Core, opcodes: &BTreeSet<u32>) -> RosterDifference {
    let roster: BTreeSet<_> = core.generation.roster(core.engine).map(|form| u32::from(form.opcode())).collect();
    RosterDifference {
        only_in_firmware: opcodes.difference(&roster).copied().collect(),
        only_in_hadal: roster.difference(opcodes).copied().collect(),
    }
}

fn facts(build: &Build) -> VariantFacts {
    VariantFacts {
        variant: build.variant,
        code_region: build.code_region,
        code_size: build.images.code.bytes.len(),
        data_size: build.images.data.len(),
        boot: build.boot.clone(),
        data_header: DataHeader::read(build.images.data),
        coverage: Flow::follow(build.images.code, build.roots()).coverage(),
        strings: strings::strings(build.images.data).count(),
        log_lines: build.log_lines(),
        dispatch: build.dispatch.clone(),
        tables: build.tables.clone(),
    }
}
