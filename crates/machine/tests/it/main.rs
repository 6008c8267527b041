//! Tests of the machine through its public interface.

mod coverage;
mod footprints;
mod fuzz;
mod layers;
mod programs;
mod ranks;
mod sharing;
mod stops;
mod threads;
mod unwritten;
mod values;

use std::path::{Path, PathBuf};

use hadal_asm::Loaded;
use hadal_machine::{Machine, Options, Program, Stop, Tensor, World};

fn root() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))
}

/// The assembly files in a folder of the repository, and in those below it.
fn files(folder: &str) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(root().join(folder)).sort_by_file_name().into_iter().map(Result::unwrap);
    let paths = Vec::from_iter(entries.map(|entry| entry.into_path()).filter(|path| hadal_asm::is_assembly(path)));
    assert!(!paths.is_empty(), "{folder} has no programs");
    paths
}

fn test_programs() -> &'static [Loaded] {
    static ALL: std::sync::LazyLock<Vec<Loaded>> = std::sync::LazyLock::new(|| {
        files("crates/machine/tests/programs").iter().map(|path| hadal_asm::open(path).unwrap()).collect()
    });
    &ALL
}

fn own_inputs(loaded: &Loaded, program: &Program) -> Vec<Tensor> {
    let tensor = |(spec, bytes): (&hadal_machine::TensorSpec, &Option<_>)| match bytes.clone() {
        Some::<hadal_asm::OwnInput>(bytes) => Tensor::from_bytes(spec.clone(), bytes.unwrap()).unwrap(),
        None => Tensor::zeros(spec.clone()).unwrap(),
    };
    program.inputs().iter().zip(&loaded.inputs).map(tensor).collect()
}

/// As many ranks as the program needs, each with the file's own inputs.
fn world<'p>(loaded: &Loaded, program: &'p Program, options: &Options) -> Result<World<'p>, hadal_machine::Error> {
    World::new((0..program.ranks()).map(|_| (program, own_inputs(loaded, program))).collect(), options)
}

/// A machine that has run to the end of a program without inputs.
fn finished<'p>(program: &'p Program, options: &Options) -> Machine<'p> {
    let mut machine = Machine::new(program, Vec::new(), options).unwrap();
    while machine.advance(None).unwrap() != Stop::Finished {}
    machine
}

fn assembled(text: &str) -> Program {
    Program::new(hadal_asm::assemble(text, "test.hasm").unwrap().neff).unwrap()
}
