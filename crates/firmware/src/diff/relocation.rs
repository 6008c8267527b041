//! How the entries of jump tables moved.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::Pair;
use crate::dispatch::Table;
use crate::name::Variant;

#[derive(Debug, Serialize)]
pub(crate) struct Relocation {
    pub variant: Variant,
    pub offset: Pair<usize>,
    pub entries: Pair<usize>,
    /// New minus old, for each entry that both have. Biased tables are aligned by opcode.
    pub deltas: Vec<i64>,
    /// The delta, if all agree.
    pub uniform: Option<i64>,
    pub only_default_moved: bool,
}

/// Pairs the dispatch's biased tables in order; the rest by offset or, failing that, in order by length.
pub(super) fn relocations(variant: Variant, old: &[Table], new: &[Table]) -> Vec<Relocation> {
    let (mut old, mut new) = (Vec::from_iter(old), Vec::from_iter(new));
    let keys: [fn(&Table) -> Option<usize>; 3] =
        [|table| table.bias.map(|_| 0), |table| Some(table.offset), |table| Some(table.entries.len())];
    let mut found = Vec::new();
    for key in keys {
        let mut waiting = BTreeMap::<_, Vec<_>>::new();
        for table in new.drain(..).rev() {
            waiting.entry(key(table)).or_default().push(table);
        }
        old.retain(|table| {
            let partner = key(table).and_then(|key| waiting.get_mut(&Some(key))?.pop());
            found.extend(partner.map(|partner| relocation(variant, table, partner)));
            partner.is_none()
        });
        new.extend(waiting.into_values().flatten());
        new.sort_by_key(|table| table.offset);
    }
    found.sort_by_key(|relocation| relocation.offset.old);
    found
}

fn relocation(variant: Variant, old: &Table, new: &Table) -> Relocation {
    let (old_bias, new_bias) = old.bias.zip(new.bias).unwrap_or_default();
    let old_entries = old.entries.iter().skip(new_bias.saturating_sub(old_bias) as usize);
    let pairs: Vec<_> = old_entries.zip(new.entries.iter().skip(old_bias.saturating_sub(new_bias) as usize)).collect();
    let deltas: Vec<_> = pairs.iter().map(|(old, new)| i64::from(**new) - i64::from(**old)).collect();
    let moved: BTreeSet<_> = pairs.iter().filter(|(old, new)| old != new).map(|(old, new)| (**old, **new)).collect();
    Relocation {
        variant,
        offset: Pair { old: old.offset, new: new.offset },
        entries: Pair { old: old.entries.len(), new: new.entries.len() },
        uniform: deltas.first().copied().filter(|first| deltas.iter().all(|delta| delta == first)),
        only_default_moved: old.default.zip(new.default).is_some_and(|defaults| moved == BTreeSet::from([defaults])),
        deltas,
    }
}
