//! Tests of the analyses, on programs that are for Trn2 unless they name a target.

mod advice;
mod cam;
mod check;
mod costs;
mod fuzz;
mod profile;
mod profile_ranks;
mod trace;

use hadal_machine::{Program, Tensor};

/// A program, and the values that it gives its inputs.
fn assembled(text: &str) -> (Program, Vec<Tensor>) {
    let target = if text.starts_with(".target") { "" } else { ".target trn2\n" };
    let loaded = hadal_asm::assemble(&format!("{target}{text}"), "test.hasm").unwrap();
    let program = Program::new(loaded.neff).unwrap();
    let inputs = inputs(&program, &loaded.inputs);
    (program, inputs)
}

fn inputs(program: &Program, own: &[Option<hadal_asm::OwnInput>]) -> Vec<Tensor> {
    let tensors = program.inputs().iter().zip(own).map(|(spec, bytes)| match bytes {
        Some(bytes) => Tensor::from_bytes(spec.clone(), bytes.clone().unwrap()),
        None => Tensor::random(spec.clone(), 0),
    });
    tensors.map(Result::unwrap).collect()
}
