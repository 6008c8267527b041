//! Carves, inspects and diffs the firmware of NeuronCore sequencers.
//!
//! A [`Library`] answers with reports. Each serialises to the JSON that `hadal firmware` prints, and each is a
//! [`Report`] for people.
//!
//! ```no_run
//! use hadal_firmware::{Library, Report};
//!
//! let library = Library::open("libnrtucode_internal.so")?;
//! let diff = library.diff("CAYMAN/PE".parse()?, &library, "MARIANA/PE".parse()?)?;
//! println!("{}", diff.document().markdown());
//! # Ok::<(), hadal_firmware::Error>(())
//! ```

mod analysis;
mod carve;
mod diff;
mod dispatch;
mod error;
mod inspect;
mod inventory;
mod layout;
mod library;
mod listing;
mod markers;
mod matrix;
mod name;
mod profiler;
mod published;
mod report;
mod strings;
mod xtensa;

pub use diff::{Diff, Verdict};
pub use error::Error;
pub use inspect::Inspection;
pub use inventory::Inventory;
pub use library::Library;
pub use listing::{Listing, ListingOptions};
pub use matrix::Matrix;
pub use name::Core;
pub use report::{Document, Report};

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(4);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
