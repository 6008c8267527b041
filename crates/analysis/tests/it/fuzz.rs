//! Damaged instructions give a report or an error, and never a panic.

use std::sync::LazyLock;

use hadal_analysis::Analysis;
use hadal_asm::Loaded;
use hadal_machine::{Options, Program};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};

static PROGRAMS: LazyLock<Vec<Loaded>> = LazyLock::new(|| {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../machine/tests/programs");
    let paths = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().map(|entry| entry.unwrap().into_path());
    paths.filter(|path| path.is_file()).map(|path| hadal_asm::open(path).unwrap()).collect()
});

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_check_and_a_profile_survive_any_bytes(
        which: Index,
        changes in prop::collection::vec((any::<Index>(), prop_oneof![0..=16u8, any::<u8>()]), 0..3),
    ) {
        let loaded = which.get(&PROGRAMS);
        let mut neff = loaded.neff.clone();
        for (at, byte) in changes {
            let mut streams = Vec::from_iter(neff.cores[0].streams.iter_mut().filter(|it| !it.instructions.is_empty()));
            let stream = at.get_mut(&mut streams);
            let mut bytes = stream.instructions.to_vec();
            *at.get_mut(&mut bytes) = byte;
            stream.instructions = bytes.into();
        }
        let (program, mut options) = (Program::new(neff).unwrap(), Options::default());
        options.budget = 2000;
        prop_assume!(program.ranks() <= 8);
        let ranks = (0..program.ranks()).map(|_| (&program, crate::inputs(&program, &loaded.inputs)));
        let mut analysis = Analysis::of_ranks(ranks.collect()).options(&options);
        let checked = analysis.check().map(|report| report.to_string());
        let profiled = analysis.profile().map(|profile| {
            // A simulation that is stuck takes for ever.
            assert!(profile.estimated_ns() < u64::MAX);
            profile.to_string() + &profile.html("")
        });
        for error in [checked, profiled].into_iter().filter_map(Result::err) {
            prop_assert_ne!(error.exit_status(), 2, "{}", error);
        }
    }
}
