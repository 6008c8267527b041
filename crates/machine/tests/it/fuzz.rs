//! Arbitrary instruction bytes end in a result, a fault or a named gap.

use hadal_machine::{ErrorKind, Options, Program, World};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};

use crate::{test_programs, world};

/// Small values reach past the first checks more often than uniform ones do.
fn byte() -> impl Strategy<Value = u8> {
    prop_oneof![0..=16u8, any::<u8>(), Just(0x80), Just(0xff)]
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::with_cases(cases()) })]

    #[test]
    fn damaged_instructions_never_panic(
        which: Index,
        slot: Index,
        changes in prop::collection::vec((0..64usize, byte()), 1..4),
    ) {
        let loaded = which.get(test_programs());
        let mut neff = loaded.neff.clone();
        let streams = &mut neff.cores[0].streams;
        let slots = Vec::from_iter((0..5).flat_map(|it| (0..streams[it].instructions.len() / 64).map(move |at| (it, at))));
        let &(engine, index) = slot.get(&slots);
        let mut bytes = streams[engine].instructions.to_vec();
        changes.iter().for_each(|&(at, byte)| bytes[64 * index + at] = byte);
        streams[engine].instructions = bytes.into();

        let (program, mut options) = (Program::new(neff).unwrap(), Options::default());
        options.budget = 20_000;
        prop_assume!(program.ranks() <= 16);
        if let Err(error) = world(loaded, &program, &options).and_then(World::run) {
            prop_assert_ne!(error.kind(), ErrorKind::Input, "{}", error);
        }
    }
}

fn cases() -> u32 {
    std::env::var("PROPTEST_CASES").map_or(1500, |cases| cases.parse().unwrap())
}
