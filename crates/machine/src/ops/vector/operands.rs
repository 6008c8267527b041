//! What the handlers share: their operands, and the rules between them.

use hadal_isa::{Dtype, Pattern, Space};
use hadal_numerics::transpose::transpose;
use hadal_numerics::{LANES, Row, Simd};

use crate::base::error::Result;
use crate::base::region::Use;
use crate::datapath::port::{BLOCK, Port};
use crate::datapath::tile::Tile;
use crate::lower::lowering::Lowering;

pub(crate) fn input<const N: usize>(cx: &mut Lowering, at: &Pattern<N>, dtype: Dtype, lanes: u8) -> Result<Tile> {
    tensor(cx, at, dtype, lanes, Use::Read)
}

pub(crate) fn output<const N: usize>(cx: &mut Lowering, at: &Pattern<N>, dtype: Dtype, lanes: u8) -> Result<Tile> {
    tensor(cx, at, dtype, lanes, Use::Write)
}

/// An operand whose elements fit a lane's word.
pub(crate) fn tensor<const N: usize>(
    cx: &mut Lowering,
    at: &Pattern<N>,
    dtype: Dtype,
    lanes: u8,
    usage: Use,
) -> Result<Tile> {
    let format = cx.format(dtype)?;
    modelled!((8..=32).contains(&format.bits()), "the type {dtype} in this instruction");
    cx.operand(at, format, lanes, usage)
}

/// Operands are paired by position, so their shapes can differ but not their lengths.
pub(crate) fn paired(sources: &[&Tile], dst: &Tile) -> Result<()> {
    one_in_psum(sources)?;
    sources.iter().try_for_each(|source| holds(dst, source.elements(), "the destination"))
}

pub(crate) fn one_in_psum(sources: &[&Tile]) -> Result<()> {
    require!(
        sources.iter().filter(|source| source.space == Space::Psum).count() <= 1,
        "only one source can be in PSUM"
    );
    Ok(())
}

pub(crate) fn holds(tile: &Tile, elements: usize, what: &str) -> Result<()> {
    require!(tile.elements() == elements, "{what} has {} elements, and needs {elements}", tile.elements());
    Ok(())
}

pub(crate) fn same_type(one: Dtype, other: Dtype) -> Result<()> {
    require!(one == other, "this instruction moves bits, and cannot turn {one} into {other}");
    Ok(())
}

/// How an instruction takes its source.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    Straight,
    /// In blocks of 32 elements by 32 lanes, each transposed.
    Transposed,
}

impl Order {
    pub fn check(self, src: &Tile) -> Result<()> {
        let (lanes, elements) = (usize::from(src.lanes), src.elements());
        let whole = self == Self::Straight || lanes % LANES == 0 && elements % LANES == 0;
        require!(whole, "a transpose takes blocks of 32 by 32, not {lanes} lanes of {elements} elements");
        Ok(())
    }

    /// `rows` in this order, which may take `buffer`.
    pub fn arrange<'a>(self, simd: Simd, rows: &'a [Row], buffer: &'a mut [Row]) -> &'a [Row] {
        if self == Self::Straight {
            return rows;
        }
        rows.chunks(LANES).zip(buffer.chunks_mut(LANES)).for_each(|(from, to)| transpose(simd, from, to));
        &buffer[..rows.len()]
    }
}

/// The working space that [`stream`] needs.
pub(crate) const STREAM: usize = 2 * BLOCK;

/// Shows all the elements of `src` to `visit`, some at a time.
pub(crate) fn stream(port: &Port, src: &Tile, order: Order, buffer: &mut [Row], mut visit: impl FnMut(&[Row])) {
    let (mut walk, mut left) = (src.walk(), src.elements());
    let (loaded, arranged) = buffer.split_at_mut(BLOCK);
    while left > 0 {
        let rows = match order {
            Order::Straight => port.view_some(src, &mut walk, &mut loaded[..left.min(BLOCK)]),
            Order::Transposed => port.view(src, &mut walk, &mut loaded[..left.min(BLOCK)]),
        };
        left -= rows.len();
        visit(order.arrange(port.simd, rows, arranged));
    }
}
