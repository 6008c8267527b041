//! Random bits for stochastic rounding. The chip's generator is not public; this one is Hadal's own.

use bytemuck::{Pod, Zeroable};

use crate::Row;

/// A generator for each lane: a 32-bit counter, hashed. Every state is valid, so a program may load any.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Dither(pub Row);

impl Dither {
    /// The generators numbered `stream` under a run's `seed`.
    pub fn new(seed: u64, stream: u32) -> Self {
        let key = hash(hash(hash(seed as u32) ^ (seed >> 32) as u32).wrapping_add(stream));
        Self(Row::from_fn(|lane| hash(key.wrapping_add(lane as u32))))
    }

    /// 32 random bits for each lane.
    #[inline(always)]
    pub fn draw(&mut self) -> Row {
        Row::from_fn(
            #[inline(always)]
            |lane| Self::step(&mut self.0.0[lane]),
        )
    }

    /// Advances one generator and returns its 32 random bits.
    #[inline(always)]
    pub fn step(state: &mut u32) -> u32 {
        *state = state.wrapping_add(0x9e37_79b9);
        hash(*state)
    }
}

/// MurmurHash3's finaliser: a bijection in which each input bit reaches each output bit.
#[inline(always)]
fn hash(word: u32) -> u32 {
    let word = (word ^ word >> 16).wrapping_mul(0x85eb_ca6b);
    let word = (word ^ word >> 13).wrapping_mul(0xc2b2_ae35);
    word ^ word >> 16
}
