//! Device traces, written here field by field.

use hadal_analysis::{Analysis, Calibration};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use prost::encoding::{bytes, uint64};
use serde_json::{Value, json};

const SP: u64 = 4;
const FIRST_SLOT: u64 = 0x100;

fn message(numbers: &[(u32, u64)], parts: &[(u32, Vec<u8>)]) -> Vec<u8> {
    let mut out = Vec::new();
    numbers.iter().for_each(|(tag, number)| uint64::encode(*tag, number, &mut out));
    parts.iter().for_each(|(tag, part)| bytes::encode(*tag, part, &mut out));
    out
}

/// A run of two Nops on SP, behind one instruction that the loader has inserted. Times are in ps.
fn trace(uuid: &[u8], second_opcode: u8) -> Vec<u8> {
    let stamps = [(0, 100_000), (0, 200_000), (1, 1_000_000), (1, 1_020_000), (2, 1_100_500), (2, 1_250_000u64)];
    let record =
        |((slot, time), turn): ((u64, u64), u64)| [(FIRST_SLOT + slot) | (4 * (SP + 1) + turn % 2) << 24, time];
    let records = Vec::from_iter(stamps.into_iter().zip(0..).flat_map(record).flat_map(u64::to_le_bytes));
    let stream =
        message(&[(1, SP), (2, 64 * FIRST_SLOT)], &[(3, [[0xa5; 64], [0xa4; 64], [second_opcode; 64]].concat())]);
    let patches = message(&[(1, SP)], &[(2, message(&[(2, 1)], &[]))]);
    let buffer = message(&[(6, records.len() as u64)], &[]);
    let subgraph = message(&[], &[(1, b"sg00".into()), (4, stream), (5, patches), (6, buffer)]);
    let root = message(&[], &[(4, message(&[], &[(4, message(&[], &[(1, subgraph)])), (5, uuid.into())]))]);
    [&(5 | (root.len() as u64) << 8).to_le_bytes()[..], &[0; 120], &root, &records].concat()
}

fn read(file: impl FnOnce(&[u8]) -> Vec<u8>) -> Result<Value, String> {
    let (program, inputs) = crate::assembled(".engine sp\nnop\nnop");
    let mut neff = program.neff().clone();
    neff.header.uuid = [7; 16];
    let program = hadal_machine::Program::new(neff).unwrap();
    let mut profile = Analysis::new(&program, inputs).profile().unwrap();
    profile.add_trace(&file(&[7; 16])).map_err(|why| format!("{}: {why}", why.exit_status()))?;
    assert!(profile.to_string().contains("measured") && !profile.html("").is_empty());
    Ok(json!(profile))
}

#[test]
fn records_map_to_the_programs_instructions_past_the_loaders_own() {
    let report = read(|uuid| trace(uuid, 0xa4)).unwrap();
    assert_eq!(report["measured_ns"], 250);
    assert_eq!(
        report["trace"][1],
        json!({"core": 0, "engine": "SP", "index": 1, "start_ns": 1100.5, "end_ns": 1250.0})
    );
}

#[test]
fn a_foreign_or_damaged_trace_is_refused_with_its_cause() {
    let why = |file: fn(&[u8]) -> Vec<u8>| read(file).unwrap_err();
    assert_eq!(why(|_| trace(&[8; 16], 0xa4)), "2: the trace is of another NEFF: their UUIDs differ");
    assert!(why(|uuid| trace(uuid, 0xa8)).ends_with("another instruction at core 0 SP #1"));
    assert_eq!(why(|uuid| trace(uuid, 0xa4)[..400].into()), "2: the trace is damaged: it is cut short");
    assert!(why(|_| vec![3; 200]).contains("not a trace of version 4 to 6"));
}

#[test]
fn a_fit_finds_the_costs_that_a_trace_shows_and_forgets_the_others() {
    let (program, mut calibration) = (crate::assembled(".engine sp\nnop\nnop").0, Calibration::default());
    let file = trace(&program.neff().header.uuid, 0xa4);
    calibration.add("author", "nops", &mut Analysis::new(&program, Vec::new()), &file).unwrap();
    let fit = calibration.fit(true);
    // The second nop starts 100.5 ns after the first.
    assert!((fit.cost("control_interval").unwrap() - 100.5).abs() < 5.0, "{fit}");
    assert_eq!(fit.cost("software_slot"), Some(0.0));
    // Left out, it has two instructions of 50 ns against its own 250.
    assert!(fit.to_string().lines().any(|line| line.starts_with("author/nops") && line.ends_with("-60.0%")), "{fit}");
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::with_cases(400) })]

    #[test]
    fn any_damage_gives_a_report_or_exit_status_2(changes: [(prop::sample::Index, u8); 3]) {
        let result = read(|uuid| {
            let mut file = trace(uuid, 0xa4);
            changes.iter().for_each(|(at, byte)| *at.get_mut(&mut file) = *byte);
            file
        });
        prop_assert!(result.err().is_none_or(|why| why.starts_with("2: ")));
    }
}
