//! Sets the images of two firmwares side by side, by role.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Pair;
use super::similarity::Similarity;
use crate::library::{Firmware, Regions};
use crate::name::{Region, Variant};

/// What an image is for. Code is one role, whichever region holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Role {
    Code,
    Data,
    Profiler,
    Other,
}

#[derive(Debug, Serialize)]
pub(crate) struct ImageDiff {
    pub variant: Variant,
    pub role: Role,
    pub region: Pair<Option<Region>>,
    /// `None` where the image is not linked or cannot be read; 0 where its region is empty.
    pub size: Pair<Option<u64>>,
    pub delta: Option<i64>,
    #[serde(flatten)]
    pub similarity: Option<Similarity>,
}

impl ImageDiff {
    /// `None` unless both sides are known.
    pub fn is_identical(&self) -> Option<bool> {
        self.delta.map(|_| self.similarity.is_some_and(|similarity| similarity.identical))
    }
}

/// The region of each role; one of the lesser roles has several, so those are keyed by region too.
fn by_role(regions: &Regions) -> impl Iterator<Item = ((Role, Option<Region>), Region)> {
    let code = regions.code_region().unwrap_or(Region::Iram);
    regions.0.keys().map(move |&region| match region {
        _ if region == code => ((Role::Code, None), region),
        Region::Dram => ((Role::Data, None), region),
        Region::Cam | Region::Table => ((Role::Profiler, Some(region)), region),
        _ => ((Role::Other, Some(region)), region),
    })
}

pub(super) fn compare(firmware: Pair<&Firmware>) -> Vec<ImageDiff> {
    let sides = firmware.map(|firmware| {
        let images = firmware.variants.iter().flat_map(|(variant, regions)| {
            // Only where one side has RELEASE in the place of PERF do the two stand for each other.
            let key = if firmware.variants.contains_key(&Variant::Perf) { *variant } else { variant.modern() };
            by_role(regions).map(move |(role, region)| ((key, role), (*variant, region, regions.0[&region])))
        });
        images.collect::<BTreeMap<_, _>>()
    });
    let mut keys: Vec<_> = sides.old.keys().chain(sides.new.keys()).collect();
    keys.sort();
    keys.dedup();
    let diff = |key: &(Variant, (Role, Option<Region>))| {
        let found = sides.as_ref().map(|side| side.get(key));
        let bytes = found.map(|found| found.and_then(|(_, _, bytes)| *bytes));
        let size = bytes.map(|bytes| bytes.map(|bytes| bytes.len() as u64));
        (size.old.max(size.new) > Some(0)).then_some(())?;
        Some(ImageDiff {
            variant: found.new.or(found.old)?.0,
            role: key.1.0,
            region: found.map(|found| found.map(|(_, region, _)| *region)),
            size,
            delta: size.both().map(|size| size.new as i64 - size.old as i64),
            similarity: bytes.both().map(|bytes| Similarity::of(bytes.old, bytes.new)),
        })
    };
    keys.into_iter().filter_map(diff).collect()
}

#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Size {
    pub old: u64,
    pub new: u64,
    pub delta: i64,
}

#[derive(Debug, Serialize)]
pub(crate) struct Sizes {
    pub code: Size,
    pub data: Size,
    pub profiler: Size,
    pub other: Size,
    pub total: Size,
    /// The total without the images that only one side has.
    pub comparable: Size,
}

impl Sizes {
    pub(super) fn of(images: &[ImageDiff]) -> Self {
        let sum = |counts: &dyn Fn(&ImageDiff) -> bool| {
            let sizes = || images.iter().filter(|image| counts(image)).map(|image| image.size);
            let (old, new) = (sizes().filter_map(|size| size.old).sum(), sizes().filter_map(|size| size.new).sum());
            Size { old, new, delta: new as i64 - old as i64 }
        };
        let role = |role| sum(&|image| image.role == role);
        Self {
            code: role(Role::Code),
            data: role(Role::Data),
            profiler: role(Role::Profiler),
            other: role(Role::Other),
            total: sum(&|_| true),
            comparable: sum(&|image| image.delta.is_some()),
        }
    }
}
