//! The tensor engine's arithmetic, in the hardware's order of summation.
//!
//! Each row of the array yields one term. Terms are summed in chains, in row order, and the chains meet in a balanced
//! tree. Every sum is rounded to 24 bits but has no limit on its exponent, so fp32 arithmetic gives the same bits only
//! while nothing overflows or underflows. The operands' exponents show when that is certain, or which power of two
//! makes it so: then an fp32 kernel runs, and otherwise a slower one in f64.
//!
//! A SIMD lane is an output partition. Weights are therefore transposed as they are loaded, while the moving operand
//! is only widened and its values are broadcast.
//!
//! | Folder | Its job |
//! |---|---|
//! | `operand` | Widens operands to fp32, packs the weights, and prefetches |
//! | `psum` | Stores or accumulates the results |
//! | `kernel` | Multiplies and sums one block of moving elements |
//! | `driver` | Cuts a product into blocks, chooses their kernels, and shares them among threads |

mod driver;
mod kernel;
mod operand;
mod psum;
mod scratch;

pub use driver::Product;
pub use driver::threads::Share;
pub use operand::quantize::{QUAD, SCALE_GROUP, quantize};
pub use operand::stationary::{Array, Strip};
pub use operand::{Cell, Elements, Operand, Reading};
pub use psum::{BANK_BYTES, BANKS, Columns, PsumState, Store};

/// Groups of 32 rows in the array, and groups of 32 columns.
pub const QUADRANTS: usize = 4;
