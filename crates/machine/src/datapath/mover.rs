//! Carries out moves: directly between HBM and SBUF where the two shapes pair up, and otherwise through a buffer.

use std::ops::Range;

use hadal_executor::{Claim, Lease, Workers};
use hadal_numerics::Overflow;

use super::dma_kernels::{self, Hands};
use crate::base::values::Values;
use crate::image::shape::{Pairing, Shape};
use crate::image::side::{Side, Store};
use crate::image::transfer::TransposeTile;
use crate::state::engines::Engines;
use crate::state::layout::locate;
use crate::state::on_chip::items;
use crate::state::scratch::Staging;

/// The most bytes of a side that are buffered at a time.
pub(crate) const STAGED_BYTES: u64 = 8 << 20;

/// Its lease has the claims that [`locate`] gives for the sides that it moves.
pub(crate) struct Mover<'a> {
    pub engines: &'a Engines,
    hands: Hands<'a>,
    lease: Lease<'a>,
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

impl<'a> Mover<'a> {
    pub fn new(engines: &'a Engines, workers: &'a Workers, lease: Lease<'a>, core: usize) -> Self {
        let (hands, overflow) = (Hands { simd: engines.simd, workers }, engines.cores[core].overflow);
        Self { engines, hands, lease, overflow, values: Values::default() }
    }

    fn locate(&self, side: &Side) -> (Claim, Shape) {
        locate(side, self.engines.cores.len())
    }

    pub fn copy(&mut self, from: &Side, to: &Side, staging: &mut Staging) {
        let ((source, read), (destination, written)) = (self.locate(from), self.locate(to));
        match (from.store, to.store) {
            (Store::Hbm { .. }, Store::Sbuf { .. }) if let Some(pairing) = Pairing::new([&read, &written]) => {
                let ([sbuf], reader) = self.lease.split([destination]);
                dma_kernels::load(self.hands, reader.get(source), sbuf.map(items), pairing);
            }
            (Store::Sbuf { .. }, Store::Hbm { .. }) if let Some(pairing) = Pairing::new([&written, &read]) => {
                let ([[flat, ..]], reader) = self.lease.split([destination]);
                dma_kernels::store(self.hands, flat, reader.planes(source), pairing);
            }
            _ => {
                for range in chunks(from.shape.bytes(), STAGED_BYTES) {
                    let bytes = self.read(from, range.clone(), &mut staging.read);
                    self.write(to, range, bytes);
                }
            }
        }
    }

    pub fn copy_simultaneously(&mut self, copies: &[(Side, Side)], staging: &mut Staging) {
        let all = |side: &Side| 0..side.shape.bytes();
        let sources =
            Vec::from_iter(copies.iter().map(|(from, _)| self.read(from, all(from), &mut staging.read).to_vec()));
        copies.iter().zip(sources).for_each(|((_, to), bytes)| self.write(to, all(to), &bytes));
    }

    pub fn transpose(&mut self, from: &Side, to: &Side, tile: TransposeTile, staging: &mut Staging) {
        let tile_bytes = (tile.rows * tile.columns * tile.element_bytes) as u64;
        for range in chunks(from.shape.bytes(), STAGED_BYTES / tile_bytes * tile_bytes) {
            let rows = self.read(from, range.clone(), &mut staging.read);
            let columns = room(&mut staging.written, rows.len() as u64);
            dma_kernels::transpose(rows, columns, tile);
            self.write(to, range, columns);
        }
    }

    /// Gathers a range of a side's stream.
    pub fn read<'b>(&self, side: &Side, range: Range<u64>, buffer: &'b mut Vec<u8>) -> &'b [u8] {
        let ((part, shape), bytes) = (self.locate(side), room(buffer, range.end - range.start));
        linear_pairings(&shape, range, |pairing| match side.store {
            Store::Sbuf { .. } => dma_kernels::store(self.hands, bytes, self.lease.reader().planes(part), pairing),
            Store::Hbm { .. } => dma_kernels::copy(self.lease.get(part), bytes, &pairing, 1),
        });
        bytes
    }

    /// Scatters a range of a side's stream.
    pub fn write(&mut self, side: &Side, range: Range<u64>, bytes: &[u8]) {
        let (part, shape) = self.locate(side);
        linear_pairings(&shape, range, |pairing| match side.store {
            Store::Sbuf { .. } => {
                let ([sbuf], _) = self.lease.split([part]);
                dma_kernels::load(self.hands, bytes, sbuf.map(items), pairing);
            }
            Store::Hbm { .. } => dma_kernels::copy(bytes, self.lease.get_mut(part), &pairing, 0),
        });
    }
}

/// Pairs a buffer, as the first side, with a range of a side's stream.
fn linear_pairings(shape: &Shape, range: Range<u64>, mut visit: impl FnMut(Pairing)) {
    shape.cut(range, &mut |piece, position| {
        Pairing::new([&Shape::linear(position, piece.bytes()), &piece]).into_iter().for_each(&mut visit);
    });
}
