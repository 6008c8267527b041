//! The passes that rewrite a kernel's calls. Each leaves calls that the next one can take for granted.

pub(crate) mod allocate;
mod banks;
pub(crate) mod engines;
pub(crate) mod legalise;
mod liveness;
pub(crate) mod psum;
pub(crate) mod reuse;
mod space;
pub(crate) mod split;
mod stack;
pub(crate) mod unwritten;
