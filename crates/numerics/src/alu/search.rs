//! The search for each lane's eight largest values, and for the places where eight values occur.

use crate::{LANES, Row, Simd, canonical};

/// The number of values in a search.
pub const SLOTS: usize = 8;

/// The largest values that each lane has seen, with repeats. A NaN is above infinity, and +0 above -0.
#[derive(Clone, Debug)]
pub struct Largest {
    /// Ascending.
    ranks: [Row; SLOTS],
}

/// Turns fp32 bits into a signed integer of the same order, and back.
#[inline(always)]
fn rank(bits: u32) -> u32 {
    bits ^ (bits as i32 >> 31) as u32 >> 1
}

impl Default for Largest {
    fn default() -> Self {
        Self { ranks: [Row::splat(rank(f32::NEG_INFINITY.to_bits())); SLOTS] }
    }
}

impl Largest {
    /// Takes more fp32 values into account.
    pub fn insert(&mut self, simd: Simd, rows: &[Row]) {
        simd.run(
            #[inline(always)]
            || {
                for row in rows {
                    for lane in 0..LANES {
                        let mut sinking = rank(canonical(row.floats()[lane])) as i32;
                        for slot in (0..SLOTS).rev() {
                            let held = self.ranks[slot].0[lane] as i32;
                            self.ranks[slot].0[lane] = held.max(sinking) as u32;
                            sinking = held.min(sinking);
                        }
                    }
                }
            },
        );
    }

    /// The values, in ascending order.
    pub fn values(&self) -> [Row; SLOTS] {
        self.ranks.map(|ranks| Row(ranks.0.map(rank)))
    }
}

/// Eight fp32 values for each lane, and the positions of the elements that claimed them.
#[derive(Clone, Copy, Debug)]
pub struct Matches {
    /// What each slot looks for.
    pub values: [Row; SLOTS],
    /// [`Self::FREE`] where no element has claimed the slot.
    pub positions: [Row; SLOTS],
}

impl Default for Matches {
    fn default() -> Self {
        Self { values: [Row::ZERO; SLOTS], positions: [Row::splat(Self::FREE); SLOTS] }
    }
}

impl Matches {
    /// The position of a slot that is not claimed.
    pub const FREE: u32 = u32::MAX;

    /// Lets each element claim the lowest free slot that equals it, and puts `replacement` in place of those that do.
    /// `first` is the position of the first row.
    pub fn claim(&mut self, simd: Simd, rows: &mut [Row], first: u32, replacement: u32) {
        simd.run(
            #[inline(always)]
            || {
                for (position, row) in (first..).zip(rows) {
                    for lane in 0..LANES {
                        let (value, mut claimed) = (row.floats()[lane], false);
                        for slot in 0..SLOTS {
                            let held = self.positions[slot].0[lane];
                            let claims = !claimed & (held == Self::FREE) & (value == self.values[slot].floats()[lane]);
                            self.positions[slot].0[lane] = if claims { position } else { held };
                            claimed |= claims;
                        }
                        row.0[lane] = if claimed { replacement } else { value.to_bits() };
                    }
                }
            },
        );
    }
}
