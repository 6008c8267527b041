//! Shares PSUM's banks out among the lines that make tiles there.
//!
//! If all lines took the banks in turn, the first matmul of a loop's next round would get a bank that this round's last
//! one has just used, and the rounds could not overlap. So each line that is in use keeps to its own share.

use crate::record::LineId;

pub(super) const BANKS: usize = 8;
/// The calls after which an idle bank is nobody's.
const PATIENCE: usize = 64;
/// One bank to write while another is read.
const LEAST_SHARE: usize = 2;

/// For each bank, the line of its last tile and the last call that uses that tile.
#[derive(Default)]
pub(super) struct Banks([Option<(LineId, usize)>; BANKS]);

impl Banks {
    /// How much a line would rather not have a bank now.
    pub fn reluctance(&self, bank: usize, line: LineId, now: usize) -> (u8, usize) {
        let owners = self.0.map(|bank| bank.filter(|&(_, until)| until + PATIENCE > now).map(|(owner, _)| owner));
        let held = |line| owners.iter().filter(|&&owner| owner == Some(line)).count();
        let others = (0..BANKS)
            .filter(|&it| owners[it].is_some_and(|owner| owner != line) && !owners[..it].contains(&owners[it]));
        let share = (BANKS / (others.count() + 1)).max(LEAST_SHARE);
        let rank = match owners[bank] {
            Some(owner) if owner == line => 3 * u8::from(held(line) < share),
            None => 1,
            Some(owner) if held(owner) > share => 2,
            Some(_) => 4,
        };
        (rank, self.0[bank].map_or(0, |(_, until)| until))
    }

    pub fn give(&mut self, banks: std::ops::Range<usize>, line: LineId, until: usize) {
        self.0[banks].fill(Some((line, until)));
    }
}
