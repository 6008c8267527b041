//! Reads a device trace (NTFF, versions 4 to 6), and maps its records to a program's instructions.

use std::collections::HashMap;
use std::ops::Range;

use hadal_machine::{Engine, Program, Site};
use prost::Message;

use super::timeline::Span;
use crate::Error;

const HEADER: usize = 128;
const SLOT: u64 = 64;
const ADDRESSES: u64 = 1 << 21;
const PSEUDO: Range<u8> = 0xc1..0xe0;
/// The types of buffer.
const INSTRUCTIONS: u32 = 0;
const SEMAPHORES: u32 = 1;
const THROTTLE: u32 = 5;
/// The kinds of patch.
const INSERT: u32 = 0;
const DELETE: u32 = 2;

macro_rules! messages {
    ($($name:ident { $(#[$($wire:tt)*] $field:ident: $type:ty,)* })*) => {$(
        #[derive(Clone, PartialEq, Message)]
        struct $name { $(#[prost($($wire)*)] $field: $type,)* }
    )*};
}

messages! {
    Root {
        #[bytes = "vec", tag = "2"] uuid: Vec<u8>,
        #[message, repeated, tag = "4"] nodes: Vec<Node>,
        #[message, optional, tag = "15"] run: Option<Run>,
        #[message, repeated, tag = "16"] buffers: Vec<Buffer>,
    }
    Run {
        #[uint64, tag = "2"] start: u64,
    }
    Node {
        #[message, optional, tag = "4"] graph: Option<Graph>,
        #[bytes = "vec", tag = "5"] uuid: Vec<u8>,
    }
    Graph {
        #[message, repeated, tag = "1"] subgraphs: Vec<Subgraph>,
    }
    Subgraph {
        #[bytes = "vec", tag = "1"] name: Vec<u8>,
        #[uint32, tag = "3"] core: u32,
        #[message, repeated, tag = "4"] streams: Vec<Stream>,
        #[message, repeated, tag = "5"] patches: Vec<Patches>,
        #[message, repeated, tag = "6"] buffers: Vec<Buffer>,
        #[message, optional, tag = "10"] clocks: Option<Clocks>,
    }
    Stream {
        #[uint32, tag = "1"] engine: u32,
        #[uint64, tag = "2"] address: u64,
        #[bytes = "vec", tag = "3"] code: Vec<u8>,
        #[uint64, tag = "7"] offset: u64,
        #[uint64, tag = "8"] size: u64,
    }
    Patches {
        #[uint32, tag = "1"] engine: u32,
        #[message, repeated, tag = "2"] patches: Vec<Patch>,
    }
    Patch {
        #[uint64, tag = "1"] offset: u64,
        #[uint32, tag = "2"] count: u32,
        #[uint32, tag = "3"] kind: u32,
    }
    Buffer {
        #[uint32, tag = "1"] kind: u32,
        #[uint64, tag = "5"] offset: u64,
        #[uint64, tag = "6"] size: u64,
        #[uint32, tag = "7"] core: u32,
    }
    Clocks {
        #[message, optional, tag = "1"] pe: Option<Clock>,
        #[message, optional, tag = "2"] act: Option<Clock>,
        #[message, optional, tag = "3"] dve: Option<Clock>,
        #[message, optional, tag = "4"] pool: Option<Clock>,
        #[message, optional, tag = "5"] sp: Option<Clock>,
        #[message, optional, tag = "6"] semaphores: Option<Clock>,
    }
    Clock {
        #[uint64, tag = "1"] origin: u64,
        #[uint64, tag = "2"] actual: u64,
        #[uint64, tag = "3"] expected: u64,
    }
}

/// What a chip has recorded. Times are in ns from the start of the run.
#[derive(Default)]
pub struct Trace {
    /// Each execution of each instruction, in order.
    pub instructions: HashMap<Site, Vec<Span>>,
    /// By core, semaphore and value, when it was reached, in order.
    pub semaphores: HashMap<(usize, u8, u32), Vec<f64>>,
    /// By core.
    pub unthrottled: Vec<Vec<Range<f64>>>,
}

fn damaged(what: impl std::fmt::Display) -> Error {
    Error::Trace(format!("the trace is damaged: {what}"))
}

fn foreign(why: impl std::fmt::Display) -> Error {
    Error::Trace(format!("the trace is of another NEFF: {why}"))
}

fn part(data: &[u8], offset: u64, size: u64) -> Result<&[u8], Error> {
    let found = data.get(offset as usize..).and_then(|rest| rest.get(..size as usize));
    found.ok_or_else(|| damaged("it is cut short"))
}

impl Trace {
    pub fn read(file: &[u8], program: &Program) -> Result<Self, Error> {
        if file.starts_with(b"version https://git-lfs") {
            return Err(Error::Trace("the trace is a Git LFS pointer; fetch the file with `git lfs pull`".into()));
        }
        let head = u64::from_le_bytes(*file.first_chunk().ok_or_else(|| damaged("it is cut short"))?);
        let (version @ 4..=6, length) = (head as u8, head >> 8) else {
            return Err(Error::Trace(format!(
                "the file is not a trace of version 4 to 6: its first byte is {}",
                file[0]
            )));
        };
        let root = Root::decode(part(file, HEADER as u64, length)?).map_err(damaged)?;
        let (data, node) =
            (&file[HEADER + length as usize..], root.nodes.first().ok_or_else(|| damaged("it has no node"))?);

        // Older traces keep the UUID as a C string. A folder or an assembly file may have none.
        let uuid = &program.neff().header.uuid;
        let (own, given) = match node.uuid.is_empty() {
            true => (uuid.split(|&byte| byte == 0).next().unwrap_or_default(), &root.uuid),
            false => (&uuid[..], &node.uuid),
        };
        if *uuid != [0; 16] && !given.starts_with(own) {
            return Err(foreign("their UUIDs differ"));
        }

        let mut trace = Self { unthrottled: vec![Vec::new(); program.cores()], ..Self::default() };
        let origin = root.run.as_ref().filter(|_| version == 6).map_or(0, |run| run.start);
        for subgraph in node.graph.iter().flat_map(|graph| &graph.subgraphs) {
            let Some(core) = program.neff().cores.iter().position(|core| core.name.as_bytes() == subgraph.name) else {
                return Err(foreign(format_args!("the program has no core `{}`", subgraph.name.escape_ascii())));
            };
            let buffers = subgraph.buffers.iter().chain(root.buffers.iter().filter(|it| it.core == subgraph.core));
            let buffers =
                buffers.map(|it| Ok((it.kind, part(data, it.offset, it.size)?))).collect::<Result<Vec<_>, Error>>()?;
            if buffers.iter().map(|(_, bytes)| bytes.len()).sum::<usize>() > data.len() {
                return Err(damaged("its buffers overlap"));
            }
            trace.read_core(&Core { program, core, subgraph, data, buffers, origin })?;
        }
        if trace.instructions.is_empty() {
            Err(damaged("it has no record of the program's instructions"))
        } else {
            Ok(trace)
        }
    }

    fn read_core(&mut self, from: &Core) -> Result<(), Error> {
        let (core, Clocks { pe, act, pool, dve, sp, semaphores }) =
            (from.core, from.subgraph.clocks.clone().unwrap_or_default());
        for (engine, clock) in Engine::ALL.into_iter().zip([&pe, &act, &pool, &dve, &sp]) {
            let Some(stream) = from.subgraph.streams.iter().find(|stream| stream.engine == engine as u32) else {
                continue;
            };
            let (indices, mut stamps) = (from.indices(engine, stream)?, Vec::new());
            for (word, time) in from.records(INSTRUCTIONS, clock) {
                let (kind, slot) = (word >> 24 & 0x7f, word.wrapping_sub(stream.address / SLOT) % ADDRESSES);
                let index =
                    indices.get(slot as usize).copied().flatten().filter(|_| kind & !1 == 4 * (engine as u64 + 1));
                stamps.extend(index.map(|index| (index, kind & 1 == 1, time)));
            }
            // Instructions overlap, so starts and ends pair up by instruction.
            stamps.sort_by(|one, other| (one.0, one.1).cmp(&(other.0, other.1)).then(one.2.total_cmp(&other.2)));
            for own in stamps.chunk_by(|one, other| one.0 == other.0) {
                let (starts, ends) = own.split_at(own.partition_point(|stamp| !stamp.1));
                let spans =
                    Vec::from_iter(starts.iter().zip(ends).map(|(it, end)| Span { start: it.2, end: end.2.max(it.2) }));
                self.instructions
                    .extend((!spans.is_empty()).then_some((Site { core, engine, index: own[0].0 }, spans)));
            }
        }
        for (word, time) in from.records(SEMAPHORES, &semaphores).filter(|(word, _)| (word >> 8) as u8 == 1) {
            self.semaphores.entry((core, word as u8, (word >> 32) as u32)).or_default().push(time);
        }
        self.semaphores.values_mut().for_each(|times| times.sort_by(f64::total_cmp));
        let mut changes = Vec::from_iter(from.records(THROTTLE, &pe));
        changes.sort_by(|one, other| one.1.total_cmp(&other.1));
        for (word, time) in changes {
            match (self.unthrottled[core].last_mut().filter(|last| last.end.is_infinite()), (word >> 32) as u8 == 8) {
                (None, true) => self.unthrottled[core].push(time..f64::INFINITY),
                (Some(open), false) => open.end = time,
                _ => {}
            }
        }
        Ok(())
    }

    /// From the first instruction's start to the last one's end. A core that runs only its opening is left out.
    pub fn body(&self) -> Range<f64> {
        let is_busy = |core| self.instructions.keys().any(|site| site.core == core && site.index > 0);
        let busy = Vec::from_iter((0..self.unthrottled.len()).map(is_busy));
        let spans = self.instructions.iter().filter(|(site, _)| busy[site.core] || !busy.contains(&true));
        let spans = spans.flat_map(|(_, spans)| spans).map(|span| span.start..span.end);
        spans.reduce(|all, span| all.start.min(span.start)..all.end.max(span.end)).unwrap_or_default()
    }
}

/// One core's part of a file.
struct Core<'a> {
    program: &'a Program,
    core: usize,
    subgraph: &'a Subgraph,
    data: &'a [u8],
    buffers: Vec<(u32, &'a [u8])>,
    /// The start of the run, in ps.
    origin: u64,
}

impl Core<'_> {
    /// The first word and the time of each record in the buffers of a type.
    fn records(&self, kind: u32, clock: &Option<Clock>) -> impl Iterator<Item = (u64, f64)> {
        let Clock { origin, actual, expected } = clock.clone().unwrap_or_default();
        let scale = if actual == 0 { 1.0 } else { expected as f64 / actual as f64 };
        let records =
            self.buffers.iter().filter(move |buffer| buffer.0 == kind).flat_map(|(_, bytes)| bytes.as_chunks::<16>().0);
        records.map(|record| u128::from_le_bytes(*record)).map(move |record| {
            let ticks = ((record >> 64) as u64).wrapping_sub(origin).wrapping_sub(self.origin) as i64;
            (record as u64, ticks as f64 * scale / 1000.0)
        })
    }

    /// For each slot of the loaded code, its index in the NEFF unless the loader has inserted it.
    fn indices(&self, engine: Engine, stream: &Stream) -> Result<Vec<Option<usize>>, Error> {
        let code = if stream.code.is_empty() { part(self.data, stream.offset, stream.size)? } else { &stream.code };
        let (slots, count) = (code.len() / SLOT as usize, self.program.instruction_count(self.core, engine));
        let (mut indices, mut next) = (Vec::with_capacity(slots), 0);
        let pair_up = |indices: &mut Vec<Option<usize>>, next: &mut usize, until: usize| {
            while indices.len() < until.min(slots) {
                indices.push(Some(*next));
                *next += 1;
            }
        };
        for patch in
            self.subgraph.patches.iter().filter(|list| list.engine == engine as u32).flat_map(|list| &list.patches)
        {
            pair_up(&mut indices, &mut next, (patch.offset / SLOT) as usize);
            match patch.kind {
                INSERT => indices.resize((indices.len() + patch.count as usize).min(slots), None),
                DELETE => next += patch.count as usize,
                _ => {}
            }
        }
        pair_up(&mut indices, &mut next, slots);
        for (index, loaded) in indices.iter_mut().zip(code.chunks(SLOT as usize)) {
            index.take_if(|index| *index >= count);
            let site = index.map(|index| Site { core: self.core, engine, index });
            let opcode = site.and_then(|site| self.program.instruction(site)).map(|it| it.opcode());
            if let Some(site) = site.filter(|_| opcode.is_some_and(|it| it != loaded[0] && !PSEUDO.contains(&it))) {
                return Err(foreign(format_args!("it has another instruction at {site}")));
            }
        }
        Ok(indices)
    }
}
