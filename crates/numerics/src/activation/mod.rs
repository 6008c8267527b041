//! Activation functions, evaluated from tables of cubics as the chip does.
//!
//! A set of tables is three files. [`Set`] reads them, from a NEFF or from [`generate`], and gives a [`Function`] for
//! each id.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod catalogue;
mod files;
mod function;
mod generator;
mod kernel;
mod range;

pub use files::{Files, Set};
pub use function::Function;
pub use generator::generate;
pub use kernel::Operands;
pub use range::ValidRange;

/// Why tables cannot be used or made.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The files contradict their format.
    #[error("{0}")]
    Malformed(String),
    /// The function is marked `use_multipass`, whose evaluation is not public.
    #[error("the function takes more than one pass through its table")]
    Multipass,
    /// The functions asked of [`generate`] do not fit in one set.
    #[error("one set of tables holds {limit} buckets, but these functions need more: {0}", limit = files::BUCKETS)]
    TooLarge(String),
}
