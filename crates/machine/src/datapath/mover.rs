//! Carries out moves: directly between HBM and SBUF where the two shapes pair up, and otherwise through a buffer.

use std::ops::Range;

use hadal_numerics::Overflow;

use super::dma_kernels;
use crate::base::error::Result;
use crate::base::region::{Access, Memory};
use crate::base::values::Values;
use crate::image::shape::{Pairing, Shape};
use crate::image::side::{Side, Store};
use crate::image::transfer::TransposeTile;
use crate::state::core::Core;
use crate::state::on_chip::{OnChip, Span};
use crate::state::queues::Staging;
use crate::state::shared::Shared;

/// The most bytes of a side that are buffered at a time.
pub(crate) const STAGED_BYTES: u64 = 8 << 20;

pub(crate) struct Mover<'a, 'c> {
    pub shared: &'a Shared<'a>,
    pub own: &'a mut OnChip,
    pub peers: &'a mut [&'c mut Core],
    pub overflow: Overflow,
    pub values: Values,
}

/// The ranges of at most `length` that make up `0..total`.
pub(crate) fn chunks(total: u64, length: u64) -> impl Iterator<Item = Range<u64>> {
    (0..total).step_by(length as usize).map(move |start| start..total.min(start + length))
}

/// The first `length` items of a buffer, which grows to have them.
pub(crate) fn room<T: Clone + Default>(buffer: &mut Vec<T>, length: u64) -> &mut [T] {
    if buffer.len() < length as usize {
        buffer.resize(length as usize, T::default());
    }
    &mut buffer[..length as usize]
}

impl Mover<'_, '_> {
    /// Gives an access its garbage where it is new. This must come before the access, and reads before writes.
    pub fn prepare(&mut self, access: &Access) {
        match (access.region.memory, Span::of(access)) {
            (Memory::OnChip { core, .. }, Some(span)) => self.sbuf(core).prepare(span),
            _ => self.shared.hbm.prepare(access),
        }
    }

    pub fn copy(&mut self, from: &Side, to: &Side, staging: &mut Staging) -> Result<()> {
        let shared = self.shared;
        match (from.store, to.store) {
            (Store::Hbm { buffer }, Store::Sbuf { core })
                if let Some(pairing) = Pairing::new([&from.shape, &to.shape]) =>
            {
                dma_kernels::load(shared, shared.hbm.read(buffer).as_bytes(), self.sbuf(core), pairing);
            }
            (Store::Sbuf { core }, Store::Hbm { buffer })
                if let Some(pairing) = Pairing::new([&to.shape, &from.shape]) =>
            {
                shared.hbm.modify(buffer, |flat| dma_kernels::store(shared, flat, self.sbuf(core), pairing))?;
            }
            _ => {
                for range in chunks(from.shape.bytes(), STAGED_BYTES) {
                    let bytes = self.read(from, range.clone(), &mut staging.read);
                    self.write(to, range, bytes)?;
                }
            }
        }
        Ok(())
    }

    pub fn copy_simultaneously(&mut self, copies: &[(Side, Side)], staging: &mut Staging) -> Result<()> {
        let all = |side: &Side| 0..side.shape.bytes();
        let sources =
            Vec::from_iter(copies.iter().map(|(from, _)| self.read(from, all(from), &mut staging.read).to_vec()));
        copies.iter().zip(sources).try_for_each(|((_, to), bytes)| self.write(to, all(to), &bytes))
    }

    pub fn transpose(&mut self, from: &Side, to: &Side, tile: TransposeTile, staging: &mut Staging) -> Result<()> {
        let tile_bytes = (tile.rows * tile.columns * tile.element_bytes) as u64;
        for range in chunks(from.shape.bytes(), STAGED_BYTES / tile_bytes * tile_bytes) {
            let rows = self.read(from, range.clone(), &mut staging.read);
            let columns = room(&mut staging.written, rows.len() as u64);
            dma_kernels::transpose(rows, columns, tile);
            self.write(to, range, columns)?;
        }
        Ok(())
    }

    pub fn sbuf(&mut self, core: usize) -> &mut OnChip {
        self.peers.iter_mut().find(|peer| peer.index == core).map_or(self.own, |peer| &mut peer.memory)
    }

    /// Gathers a range of a side's stream.
    pub fn read<'b>(&mut self, side: &Side, range: Range<u64>, buffer: &'b mut Vec<u8>) -> &'b [u8] {
        let (shared, bytes) = (self.shared, room(buffer, range.end - range.start));
        match side.store {
            Store::Sbuf { core } => {
                let sbuf = self.sbuf(core);
                linear_pairings(side, range, |pairing| dma_kernels::store(shared, bytes, sbuf, pairing));
            }
            Store::Hbm { buffer } => {
                let tensor = shared.hbm.read(buffer);
                linear_pairings(side, range, |pairing| dma_kernels::copy(tensor.as_bytes(), bytes, &pairing, 1));
            }
        }
        bytes
    }

    /// Scatters a range of a side's stream.
    pub fn write(&mut self, side: &Side, range: Range<u64>, bytes: &[u8]) -> Result<()> {
        let shared = self.shared;
        match side.store {
            Store::Sbuf { core } => {
                let sbuf = self.sbuf(core);
                linear_pairings(side, range, |pairing| dma_kernels::load(shared, bytes, sbuf, pairing));
                Ok(())
            }
            Store::Hbm { buffer } => shared.hbm.modify(buffer, |flat| {
                linear_pairings(side, range, |pairing| dma_kernels::copy(bytes, flat, &pairing, 0));
            }),
        }
    }
}

/// Pairs a buffer, as the first side, with a range of a side's stream.
fn linear_pairings(side: &Side, range: Range<u64>, mut visit: impl FnMut(Pairing)) {
    side.shape.cut(range, &mut |piece, position| {
        Pairing::new([&Shape::linear(position, piece.bytes()), &piece]).into_iter().for_each(&mut visit);
    });
}
