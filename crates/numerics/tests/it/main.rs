//! Each kernel against its definition, at every SIMD level of the host.

mod alu;
mod convert;
mod transpose;
