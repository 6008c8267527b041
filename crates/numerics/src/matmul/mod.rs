//! The tensor engine's arithmetic, in the hardware's order of summation.
//!
//! Each row of the array yields one term. Terms are summed in chains, in row order, and the chains meet in a balanced
//! tree. Every sum is rounded to 24 bits but has no limit on its exponent, so fp32 arithmetic gives the same bits only
//! while nothing overflows or underflows. The operands' exponents show when that is certain: then `plain` or `packed`
//! runs, and otherwise `wide` does.
//!
//! A SIMD lane is an output partition. Weights are therefore transposed as they are loaded, while the moving operand
//! is only widened and its values are broadcast.

mod ahead;
mod array;
mod feed;
mod grid;
mod halves;
mod nibbles;
mod operand;
mod order;
mod packed;
mod plain;
mod product;
mod psum;
mod quantize;
mod scratch;
mod select;
mod share;
mod sink;
mod span;
mod step;
mod stream;
mod tile;
mod tree;
mod wide;

pub use array::{Array, Strip};
pub use operand::{Cell, Elements, Operand, Reading};
pub use product::{Columns, Product};
pub use psum::{BANKS, Ledger, Store};
pub use quantize::{QUAD, SCALE_GROUP, quantize};
pub use share::Share;

/// Groups of 32 rows in the array, and groups of 32 columns.
pub const QUADRANTS: usize = 4;
