//! Each kernel against its definition, at every SIMD level of the host.

mod convert;
mod transpose;
