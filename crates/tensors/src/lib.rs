//! Tensors as people save them: npy, npz and safetensors.

mod error;
mod tensor;

pub use bytes::Bytes;
pub use error::{Error, Result};
pub use hadal_numerics::Format;
pub use tensor::{Tensor, TensorSpec};
