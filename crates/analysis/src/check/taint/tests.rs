//! Holds the rules of taint to the machine: with a few bytes of the inputs changed, whatever changes must be tainted.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use hadal_machine::{Options, Stop, Tensor, World};

use super::*;

struct Witness<'p> {
    taint: Taint<'p>,
    /// What each result of each step holds, in the run with the usual inputs.
    usual: Vec<Vec<Option<Vec<u8>>>>,
    steps: usize,
    bytes: u64,
    /// The bytes that have changed.
    changes: usize,
}

impl Observer for Witness<'_> {
    fn after(&mut self, step: &Step, view: &View) {
        self.taint.after(step, view);
        let now = Vec::from_iter(results(step).map(|result| view.read(&result.region)));
        if self.steps == self.usual.len() {
            self.usual.push(now);
        } else if !self.taint.is_lost() {
            for (Access { region, .. }, both) in results(step).zip(now.iter().zip(&self.usual[self.steps])) {
                let (Some(now), Some(usual)) = both else { continue };
                let offsets = || region.runs().flat_map(|start| start..start + region.run);
                let places = region.lanes().flat_map(|lane| offsets().map(move |offset| (lane, offset)));
                for ((lane, offset), _) in places.zip(now.iter().zip(usual)).filter(|(_, (now, usual))| now != usual) {
                    let is_tainted = self.taint.set(region.memory).has(offset..offset + 1, 1 << lane);
                    assert!(is_tainted, "lane {lane}, byte {offset:#x}: {}", view.program().describe(step.site));
                    self.changes += 1;
                }
            }
        }
        self.steps += 1;
        self.bytes +=
            results(step).map(|it| it.region.bytes() * u64::from(it.region.partitions.count_ones())).sum::<u64>();
    }

    /// It keeps the test quick.
    fn pauses(&mut self, _: &View) -> bool {
        self.steps > 500 || self.bytes > 1 << 15
    }
}

fn run(program: &Program, inputs: Vec<Tensor>, options: &Options, witness: &mut Witness) {
    let mut world = World::new(vec![(program, inputs)], options).unwrap();
    while world.advance(&mut [witness]).is_ok_and(|stop| !matches!(stop, Stop::Finished | Stop::Paused)) {}
}

#[test]
fn every_byte_that_changes_with_tainted_inputs_is_tainted() {
    let files = ["../machine/tests/programs", "../../examples"].into_iter().flat_map(walkdir::WalkDir::new);
    let mut changes = 0;
    for path in files.map(|it| it.unwrap().into_path()).filter(|path| path.extension().is_some_and(|it| it == "hasm")) {
        let Ok(loaded) = hadal_asm::open(&path) else { continue };
        let (options, program) = (hadal_loader::options(&loaded.settings), Program::new(loaded.neff).unwrap());
        let own = loaded.inputs.iter().map(|it| it.clone()?.ok()).collect::<Option<Vec<_>>>();
        let is_small = program.buffers().iter().map(|buffer| buffer.size).sum::<u64>() < 1 << 14;
        let Some(own) = own.filter(|_| is_small && program.collectives().next().is_none()) else { continue };
        let mut usual = Vec::new();
        for seed in 0..4 {
            let (mut taint, mut inputs) = (Taint::new(&program, false), Vec::new());
            for (input, (spec, bytes)) in program.inputs().iter().zip(&own).enumerate() {
                let mut bytes = bytes.to_vec();
                let draw = BuildHasherDefault::<DefaultHasher>::new().hash_one((seed, input));
                if let Some(at) = draw.checked_rem(bytes.len() as u64).filter(|_| seed > 0) {
                    bytes[at as usize] ^= 0x05;
                    for (buffer, _) in
                        program.buffers().iter().enumerate().filter(|(_, it)| holds(it.contents.clone(), input))
                    {
                        taint.set(Memory::Hbm(buffer)).put(at..at + 1, 1, true);
                    }
                }
                inputs.push(Tensor::from_bytes(spec.clone(), bytes).unwrap());
            }
            let mut witness = Witness { taint, usual, steps: 0, bytes: 0, changes: 0 };
            run(&program, inputs, &options, &mut witness);
            (usual, changes) = (witness.usual, changes + witness.changes);
        }
    }
    assert!(changes > 1000, "{changes}");
}

fn holds(contents: hadal_machine::observe::Contents, input: usize) -> bool {
    use hadal_machine::observe::Contents::{Input, Output};
    matches!(contents, Input(own) | Output { input: Some(own), .. } if own == input)
}
