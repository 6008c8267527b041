//! The critical path of random programs.

use hadal_machine::Program;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::plan::Plan;
use super::simulate::Simulation;
use super::throttle::Throttle;
use super::timeline::Timeline;
use super::trail::Marks;
use super::variant::Variant;
use crate::Analysis;

const ENGINES: [&str; 5] = ["pe", "act", "pool", "dve", "sp"];

/// An instruction's kind, its size, and how far back the one is that it waits for.
type Choice = (usize, usize, Option<usize>);

/// Each engine, and each engine's queue, counts on a semaphore of its own.
fn text(target: &str, choices: &[Choice]) -> String {
    let (mut streams, mut counts, mut marks) = ([const { String::new() }; 5], [0; 10], Vec::new());
    for &(kind, size, back) in choices {
        let wait = back.and_then(|back| marks.iter().rev().nth(back)).cloned().unwrap_or_default();
        let load =
            |partitions| format!("dma dst=sbuf[{0},{partitions}:{{PARTITION}}] src=x[{0},{partitions}]", 8 * size);
        let (engine, line) = match kind {
            0 | 1 => (
                0,
                format!(
                    "ldweights src=sbuf[128] dtype=bf16 {wait}\nmatmul dst=psum[{size}] src=sbuf[{size}] dtype=bf16 first"
                ),
            ),
            2 => {
                let tile = format!("dtype=bf16 columns=32 column_group={}", 1 << (size % 4));
                (
                    0,
                    format!(
                        "ldweights src=sbuf[32] {tile} {wait}\nmatmul dst=psum.p{}[{size}] src=sbuf[{size}] {tile} first",
                        size % 4 * 32
                    ),
                )
            }
            3 => (1, format!("copy dst=sbuf+0x4000[{size}] src=sbuf[{size}] {wait}")),
            4 => (3, format!("copy dst=sbuf+0x4000[{size}] src=sbuf[{size}] {wait}")),
            5 => (4, format!("{} {wait}", load(128))),
            6 => (1, format!("{} {wait}", load(if size % 2 == 0 { 128 } else { 8 }))),
            _ => (2, format!("{} {wait}", load(128))),
        };
        let is_transfer = kind > 4;
        let semaphore = engine + 5 * usize::from(is_transfer);
        counts[semaphore] += if is_transfer { 16 } else { 1 };
        let (name, count) = (format!("s{}", 20 + semaphore), counts[semaphore]);
        streams[engine] +=
            &if is_transfer { format!("{line} semaphore={name}\n") } else { format!("{line} update={name}+1\n") };
        marks.push(format!("wait={name}>={count}"));
    }
    streams[4].extend(counts.iter().zip(20..).map(|(count, semaphore)| format!("nop wait=s{semaphore}>={count}\n")));
    let streams =
        String::from_iter(ENGINES.iter().zip(streams).map(|(engine, stream)| format!(".engine {engine}\n{stream}")));
    format!(".target {target}\n.input x u8[1048576]\n{streams}")
}

fn with_plan(target: &str, choices: &[Choice], look: impl FnOnce(&Plan)) {
    let program = Program::new(hadal_asm::assemble(&text(target, choices), "random.hasm").unwrap().neff).unwrap();
    look(&Plan::record(&mut Analysis::new(&program, Vec::new())).unwrap());
}

fn timeline(variant: &Variant, phase: f64) -> Timeline {
    Simulation::new(variant, Marks::default(), |_| Throttle::new(variant.costs, phase)).finish().into_timeline()
}

/// The higher kinds are POOL's transfers, of which some programs have enough for a backlog.
fn programs() -> impl Strategy<Value = Vec<Choice>> {
    let choices = |kinds| prop::collection::vec((0..kinds, 1..=512usize, prop::option::of(0..40usize)), 1..150);
    prop::sample::select(&[2usize, 5, 8, 30][..]).prop_flat_map(choices)
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(17), failure_persistence: None, max_shrink_iters: 100, ..Config::with_cases(40) })]

    #[test]
    fn the_path_is_unbroken_and_sums_to_the_time(choices in programs(), phase in 0.0..1.0, is_trn2: bool) {
        with_plan(if is_trn2 { "trn2" } else { "trn3" }, &choices, |plan| {
            let Timeline { path, length, spans, .. } = timeline(&plan.variant(), phase);
            assert_eq!(length, plan.variant().time(phase));
            assert_eq!((path[0].start, path[path.len() - 1].end), (0.0, length));
            assert!(path.windows(2).all(|pair| pair[0].end == pair[1].start));
            assert!((path.iter().map(|link| link.time()).sum::<f64>() - length).abs() < 1e-6);
            // No stretch is idle time that is only put down to a task.
            let slot = plan.costs.software_slot.0;
            assert!(path.iter().all(|link| link.end <= spans[link.task as usize].end + slot * super::backlog::DEPTH as f64));
        });
    }

    #[test]
    fn lengthening_any_part_of_the_path_lengthens_the_time(choices in programs(), phase in 0.0..1.0) {
        with_plan("trn2", &choices, |plan| {
            let before = timeline(&plan.variant(), phase);
            // The first link is the delay with which its engine starts.
            for link in &before.path[1..] {
                let mut variant = plan.variant();
                // So little that the throttle keeps its states.
                variant.set_price(link.task, variant.price(link.task).scaled(1.0 + 1e-6));
                let after = timeline(&variant, phase);
                let changes = |it: &Timeline| Vec::from_iter(it.unthrottled[0].iter().map(|range| range.start));
                assert_eq!(changes(&after), changes(&before));
                assert!(after.length > before.length + 1e-9, "task {} ({:?}) at {}", link.task, link.cause, link.start);
            }
        });
    }
}
