//! The profiler's CAM, which matches opcodes, and the table that configures each of its slots.

use serde::Serialize;

use crate::layout::words;
use crate::library::Regions;
use crate::name::Region;

const SLOTS: usize = 64;
const CAM_RECORD: usize = 16;
const TABLE_RECORD: usize = 128;
const TABLE_RECORD_USED: usize = 0x18;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Profiler {
    /// The enabled slots.
    pub entries: Vec<Entry>,
    pub table_nonzero_words: Option<usize>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Entry {
    pub slot: usize,
    pub opcode: u32,
    pub mask: u32,
    /// With a mask of zero it matches every opcode.
    pub wildcard: bool,
    pub record: Option<Record>,
}

/// What its bits mean is not public.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Record {
    pub config: [u32; 2],
    pub descriptor: Vec<u8>,
    pub class: u32,
}

impl Profiler {
    pub fn read(regions: &Regions) -> Option<Self> {
        let (cam, table) = (regions.get(Region::Cam)?, regions.get(Region::Table));
        let record = |slot: usize| {
            let bytes = table?.get(slot * TABLE_RECORD..)?.get(..TABLE_RECORD_USED)?;
            let fields: Vec<_> = words(bytes).collect();
            Some(Record { config: [fields[0], fields[1]], descriptor: bytes[8..0x14].into(), class: fields[5] })
        };
        let enabled = cam_records(cam).enumerate().filter(|(_, [_, _, enable, _])| *enable != 0);
        let entries = enabled
            .map(|(slot, [opcode, mask, ..])| Entry { slot, opcode, mask, wildcard: mask == 0, record: record(slot) })
            .collect();
        Some(Self { entries, table_nonzero_words: table.map(|table| words(table).filter(|word| *word != 0).count()) })
    }
}

fn cam_records(cam: &[u8]) -> impl Iterator<Item = [u32; 4]> {
    let records = cam.as_chunks::<CAM_RECORD>().0.iter();
    records.map(|record| std::array::from_fn(|field| u32::from_le_bytes(record.as_chunks().0[field])))
}

pub(crate) fn is_cam(bytes: &[u8]) -> bool {
    bytes.len() == SLOTS * CAM_RECORD && cam_records(bytes).all(|[_, _, enable, zero]| enable <= 1 && zero == 0)
}

pub(crate) fn is_table(bytes: &[u8]) -> bool {
    let is_padded = |record: &[u8]| record[TABLE_RECORD_USED..].iter().all(|byte| *byte == 0);
    bytes.len() == SLOTS * TABLE_RECORD && bytes.chunks(TABLE_RECORD).all(is_padded)
}
