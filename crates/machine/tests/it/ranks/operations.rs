//! What collectives compute, and what an observer sees of them.

use std::num::NonZeroUsize;

use hadal_machine::observe::{Meeting, Observer};
use hadal_machine::{Options, Program, Schedule, Site, Stop, Tensor, World};

use super::{apart, together};
use crate::assembled;

fn floats(values: impl IntoIterator<Item = f32>) -> Vec<u8> {
    values.into_iter().flat_map(f32::to_le_bytes).collect()
}

/// Runs in every way that there is, and gives the one result.
fn run(program: &Program, inputs: &[Vec<Vec<u8>>]) -> Vec<Vec<Vec<u8>>> {
    let tensors = |inputs: &Vec<Vec<u8>>| {
        let specs = program.inputs().iter().cloned();
        specs.zip(inputs.clone()).map(|(spec, bytes)| Tensor::from_bytes(spec, bytes).unwrap()).collect()
    };
    let ranks = || inputs.iter().map(|inputs| (program, tensors(inputs))).collect();
    let (mut options, expected) = (Options::default(), together(ranks(), &Options::default()).unwrap());
    for (schedule, threads) in [(Schedule::Lazy, 1), (Schedule::Seeded(3), 3)] {
        (options.schedule, options.threads) = (schedule, NonZeroUsize::new(threads));
        assert!(together(ranks(), &options).unwrap() == expected && apart(ranks(), &options).unwrap() == expected);
    }
    expected
}

#[test]
fn a_sum_is_folded_in_fp32_in_the_order_of_the_group_and_rounded_once() {
    let program = assembled(
        ".target trn2
         .input x bf16[2]
         .output y bf16[2]
         .groups [[2, 0, 1]]
         .engine pool
             trigger_collective2 kind=all_reduce op=add src=x[2] dtype=bf16
             collective_extension dst=y[2]",
    );
    let halves = |values: [f32; 2]| Vec::from_iter(values.iter().flat_map(|it| it.to_le_bytes()[2..].to_vec()));
    let big = 2f32.powi(30);
    let outputs = run(&program, &[[-big, 1.0], [1.0, 1.0], [big, 256.0]].map(|values| vec![halves(values)]));
    assert!(outputs.iter().all(|rank| rank[0] == halves([1.0, 258.0])));
}

#[test]
fn operands_of_several_chunks_may_overlap() {
    const COUNT: usize = 150_001;
    let program = assembled(&format!(
        ".target trn2
         .input x f32[{COUNT} + 1]
         .output y f32[{COUNT} + 1] alias=x
         .engine pool
             trigger_collective2 kind=all_reduce op=add src=y[{COUNT}] dtype=f32
             collective_extension dst=y[{COUNT}]
             trigger_collective2 kind=all_reduce op=add src=y[{COUNT}] dtype=f32
             collective_extension dst=y+4[{COUNT}]"
    ));
    let inputs = [1.0, 2.0].map(|scale| vec![floats((0..=COUNT).map(|it| it as f32 * scale))]);
    let expected = floats([0.0].into_iter().chain((0..COUNT).map(|it| it as f32 * 6.0)));
    assert!(run(&program, &inputs).iter().all(|rank| rank[0] == expected));
}

#[test]
fn streams_do_not_wait_for_each_other() {
    let trigger = |stream: usize| {
        format!(
            "trigger_collective2 kind=all_gather src=c[1] dtype=u8
             collective_extension dst=y+{}[2] stream={stream}\n",
            2 * stream
        )
    };
    let programs = [0, 1].map(|rank| {
        let head = format!(".target trn2\n.constant c u8[1] = {rank}\n.output y u8[4]\n.engine pool\n");
        assembled(&(head + &trigger(rank) + &trigger(1 - rank)))
    });
    let ranks = || programs.iter().map(|program| (program, Vec::new())).collect();
    for outputs in [together(ranks(), &Options::default()), apart(ranks(), &Options::default())] {
        assert_eq!(outputs.unwrap(), [[[0, 1, 0, 1]]; 2]);
    }
}

#[test]
fn the_lazy_schedule_exposes_a_missing_wait_for_the_source() {
    let program = assembled(
        ".target trn2
         .constant c f32[1] = 1
         .temporary t f32[1]
         .output y f32[1]
         .engine pool
             dma dst=t[4] src=c[4] semaphore=s16
             trigger_collective2 kind=all_reduce op=add src=t[1] dtype=f32
             collective_extension dst=y[1]",
    );
    let [eager, lazy] = [Schedule::Eager, Schedule::Lazy].map(|schedule| {
        let mut options = Options::default();
        options.schedule = schedule;
        together(vec![(&program, Vec::new()), (&program, Vec::new())], &options).unwrap().remove(0).remove(0)
    });
    assert!(eager == floats([2.0]) && lazy != eager);
}

#[derive(Default, PartialEq, Debug)]
struct Diary(Vec<(usize, u64, Vec<usize>, bool)>);

impl Observer for Diary {
    fn met(&mut self, site: Site, _: usize, meeting: &Meeting) {
        self.0.push((site.core, meeting.id, meeting.members.to_vec(), meeting.follows.is_some()));
    }
}

#[test]
fn dry_and_lone_ranks_meet_as_real_ones_do() {
    let path = crate::root().join("crates/machine/tests/programs/collective/two_cores.hasm");
    let (program, options) = (hadal_loader::load(path).unwrap(), Options::default());
    let worlds = [
        World::new(vec![(&program, Vec::new()), (&program, Vec::new())], &options),
        World::dry(&[&program; 2], &options),
        World::alone(&program, None, 1, 2, &options),
        World::alone(&program, Some(Vec::new()), 0, 2, &options),
    ];
    for mut world in worlds.map(Result::unwrap) {
        let mut diaries = Vec::from_iter(world.machines().iter().map(|_| Diary::default()));
        let mut observers = Vec::from_iter(diaries.iter_mut().map(|diary| diary as &mut dyn Observer));
        while world.advance(&mut observers).unwrap() != Stop::Finished {}
        let met = [(0, 0, false), (1, 0, true), (0, 1, false), (1, 1, false)];
        let expected = Diary(met.map(|(core, id, follows)| (core, id, vec![0, 1], follows)).into());
        diaries.iter().for_each(|diary| assert_eq!(*diary, expected));
    }
}
