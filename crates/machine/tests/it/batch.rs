//! A run may compute lanewise instructions in batches, and one with an observer never does. No caller can tell them apart.

use std::num::NonZeroUsize;

use hadal_machine::observe::{Agent, Memory, Observer, Region, Space};
use hadal_machine::{Engine, Machine, Options, Program, Schedule, Stop};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::assembled;

struct Bystander;

impl Observer for Bystander {}

const BYTES: u64 = 0x400;

fn sbuf(machine: &Machine) -> Vec<u8> {
    let region = Region::contiguous(Memory::OnChip { core: 0, space: Space::Sbuf }, u128::MAX, 0, BYTES);
    machine.view(0).read(&region).unwrap()
}

/// The engines race over four tiles, so any change of order shows.
fn instruction() -> impl Strategy<Value = String> {
    let tile = || (0..4u64).prop_map(|tile| tile * BYTES / 4);
    (0..10, prop_oneof!["dve", "pool"], tile(), tile()).prop_map(|(kind, engine, to, from)| {
        let add = format!("tensor_scalar dst=sbuf+{to}[32] src=sbuf+{from}[32] op0=add");
        let (engine, text) = match kind {
            0 => (&*engine, format!("{add} imm0=0.3 lanes=40")),
            1 => (&*engine, format!("{add} imm0=r3")),
            2 => (&*engine, format!("copy dst=sbuf.p96+{to}[32] src=sbuf+{from}[32] lanes=32")),
            3 => (&*engine, format!("cast dst=sbuf+{to}[32] src=sbuf+{from}[32] dst_type=bf16")),
            4 => (&*engine, format!("{add} imm0=0.7 breakpoint")),
            5 => ("dve", format!("quantize_mx dst=mx(data=sbuf+{to},scale=sbuf+{},count=8) src=sbuf[8]", to + 64)),
            6 => ("sp", format!("dma dst=sbuf+{to}[64,128:{{PARTITION}}] src=x+{from}[64,128] semaphore=s17")),
            _ => (&*engine, format!("tensor_tensor op=subtract dst=sbuf+{to}[32] src0=sbuf+{from}[32] src1=sbuf[32]")),
        };
        format!(".engine {engine}\n{text}\n")
    })
}

/// `ballast` instructions make the run long enough for threads.
fn program(instructions: &[String], ballast: usize) -> Program {
    assembled(&format!(
        ".target trn3
         .constant x f32[128, 256] = random(1, -4, 4)
         .engine sp
             dma dst=sbuf[{BYTES},128:{{PARTITION}}] src=x[{BYTES},128] semaphore=s16
         .engine pool
             nop wait=s16>=16
         .engine dve
             nop wait=s16>=16
         {}
         .engine dve
         .repeat {ballast}
             copy dst=sbuf+0x10000[8192] src=sbuf+0x20000[8192]
         .end",
        instructions.concat()
    ))
}

/// SBUF at each breakpoint and at the end.
fn snapshots(program: &Program, options: &Options, is_observed: bool) -> Vec<Vec<u8>> {
    let (mut machine, mut snapshots) = (Machine::new(program, Vec::new(), options).unwrap(), Vec::new());
    loop {
        let stop = machine.advance(is_observed.then_some(&mut Bystander)).unwrap();
        snapshots.extend((stop != Stop::Running).then(|| sbuf(&machine)));
        if stop == Stop::Finished {
            return snapshots;
        }
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::with_cases(24) })]

    #[test]
    fn an_observer_changes_no_bit(
        instructions in prop::collection::vec(instruction(), 40),
        schedule in prop_oneof![Just(Schedule::Eager), Just(Schedule::Lazy), any::<u64>().prop_map(Schedule::Seeded)],
        threads in 1..=3usize,
    ) {
        let (program, mut options) = (program(&instructions, if threads > 1 { 16 } else { 0 }), Options::default());
        (options.schedule, options.threads, options.stochastic_rounding) = (schedule, NonZeroUsize::new(threads), Some(1));
        prop_assert!(snapshots(&program, &options, false) == snapshots(&program, &options, true));
    }
}

#[test]
fn a_step_leaves_nothing_to_compute() {
    let program = assembled(".target trn2\n.engine dve\nmemset dst=sbuf[256] count=256 value=0x07070707 dtype=u32");
    let mut machine = Machine::new(&program, Vec::new(), &Options::default()).unwrap();
    assert_eq!(machine.step(0, Agent::Engine(Engine::Dve), None), Ok(true));
    assert!(sbuf(&machine).iter().all(|&byte| byte == 7));
}
