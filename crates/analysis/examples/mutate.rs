//! Tests the race checker: takes each wait out of a program in turn, and demands a race whenever that makes any of
//! several schedules change an output.
//!
//! `cargo run --release --example mutate -- PROGRAM...`

use std::error::Error;
use std::path::Path;
use std::process::ExitCode;

use hadal_analysis::{Analysis, Kind};
use hadal_isa::{Instruction, Op, WaitMode};
use hadal_machine::{Engine, Options, Program, Schedule, Site, Tensor};

#[derive(Debug, Default)]
struct Counts {
    waits: usize,
    /// Without the wait, a schedule has given other outputs.
    needed: usize,
    reported: usize,
    missed: Vec<Site>,
}

/// The instruction without its first wait, and without its second, where it has those.
fn mutants(instruction: Instruction) -> impl Iterator<Item = Instruction> {
    let (mut first, mut second) = (instruction, instruction);
    first.events.wait_mode = WaitMode::NONE;
    if let Op::EventSemaphore(op) = &mut second.op {
        op.wait2.mode = WaitMode::NONE;
    }
    [first, second].into_iter().filter(move |mutant| *mutant != instruction)
}

fn replaced(program: &Program, site: Site, instruction: Instruction) -> Result<Program, hadal_machine::Error> {
    let mut neff = program.neff().clone();
    let stream = &mut neff.cores[site.core].streams[site.engine as usize];
    let mut bytes = stream.instructions.to_vec();
    bytes.as_chunks_mut().0[site.index] = instruction.encode();
    stream.instructions = bytes.into();
    Program::new(neff)
}

fn mutate(path: &Path) -> Result<Counts, Box<dyn Error>> {
    let loaded = hadal_asm::open(path)?;
    let (program, options, mut counts) =
        (Program::new(loaded.neff)?, hadal_loader::options(&loaded.settings), Counts::default());
    let inputs = program.inputs().iter().cloned().zip(loaded.inputs).map(|(spec, own)| match own {
        Some(bytes) => Tensor::from_bytes(spec, bytes),
        None => Tensor::random(spec, 0),
    });
    let mut inputs = inputs.collect::<Result<Vec<_>, _>>()?;
    let mut inputs = || Vec::from_iter(inputs.iter_mut().map(Tensor::share));
    let bytes = |outputs: Vec<Tensor>| Vec::from_iter(outputs.into_iter().map(Tensor::into_bytes));
    let right = bytes(program.run(inputs(), &options)?);

    for (core, engine) in (0..program.cores()).flat_map(|core| Engine::ALL.map(|engine| (core, engine))) {
        for site in (0..program.instruction_count(core, engine)).map(|index| Site { core, engine, index }) {
            for instruction in program.instruction(site).into_iter().flat_map(mutants) {
                let mutant = replaced(&program, site, instruction)?;
                let mut schedules = [Schedule::Eager, Schedule::Lazy].into_iter().chain((1..=6).map(Schedule::Seeded));
                let is_needed = schedules.any(|schedule| {
                    let mut options = options.clone();
                    options.schedule = schedule;
                    mutant.run(inputs(), &options).is_ok_and(|outputs| bytes(outputs) != right)
                });
                let report = Analysis::new(&mutant, inputs()).options(&options).arbitrary_inputs(true).check()?;
                let is_reported = report.findings.iter().any(|finding| finding.kind == Kind::Race);
                counts.waits += 1;
                counts.needed += usize::from(is_needed);
                counts.reported += usize::from(is_reported);
                counts.missed.extend((is_needed && !is_reported).then_some(site));
            }
        }
    }
    Ok(counts)
}

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let mut status = ExitCode::SUCCESS;
    for path in std::env::args().skip(1) {
        let Counts { waits, needed, reported, missed } = mutate(path.as_ref())?;
        println!("{path}: {waits} waits, {needed} change an output, {reported} give a race, {} missed", missed.len());
        for site in missed {
            println!("  missed: {site}");
            status = ExitCode::FAILURE;
        }
    }
    Ok(status)
}

#[test]
fn no_needed_wait_of_an_example_is_missed() {
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples")).unwrap() {
        let path = entry.unwrap().path();
        if path.is_file() {
            let counts = mutate(&path).unwrap();
            assert!(counts.needed > 0 && counts.missed.is_empty(), "{path:?}: {counts:?}");
        }
    }
}
