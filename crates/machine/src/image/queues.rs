//! A core's DMA queues and static blocks, indexed for lowering.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use hadal_isa::{Engine, Name};

use super::transfer::Transfer;
use crate::base::error::Result;

pub(crate) struct QueueIndex {
    pub names: Vec<String>,
    /// The queue on which each engine's generated transfers go.
    pub generated: [usize; Engine::ALL.len()],
    /// The queue that serves address lists.
    pub address_lists: Option<usize>,
    pub blocks: BlockIndex,
}

impl QueueIndex {
    pub fn new(core: &hadal_neff::Core) -> Self {
        let mut names: Vec<String> = core.queues.iter().map(|queue| queue.name.clone()).collect();
        let generated = Engine::ALL.map(|engine| {
            let owned = core.queues.iter().position(|it| it.kind == "dynamic" && it.owner == Some(engine as usize));
            owned.unwrap_or_else(|| {
                names.push(format!("{engine} generated"));
                names.len() - 1
            })
        });
        let address_lists = core.queues.iter().position(|queue| queue.indirect_memcpy);
        Self { names, generated, address_lists, blocks: BlockIndex::new(core) }
    }
}

/// A queue, or one of its instances.
pub(crate) type Ring = (usize, Option<usize>);

/// Finds the block that a trigger names, and lowers it once.
pub(crate) struct BlockIndex {
    rings: HashMap<Vec<u8>, Ring>,
    pub engines: [EngineBlocks; 5],
}

impl BlockIndex {
    pub fn new(core: &hadal_neff::Core) -> Self {
        let mut rings = HashMap::new();
        for (position, queue) in core.queues.iter().enumerate() {
            rings.extend(queue.instances.iter().zip(0..).map(|(name, it)| (name.clone().into(), (position, Some(it)))));
            rings.insert(queue.name.clone().into(), (position, None));
        }
        let engines = core.streams.each_ref().map(|stream| EngineBlocks {
            functions: stream.functions.iter().map(|name| name.clone().into()).zip(0..).collect(),
            positions: stream.blocks.iter().map(|it| ((it.queue, it.instance), it.function, it.id)).zip(0..).collect(),
            lowered: stream.blocks.iter().map(|_| OnceLock::new()).collect(),
        });
        Self { rings, engines }
    }

    pub fn ring(&self, name: &Name<32>) -> Result<Ring> {
        let ring = self.rings.get(name.as_bytes());
        ring.copied().ok_or_else(|| cause!(IllegalInstruction, "there is no queue {name:?}"))
    }
}

pub(crate) struct EngineBlocks {
    pub functions: HashMap<Vec<u8>, usize>,
    /// By ring, function and id.
    pub positions: HashMap<(Ring, Option<usize>, u32), usize>,
    pub lowered: Vec<OnceLock<Result<Arc<Transfer>>>>,
}
