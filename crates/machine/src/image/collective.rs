//! A collective that a core has started, ready to meet those of the other ranks.

use super::side::Side;
use crate::base::collective::Collective;
use crate::base::region::{Access, Use};

/// The buffers to which a collective is applied once. Where it splits one, the blocks follow each other in its stream.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Operands {
    pub source: Option<Side>,
    /// The other source of a permute that reduces, or the table of a variable all-to-all.
    pub second: Option<Side>,
    pub destination: Option<Side>,
}

/// What the table of a variable all-to-all supplies, beyond the counts and the offsets of what is sent.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct TableRows {
    pub receive_counts: bool,
    pub receive_offsets: bool,
}

#[derive(Debug)]
pub(crate) struct Participation {
    pub collective: Collective,
    /// As in a [`Meeting`](crate::observe::Meeting).
    pub members: Vec<usize>,
    /// One for each of the collective's sizes.
    pub operands: Vec<Operands>,
    pub rows: TableRows,
    /// The SBUF that the runtime overwrites.
    pub scratch: Option<Side>,
}

impl Participation {
    /// Lists each buffer's sources and then its destination, and last the scratch.
    pub fn describe(&self, accesses: &mut Vec<Access>) {
        let sides = self.operands.iter().flat_map(|Operands { source, second, destination }| {
            [(source, Use::Read), (second, Use::Read), (destination, Use::Write)]
        });
        for (side, usage) in sides.chain([(&self.scratch, Use::Write)]) {
            side.iter().for_each(|side| side.describe(usage, &mut |access| accesses.push(access)));
        }
    }
}
