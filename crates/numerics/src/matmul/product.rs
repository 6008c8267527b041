//! A Matmul, and where its results go.

use super::{Array, Ledger, Operand, Store};
use crate::{Row, Simd};

/// One quadrant of the array's columns and the quadrant of PSUM that it feeds.
pub struct Columns<'a> {
    /// Which quadrant of the array.
    pub quadrant: usize,
    /// How many of its columns are used.
    pub lanes: usize,
    /// The quadrant of PSUM.
    pub memory: &'a mut [Row],
    /// Where in it each result goes.
    pub offsets: &'a [u32],
    /// That quadrant's marks and generators.
    pub ledger: &'a mut Ledger,
}

/// One Matmul. The tile that it uses was loaded with as many values in each cell as the moving operand has, or with
/// one value and a tag for a moving [`Cell::Choice`].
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
