//! Hadal's own activation tables.

use std::collections::BTreeMap;
use std::sync::Mutex;

use hadal_isa::Function;
use hadal_neff::{ActivationSet, Bytes};
use hadal_numerics::activation::{Files, generate};

use super::{Built, refuse};

/// Sets that the process keeps, since fitting one is slow.
const KEPT_SETS: usize = 256;

/// A set of Hadal's own tables for these functions. It is refused if they do not fit in one set together.
pub fn own_tables(name: &str, functions: &[Function]) -> Built<ActivationSet> {
    static KEPT: Mutex<BTreeMap<Vec<u8>, Built<[Bytes; 3]>>> = Mutex::new(BTreeMap::new());
    let mut ids = Vec::from_iter(functions.iter().map(|function| function.0));
    ids.sort_unstable();
    ids.dedup();
    // Nothing waits for the lock: in a forked process, the thread that holds it may be gone.
    let kept = KEPT.try_lock().ok().and_then(|kept| kept.get(&ids).cloned());
    let files = kept.unwrap_or_else(|| {
        let bytes = |Files { profile, buckets, control }| [profile, buckets, control].map(Bytes::from);
        let files = generate(&ids).map(bytes).map_err(|cause| refuse!("{cause}"));
        if let Some(mut kept) = KEPT.try_lock().ok().filter(|kept| kept.len() < KEPT_SETS) {
            kept.insert(ids, files.clone());
        }
        files
    });
    let [profile, buckets, control] = files?;
    Ok(ActivationSet { name: name.into(), profile, buckets, control })
}
