//! A look at one core of a running machine.

use hadal_isa::{Engine, Wait};

use super::environment::Environment;
use super::program::Program;
use crate::base::agent::Blocker;
use crate::base::error::Site;
use crate::base::notice::Notice;
use crate::base::region::{Access, Memory, Region};
use crate::base::sizes::REGISTERS;
use crate::state::core::Core;
use crate::state::semaphores::explain;

/// The state of one core, and HBM, to read. A look at data waits for the bodies that are still computing it.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub(crate) core: &'a Core,
    pub(crate) run: &'a Environment<'a>,
}

impl<'a> View<'a> {
    /// The program that is running.
    pub fn program(&self) -> &'a Program {
        self.run.program
    }

    /// Which core this is.
    pub fn core(&self) -> usize {
        self.core.index
    }

    /// A wait of a [`Blocker`] in words, with the present state of what it waits for.
    pub fn explain(&self, wait: Wait) -> String {
        explain(wait, &self.core.semaphores)
    }

    /// The instruction that an engine is at; `None` once it has finished.
    pub fn position(&self, engine: Engine) -> Option<Site> {
        let site = Site { core: self.core.index, engine, index: self.core.sequencer(engine).position };
        (site.index < self.program().instruction_count(site.core, engine)).then_some(site)
    }

    /// What holds an engine back, if anything does.
    pub fn blocker(&self, engine: Engine) -> Option<Blocker> {
        self.run.blocker(self.core, engine)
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
        &self.core.sequencer(engine).registers[..REGISTERS]
    }

    /// The 256 semaphores.
    pub fn semaphores(&self) -> &'a [u32] {
        &self.core.semaphores.counts
    }

    /// The 256 events.
    pub fn events(&self) -> &'a [bool] {
        &self.core.semaphores.events
    }

    /// The instructions whose transfers are on a queue, oldest first.
    pub fn pending(&self, queue: usize) -> impl Iterator<Item = Site> + 'a {
        self.core.queues.sites(queue)
    }

    /// The first weight of a cell of the PE array, if a load has filled it.
    pub fn weight(&self, row: usize, column: usize) -> Option<f32> {
        self.run.shared.storage().executor.settle();
        self.core.pe.weight(row, column)
    }

    /// The operands in memory of one of this core's instructions, as the registers now are. Those of a transfer are
    /// not among them.
    pub fn operands(&self, site: Site) -> Vec<Access> {
        self.program().operands(site, &self.core.sequencer(site.engine).registers)
    }

    /// The bytes of a region, partition by partition, in the order of its walk. `None` if it leaves its memory or
    /// lies in another core.
    pub fn read(&self, region: &Region) -> Option<Vec<u8>> {
        let mut bytes = vec![0; self.size(region)?];
        if !bytes.is_empty() {
            self.run.shared.storage().read(region, &mut bytes);
        }
        Some(bytes)
    }

    /// The bytes that a region visits, if this view has all of them.
    pub(crate) fn size(&self, region: &Region) -> Option<usize> {
        let (size, lanes) = match region.memory {
            _ if self.run.shared.dry => return None,
            Memory::Hbm(buffer) => (self.program().buffers().get(buffer)?.size, 1),
            Memory::OnChip { core, .. } if core != self.core.index => return None,
            Memory::OnChip { space, .. } => {
                (self.program().generation().geometry().partition_bytes(space).into(), region.lanes().count())
            }
        };
        let extent = region.extent();
        (extent.start >= 0 && extent.end <= size.into()).then(|| region.bytes() as usize * lanes)
    }
}
