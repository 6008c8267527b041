//! What the images of one core show; every report is drawn from this.

use std::collections::{BTreeMap, BTreeSet};

use crate::dispatch::{self, Dispatch, Images, Table};
use crate::layout::{self, Boot};
use crate::library::{Firmware, Regions};
use crate::markers::{self, Marker};
use crate::name::{Region, Variant};
use crate::profiler::Profiler;
use crate::strings;
use crate::xtensa::Code;

/// The code and data of one variant.
pub(crate) struct Build<'a> {
    pub variant: Variant,
    pub code_region: Option<Region>,
    /// Either may be empty.
    pub images: Images<'a>,
    pub boot: Option<Boot>,
    pub dispatch: Option<Dispatch>,
    pub tables: Vec<Table>,
    pub markers: BTreeMap<Marker, usize>,
}

impl<'a> Build<'a> {
    fn new(variant: Variant, regions: &Regions<'a>) -> Option<Self> {
        let code_region = regions.code_region();
        let (bytes, data) = (code_region.and_then(|region| regions.get(region)), regions.get(Region::Dram));
        bytes.or(data)?;
        let (bytes, data) = (bytes.unwrap_or_default(), data.unwrap_or_default());
        let boot = Boot::read(bytes);
        let images = Images { code: Code { bytes, base: boot.as_ref().map_or(0, |boot| boot.base) }, data };
        let dispatch = Dispatch::find(images);
        let tables = dispatch::tables(images, dispatch.as_ref());
        Some(Self { variant, code_region, images, boot, dispatch, tables, markers: markers::count(data) })
    }

    /// Every address from which to follow control flow.
    pub fn roots(&self) -> Vec<u32> {
        [dispatch::roots(self.images, self.dispatch.as_ref(), &self.tables), layout::roots(self.images.code)].concat()
    }

    pub fn log_lines(&self) -> usize {
        strings::strings(self.images.data).filter_map(strings::message).count()
    }
}

pub(crate) struct Analysis<'a> {
    pub firmware: Firmware<'a>,
    /// In the order of their variants.
    pub builds: Vec<Build<'a>>,
    /// With the offsets of their log lines; `None` without a DEBUG image that logs.
    pub handlers: Option<BTreeMap<&'a str, usize>>,
    pub profiler: Option<Profiler>,
}

impl<'a> Analysis<'a> {
    pub fn new(firmware: Firmware<'a>) -> Self {
        let builds: Vec<_> =
            firmware.variants.iter().filter_map(|(variant, regions)| Build::new(*variant, regions)).collect();
        let logging = builds.iter().find(|build| build.variant.logs() && build.log_lines() > 0);
        let handlers = logging.map(|build| strings::handlers(build.images.data));
        let profiler = firmware.variants.get(&Variant::Prof).and_then(Profiler::read);
        Self { firmware, builds, handlers, profiler }
    }

    /// The first build with code, and with vectors if any has them.
    pub fn lead(&self) -> Option<&Build<'a>> {
        self.builds.iter().filter(|build| build.code_region.is_some()).min_by_key(|build| build.boot.is_none())
    }

    pub fn debug(&self) -> Option<&Build<'a>> {
        self.builds.iter().find(|build| build.variant.logs() && !build.images.data.is_empty())
    }

    /// The offset of the line that the DEBUG image logs before each dispatch.
    pub fn dispatch_log(&self) -> Option<usize> {
        dispatch::log_lines(self.debug()?.images.data).next()
    }

    /// The dispatch that is best attested, and its variant.
    pub fn dispatch(&self) -> Option<(Variant, &Dispatch)> {
        let found = self.builds.iter().filter_map(|build| Some((build.variant, build.dispatch.as_ref()?)));
        found.max_by_key(|(variant, dispatch)| (dispatch.anchored, dispatch.opcodes.is_some(), variant.detail()))
    }

    pub fn opcodes(&self) -> Option<&BTreeSet<u32>> {
        self.dispatch()?.1.opcodes.as_ref()
    }
}
