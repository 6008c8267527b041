//! A core's DMA queues and static blocks, indexed for lowering.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use hadal_isa::{Engine, Instruction, Name};

use super::transfer::Transfer;
use crate::base::error::Result;

/// The opcodes that start a collective.
const TRIGGERS: [u8; 4] = [0xc7, 0xc8, 0xcb, 0xd9];

const SWAP: u8 = 0xbf;

const RING_POSITION: u8 = 0xdb;

/// The streams of collectives that the runtime has.
pub(crate) const STREAMS: usize = 4;

pub(crate) struct QueueIndex {
    pub names: Vec<String>,
    /// The queue on which each engine's generated transfers go.
    pub generated: [usize; Engine::ALL.len()],
    /// The queue that serves address lists.
    pub address_lists: Option<usize>,
    pub blocks: BlockIndex,
    /// The instructions that start collectives.
    pub triggers: Vec<(Engine, usize)>,
    /// The queue of each stream of collectives; none without triggers.
    pub streams: Range<usize>,
    /// The queue of swaps with the other core, if there are any.
    pub swaps: usize,
    /// An instruction looks at the groups.
    pub uses_groups: bool,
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
        let (mut triggers, mut has_swaps, mut uses_groups) = (Vec::new(), false, false);
        for (engine, stream) in Engine::ALL.into_iter().zip(&core.streams) {
            for (index, &opcode) in stream.instructions.iter().step_by(Instruction::SIZE).enumerate() {
                triggers.extend(TRIGGERS.contains(&opcode).then_some((engine, index)));
                has_swaps |= opcode == SWAP;
                uses_groups |= opcode == RING_POSITION;
            }
        }
        let streams = names.len()..names.len() + if triggers.is_empty() { 0 } else { STREAMS };
        names.extend((0..streams.len()).map(|stream| format!("collective stream {stream}")));
        names.extend(has_swaps.then(|| "swaps".into()));
        let (swaps, uses_groups, blocks) = (streams.end, uses_groups || !triggers.is_empty(), BlockIndex::new(core));
        Self { names, generated, address_lists, blocks, triggers, streams, swaps, uses_groups }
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
        Self { rings, engines: core.streams.each_ref().map(EngineBlocks::new) }
    }

    pub fn ring(&self, name: &Name<32>) -> Result<Ring> {
        let ring = self.rings.get(name.as_bytes());
        ring.copied().ok_or_else(|| cause!(IllegalInstruction, "there is no queue {name:?}"))
    }
}

pub(crate) struct EngineBlocks {
    functions: HashMap<Vec<u8>, usize>,
    /// By queue, function and id.
    positions: HashMap<(usize, Option<usize>, u32), ByInstance<usize>>,
    pub lowered: Vec<OnceLock<Result<Arc<Transfer>>>>,
}

/// Something for a queue itself, under `None`, or for some of its instances.
pub(crate) type ByInstance<T> = BTreeMap<Option<usize>, T>;

impl EngineBlocks {
    fn new(stream: &hadal_neff::Stream) -> Self {
        // Each ring lists a function anew, so its name is what identifies it.
        let functions: HashMap<Vec<u8>, _> = stream.functions.iter().map(|name| name.clone().into()).zip(0..).collect();
        let mut positions = HashMap::<_, ByInstance<usize>>::new();
        for (position, block) in stream.blocks.iter().enumerate() {
            let function = block.function.map(|function| functions[stream.functions[function].as_bytes()]);
            positions.entry((block.queue, function, block.id)).or_default().insert(block.instance, position);
        }
        Self { functions, positions, lowered: stream.blocks.iter().map(|_| OnceLock::new()).collect() }
    }

    /// The positions of the blocks that a trigger can mean: that of the instance which it names, or else that of each.
    /// A function's own blocks go before those outside any.
    pub fn find(&self, (queue, instance): Ring, function: Option<Name<36>>, id: u32) -> ByInstance<usize> {
        let function = function.and_then(|name| self.functions.get(name.as_bytes()).copied());
        let wanted = if instance.is_some() { instance..=instance } else { None..=Some(usize::MAX) };
        let scopes = [None, function].into_iter().filter_map(|function| self.positions.get(&(queue, function, id)));
        scopes
            .flat_map(|found| found.range(wanted.clone()))
            .map(|(&instance, &position)| (instance, position))
            .collect()
    }
}
