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
mod layout;
mod mx;
mod npy;
mod random;
mod source;
mod tensor;
mod threads;

pub use bytes::Bytes;
pub use compare::{Comparison, Difference, Reference, Tolerance};
pub use destination::Destination;
pub use element::Element;
pub use error::{Error, Result};
pub use hadal_numerics::Format;
pub use layout::Layout;
pub use mx::MxType;
pub use source::Source;
pub use tensor::{Tensor, TensorSpec};
pub use threads::limit_threads;
