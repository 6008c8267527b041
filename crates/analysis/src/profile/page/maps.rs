//! The page's maps of SBUF and PSUM over time.

use std::collections::{BTreeMap, HashMap};

use hadal_machine::observe::Space;
use serde::Serialize;

use crate::profile::flow::Written;
use crate::profile::model::{Plan, Timeline};
use crate::profile::study::{Study, in_order, number};

/// A memory over time.
#[derive(Serialize)]
pub(super) struct Map {
    name: String,
    size: u32,
    /// Five numbers each, in order of time: start and end, first byte and last, and a position in `labels`.
    tiles: Vec<u64>,
}

/// What the source calls a task's result, and the tensor that it is loaded from; or else where it is made.
fn label(plan: &Plan, study: &Study, task: u32, written: &Written) -> String {
    let place = hadal_isa::Location { space: written.space, partition: written.partition, offset: written.bytes.start };
    match (plan.program.tile_at(plan.tasks[task as usize].site, place), study.tensor(task)) {
        (Some(tile), Some(tensor)) => format!("{} ← {}", tile.name, study.tensors[tensor]),
        (Some(tile), None) => tile.name.clone(),
        (_, Some(tensor)) => study.tensors[tensor].clone(),
        _ => study.origins[study.origin(task)].name().rsplit('/').next().unwrap_or_default().into(),
    }
}

/// Each result holds its bytes from the start of its task to the end of its last reader.
pub(super) fn maps(plan: &Plan, study: &Study, timeline: &Timeline) -> (Vec<Map>, Vec<String>) {
    let mut ends = Vec::from_iter(timeline.spans.iter().map(|span| span.end));
    for (span, task) in timeline.spans.iter().zip(0..) {
        study.flow.sources(task).for_each(|source| ends[source as usize] = ends[source as usize].max(span.end));
    }
    let (mut labels, mut memories) = (HashMap::new(), BTreeMap::<_, Vec<[u64; 5]>>::new());
    for (task, slice) in plan.tracks.iter().flat_map(|track| timeline.apart(track.tasks.iter().copied())) {
        let Some(written) = &study.flow.facts(task).written else { continue };
        let label = number(&mut labels, label(plan, study, task, written));
        let (start, end) = (slice.start, slice.end.max(ends[task as usize].round() as u64));
        let tile = [start, end, written.bytes.start.into(), written.bytes.end.into(), label.into()];
        let tiles = memories.entry((written.core, written.space == Space::Psum)).or_default();
        // The terms of a sum share one tile.
        match tiles
            .iter_mut()
            .rev()
            .take(16)
            .find(|it| it[2..] == tile[2..])
            .filter(|it| it[0] <= start && start <= it[1])
        {
            Some(earlier) if written.updates => earlier[1] = earlier[1].max(end),
            _ => tiles.push(tile),
        }
    }
    let is_shared = memories.keys().any(|&(core, _)| core > 0);
    let maps = memories.into_iter().map(|((core, is_psum), mut tiles)| {
        let (name, space) = if is_psum { ("PSUM", Space::Psum) } else { ("SBUF", Space::Sbuf) };
        let name = if is_shared { format!("core {core} {name}") } else { name.into() };
        tiles.sort_unstable();
        Map { name, size: plan.program.generation().geometry().partition_bytes(space), tiles: tiles.into_flattened() }
    });
    (maps.collect(), in_order(labels))
}
