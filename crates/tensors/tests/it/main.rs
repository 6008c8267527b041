//! Arrays and files as people make them.

mod arrays;
mod compare;
mod files;
mod random;

use hadal_tensors::{Format, Tensor, TensorSpec};

fn floats(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

fn tensor(name: &str, format: Format, shape: &[usize], bytes: Vec<u8>) -> Tensor {
    Tensor::from_bytes(TensorSpec::new(name, format, shape), bytes).unwrap()
}

#[track_caller]
fn assert_mentions(message: impl ToString, pieces: &[&str]) {
    let message = message.to_string();
    assert!(pieces.iter().all(|piece| message.contains(piece)), "{message:?} lacks one of {pieces:?}");
}
