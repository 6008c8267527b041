//! A core's DMA queues and static blocks.

use std::collections::{HashMap, HashSet};

use hadal_isa::Engine;
use hadal_neff::{Block, Descriptor, DmaType, Queue, SourceLine};
use hadal_numerics::Format;

use super::{Built, ensure, refuse};

const DMA_ENGINES: u32 = 16;
const DYNAMIC_QUEUES: [&str; 5] = ["qPEDynamicHW", "qActDynamicHW", "qPoolDynamic", "qDVEDynamicHW", "qSPDynamicHW"];

/// A queue of kind `data` that all 16 DMA engines serve, so that each block adds 16 to its semaphore.
pub fn queue(name: &str, owner: Engine) -> Queue {
    Queue {
        name: name.into(),
        kind: "data".into(),
        owner: Some(owner as usize),
        num_queues: DMA_ENGINES,
        semaphores: Vec::new(),
        instances: Vec::new(),
        indirect_memcpy: false,
        descriptor_scratch: None,
    }
}

/// The type that a descriptor has for elements of this format. Pairs of 4-bit elements count as bytes.
pub fn dma_type(format: Format) -> DmaType {
    match format {
        Format::E3m4 => DmaType::Fp8E3,
        Format::E4m3 | Format::E4m3Fn => DmaType::Fp8E4,
        Format::E5m2 => DmaType::Fp8E5,
        _ => DmaType::from_name(format.name()).unwrap_or(DmaType::U8),
    }
}

/// What a static block has besides its queue and its descriptors.
#[derive(Clone, Debug, Default)]
pub struct BlockOptions {
    /// Its number; by default the one after that of the queue's last block.
    pub id: Option<u32>,
    /// The semaphore that its completion adds to.
    pub semaphore: Option<u8>,
    /// Semaphores of the other core, likewise.
    pub remote_semaphores: Vec<u8>,
    /// The event that its completion sets.
    pub event: Option<u32>,
    /// The function whose blocks on this queue start here, with numbers from 0.
    pub function: Option<String>,
    /// Where it came from.
    pub line: Option<SourceLine>,
}

/// A queue's index, and that of one of its instances.
type Ring = (usize, Option<usize>);

#[derive(Clone, Debug, Default)]
pub(super) struct Transfers {
    queues: Vec<Queue>,
    rings: HashMap<String, Ring>,
    engines: [Blocks; 5],
}

/// The blocks of one engine.
#[derive(Clone, Debug, Default)]
pub(super) struct Blocks {
    pub list: Vec<Block>,
    pub lines: Vec<Option<SourceLine>>,
    pub functions: Vec<String>,
    /// For each ring, the next number and the current function.
    progress: HashMap<Ring, (u32, Option<usize>)>,
}

impl Transfers {
    pub fn queue(&mut self, queue: Queue) -> Built {
        ensure!(!queue.name.starts_with('#'), "a name cannot start with `#`");
        let rings = || queue.instances.iter().zip((0..).map(Some)).chain([(&queue.name, None)]);
        let mut seen = HashSet::new();
        for (name, _) in rings() {
            ensure!(!self.rings.contains_key(name) && seen.insert(name), "the queue `{name}` is declared already");
        }
        self.rings.extend(rings().map(|(name, instance)| (name.clone(), (self.queues.len(), instance))));
        self.queues.push(queue);
        Ok(())
    }

    pub fn block(&mut self, engine: Engine, name: &str, options: BlockOptions) -> Built<u32> {
        if !self.rings.contains_key(name) {
            self.queue(queue(name, engine))?;
        }
        let BlockOptions { id, semaphore, remote_semaphores, event, function, line } = options;
        let (ring @ (queue, instance), blocks) = (self.rings[name], &mut self.engines[engine as usize]);
        let (next, current) = blocks.progress.entry(ring).or_default();
        if let Some(function) = function {
            (*next, *current) = (0, Some(blocks.functions.len()));
            blocks.functions.push(function);
        }
        let (id, function, descriptors) = (id.unwrap_or(*next), *current, Vec::with_capacity(1));
        *next = id.saturating_add(1);
        blocks.list.push(Block { id, queue, instance, function, semaphore, remote_semaphores, event, descriptors });
        blocks.lines.push(line);
        Ok(id)
    }

    pub fn descriptor(&mut self, engine: Engine, descriptor: Descriptor) -> Built {
        let block = self.engines[engine as usize].list.last_mut();
        let block = block.ok_or_else(|| refuse!("a descriptor must follow a `.block` of the same engine"))?;
        block.descriptors.push(descriptor);
        Ok(())
    }

    /// The queues in order of name, with a dynamic one for each engine that is `active`, and each engine's blocks.
    pub fn finish(mut self, active: [bool; 5]) -> (Vec<Queue>, [Blocks; 5]) {
        for engine in Engine::ALL.into_iter().filter(|&engine| active[engine as usize]) {
            let name = DYNAMIC_QUEUES[engine as usize];
            let serves = |queue: &Queue| queue.kind == "dynamic" && queue.owner == Some(engine as usize);
            if !self.rings.contains_key(name) && !self.queues.iter().any(serves) {
                self.queues.push(Queue { kind: "dynamic".into(), ..queue(name, engine) });
            }
        }
        let mut sorted = Vec::from_iter(self.queues.into_iter().enumerate());
        sorted.sort_by(|(_, one), (_, other)| one.name.cmp(&other.name));
        let mut positions = vec![0; sorted.len()];
        sorted.iter().enumerate().for_each(|(position, &(declared, _))| positions[declared] = position);
        for block in self.engines.iter_mut().flat_map(|blocks| &mut blocks.list) {
            block.queue = positions[block.queue];
        }
        (sorted.into_iter().map(|(_, queue)| queue).collect(), self.engines)
    }
}
