//! The executor on real threads.

use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Barrier};

use hadal_executor::{Claim, Executor, Job, Lease, Memory, PLANES, Threads};
use proptest::prelude::*;

const BYTES: usize = 64;

const LARGE: Job = Job { claims: &[], work: 1 << 20, stream: 0, is_prelude: false, can_wait: false, is_urgent: false };

fn pool(threads: usize) -> Arc<Threads> {
    let pool = Arc::new(Threads::new(NonZeroUsize::new(threads)));
    pool.start(threads);
    pool
}

fn executor(pool: Arc<Threads>) -> Executor<()> {
    let memory = Memory::writable(Vec::from_iter(0..=u8::MAX), |bytes| bytes).in_planes().claimed_by(16);
    Executor::new(pool, vec![memory, Memory::read_only([0; 4], |bytes| bytes)], ())
}

/// Mixes some bytes into others, in one plane.
fn mix(lease: &mut Lease, [from, to]: [Claim; 2], plane: usize) {
    let sum = lease.get::<u8>(from.in_plane(plane)).iter().fold(1u8, |sum, byte| sum.rotate_left(3) ^ byte);
    lease.get_mut::<u8>(to.in_plane(plane)).iter_mut().for_each(|byte| *byte = byte.wrapping_mul(3).wrapping_add(sum));
}

/// The starts of a source and a destination, and the bits that choose all else.
type Recipe = (usize, usize, u16);

/// What two executors that share some threads leave in memory.
fn outcome(recipes: &[Recipe], threads: usize) -> [Vec<u8>; 2] {
    let pool = pool(threads);
    let mut executors = [executor(pool.clone()), executor(pool)];
    for (turn, recipes) in recipes.chunks(1000).enumerate() {
        let executor = &mut executors[turn % 2];
        for &(from, to, bits) in recipes {
            let (slices, bits) = (usize::from(bits % 5), bits / 5);
            let claims = [Claim::read(0, 0xf, from..from + 4), Claim::write(0, 0xf, to..to + 4)];
            let (work, stream) = (1 << (bits % 18), usize::from(bits % 7));
            let job = Job {
                claims: &claims,
                work,
                stream,
                is_prelude: bits % 11 == 0,
                can_wait: bits % 13 < 4,
                is_urgent: bits % 499 == 0,
            };
            match slices {
                0 => executor.submit(job, move |(), _, mut it| (0..PLANES).for_each(|at| mix(&mut it, claims, at))),
                _ => executor.submit_sliced(job, slices, move |(), slice, mut lease| mix(&mut lease, claims, slice)),
            }
        }
    }
    let all = Claim::read(0, 0xf, 0..BYTES);
    executors.map(|mut executor| executor.now(&[all], |(), _, lease| lease.reader().planes::<u8>(all).concat()))
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 0, cases: 4,
        ..Default::default()
    })]

    #[test]
    fn threads_give_the_bytes_of_one(recipes in prop::collection::vec((0..BYTES - 4, 0..BYTES - 4, any::<u16>()), 8000)) {
        let serial = outcome(&recipes, 1);
        prop_assert!([2, 5].iter().all(|&threads| outcome(&recipes, threads) == serial));
    }
}

#[test]
fn bodies_that_do_not_conflict_run_together() {
    let (mut executor, barrier) = (executor(pool(3)), Arc::new(Barrier::new(3)));
    for plane in 0..3 {
        let (claims, barrier) = (&[Claim::read(0, 0xf, 0..8), Claim::write(0, 1 << plane, 8..9)], barrier.clone());
        executor.submit(Job { claims, ..LARGE }, move |(), _, _| _ = barrier.wait());
    }
    executor.settle();
}

#[test]
fn the_panic_of_a_body_reaches_the_thread_that_submits() {
    let mut executor = executor(pool(2));
    executor.submit(LARGE, |(), workers, _| workers.each(LARGE.work, &mut [1, 0], &|it| assert!(*it > 0, "a piece")));
    let panic = catch_unwind(AssertUnwindSafe(|| executor.settle())).unwrap_err();
    assert_eq!(panic.downcast_ref(), Some(&"a piece"));
}

#[test]
fn a_lease_gives_only_what_is_claimed() {
    let claims = [Claim::read(0, 1, 0..8), Claim::write(0, 6, 8..BYTES + 1), Claim::write(1, 3, 0..4)];
    let own = Claim::write(0, 2, 8..16);
    let allows = |ask: &dyn Fn(&mut Lease)| {
        catch_unwind(AssertUnwindSafe(|| executor(pool(1)).now(&claims, |(), _, mut lease| ask(&mut lease)))).is_ok()
    };
    let reads = |part: Claim| allows(&|lease| _ = lease.get::<u8>(part));
    let writes = |part: Claim| allows(&|lease| _ = lease.get_mut::<u8>(part));
    assert!(reads(claims[0]) && writes(own) && reads(Claim::read(1, 1, 0..4)));
    assert!(!writes(claims[0]) && !reads(claims[0].in_plane(1)) && !reads(Claim::read(0, 1, 0..9)));
    // These are claimed, but are not one plane's, leave their memory, or are in one that cannot be written.
    assert!(!reads(Claim { planes: 6, ..own }) && !reads(claims[1].in_plane(1)) && !reads(Claim::read(1, 2, 0..4)));
    assert!(!writes(Claim::write(1, 1, 0..4)));
    assert!(allows(&|lease| _ = lease.split([own, own.in_plane(2)]).1.get::<u8>(claims[0])));
    assert!(!allows(&|lease| _ = lease.split([own, own])) && !allows(&|lease| _ = lease.split([own]).1.get::<u8>(own)));
}
