//! Compares the firmware of two cores.

mod images;
mod pair;
mod relocation;
mod similarity;
mod verdict;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

pub(crate) use self::images::{ImageDiff, Role, Size, Sizes};
pub(crate) use self::pair::{Delta, Pair};
pub(crate) use self::relocation::Relocation;
pub use self::verdict::Verdict;
use crate::analysis::{Analysis, Build};
use crate::dispatch::{Dispatch, Style};
use crate::layout::DataHeader;
use crate::markers::Marker;
use crate::name::{Core, Region, Variant};
use crate::{Error, Library, strings};

/// What changed from one firmware to another, and a verdict. Every shift and delta is new minus old.
#[derive(Debug, Serialize)]
pub struct Diff {
    #[serde(flatten)]
    pub(crate) cores: Pair<Core>,
    pub(crate) verdict: Verdict,
    pub(crate) evidence: Vec<String>,
    pub(crate) reset_shift: Option<i64>,
    pub(crate) trap_shift: Option<i64>,
    pub(crate) entry_shift: Option<i64>,
    pub(crate) reset_vector: Pair<Option<u32>>,
    pub(crate) trap_vector: Pair<Option<u32>>,
    pub(crate) entry_offset: Pair<Option<u32>>,
    pub(crate) code_region: Pair<Option<Region>>,
    pub(crate) data_header: Pair<Option<DataHeader>>,
    pub(crate) getters: Pair<Getters>,
    pub(crate) variants: Delta<Variant>,
    pub(crate) sizes: Sizes,
    pub(crate) identical_images: usize,
    pub(crate) images: Vec<ImageDiff>,
    pub(crate) tables: Vec<Relocation>,
    pub(crate) dispatch: Pair<Option<DispatchSource>>,
    /// The offset of the line logged before each dispatch.
    pub(crate) dispatch_log: Pair<Option<usize>>,
    pub(crate) opcodes: Delta<u32>,
    pub(crate) handlers: Delta<String>,
    pub(crate) log_lines: Pair<Option<usize>>,
    /// The variant whose strings are compared: of those that both have, the one with the most.
    pub(crate) strings_variant: Option<Variant>,
    pub(crate) strings: Delta<String>,
    pub(crate) markers: Vec<MarkerDiff>,
    pub(crate) cam: CamDiff,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Getters {
    pub total: usize,
    pub non_empty: usize,
    pub unreadable: usize,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct DispatchSource {
    pub variant: Variant,
    pub style: Style,
    pub anchored: bool,
    pub hidden_arms: usize,
}

#[derive(Debug, Serialize)]
pub(crate) struct MarkerDiff {
    #[serde(flatten)]
    pub marker: Marker,
    /// `None` on a side that lacks every variant in which the other has it.
    #[serde(flatten)]
    pub count: Pair<Option<usize>>,
}

#[derive(Debug, Serialize)]
pub(crate) struct CamDiff {
    /// The opcodes matched, without the wildcard.
    #[serde(flatten)]
    pub opcodes: Delta<u32>,
    pub mask_changed: Vec<u32>,
    /// The enabled slots, with the wildcard.
    pub enabled: Pair<Option<usize>>,
    pub table_nonzero_words: Pair<Option<usize>>,
}

impl Library {
    /// Compares `old` in this library with `new` in `new_library`, which may be the same one.
    pub fn diff(&self, old: Core, new_library: &Library, new: Core) -> Result<Diff, Error> {
        let (old, new) = (Analysis::new(self.firmware(old)?), Analysis::new(new_library.firmware(new)?));
        Ok(Diff::between(Pair { old: &old, new: &new }))
    }
}

impl Diff {
    /// How the two firmwares are related.
    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    pub(crate) fn between(sides: Pair<&Analysis>) -> Self {
        let shared = shared_builds(sides);
        let lead = shared.iter().find(|builds| builds.map(|build| build.boot.as_ref()).both().is_some());
        let lead = lead.map_or(sides.map(Analysis::lead), |builds| builds.map(Some));
        let boot = lead.map(|build| build?.boot.as_ref());
        let reset_vector = boot.map(|boot| Some(boot?.reset_vector));
        let (trap_vector, entry_offset) = (boot.map(|boot| boot?.trap_vector), boot.map(|boot| boot?.entry_offset));
        let images = images::compare(sides.map(|side| &side.firmware));
        let with_data: Vec<_> = shared.iter().copied().filter(|builds| builds.map(data).both().is_some()).collect();
        let richest = with_data.iter().max_by_key(|builds| builds.new.variant.detail());
        let texts = richest
            .map(|builds| builds.map(|build| Some(strings::strings(build.images.data).collect::<BTreeSet<_>>())));
        let relocations =
            |builds: &Pair<&Build>| relocation::relocations(builds.new.variant, &builds.old.tables, &builds.new.tables);
        let handlers = sides.map(|side| Some(side.handlers.as_ref()?.keys().copied().collect::<BTreeSet<_>>()));
        let mut diff = Self {
            cores: sides.map(|side| side.firmware.core),
            verdict: Verdict::Recompile,
            evidence: Vec::new(),
            reset_shift: reset_vector.shift(),
            trap_shift: trap_vector.shift(),
            entry_shift: entry_offset.shift(),
            reset_vector,
            trap_vector,
            entry_offset,
            code_region: lead.map(|build| build?.code_region),
            data_header: lead.map(|build| DataHeader::read(build?.images.data)),
            getters: sides.map(getters),
            variants: Delta::between(sides.map(variants).as_ref().map(Some)),
            sizes: Sizes::of(&images),
            identical_images: images.iter().filter(|image| image.is_identical() == Some(true)).count(),
            images,
            tables: shared.iter().flat_map(relocations).collect(),
            dispatch: sides.map(dispatch_source),
            dispatch_log: sides.map(Analysis::dispatch_log),
            opcodes: opcodes(sides, &shared),
            handlers: Delta::between(handlers.as_ref().map(Option::as_ref)),
            log_lines: sides.map(|side| side.debug().map(Build::log_lines)),
            strings_variant: richest.map(|builds| builds.new.variant),
            strings: Delta::between(texts.unwrap_or_default().as_ref().map(Option::as_ref)),
            markers: markers(sides, &with_data),
            cam: cam(sides),
        };
        (diff.verdict, diff.evidence) = verdict::judge(&diff);
        diff
    }

    /// The code of the first variant that both sides have.
    pub(crate) fn lead_code(&self) -> Option<&ImageDiff> {
        self.images.iter().find(|image| image.role == Role::Code && image.similarity.is_some())
    }
}

fn data<'a>(build: &Build<'a>) -> Option<&'a [u8]> {
    Some(build.images.data).filter(|data| !data.is_empty())
}

/// The variants that both sides have.
fn shared_builds<'a>(sides: Pair<&'a Analysis>) -> Vec<Pair<&'a Build<'a>>> {
    let partner = |old: &'a Build| {
        let alike = sides.new.builds.iter().filter(|new| new.variant.modern() == old.variant.modern());
        Some(Pair { old, new: alike.min_by_key(|new| new.variant != old.variant)? })
    };
    sides.old.builds.iter().filter_map(partner).collect()
}

fn variants(side: &Analysis) -> BTreeSet<Variant> {
    let present =
        side.firmware.variants.iter().filter(|(_, regions)| regions.0.values().any(|image| *image != Some(&[])));
    present.map(|(variant, _)| *variant).collect()
}

fn getters(side: &Analysis) -> Getters {
    let all = || side.firmware.variants.values().flat_map(|regions| regions.0.values());
    Getters {
        total: all().count(),
        non_empty: all().flatten().filter(|bytes| !bytes.is_empty()).count(),
        unreadable: all().filter(|image| image.is_none()).count(),
    }
}

fn dispatch_source(side: &Analysis) -> Option<DispatchSource> {
    let (variant, dispatch) = side.dispatch()?;
    Some(DispatchSource {
        variant,
        style: dispatch.style,
        anchored: dispatch.anchored,
        hidden_arms: dispatch.hidden_arms(),
    })
}

fn opcodes(sides: Pair<&Analysis>, shared: &[Pair<&Build>]) -> Delta<u32> {
    let delta = Delta::between(sides.map(Analysis::opcodes));
    let is_comparable = sides.map(Analysis::dispatch).both().is_some_and(|found| are_comparable(found, shared));
    if is_comparable { delta } else { Delta { observable: false, added: Vec::new(), removed: Vec::new(), ..delta } }
}

/// Whether an opcode that one dispatch lacks is really absent from that firmware.
fn are_comparable(found: Pair<(Variant, &Dispatch)>, shared: &[Pair<&Build>]) -> bool {
    let Pair { old: (old_variant, old), new: (new_variant, new) } = found;
    // What was found by its shape alone may be another `switch`. The side that logs shows whether the same search,
    // in the same variant, finds the true dispatch.
    let (logged, shaped, control) = match (old.anchored, new.anchored) {
        _ if old.hidden_arms() + new.hidden_arms() > 0 => return false,
        (true, false) => (old, new, shared.iter().find(|both| both.new.variant == new_variant).map(|both| both.old)),
        (false, true) => (new, old, shared.iter().find(|both| both.old.variant == old_variant).map(|both| both.new)),
        _ => return true,
    };
    match control.and_then(|build| build.dispatch.as_ref()?.opcodes.as_ref()) {
        Some(opcodes) => Some(opcodes) == logged.opcodes.as_ref(),
        None => logged.style == shaped.style,
    }
}

fn markers(sides: Pair<&Analysis>, shared: &[Pair<&Build>]) -> Vec<MarkerDiff> {
    let most = |marker, builds: &mut dyn Iterator<Item = &Build>| {
        builds.filter_map(|build| build.markers.get(marker)).max().copied()
    };
    let all = sides.old.builds.iter().chain(&sides.new.builds).flat_map(|build| build.markers.keys());
    let diff = |marker| {
        let old = most(marker, &mut shared.iter().map(|builds| builds.old));
        let new = most(marker, &mut shared.iter().map(|builds| builds.new));
        let count = match old.or(new) {
            Some(_) => Pair { old, new }.map(|count| count.or(Some(0))),
            None => sides.map(|side| most(marker, &mut side.builds.iter())),
        };
        MarkerDiff { marker: Marker::clone(marker), count }
    };
    all.collect::<BTreeSet<_>>().into_iter().map(diff).collect()
}

fn cam(sides: Pair<&Analysis>) -> CamDiff {
    let profiler = sides.map(|side| side.profiler.as_ref());
    let masks = profiler.map(|profiler| {
        let entries = profiler?.entries.iter().filter(|entry| !entry.wildcard);
        Some(entries.map(|entry| (entry.opcode, entry.mask)).collect::<BTreeMap<_, _>>())
    });
    let opcodes =
        masks.as_ref().map(|masks| masks.as_ref().map(|masks| masks.keys().copied().collect::<BTreeSet<_>>()));
    let changed = |Pair { mut old, new }: Pair<BTreeMap<u32, u32>>| {
        old.retain(|opcode, mask| new.get(opcode).is_some_and(|other| other != mask));
        old.into_keys().collect()
    };
    CamDiff {
        opcodes: Delta::between(opcodes.as_ref().map(Option::as_ref)),
        mask_changed: masks.both().map(changed).unwrap_or_default(),
        enabled: profiler.map(|profiler| Some(profiler?.entries.len())),
        table_nonzero_words: profiler.map(|profiler| profiler?.table_nonzero_words),
    }
}
