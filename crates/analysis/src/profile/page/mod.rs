//! A profile as one self-contained page. The script gets everything as data, and shows names only as text.

mod sources;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use hadal_machine::observe::{Agent, Space};
use hadal_machine::{Engine, Site};
use serde::Serialize;

pub use self::sources::Sources;
use super::Profile;
use super::flow::Written;
use super::model::{Plan, Timeline, Work};
use super::report::{Origin, Report, has_work};
use super::study::{Study, in_order, number};

/// A file of up to this many lines is shown whole. Of a longer one, the costliest lines are, with their neighbours.
const WHOLE_FILE: usize = 1000;
const COSTLIEST: usize = 200;
const NEIGHBOURS: u32 = 3;
const MOST_FILES: usize = 16;
const MOST_COLUMNS: usize = 400;

#[derive(Serialize)]
struct Data<'a> {
    title: &'a str,
    headline: String,
    confidence: Vec<String>,
    report: &'a Report,
    /// Says so if there are no source lines, or none of the user's.
    remark: Option<&'static str>,
    files: Vec<File<'a>>,
    lanes: Vec<Lane>,
    memories: Vec<Map>,
    /// The tiles that the maps show.
    labels: Vec<String>,
    origins: Vec<String>,
    /// Each is a position in `origins`, an index in a stream, and then a text as positions in `words`.
    instructions: Vec<Vec<u32>>,
    words: Vec<String>,
}

#[derive(Serialize)]
struct File<'a> {
    name: &'a str,
    /// By number; nothing if the text is not at hand.
    lines: Option<Vec<(u32, String)>>,
}

/// A row of the timeline.
#[derive(Serialize)]
struct Lane {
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

/// A memory over time.
#[derive(Serialize)]
struct Map {
    name: String,
    size: u32,
    /// Five numbers each, in order of time: start and end, first byte and last, and a position in `labels`.
    tiles: Vec<u64>,
}

#[derive(Default)]
struct Instructions {
    known: HashMap<Site, u32>,
    texts: Vec<Vec<u32>>,
    words: HashMap<String, u32>,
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

fn lanes(plan: &Plan, study: &Study, kind: &str, timeline: &Timeline, instructions: &mut Instructions) -> Vec<Lane> {
    let mut used = Vec::from_iter(plan.tracks.iter().enumerate().filter(|(_, track)| has_work(plan, &track.tasks)));
    used.sort_by_key(|(_, track)| (track.core, track.agent));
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
            group: format!("core {}, {kind}", track.core),
            name: track.name(plan.program),
            slices,
            critical: stretches(links.map(|link| (link.start, link.end))),
            full: stretches(full.map(|it| (it.start, it.end))),
        }
    });
    lanes.collect()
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
fn maps(plan: &Plan, study: &Study, timeline: &Timeline) -> (Vec<Map>, Vec<String>) {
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

impl Profile<'_> {
    /// A page with the advice, a timeline that zooms, a map of SBUF and PSUM, and the figures of each line and tensor.
    /// A profile of [`Detail::Time`](crate::Detail::Time) has only the timeline and the totals.
    pub fn html(&self, title: &str) -> String {
        self.html_with(title, &Sources::default())
    }

    /// The same page, with the text of those source files that `sources` admits.
    pub fn html_with(&self, title: &str, sources: &Sources) -> String {
        let (plan, mut instructions) = (&self.plan, Instructions::default());
        let bare = self.study.is_none().then(|| Study::new(plan, Default::default(), &self.predicted));
        let study = self.study.as_ref().or(bare.as_ref()).expect("one of the two exists");
        let lanes = self.timelines().flat_map(|(kind, timeline)| lanes(plan, study, kind, timeline, &mut instructions));
        let (lanes, (memories, labels)) = (lanes.collect(), maps(plan, study, &self.predicted));
        let lines = || plan.tasks.iter().filter_map(|task| plan.program.source_line(task.site));
        let remark = match (lines().next(), lines().all(|line| line.is_installed())) {
            (None, _) => Some("This NEFF has no source lines, so time is summed by engine and instruction."),
            (_, true) => Some("This NEFF has source lines only inside installed packages, and none of their callers."),
            _ => None,
        };
        let data = Data {
            title,
            headline: self.report.headline(),
            confidence: self.report.confidence(),
            report: &self.report,
            remark,
            files: self.files(study, sources),
            lanes,
            memories,
            labels,
            origins: study.origins.iter().map(|origin| origin.name()).collect(),
            instructions: instructions.texts,
            words: in_order(instructions.words),
        };
        let data = serde_json::to_string(&data).expect("the keys are strings").replace('<', "\\u003c");
        let (page, style) = (include_str!("page.html"), include_str!("page.css"));
        let script = [include_str!("page.js"), include_str!("timeline.js")].concat();
        format!(
            "{page}<style>\n{style}</style>\n<script type=\"application/json\" id=\"data\">{data}</script>\n<script>\n{script}</script>\n"
        )
    }

    /// The source files, the one with most of the critical path first.
    fn files<'a>(&'a self, study: &'a Study, sources: &Sources) -> Vec<File<'a>> {
        let mut times = vec![0.0; study.origins.len()];
        self.predicted.path.iter().for_each(|link| times[study.origin(link.task)] += link.time());
        let mut origins = Vec::from_iter(study.origins.iter().zip(times));
        origins.sort_by(|one, other| other.1.total_cmp(&one.1));
        let (mut names, mut numbers) = (HashMap::new(), Vec::<Vec<u32>>::new());
        for (origin, _) in origins {
            let Origin::Line(file, line) = *origin else { continue };
            let file = number(&mut names, file) as usize;
            numbers.resize_with(names.len(), Vec::new);
            numbers[file].push(line);
        }
        let files = in_order(names).into_iter().zip(numbers).take(MOST_FILES).map(|(name, numbers)| {
            let lines = self.plan.tasks.iter().filter_map(|task| self.plan.program.source_line(task.site));
            let kernels =
                BTreeSet::from_iter(lines.filter(|it| *it.file == *name).filter_map(|it| it.kernel.as_deref()));
            let lines = sources.find(name, &Vec::from_iter(kernels)).map(|text| {
                let around = |&line: &u32| line.saturating_sub(NEIGHBOURS)..=line.saturating_add(NEIGHBOURS);
                let wanted = BTreeSet::from_iter(numbers.iter().take(COSTLIEST).flat_map(around));
                let is_short = text.lines().nth(WHOLE_FILE).is_none();
                let shown = (1..).zip(text.lines()).filter(|(number, _)| is_short || wanted.contains(number));
                shown.map(|(number, line)| (number, line.chars().take(MOST_COLUMNS).collect())).collect()
            });
            File { name, lines }
        });
        files.collect()
    }
}
