//! Debug records, which lead from an instruction through the compiler's levels to a line of source.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use prost::Message;
use serde::{Deserialize, Serialize};

use crate::callers::{self, Callers};
use crate::descriptor::Text;
use crate::records::{self, Attribute, File};
use crate::{Archive, INSTRUCTION_BYTES, Stream, json};

/// A place in the source of a program.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SourceLine {
    /// The path as the compiler saw it. It is text from the file, so it may hold any character.
    pub file: Arc<str>,
    /// The line, counted from 1.
    pub line: u32,
    /// The kernel function around it.
    pub kernel: Option<Arc<str>>,
}

impl SourceLine {
    /// A line outside any kernel function.
    pub fn new(file: Arc<str>, line: u32) -> Self {
        Self { file, line, kernel: None }
    }

    /// Whether it lies in an installed Python package, and so not in the user's own code.
    pub fn is_installed(&self) -> bool {
        self.file.contains("/site-packages/") || self.file.contains("/dist-packages/")
    }
}

impl std::fmt::Display for SourceLine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", hadal_files::one_line(&self.file), self.line)
    }
}

/// The levels above the back end, nearest first. All cores share them.
const UPPER_LEVELS: [&str; 2] =
    ["debug_info/debug_info_penguin.dbg_sg000000", "debug_info/debug_info_hlo.dbg_sg000000"];

type Lines = Vec<Option<SourceLine>>;

/// Where a stream's lines are to be found, and the lines once someone has asked.
#[derive(Debug, Clone, Default)]
pub(crate) struct StreamLines {
    description: Option<String>,
    pub slots: Option<String>,
    pub backend: Option<String>,
    dma: Option<String>,
    instructions: OnceLock<Lines>,
    blocks: OnceLock<Lines>,
}

impl StreamLines {
    pub fn new(description: Option<String>, [slots, backend, dma]: [Option<String>; 3]) -> Self {
        Self { description, slots, backend, dma, ..Self::default() }
    }

    /// The lines of a stream that was built.
    pub fn known(instructions: Lines, blocks: Lines) -> Self {
        Self { instructions: instructions.into(), blocks: blocks.into(), ..Self::default() }
    }
}

struct Record {
    id: u64,
    name: Bytes,
    parent: Option<u64>,
    line: Option<SourceLine>,
    frame: u32,
}

/// What all streams share, decoded on first use.
#[derive(Debug, Clone, Default)]
pub(crate) struct Origins {
    /// The lines of the upper levels' records, by id.
    levels: [OnceLock<HashMap<u64, SourceLine>>; 2],
    frames: OnceLock<Vec<Option<SourceLine>>>,
    kernels: OnceLock<Callers>,
}

impl Origins {
    pub fn of_instructions<'a>(&self, archive: &Archive, stream: &'a Stream) -> &'a Lines {
        stream.lines.instructions.get_or_init(|| {
            let slots = records(archive, stream.lines.slots.as_deref());
            // Records for another number of instructions would give wrong lines.
            if slots.len() * INSTRUCTION_BYTES != stream.instructions.len() {
                return Vec::new();
            }
            let backend = self.by_id(archive, stream.lines.backend.as_deref(), 0);
            slots.into_iter().map(|slot| slot.line.or_else(|| backend.get(&slot.parent?).cloned())).collect()
        })
    }

    pub fn of_blocks<'a>(&self, archive: &Archive, stream: &'a Stream) -> &'a Lines {
        #[derive(Deserialize)]
        struct Engine<'a> {
            #[serde(borrow)]
            dma: Vec<Block<'a>>,
        }

        #[derive(Deserialize)]
        struct Block<'a> {
            #[serde(borrow, rename = "#comment")]
            record: Option<Text<'a>>,
        }

        stream.lines.blocks.get_or_init(|| {
            let description = stream.lines.description.as_deref();
            let Some(Engine { dma }) = description.and_then(|name| json::parse(archive, name).ok()) else {
                return Vec::new();
            };
            let records = records(archive, stream.lines.dma.as_deref());
            let by_name: HashMap<_, _> = records.iter().map(|record| (&record.name[..], record)).collect();
            dma.into_iter().map(|block| self.line(archive, by_name.get(block.record?.0.as_bytes())?, 0)).collect()
        })
    }

    /// The line of a record whose parent is in the upper level `above`. It is the user's, if the file has one.
    fn line(&self, archive: &Archive, record: &Record, above: usize) -> Option<SourceLine> {
        let inherited = || {
            let (parent, level) = (record.parent?, self.levels.get(above)?);
            level.get_or_init(|| self.by_id(archive, Some(UPPER_LEVELS[above]), above + 1)).get(&parent)
        };
        let Some(own) = &record.line else { return inherited().cloned() };
        let caller = || {
            if let Some(kernel) = &own.kernel {
                let callers = self.kernels.get_or_init(|| callers::of_instructions(archive)).get(kernel)?;
                return callers.get(str::from_utf8(&record.name).ok()?);
            }
            let frames = self.frames.get_or_init(|| callers::of_frames(archive));
            match record.frame {
                0 if frames.is_empty() => None,
                0 => inherited().filter(|line| !line.is_installed()),
                id => frames.get(id as usize - 1)?.as_ref(),
            }
        };
        Some(own.is_installed().then(caller).flatten().unwrap_or(own).clone())
    }

    fn by_id(&self, archive: &Archive, member: Option<&str>, above: usize) -> HashMap<u64, SourceLine> {
        // Ids can repeat; going backwards lets the first record with a line win.
        let records = records(archive, member);
        records.iter().rev().filter_map(|record| Some((record.id, self.line(archive, record, above)?))).collect()
    }
}

/// The records of a debug file; none if it is absent or damaged.
fn records(archive: &Archive, member: Option<&str>) -> Vec<Record> {
    member.and_then(|member| decode(archive.get(member)?.clone())).unwrap_or_default()
}

fn decode(file: Bytes) -> Option<Vec<Record>> {
    let file = File::decode(file).ok()?;
    let text = |bytes: &Bytes| Arc::<str>::from(String::from_utf8_lossy(bytes));
    let [paths, kernels] = [&file.paths, &file.kernels].map(|table| Vec::from_iter(table.iter().map(text)));
    let interpret = |record: records::Record| {
        let number = |key| record.attribute(key)?.parse().ok().filter(|&line| line != 0);
        let lookup = |table: &[Arc<str>], key| table.get(record.attribute(key)?.parse::<usize>().ok()?).cloned();
        let line = match number("kernel_line").zip(lookup(&paths, "kernel_file")) {
            Some((line, file)) => Some(SourceLine { file, line, kernel: lookup(&kernels, "kernel_name") }),
            None => (number("source_line").zip(record.attribute("source_file")))
                .map(|(line, file)| SourceLine::new(file.into(), line)),
        };
        let (id, parent) = (record.id.unwrap_or(0), record.parents.first().copied());
        Record { id, parent, line, frame: record.frame, name: record.name }
    };
    file.records.into_iter().map(|record| Message::decode(record).ok().map(interpret)).collect()
}

/// The name of a line's record, which no other line shares.
pub(crate) fn record_name(source: &SourceLine) -> String {
    format!("{source} {}", source.kernel.as_deref().unwrap_or_default())
}

/// Encodes the two debug files of a stream from each instruction's line: the `<engine>_asm_dbg` file, and the
/// `<engine>_dbg` file, which is to be called `backend_name`.
///
/// The second serves as a `dma_dbg` file too: a static block names the record of its line.
pub fn encode_source_lines<'a>(
    lines: impl IntoIterator<Item = Option<&'a SourceLine>>,
    backend_name: &str,
) -> [Vec<u8>; 2] {
    let (mut slots, mut backend) =
        (File { parent: backend_name.to_owned().into(), ..File::default() }, File::default());
    let (mut ids, mut paths, mut kernels) = (HashMap::new(), HashMap::new(), HashMap::new());
    let intern = |known: &mut HashMap<&'a str, usize>, table: &mut Vec<Bytes>, text: &'a str| {
        *known.entry(text).or_insert_with(|| {
            table.push(text.to_owned().into());
            table.len() - 1
        })
    };
    let mut define = |source: &'a SourceLine| {
        let file = intern(&mut paths, &mut backend.paths, &source.file);
        let kernel =
            source.kernel.as_ref().map(|name| ("kernel_name", intern(&mut kernels, &mut backend.kernels, name)));
        let attributes = [("kernel_file", file), ("kernel_line", source.line as usize)].into_iter().chain(kernel);
        let attributes = attributes.map(|(key, value)| Attribute { key: key.into(), value: value.to_string().into() });
        let (id, name) = (backend.records.len() as u64 + 1, record_name(source).into());
        let record = records::Record { id: Some(id), name, attributes: attributes.collect(), ..Default::default() };
        backend.records.push(record.encode_to_vec().into());
        id
    };
    for (source, slot) in lines.into_iter().zip(0..) {
        let parents = Vec::from_iter(source.map(|source| *ids.entry(source).or_insert_with(|| define(source))));
        slots.records.push(records::Record { id: Some(slot), parents, ..Default::default() }.encode_to_vec().into());
    }
    [slots.encode_to_vec(), backend.encode_to_vec()]
}
