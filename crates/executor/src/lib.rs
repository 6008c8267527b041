//! Runs a serial stream of bodies on many threads, with the results of running them in order.
//!
//! Each body comes with its [`Claim`]s on memory. It starts once all earlier bodies with conflicting claims have ended,
//! and its [`Lease`] gives it the claimed bytes and no others.
//!
//! ```
//! use std::sync::Arc;
//!
//! use hadal_executor::{Claim, Executor, Job, Memory, Threads};
//!
//! let threads = Arc::new(Threads::new(None));
//! threads.start(4);
//! let mut executor = Executor::new(threads, vec![Memory::writable(vec![0u8; 8], |bytes| bytes)], ());
//! for half in [0..4, 4..8] {
//!     let claim = Claim::write(0, 1, half);
//!     let job = Job { claims: &[claim], work: 1 << 20, ..Job::default() };
//!     executor.submit(job, move |(), _, mut lease| lease.get_mut::<u8>(claim).fill(7));
//! }
//! let all = Claim::read(0, 1, 0..8);
//! assert_eq!(executor.now(&[all], |(), _, lease| lease.get::<u8>(all).to_vec()), [7; 8]);
//! ```
//!
//! Work is counted in units of about two nanoseconds. It decides only how bodies are batched and split.

mod batch;
mod borrow;
mod claim;
#[cfg_attr(test, allow(dead_code))]
mod crowding;
mod executor;
mod graph;
mod hazards;
#[cfg(test)]
mod model;
pub mod recording;
mod sync;
mod threads;
mod workers;

pub use batch::Job;
pub use borrow::{Lease, Memory, Reader};
pub use claim::{Claim, PLANES};
pub use executor::Executor;
pub use threads::Threads;
pub use workers::Workers;
