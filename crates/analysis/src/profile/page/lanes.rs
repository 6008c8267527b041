//! The rows of the page's timeline.

use std::collections::HashMap;

use hadal_machine::observe::Agent;
use hadal_machine::{Engine, Site};
use serde::Serialize;

use crate::profile::model::{Plan, Timeline, Work};
use crate::profile::report::has_work;
use crate::profile::study::{Study, number};

/// A row of the timeline.
#[derive(Serialize)]
pub(super) struct Lane {
    group: String,
    name: String,
    /// Four numbers each: the ns since the end of the one before, its own ns, its instruction and its [`Look`].
    slices: Vec<u64>,
    /// The starts and ends of the stretches on the critical path, and of those at PE's full rate.
    critical: Vec<[u64; 2]>,
    full: Vec<[u64; 2]>,
}

/// How a slice is drawn, in the order of the script's legend.
#[derive(Clone, Copy)]
enum Look {
    Control,
    Matmul,
    Weights,
    Transpose,
    Arithmetic,
    Transfer,
    Waste,
    Collective,
}

#[derive(Default)]
pub(super) struct Instructions {
    known: HashMap<Site, u32>,
    pub texts: Vec<Vec<u32>>,
    pub words: HashMap<String, u32>,
}

impl Instructions {
    fn number(&mut self, plan: &Plan, study: &Study, task: u32) -> u32 {
        let site = plan.tasks[task as usize].site;
        let id = number(&mut self.known, site);
        if id as usize == self.texts.len() {
            let tiles = plan.program.neff().cores[site.core].names.mention(site.engine as usize, site.index);
            let text = format!("{}{tiles}", plan.program.disassembly(site));
            let words = text.split_whitespace().map(|word| match self.words.get(word) {
                Some(&known) => known,
                None => number(&mut self.words, word.into()),
            });
            self.texts.push([study.origin(task) as u32, site.index as u32].into_iter().chain(words).collect());
        }
        id
    }
}

fn look(plan: &Plan, study: &Study, task: u32) -> Look {
    match plan.tasks[task as usize].work {
        _ if study.family(task).is_some_and(|it| study.families[it].transposes) => Look::Transpose,
        _ if study.waste(task).is_some() => Look::Waste,
        Work::Control(_) | Work::Issue(_) => Look::Control,
        Work::Product(_) => Look::Matmul,
        Work::Weights(_) => Look::Weights,
        Work::Compute(_) => Look::Arithmetic,
        Work::Transfer(_) => Look::Transfer,
        Work::Collective(_) => Look::Collective,
    }
}

fn stretches(all: impl Iterator<Item = (f64, f64)>) -> Vec<[u64; 2]> {
    let mut joined: Vec<[u64; 2]> = Vec::new();
    for [start, end] in all.map(|(start, end)| [start, end].map(|it| it.round() as u64)).filter(|it| it[0] < it[1]) {
        match joined.last_mut() {
            Some(last) if last[1] >= start => last[1] = last[1].max(end),
            _ => joined.push([start, end]),
        }
    }
    joined
}

pub(super) fn lanes(
    plan: &Plan,
    study: &Study,
    kind: &str,
    timeline: &Timeline,
    instructions: &mut Instructions,
) -> Vec<Lane> {
    let mut used = Vec::from_iter(plan.tracks.iter().enumerate().filter(|(_, track)| has_work(plan, &track.tasks)));
    used.sort_by_key(|(_, track)| (track.core, track.agent));
    let rank = if plan.ranks > 1 { format!("rank {}, ", plan.rank) } else { String::new() };
    let lanes = used.into_iter().map(|(position, track)| {
        let (mut slices, mut last) = (Vec::new(), 0);
        for (task, slice) in timeline.apart(track.tasks.iter().copied()).filter(|(_, slice)| !slice.is_empty()) {
            let (instruction, look) = (instructions.number(plan, study, task), look(plan, study, task));
            slices.extend([slice.start - last, slice.end - slice.start, instruction.into(), look as u64]);
            last = slice.end;
        }
        let links = timeline.path.iter().filter(|link| plan.tasks[link.task as usize].track == position);
        let full = timeline.unthrottled[track.core].iter().filter(|_| track.agent == Agent::Engine(Engine::Pe));
        Lane {
            group: format!("{rank}core {}, {kind}", track.core),
            name: track.name(plan.program),
            slices,
            critical: stretches(links.map(|link| (link.start, link.end))),
            full: stretches(full.map(|it| (it.start, it.end))),
        }
    });
    lanes.collect()
}

/// All of a rank in one row. Arithmetic hides transfers and both hide collectives, so what shows of those is exposed.
pub(super) fn rank_lane(plan: &Plan, timeline: &Timeline) -> Lane {
    const LAYERS: [Look; 3] = [Look::Arithmetic, Look::Transfer, Look::Collective];
    let mut changes = Vec::new();
    for (task, span) in plan.tasks.iter().zip(&timeline.spans) {
        let layer = match task.work {
            Work::Control(_) | Work::Issue(_) => continue,
            Work::Compute(_) | Work::Weights(_) | Work::Product(_) => 0,
            Work::Transfer(_) => 1,
            Work::Collective(_) => 2,
        };
        changes.extend([(span.start.round() as u64, layer, 1), (span.end.round() as u64, layer, -1)]);
    }
    changes.sort_unstable();
    let (mut running, mut slices, mut shown, mut since, mut last) = ([0i32; 3], Vec::new(), None, 0, 0);
    for moment in changes.chunk_by(|one, other| one.0 == other.0) {
        moment.iter().for_each(|&(_, layer, change)| running[layer] += change);
        let (now, top) = (moment[0].0, running.iter().position(|&count| count > 0));
        if top != shown {
            if let Some(layer) = shown {
                slices.extend([since - last, now - since, u32::MAX.into(), LAYERS[layer] as u64]);
                last = now;
            }
            (shown, since) = (top, now);
        }
    }
    let (group, name) =
        ("all ranks: a collective shows where nothing overlaps it".into(), format!("rank {}", plan.rank));
    Lane { group, name, slices, critical: Vec::new(), full: Vec::new() }
}
