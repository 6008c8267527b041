//! A loaded program: every instruction decoded, validated and lowered once.

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::OnceLock;

use hadal_executor::Threads;
use hadal_files::one_line;
use hadal_isa::{Engine, Generation, Instruction, Location, Op, Space, Update};
use hadal_neff::{CoreNames, Neff, SourceLine, Tile, TileMemory};
use hadal_tensors::TensorSpec;

use super::stream::Stream;
use crate::base::error::{Cause, Error, Result, Site};
use crate::base::footprint::Footprint;
use crate::base::region::{Access, Memory, Region};
use crate::base::sizes::Registers;
use crate::image::loaded::Image;
use crate::image::placement::{Buffer, Place};
use crate::lower::lowering::{Lowering, Purpose};
use crate::ops::dispatch::{Lowered, lower};

/// The instructions whose lowering pays for starting a thread.
const FOR_A_THREAD: usize = 1 << 12;

/// A program that is ready to run, any number of times and from any thread.
pub struct Program {
    pub(crate) image: Image,
    /// By core, made when an instruction is first shown.
    names: Vec<OnceLock<CoreNames>>,
    /// By core and by engine.
    streams: Vec<[Stream; 5]>,
}

impl Program {
    /// Loads a NEFF file. `hadal_loader::load` opens assembly files and folders too.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let hint = |error| Error::input(format_args!("{error} (`hadal_loader::load` also opens assembly and folders)"));
        Self::new(Neff::open(path).map_err(hint)?)
    }

    /// Loads a NEFF that is already in memory.
    pub fn new(neff: Neff) -> Result<Self, Error> {
        Self::with_threads(neff, Some(NonZeroUsize::MIN))
    }

    /// The same on at most so many threads, by default one for each processor. A short program starts none.
    pub fn with_threads(neff: Neff, threads: Option<NonZeroUsize>) -> Result<Self, Error> {
        let (image, threads) = (Image::new(neff)?, Threads::new(threads));
        let engines = Vec::from_iter((0..image.cores.len()).flat_map(|core| Engine::ALL.map(|engine| (core, engine))));
        let total: usize = engines.iter().map(|&(core, engine)| image.stream(core, engine).len()).sum();
        threads.start(total / FOR_A_THREAD);
        let (mut parts, length) = (Vec::new(), total.div_ceil(threads.count()).max(1));
        for (core, engine) in engines {
            let count = image.stream(core, engine).len();
            let ranges = (0..count).step_by(length).map(|start| start..count.min(start + length));
            parts.extend(ranges.map(|range| (core, engine, range, Stream::default())));
        }
        threads.each(&mut parts, |(core, engine, range, part)| {
            *part = Stream::lower(&image, *core, *engine, range.clone())
        });
        let (mut streams, names): (Vec<[Stream; 5]>, _) = image.cores.iter().map(|_| Default::default()).unzip();
        parts.into_iter().for_each(|(core, engine, _, part)| streams[core][engine as usize].append(part));
        Ok(Self { image, names, streams })
    }

    /// The container that it came from.
    pub fn neff(&self) -> &Neff {
        &self.image.neff
    }

    /// The chip that it is for.
    pub fn generation(&self) -> Generation {
        self.image.generation
    }

    /// The number of physical cores that it runs on.
    pub fn cores(&self) -> usize {
        self.image.neff.cores.len()
    }

    /// The fewest ranks that it can run on: one more than the highest that its groups, pairs, sends and receives name.
    pub fn ranks(&self) -> usize {
        let cores = self.image.neff.cores.iter().zip(&self.image.cores).filter(|(_, image)| image.queues.uses_groups);
        let listed = cores.filter_map(|(core, _)| core.collectives.highest_rank()).map(u64::from);
        let peers = self.collectives().filter_map(|site| match self.instruction(site)?.op {
            Op::SendReceive(op) => Some(op.peer),
            _ => None,
        });
        listed.chain(peers).max().map_or(1, |highest| (highest as usize).saturating_add(1))
    }

    /// The instructions that start a collective, a send or a receive.
    pub fn collectives(&self) -> impl Iterator<Item = Site> {
        let cores = self.image.cores.iter().enumerate();
        cores.flat_map(|(core, image)| {
            image.queues.triggers.iter().map(move |&(engine, index)| Site { core, engine, index })
        })
    }

    /// The inputs that a run needs.
    pub fn inputs(&self) -> &[TensorSpec] {
        &self.image.inputs
    }

    /// The outputs that a run gives.
    pub fn outputs(&self) -> &[TensorSpec] {
        &self.image.outputs
    }

    /// Its allocations in HBM, in the order of their addresses.
    pub fn buffers(&self) -> &[Buffer] {
        &self.image.placement.buffers
    }

    /// The bytes of a core's variable, if it has one of this name in HBM.
    pub fn variable(&self, core: usize, name: &str) -> Option<Region> {
        let id = self.image.neff.cores.get(core)?.variables.iter().position(|variable| variable.name == name)?;
        let Ok(Place::Hbm(window)) = self.image.variable(core, id as u32) else { return None };
        Some(Region::contiguous(Memory::Hbm(window.buffer), 1, window.offset, window.size))
    }

    /// The names of a core's DMA queues: the NEFF's, then one for each engine that generates transfers without
    /// owning a queue, then any for streams of collectives and for swaps.
    pub fn queues(&self, core: usize) -> &[String] {
        self.image.cores.get(core).map_or(&[], |core| &core.queues.names)
    }

    /// The length of an engine's stream.
    pub fn instruction_count(&self, core: usize, engine: Engine) -> usize {
        self.image.stream(core, engine).len()
    }

    /// The instruction at a site.
    pub fn instruction(&self, site: Site) -> Option<Instruction> {
        let stream = self.image.stream(site.core, site.engine);
        (site.index < stream.len()).then(|| Instruction::decode_at(self.image.generation, stream, site.index))
    }

    /// Where an instruction came from, if the debug records say.
    pub fn source_line(&self, site: Site) -> Option<&SourceLine> {
        self.image.neff.source_line(site.core, site.engine as usize, site.index)
    }

    /// A site with its disassembly and its source line, as errors give it.
    pub fn describe(&self, site: Site) -> String {
        let source =
            self.source_line(site).map(|line| format!("  ({})", one_line(&line.to_string()))).unwrap_or_default();
        let tiles = self
            .image
            .neff
            .cores
            .get(site.core)
            .map(|core| core.names.mention(site.engine as usize, site.index).to_string());
        format!("{site}: {}{}{source}", self.disassembly(site), one_line(&tiles.unwrap_or_default()))
    }

    /// The text of the instruction at a site.
    pub fn disassembly(&self, site: Site) -> String {
        let Some(instruction) = self.instruction(site) else { return "the end of the stream".into() };
        instruction.display(self.image.generation, self.names(site.core)).to_string()
    }

    /// The named tiles that an instruction reads or writes.
    pub fn tiles(&self, site: Site) -> impl Iterator<Item = &Tile> {
        let core = self.image.neff.cores.get(site.core).into_iter();
        core.flat_map(move |core| core.names.tiles_of(site.engine as usize, site.index)).map(|(_, tile)| tile)
    }

    /// The one of them that holds an address.
    pub fn tile_at(&self, site: Site, Location { space, partition, offset }: Location) -> Option<&Tile> {
        let memory = if space == Space::Sbuf { TileMemory::Sbuf } else { TileMemory::Psum };
        self.tiles(site).find(|tile| tile.contains(memory, partition, offset))
    }

    /// A core's tiles of one name, the earliest first.
    pub fn tiles_named(&self, core: usize, name: &str) -> impl Iterator<Item = &Tile> {
        let core = self.image.neff.cores.get(core).into_iter();
        core.flat_map(move |core| core.names.tiles_named(name)).map(|(_, tile)| tile)
    }

    /// The instructions that would stop a run that reached them: faults, and gaps in Hadal.
    pub fn refusals(&self) -> impl Iterator<Item = Error> {
        let streams = self.streams.iter().flatten();
        streams.flat_map(|stream| &stream.refusals).map(|(site, cause)| self.error_at(*site, cause.clone()))
    }

    /// All that an instruction and its transfer read and write, whatever the registers and the data. An instruction that
    /// is [refused](Self::refusals), or that does not exist, may have only a part of one.
    pub fn footprint(&self, site: Site) -> Footprint {
        let mut footprint = Footprint { is_exact: true, ..Footprint::default() };
        if site.index < self.instruction_count(site.core, site.engine) {
            let mut cx = Lowering::new(&self.image, site, Purpose::Describe, &mut footprint);
            let Lowered { events, kernel, .. } = lower(&mut cx);
            let has_stopped = kernel.is_err() && cx.is_late();
            cx.record.finish(events, has_stopped);
        }
        footprint
    }

    /// The updates that an instruction and its transfer are known to make, each with its core. A value can be the
    /// number of a register.
    pub fn updates(&self, site: Site) -> Vec<(usize, Update)> {
        let Footprint { updates, transfer, .. } = self.footprint(site);
        transfer.into_iter().flat_map(|transfer| transfer.updates).chain(updates).collect()
    }

    /// The operands in memory that an instruction has with these values of its engine's registers.
    /// Those of a transfer are not among them.
    pub(crate) fn operands(&self, site: Site, registers: &Registers) -> Vec<Access> {
        let mut footprint = Footprint::default();
        if self.instruction(site).is_some() {
            lower(&mut Lowering::new(&self.image, site, Purpose::Run(registers), &mut footprint));
        }
        footprint.accesses
    }

    /// Whether data can steer the program: through a sequencer's loads and stores, or the indices of a transfer.
    pub fn needs_data(&self) -> bool {
        self.streams.iter().flatten().any(|stream| stream.needs_data)
    }

    fn names(&self, core: usize) -> &CoreNames {
        self.names[core].get_or_init(|| CoreNames::new(&self.image.neff.cores[core]))
    }

    /// The work of executing each of a core's instructions once.
    pub(crate) fn work(&self, core: usize) -> u64 {
        self.streams[core].iter().map(|stream| stream.work).sum()
    }

    pub(crate) fn error_at(&self, site: Site, cause: Cause) -> Error {
        cause.at(site, self.describe(site))
    }

    #[inline]
    pub(crate) fn stream(&self, core: usize, engine: Engine) -> &Stream {
        &self.streams[core][engine as usize]
    }
}

impl std::fmt::Debug for Program {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        (f.debug_struct("Program").field("generation", &self.image.generation))
            .field("inputs", &self.image.inputs)
            .field("outputs", &self.image.outputs)
            .finish_non_exhaustive()
    }
}
