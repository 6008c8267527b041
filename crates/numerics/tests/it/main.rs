//! Each kernel against its definition, at every SIMD level of the host.

mod activation;
mod alu;
mod convert;
<<<<<<< HEAD
mod own_tables;
=======
mod matmul;
>>>>>>> fa7ed1e (Add the tensor engine's kernels)
mod transpose;
