//! Each thread's working space. It has anything in it, and grows as needed.

use std::cell::RefCell;

use hadal_numerics::Row;

use super::lanes::LaneState;

/// The buffers of a transfer.
#[derive(Default)]
pub(crate) struct Staging {
    pub read: Vec<u8>,
    pub written: Vec<u8>,
    pub values: Vec<Row>,
}

thread_local! {
    /// A group's rows, and a stand-in for the state of its lanes where an instruction uses none.
    pub(crate) static GROUP: RefCell<(Vec<Row>, LaneState)> = RefCell::default();
    /// The offsets of PE's source, its scales and its destination.
    pub(crate) static OFFSETS: RefCell<[Vec<u32>; 3]> = RefCell::default();
    pub(crate) static STAGING: RefCell<Staging> = RefCell::default();
}

/// Frees that of this thread, which outlives a run where the others do not.
pub(crate) fn release() {
    // They are gone already if the thread is ending.
    let _ = (GROUP.try_with(RefCell::take), OFFSETS.try_with(RefCell::take), STAGING.try_with(RefCell::take));
}
