//! Operands that gather or scatter along the free axis, through a list that neighbouring partitions share.

use hadal_isa::{Engine, Indirect, Pattern, Space};
use hadal_numerics::{Format, LANES, Row};

use crate::error::Result;
use crate::lowering::Lowering;
use crate::observe::{Access, Memory, Region, Use};
use crate::state::Unit;
use crate::tile::Tile;

/// The partitions that share a list, on any engine but PE, where a whole quadrant does.
pub(crate) const SHARED_BY: usize = 16;
const INDIRECT: u32 = 1 << 29;
const ENTRY: usize = 2;

/// 16-bit indices in SBUF. They run across the partitions that share them, and then along.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct IndexList {
    pub quadrant: u8,
    pub shared_by: u8,
    offset: u32,
}

impl IndexList {
    /// Entry `position` of the list that starts at `first_lane` of a quadrant.
    pub fn index(self, quadrant: &[Row], first_lane: usize, position: usize) -> usize {
        let shared_by = usize::from(self.shared_by);
        let byte = self.offset as usize + position / shared_by * ENTRY;
        let word = quadrant[byte / Row::WORD].0[first_lane + position % shared_by];
        usize::from((word >> (byte % Row::WORD * 8)) as u16)
    }
}

impl Lowering<'_> {
    pub fn index_list(&mut self, address: u32, entries: usize, lanes: u8) -> Result<IndexList> {
        let shared_by = if self.site.engine == Engine::Pe { LANES } else { SHARED_BY };
        let columns =
            Pattern { address: address & !INDIRECT, steps: [1], counts: [entries.div_ceil(shared_by) as u16] };
        let lanes = usize::from(lanes).next_multiple_of(shared_by).min(u8::MAX.into()) as u8;
        let Tile { space, quadrant, offset, .. } = self.operand(&columns, Format::U16, lanes, Use::Read)?;
        require!(space == Space::Sbuf, "a list of indices must be in SBUF");
        Ok(IndexList { quadrant, shared_by: shared_by as u8, offset })
    }

    /// An operand whose element `i` lies `list[i]` elements from its data address.
    pub fn indirect_operand(
        &mut self,
        word: u32,
        form: Indirect,
        format: Format,
        lanes: u8,
        usage: Use,
    ) -> Result<Tile> {
        let list = self.index_list(word, form.count.into(), lanes)?;
        let tile = self.indexed_by(list, form.data, form.count, format, lanes, usage)?;
        let (reads, engine) = (usage == Use::Read, self.site.engine);
        require!(!reads || tile.quadrant == list.quadrant, "a gathered operand starts in the partition of its list");
        require!(reads || (engine, tile.space) != (Engine::Act, Space::Psum), "ACT cannot scatter into PSUM");
        Ok(tile)
    }

    pub fn indexed_by(
        &mut self,
        list: IndexList,
        data: u32,
        count: u16,
        format: Format,
        lanes: u8,
        usage: Use,
    ) -> Result<Tile> {
        modelled!(format.bits() <= 32, "an indirect operand of {format}");
        let first = self.validate(&Pattern { address: data, steps: [1], counts: [1] }, format, lanes, usage)?;
        let tile = Tile { list: Some(list), counts: [count, 1, 1, 1], ..first };
        self.work += 2 * tile.work();
        let mut reach = first.access(self.site.core, usage);
        let left = self.generation.geometry().partition_bytes(tile.space) - tile.offset;
        reach.region.run = u64::from(left).min(reach.region.run << u16::BITS);
        self.may_touch(reach);
        self.defer(tile, usage);
        Ok(tile)
    }
}

impl Tile {
    /// The offset of the element at a position of an indirect operand, for the lanes from `first_lane` on.
    pub fn indexed(&self, list: IndexList, quadrant: &[Row], first_lane: usize, position: usize) -> u32 {
        self.offset + (list.index(quadrant, first_lane, position) * self.format.bytes()) as u32
    }
}

impl Unit<'_, '_> {
    /// Checks the indices of an indirect operand before its instruction runs, and records what they reach.
    pub fn check_indices(&mut self, tile: &Tile, usage: Use) -> Result<()> {
        let Some(list) = tile.list else { return Ok(()) };
        let (space, bytes, lanes) = (tile.space, tile.format.bytes() as u32, usize::from(tile.lanes));
        let size = self.shared.program.generation().geometry().partition_bytes(space);
        for first in (0..lanes).step_by(list.shared_by.into()) {
            let sharing = usize::from(list.shared_by).min(lanes - first);
            let partitions = ((1 << sharing) - 1) << (usize::from(tile.quadrant) * LANES + first);
            for position in 0..tile.elements() {
                let entries = self.core.memory.quadrant(Space::Sbuf, usize::from(list.quadrant) + first / LANES);
                let offset = tile.indexed(list, entries, first % LANES, position);
                let [index, limit] = [offset, size].map(|end| (end - tile.offset) / bytes);
                ensure!(
                    index < limit,
                    OutOfBounds,
                    "index {index}, at position {position}, is not below {limit} in {space}"
                );
                let memory = Memory::OnChip { core: self.site.core, space };
                let region = Region::contiguous(memory, partitions, offset.into(), bytes.into());
                let access = Access { usage, region, format: tile.format };
                self.core.memory.prepare_whole(&access);
                self.touch(|| access);
            }
        }
        Ok(())
    }
}
