//! Each kernel against its definition, at every SIMD level of the host.

mod activation;
mod alu;
mod convert;
mod matmul;
mod own_tables;
mod transpose;
