//! Stands for `signals.rs` on systems that have none. Windows does not let a mapped file shrink.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub(crate) struct Postponement;

impl Postponement {
    pub fn begin() -> Self {
        Self
    }
}

pub(crate) fn check() -> std::io::Result<()> {
    Ok(())
}

pub(crate) struct Shield;

impl Shield {
    pub fn over(_: &[u8], _: Arc<AtomicBool>) -> Self {
        Self
    }
}
