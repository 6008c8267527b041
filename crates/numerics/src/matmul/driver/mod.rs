//! A whole Matmul: the loops over its blocks, and its division among threads.

mod blocking;
mod multiplier;
mod swapped;
pub(super) mod threads;
mod transpose_mode;

use crate::Simd;
use crate::matmul::{Array, Operand, Store};

/// One Matmul. The tile that it uses was loaded with as many values in each cell as the moving operand has, or with
/// one value and a tag for a moving [`Cell::Choice`](super::Cell::Choice).
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Product<'a> {
    pub simd: Simd,
    pub array: &'a Array,
    /// The array's quadrant that holds the tile's first row.
    pub first_rows: usize,
    pub moving: &'a Operand<'a>,
    pub store: Store,
}
