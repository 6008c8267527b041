//! How much of SBUF and PSUM holds data that will still be read.

use hadal_machine::Program;
use hadal_machine::observe::{Access, Memory, Space, Step, Use};

use super::model::{Witness, Work};

/// The bytes of a partition that are followed as one.
const BLOCK: usize = 256;

/// One memory, counted in steps that touch it.
#[derive(Clone, Default)]
struct Lifetimes {
    /// For each block, the steps of its latest write and of its latest use; 0 for none.
    blocks: Vec<[u32; 2]>,
    /// For each step, the blocks that become live less those that have ceased to be.
    changes: Vec<i32>,
}

impl Lifetimes {
    fn close(changes: &mut [i32], [written, used]: [u32; 2]) {
        if written > 0 {
            changes[written as usize] += 1;
            changes[used as usize + 1] -= 1;
        }
    }
}

/// By core: SBUF, then PSUM.
pub(super) struct Occupancy(Vec<[Lifetimes; 2]>);

impl Occupancy {
    pub fn new(program: &Program) -> Self {
        let memory = |space| {
            let blocks = program.generation().geometry().partition_bytes(space) as usize / BLOCK;
            Lifetimes { blocks: vec![[0; 2]; blocks], changes: vec![0; 2] }
        };
        Self(vec![[Space::Sbuf, Space::Psum].map(memory); program.cores()])
    }

    fn enter(&mut self, accesses: &[Access]) {
        for Access { usage, region, .. } in accesses {
            let Memory::OnChip { core, space } = region.memory else { continue };
            let (Lifetimes { blocks, changes }, extent) = (&mut self.0[core][space as usize], region.extent());
            changes.push(0);
            let now = changes.len() as u32 - 2;
            // A write that leaves gaps may be one of several that fill a tile.
            let replaces = *usage == Use::Write && i128::from(region.bytes()) >= extent.end - extent.start;
            for block in &mut blocks[extent.start as usize / BLOCK..(extent.end as usize).div_ceil(BLOCK)] {
                if replaces || block[0] == 0 {
                    Lifetimes::close(changes, std::mem::replace(block, [now; 2]));
                }
                block[1] = now;
            }
        }
    }

    /// The most bytes of a partition that are live at once, on any core.
    pub fn peak(&self, space: Space) -> u64 {
        let peak = |Lifetimes { blocks, changes }: &Lifetimes| {
            let mut changes = changes.clone();
            blocks.iter().for_each(|&block| Lifetimes::close(&mut changes, block));
            changes.iter().fold((0, 0), |(live, most), change| (live + change, most.max(live + change))).1 as u64
        };
        self.0.iter().map(|core| peak(&core[space as usize])).max().unwrap_or(0) * BLOCK as u64
    }
}

impl Witness for Occupancy {
    fn see(&mut self, _: u32, _: &Work, step: &Step) {
        self.enter(step.accesses);
    }
}
