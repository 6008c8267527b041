//! What a run can say about itself: its NaNs, its arguments, its generators and its evidence.

use hadal_machine::observe::{Observer, OutOfRange, Step, View};
use hadal_machine::{Fill, Machine, Options, Stop};

use crate::{assembled, finished};

fn watching() -> Options {
    let mut options = Options::default();
    (options.watch_values, options.unwritten) = (true, Some(Fill::NAN));
    options
}

/// The positions of the instructions that generate a NaN and pass one on. SBUF has infinities at 0 and zeros at 0x100.
fn nans(engine: &str, instructions: &str) -> [Option<usize>; 2] {
    let program = assembled(&format!(
        ".target trn2
         .engine pool
             memset dst=sbuf[8] value=inf
             memset dst=sbuf+0x100[8] update=s4+1
         .engine {engine}
             nop wait=s4>=1
             {instructions}"
    ));
    let nans = finished(&program, &watching()).nans();
    [nans.generated, nans.passed_on].map(|site| site.map(|site| site.index))
}

#[test]
fn a_nan_is_generated_or_passed_on_or_only_moved() {
    let product = "ldweights src=sbuf+2[1] dtype=bf16 columns=1\nmatmul dst=psum[1] dtype=bf16 columns=1 first src=";
    for (engine, instructions, expected) in [
        ("dve", "tensor_tensor op=subtract dst=sbuf[8] src0=sbuf[8] src1=sbuf[8]", [Some(1), None]),
        ("dve", "tensor_tensor op=subtract dst=sbuf+0x200[8] src0=sbuf[8] src1=sbuf[8]", [Some(1), None]),
        ("dve", "tensor_scalar op0=multiply imm0=0 dst=sbuf+0x200[8] src=sbuf[8] lanes=3", [Some(1), None]),
        ("dve", "tensor_tensor op=add dst=sbuf+0x200[8] src0=sbuf[8] src1=sbuf[8]", [None, None]),
        ("dve", "tensor_tensor op=add dst=sbuf+0x200[8] src0=sbuf[8] src1=sbuf+0x300[8]", [None, Some(1)]),
        ("dve", "copy dst=sbuf[8] src=sbuf+0x300[8]", [None, None]),
        ("pe", &format!("{product}sbuf+0x100[1]"), [Some(2), None]),
        ("pe", &format!("{product}sbuf+0x300[1]"), [None, Some(2)]),
        ("pe", &format!("{product}sbuf+2[1]"), [None, None]),
        ("sp", "dma dst=sbuf[32] src=sbuf+0x300[32] semaphore=s16", [None, None]),
        ("sp", "dma_memcpy dst=sbuf[32] src=sbuf+0x100[32] dtype=f32 combine=multiply semaphore=s16", [Some(1), None]),
    ] {
        assert_eq!(nans(engine, instructions), expected, "{instructions}");
    }
}

#[derive(Default)]
struct Arguments(Vec<OutOfRange>);

impl Observer for Arguments {
    fn after(&mut self, step: &Step, _: &View) {
        self.0.extend(step.values.out_of_range);
    }
}

#[test]
fn an_argument_out_of_range_is_told_and_its_result_can_be_replaced() {
    let program = assembled(
        ".target trn2
         .constant x f32[2] = 0, 4.5
         .output y f32[2]
         .engine act
             dma dst=sbuf[8] src=x[8] semaphore=s16
             activation_table_load set=0
             activate function=sin dst=sbuf[2] src=sbuf[2] scale=2 lanes=1 wait=s16>=16 update=s4+1
             dma dst=y[8] src=sbuf[8] semaphore=s16 wait=s4>=1",
    );
    let (mut options, mut seen) = (watching(), Arguments::default());
    options.out_of_range = Some(Fill(7f32.to_bits()));
    let mut machine = Machine::new(&program, Vec::new(), &options).unwrap();
    while machine.advance(Some(&mut seen)).unwrap() != Stop::Finished {}
    assert_eq!(Vec::from_iter(seen.0.iter().map(|it| (it.argument, it.lane, it.element))), [(9.0, 0, 1)]);
    assert_eq!(machine.into_outputs()[0].as_bytes(), [0f32, 7.0].map(f32::to_le_bytes).as_flattened());
}

#[test]
fn generators_go_on_in_the_next_run() {
    let draws = |count: usize| {
        let draw = "rng dst=sbuf[4] lanes=1\ncast dst=sbuf+16[64] src=sbuf+0x100[64] dst_type=bf16 lanes=1\n";
        assembled(&format!(
            ".target trn2\n.output y u8[144]\n.engine dve\nmemset dst=sbuf+0x100[64] value=1.003\n{}nop update=s4+1
             .engine sp\ndma dst=y[144] src=sbuf[144] semaphore=s16 wait=s4>=1",
            draw.repeat(count)
        ))
    };
    let (once, twice, mut options) = (draws(1), draws(2), Options::default());
    options.stochastic_rounding = Some(1);
    let (first, mut second) = (finished(&once, &options), Machine::new(&once, Vec::new(), &options).unwrap());
    second.set_generators(&first.generators());
    while second.advance(None).unwrap() != Stop::Finished {}
    let [first, second, both] =
        [first, second, finished(&twice, &options)].map(|it| it.into_outputs().remove(0).into_bytes());
    assert!(second == both && second[..16] != first[..16] && second[16..] != first[16..]);
}

#[test]
fn only_what_has_executed_counts_as_unconfirmed() {
    let program = assembled(
        ".target trn3
         .engine dve
             memset dst=sbuf[4]
             rng dst=sbuf[4]
             rng dst=sbuf[4]
             tensor_scalar dst=sbuf[4] src=r1[4] op0=abs_max
             branch target=past
             rand2 dst=sbuf[4]
         past:",
    );
    let found = Vec::from_iter(finished(&program, &Options::default()).unconfirmed().iter().map(ToString::to_string));
    let fields = ["src through a register", "op0=abs_max"].map(|it| format!("`tensor_scalar {it}` at core 0 DVE #3"));
    assert_eq!(found, ["`rng` at core 0 DVE #1 and 1 more", &fields[0], &fields[1]]);
}
