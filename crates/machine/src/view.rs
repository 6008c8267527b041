//! A look at one core of a running machine.

use hadal_isa::{Engine, Space};

use crate::observe::{Blocker, Memory, Region};
use crate::state::{Core, Shared};
use crate::{Notice, Program, Site};

/// The state of one core, and HBM, to read.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub(crate) core: &'a Core,
    pub(crate) shared: &'a Shared<'a>,
}

impl<'a> View<'a> {
    /// The program that is running.
    pub fn program(&self) -> &'a Program {
        self.shared.program
    }

    /// The instruction that an engine is at; `None` once it has finished.
    pub fn position(&self, engine: Engine) -> Option<Site> {
        let site = Site { core: self.core.index, engine, index: self.core.sequencer(engine).position };
        (site.index < self.program().instruction_count(site.core, engine)).then_some(site)
    }

    /// What holds an engine back, if anything does.
    pub fn blocker(&self, engine: Engine) -> Option<Blocker> {
        self.core.blocker(self.shared, engine)
    }

    /// Whether an engine has halted, and has not been resumed.
    pub fn is_halted(&self, engine: Engine) -> bool {
        self.core.sequencer(engine).halted
    }

    /// Whether an engine is in the ordering mode in which the chip overlaps no instructions.
    pub fn is_strongly_ordered(&self, engine: Engine) -> bool {
        self.core.sequencer(engine).strongly_ordered
    }

    /// What the core has reported so far, oldest first: up to 1,024 different notifications and as many other notices.
    pub fn notices(&self) -> &'a [Notice] {
        &self.core.notices.kept
    }

    /// The number of reports that found no room among the [notices](Self::notices).
    pub fn dropped_notices(&self) -> u64 {
        self.core.notices.dropped
    }

    /// An engine's 64 registers.
    pub fn registers(&self, engine: Engine) -> &'a [u32] {
        &self.core.sequencer(engine).registers[..crate::sequencer::REGISTERS]
    }

    /// The 256 semaphores.
    pub fn semaphores(&self) -> &'a [u32] {
        &self.core.sync.semaphores
    }

    /// The 256 events.
    pub fn events(&self) -> &'a [bool] {
        &self.core.sync.events
    }

    /// The instructions whose transfers are on a queue, oldest first.
    pub fn pending(&self, queue: usize) -> impl Iterator<Item = Site> + 'a {
        self.core.queues.sites(queue)
    }

    /// The bytes of a region, partition by partition, in the order of its walk. `None` if it leaves its memory or
    /// lies in another core.
    pub fn read(&self, region: &Region) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        let run =
            |start: u64| Some(usize::try_from(start).ok()?..usize::try_from(start.checked_add(region.run)?).ok()?);
        match region.memory {
            Memory::Hbm(buffer) => {
                self.program().buffers().get(buffer)?;
                let buffer = self.shared.hbm.read(buffer);
                for start in region.runs() {
                    bytes.extend_from_slice(buffer.as_bytes().get(run(start)?)?);
                }
            }
            Memory::OnChip { core, space } => {
                let size = (core == self.core.index).then(|| self.partition_bytes(space))?;
                for partition in (0..128).filter(|partition| region.partitions >> partition & 1 != 0) {
                    for start in region.runs() {
                        let offsets = run(start).filter(|offsets| offsets.end <= size)?;
                        bytes.extend(offsets.map(|offset| self.core.memory.byte(space, partition, offset)));
                    }
                }
            }
        }
        Some(bytes)
    }

    fn partition_bytes(&self, space: Space) -> usize {
        self.program().generation().geometry().partition_bytes(space) as usize
    }
}
