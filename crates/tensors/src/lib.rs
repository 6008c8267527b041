//! Tensors as people save them: npy, npz and safetensors.
//!
//! A program declares each tensor with a [`TensorSpec`]. [`Tensor::from_array`] turns a caller's array into one that
//! conforms, wherever the array came from; [`Source`] and [`Destination`] do so for files.

mod array;
mod compare;
mod container;
mod destination;
mod element;
mod error;
mod fortran;
mod npy;
mod random;
mod source;
mod tensor;

pub use array::Layout;
pub use bytes::Bytes;
pub use compare::{Comparison, Difference, Tolerance};
pub use destination::Destination;
pub use element::Element;
pub use error::{Error, Result};
pub use hadal_numerics::Format;
pub use source::Source;
pub use tensor::{Tensor, TensorSpec};
