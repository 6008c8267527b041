//! The lists through which operands gather or scatter along the free axis. Neighbouring partitions share one.

use hadal_numerics::Row;

use crate::state::layout::Window;

/// The partitions that share a list, on any engine but PE, where a whole quadrant does.
pub(crate) const SHARED_BY: usize = 16;

const ENTRY: usize = 2;

/// 16-bit indices in SBUF. They run across the partitions that share them, and then along.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct IndexList {
    pub quadrant: u8,
    pub shared_by: u8,
    pub offset: u32,
    pub window: Window,
}

impl IndexList {
    /// Entry `position` of the list that starts at `first_lane` of a quadrant, given the window's rows there.
    pub fn index(self, rows: &[Row], first_lane: usize, position: usize) -> usize {
        let shared_by = usize::from(self.shared_by);
        let byte = (self.offset - self.window.start) as usize + position / shared_by * ENTRY;
        let word = rows[byte / Row::WORD].0[first_lane + position % shared_by];
        usize::from((word >> (byte % Row::WORD * 8)) as u16)
    }
}
