//! Memory that nothing has written holds garbage, which is put there only when it is touched.

use hadal_machine::observe::{Memory, Region, Space};
use hadal_machine::{Fill, Options};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::{assembled, finished};

fn filled_with(fill: Fill) -> Options {
    let mut options = Options::default();
    options.unwritten = Some(fill);
    options
}

fn words(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
}

#[test]
fn every_memory_starts_with_the_fill() {
    let program = assembled(
        ".target trn2
         .scratch spare u32[64]
         .output y u32[5]
         .output untouched u32[1]
         .engine dve
             copy dst=sbuf+0x1004[1] src=psum+0x200[1] lanes=1
             dve_read_accumulator dst=sbuf+0x1008[1] lanes=1 update=s4+1
         .engine sp
             dma dst=y[12] src=sbuf+0x1000[12] semaphore=s16 wait=s4>=1
             dma dst=y+12[4] src=spare+100[4] semaphore=s16",
    );
    for fill in [Fill::NAN, Fill::HUGE, Fill::ZEROS] {
        let machine = finished(&program, &filled_with(fill));
        assert_eq!(machine.unwritten_outputs(), [1]);
        let outputs = Vec::from_iter(machine.into_outputs().iter().map(|output| words(output.as_bytes())));
        assert_eq!(outputs, [vec![fill.0; 5], vec![fill.0]]);
    }
}

#[test]
fn a_product_that_opens_no_group_meets_marks_that_are_set() {
    let program = assembled(
        ".target trn2
         .engine dve
             memset dst=sbuf[1] value=1 dtype=bf16 update=s4+1
         .engine pe
             ldweights src=sbuf[1] dtype=bf16 columns=1 wait=s4>=1
             matmul dst=psum[1] src=sbuf[1] dtype=bf16 columns=1",
    );
    let result = |fill| {
        let region = Region::contiguous(Memory::OnChip { core: 0, space: Space::Psum }, 1, 0, 4);
        f32::from_bits(words(&finished(&program, &filled_with(fill)).view(0).read(&region).unwrap())[0])
    };
    assert!(result(Fill::NAN).is_nan());
    assert_eq!(result(Fill::ZEROS), 128.0);
}

#[test]
fn a_transpose_by_an_unwritten_identity_gives_garbage() {
    let program = assembled(
        ".target trn2
         .engine pool
             memset dst=sbuf[8] update=s4+1
         .engine pe
             ldweights src=sbuf[8] dtype=bf16 rows=8 columns=8 transpose wait=s4>=1
             matmul dst=psum[8] src=sbuf+0x100[8] dtype=bf16 rows=8 columns=8 transpose first",
    );
    let region = Region::contiguous(Memory::OnChip { core: 0, space: Space::Psum }, 1, 0, 16);
    assert_eq!(words(&finished(&program, &filled_with(Fill::NAN)).view(0).read(&region).unwrap()), [Fill::NAN.0; 4]);
}

#[cfg(target_os = "linux")]
#[test]
fn scratch_between_far_apart_writes_is_not_resident() {
    let program = assembled(
        ".target trn2\n.scratch spare u8[0x8000_0000]\n.engine sp\ndma dst=spare[4,2:0x7000_0000] src=sbuf[8] semaphore=s16",
    );
    let _machine = finished(&program, &filled_with(Fill::NAN));
    let pages: u64 = std::fs::read_to_string("/proc/self/statm").unwrap().split(' ').nth(1).unwrap().parse().unwrap();
    assert!(pages * 4096 < 1 << 30);
}

/// Runs of bytes: their first, their length, their number and their step.
fn runs() -> impl Strategy<Value = [usize; 4]> {
    (0..600usize, prop_oneof![1..600usize, Just(256), Just(512)], 1..4usize, prop_oneof![0..900usize, Just(256)])
        .prop_map(|(start, run, count, step)| [start / 128 * 128 + start % 2, run, count, step])
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::with_cases(64) })]

    #[test]
    fn exactly_the_bytes_that_are_not_written_hold_garbage(writes in prop::collection::vec(runs(), 1..4)) {
        let (mut text, mut expected) = (String::new(), Fill::NAN.0.to_le_bytes().repeat(1024));
        for [start, run, count, step] in writes {
            text += &format!("dma dst=y+{start}[{run},{count}:{step}] src=ones[{run},{count}:0] semaphore=s16\n");
            for turn in 0..count {
                let start = start + turn * step;
                text += &format!("dma dst=sbuf+{start}[{run},32:{{PARTITION}}] src=ones[{run},32:0] semaphore=s16\n");
                expected[start..][..run].fill(1);
            }
        }
        let program = assembled(&format!(
            ".target trn2\n.constant ones u8[600] = 1\n.output y u8[4096]\n.output z u8[4096]\n.engine sp\n{text}
             dma dst=z[4096] src=sbuf.p31[4096] semaphore=s16"
        ));
        for output in finished(&program, &filled_with(Fill::NAN)).into_outputs() {
            prop_assert!(output.as_bytes() == expected);
        }
    }
}
