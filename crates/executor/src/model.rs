//! Checks the crate under loom, which runs each test in every interleaving with a few pre-emptions.
//!
//! Loom cannot see into a lease. So each byte has one of its cells beside it, and a body touches both. Loom then fails
//! if two conflicting touches are not ordered, and if any thread is left asleep.

use std::cell::Cell;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use loom::cell::UnsafeCell;

use crate::{Claim, Executor, Job, Lease, Memory, PLANES, Threads};

const LARGE: u64 = 1 << 20;

thread_local! {
    /// How often a started thread looks for work before it steps aside. Loom runs all its threads on the test's own.
    static PATIENCE: Cell<usize> = const { Cell::new(usize::MAX) };
}

/// Loom knows no time, so a thread that steps aside stays away until the end.
pub(crate) struct Crowding(Cell<usize>);

impl Crowding {
    pub fn new() -> Self {
        Self(Cell::new(0))
    }

    pub fn is_due(&self) -> bool {
        self.0.replace(self.0.get() + 1) >= PATIENCE.get()
    }

    pub fn absence(&mut self) -> Option<Duration> {
        Some(Duration::MAX)
    }
}

struct Shadow([UnsafeCell<()>; PLANES]);

// SAFETY: Nothing is read or written through the cells.
#[allow(unsafe_code)]
unsafe impl Sync for Shadow {}

impl Shadow {
    fn read(&self, lease: &Lease, plane: usize) -> u8 {
        self.0[plane].with(|_| lease.get(Claim::read(0, 1 << plane, 0..1))[0])
    }

    fn write(&self, lease: &mut Lease, plane: usize, value: u8) {
        self.0[plane].with_mut(|_| lease.get_mut(Claim::write(0, 1 << plane, 0..1))[0] = value);
    }
}

/// Gives `test` an executor with a byte in each plane, which start as 1, 2, 3 and 4.
fn check(threads: usize, preemptions: usize, test: impl Fn(&mut Executor<Shadow>) + Send + Sync + 'static) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(preemptions);
    model.check(move || {
        let pool = Arc::new(Threads::new(NonZeroUsize::new(threads)));
        pool.start(threads);
        let memory = Memory::writable(vec![1, 2, 3, 4], |bytes| bytes).in_planes();
        test(&mut Executor::new(pool, vec![memory], Shadow(Default::default())));
    });
}

/// Submits `to = 10 * from`.
fn scale(executor: &mut Executor<Shadow>, from: usize, to: usize, work: u64) {
    let claims = &[Claim::read(0, 1 << from, 0..1), Claim::write(0, 1 << to, 0..1)];
    executor.submit(Job { claims, work, stream: to, ..Job::default() }, move |shadow, _, mut lease| {
        let value = shadow.read(&lease, from);
        shadow.write(&mut lease, to, 10 * value);
    });
}

fn byte(executor: &mut Executor<Shadow>, plane: usize) -> u8 {
    executor.now(&[Claim::read(0, 1 << plane, 0..1)], |shadow, _, lease| shadow.read(&lease, plane))
}

#[test]
fn reads_and_writes_keep_their_order() {
    for (threads, preemptions, work) in [(2, 3, LARGE), (2, 3, 1), (3, 1, LARGE)] {
        check(threads, preemptions, move |executor| {
            scale(executor, 0, 1, work);
            scale(executor, 0, 2, LARGE);
            scale(executor, 1, 0, work);
            scale(executor, 3, 2, LARGE);
            assert_eq!([0, 1, 2].map(|plane| byte(executor, plane)), [100, 10, 40]);
        });
    }
}

#[test]
fn a_thread_can_step_aside_at_any_moment() {
    for (threads, preemptions, patience) in [(2, 3, 0), (2, 3, 1), (2, 3, 2), (3, 1, 1)] {
        PATIENCE.set(patience);
        check(threads, preemptions, |executor| {
            scale(executor, 0, 1, LARGE);
            scale(executor, 1, 2, 1);
            scale(executor, 3, 1, LARGE);
            assert_eq!([1, 2].map(|plane| byte(executor, plane)), [40, 100]);
        });
    }
    PATIENCE.set(usize::MAX);
}

#[test]
fn the_slices_of_a_chain_end_before_what_follows_it() {
    for (threads, preemptions) in [(2, 3), (3, 1)] {
        check(threads, preemptions, |executor| {
            for _ in 0..2 {
                let job = Job { claims: &[Claim::write(0, 0b11, 0..1)], work: LARGE >> 4, ..Job::default() };
                executor.submit_sliced(job, 2, |shadow, slice, mut lease| {
                    let value = shadow.read(&lease, slice);
                    shadow.write(&mut lease, slice, 2 * value);
                });
            }
            scale(executor, 1, 2, LARGE);
            assert_eq!([0, 2].map(|plane| byte(executor, plane)), [4, 80]);
        });
    }
}

#[test]
fn a_body_gets_its_pieces_back_before_it_goes_on() {
    check(2, 4, |executor| {
        executor.submit(Job { is_urgent: true, ..Job::default() }, |_, workers, _| {
            let mut pieces = [0, 1, 2].map(|value| (value, UnsafeCell::new(())));
            workers.each(LARGE, &mut pieces, &|(value, cell)| cell.with_mut(|_| *value += 5));
            assert_eq!(pieces.map(|(value, cell)| cell.with(|_| value)), [5, 6, 7]);
        });
    });
}

#[test]
fn memories_are_given_out_only_after_all_bodies() {
    check(2, 3, |executor| {
        scale(executor, 0, 1, LARGE);
        scale(executor, 2, 3, 1);
        let memory = std::mem::replace(&mut executor.memories_mut()[0], Memory::tokens());
        executor.context().0.iter().for_each(|cell| cell.with_mut(|_| ()));
        assert_eq!(memory.into_owner(), Some(vec![1u8, 10, 3, 30]));
    });
}
