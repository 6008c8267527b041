//! On several threads, bodies run late and out of order. No caller can tell.

use std::num::NonZeroUsize;
use std::sync::Arc;

use hadal_executor::Threads;
use hadal_machine::observe::{Agent, Memory, Observer, Region, Space};
use hadal_machine::{Engine, Error, ErrorKind, Fill, Machine, Nans, Options, Program, Schedule, Site, Stop, Tensor};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::{assembled, own_inputs, test_programs};

struct Bystander;

impl Observer for Bystander {
    fn needs_nans(&self) -> bool {
        false
    }
}

const BYTES: u64 = 0x400;

fn sbuf(machine: &Machine) -> Vec<u8> {
    let region = Region::contiguous(Memory::OnChip { core: 0, space: Space::Sbuf }, u128::MAX, 0, BYTES);
    machine.view(0).read(&region).unwrap()
}

/// Its threads are running already, so it uses them however short the run is.
fn machine<'p>(program: &'p Program, inputs: Vec<Tensor>, options: &Options, threads: usize) -> Machine<'p> {
    let pool = Arc::new(Threads::new(NonZeroUsize::new(threads)));
    pool.start(threads);
    Machine::on_threads(program, inputs, options, pool).unwrap()
}

/// All that a caller can see of a run.
#[derive(PartialEq)]
struct Outcome {
    /// SBUF at each breakpoint, and then the outputs.
    bytes: Vec<Vec<u8>>,
    failure: Option<Error>,
    nans: Nans,
    executed: Vec<Site>,
}

fn outcome(mut machine: Machine, is_observed: bool) -> Outcome {
    let mut bytes = Vec::new();
    let failure = loop {
        match machine.advance(is_observed.then_some(&mut Bystander)) {
            Ok(Stop::InstructionBreak(_)) => bytes.push(sbuf(&machine)),
            end @ (Ok(Stop::Finished) | Err(_)) => break end.err(),
            Ok(_) => {}
        }
    };
    let (nans, executed) = (machine.nans(), machine.executed().collect());
    bytes.extend(machine.into_outputs().iter().map(|output| output.as_bytes().to_vec()));
    Outcome { bytes, failure, nans, executed }
}

/// The engines race over four tiles, two banks and an output, so any change of order shows.
fn instruction() -> impl Strategy<Value = String> {
    let tile = || (0..4u64).prop_map(|tile| tile * BYTES / 4);
    (0..18, prop_oneof!["dve", "pool"], tile(), tile()).prop_map(|(kind, engine, to, from)| {
        let add = format!("tensor_scalar dst=sbuf+{to}[32] src=sbuf+{from}[32] op0=add");
        let (bank, lanes) = (to / 0x200 * 0x800, "[64,128:{PARTITION}]");
        let (engine, text) = match kind {
            0 => (&*engine, format!("{add} imm0=0.3 lanes=40")),
            1 => (&*engine, format!("{add} imm0=r3")),
            2 => (&*engine, format!("copy dst=sbuf.p96+{to}[32] src=sbuf+{from}[32] lanes=32")),
            3 => (&*engine, format!("cast dst=sbuf+{to}[32] src=sbuf+{from}[32] dst_type=bf16")),
            4 => (&*engine, format!("{add} imm0=0.7 breakpoint")),
            5 => ("dve", format!("quantize_mx dst=mx(data=sbuf+{to},scale=sbuf+{},count=8) src=sbuf[8]", to + 64)),
            6 => ("sp", format!("dma dst=sbuf+{to}{lanes} src=y+{from}[64,128:200] semaphore=s17")),
            7 => ("sp", format!("dma dst=y+{to}[64,128:200] src=sbuf+{from}{lanes} semaphore=s17")),
            8 => ("pe", format!("ldweights src=sbuf+{from}[128] dtype=e3m4")),
            9 | 10 => ("pe", format!("matmul dst=psum+{bank}[4] src=sbuf+{from}[4] dtype=e3m4 first={}", kind == 9)),
            11 => ("dve", format!("copy dst=sbuf+{from}[4] src=psum+{bank}[4]")),
            12 => ("act", format!("activate function=copy dst=sbuf+{to}[8] src=sbuf+{from}[8] accumulator=accumulate")),
            13 => ("act", format!("activation_read_accumulator dst=sbuf+{to}[1]")),
            // It is long enough to be a task of its own, and to be split.
            14 => (&*engine, format!("copy dst=sbuf+{to}[32,64:0] src=sbuf+{from}[32,64:0]")),
            _ => (&*engine, format!("tensor_tensor op=subtract dst=sbuf+{to}[32] src0=sbuf+{from}[32] src1=sbuf[32]")),
        };
        format!(".engine {engine}\n{text}\n")
    })
}

fn program(instructions: &[String]) -> Program {
    assembled(&format!(
        ".target trn3
         .constant x f32[128, 256] = random(1, -4, 4)
         .output y u8[0x8000]
         .engine sp
             dma dst=sbuf[{BYTES},128:{{PARTITION}}] src=x[{BYTES},128] semaphore=s16
         .engine pool
             nop wait=s16>=16
         .engine act
             activation_table_load set=0 wait=s16>=16
         .engine pe
             ldweights src=sbuf[128] dtype=e3m4 wait=s16>=16
         .engine dve
             nop wait=s16>=16
         {}
         .engine dve
             nop breakpoint",
        instructions.concat()
    ))
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::with_cases(16) })]

    #[test]
    fn threads_and_observers_change_nothing_even_in_a_race(
        instructions in prop::collection::vec(instruction(), 60),
        schedule in prop_oneof![Just(Schedule::Eager), Just(Schedule::Lazy), any::<u64>().prop_map(Schedule::Seeded)],
        (seed, watch_values, is_observed) in any::<(Option<u64>, bool, bool)>(),
        threads in 2..=5usize,
    ) {
        let (program, mut options) = (program(&instructions), Options::default());
        (options.schedule, options.stochastic_rounding) = (schedule, seed);
        (options.watch_values, options.unwritten) = (watch_values, Some(Fill::FINITE));
        let serial = outcome(machine(&program, Vec::new(), &options, 1), false);
        prop_assert_eq!(&serial.failure, &None);
        prop_assert!(outcome(machine(&program, Vec::new(), &options, threads), is_observed) == serial);
    }
}

#[test]
fn every_test_program_ends_alike_on_threads() {
    for loaded in test_programs() {
        let (program, mut options) =
            (Program::new(loaded.neff.clone()).unwrap(), hadal_loader::options(&loaded.settings));
        options.watch_values = true;
        let run = |threads| outcome(machine(&program, own_inputs(loaded, &program), &options, threads), false);
        assert!(run(3) == run(1), "{:?}", loaded.files);
    }
}

#[test]
fn the_failure_of_a_body_comes_before_those_of_later_instructions() {
    let transpose = "matmul dst=psum[8] src=sbuf[8] dtype=bf16 transpose first";
    let program = assembled(&format!(
        ".target trn2
         .engine pe
             ldweights src=sbuf[128] dtype=bf16 transpose
             {transpose}
             {transpose}
             nop wait=s9>=1"
    ));
    let mut options = Options::default();
    options.unwritten = Some(Fill::FINITE);
    for (threads, is_observed) in [(1, false), (3, false), (3, true)] {
        let failure = outcome(machine(&program, Vec::new(), &options, threads), is_observed).failure.unwrap();
        assert_eq!((failure.kind(), failure.site().map(|site| site.index)), (ErrorKind::Gap, Some(1)), "{failure}");
    }
    let failure = program.run(Vec::new(), &options).unwrap_err();
    assert!(failure.to_string().contains("selects several rows"), "{failure}");
}

#[test]
fn a_program_that_is_lowered_in_parts_runs_alike() {
    let text = ".target trn2
        .engine dve
        .repeat i < 4200
            memset dst=sbuf+{i % 1000}[1] count=1 value={i % 251} dtype=u8 lanes=1
            alu op=add dst=r1 src0=r1 imm={i}
        .end
            memset dst=sbuf[2] count=1";
    let neff = hadal_asm::assemble(text, "test.hasm").unwrap().neff;
    let [whole, in_parts] = [1, 2].map(|threads| {
        let program = Program::with_threads(neff.clone(), NonZeroUsize::new(threads)).unwrap();
        let mut machine = machine(&program, Vec::new(), &Options::default(), 1);
        let failure = std::iter::repeat_with(|| machine.advance(None)).find_map(Result::err);
        assert_eq!(failure, program.refusals().next());
        (sbuf(&machine), machine.view(0).registers(Engine::Dve)[1], failure)
    });
    assert!(whole == in_parts && whole.1 == 4199 * 4200 / 2);
}

#[test]
fn a_step_leaves_nothing_to_compute() {
    let program = assembled(".target trn2\n.engine dve\nmemset dst=sbuf[256] count=256 value=0x07070707 dtype=u32");
    let mut machine = machine(&program, Vec::new(), &Options::default(), 2);
    assert_eq!(machine.step(0, Agent::Engine(Engine::Dve), None), Ok(true));
    assert!(sbuf(&machine).iter().all(|&byte| byte == 7));
}
