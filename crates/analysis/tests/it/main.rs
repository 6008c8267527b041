//! Tests of the analyses, on programs for Trn2.

mod cam;
mod check;
mod profile;
mod trace;

use hadal_machine::{Program, Tensor};

/// A program, and the values that it gives its inputs.
fn assembled(text: &str) -> (Program, Vec<Tensor>) {
    let loaded = hadal_asm::assemble(&format!(".target trn2\n{text}"), "test.hasm").unwrap();
    let program = Program::new(loaded.neff).unwrap();
    let inputs = program.inputs().iter().zip(loaded.inputs).map(|(spec, bytes)| match bytes {
        Some(bytes) => Tensor::from_bytes(spec.clone(), bytes).unwrap(),
        None => Tensor::random(spec.clone(), 0).unwrap(),
    });
    let inputs = inputs.collect();
    (program, inputs)
}
