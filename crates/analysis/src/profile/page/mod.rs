//! A profile as one self-contained page. The script gets everything as data, and shows names only as text.

mod lanes;
mod maps;
mod sources;

use std::collections::{BTreeSet, HashMap};

use serde::Serialize;

use self::lanes::{Instructions, Lane, lanes, rank_lane};
use self::maps::{Map, maps};
pub use self::sources::Sources;
use super::Profile;
use super::report::{Origin, Report};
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

impl Profile<'_> {
    /// A page with the advice, a timeline that zooms, a map of SBUF and PSUM, and the figures of each line and tensor.
    /// A profile of [`Detail::Time`](crate::Detail::Time) has no advice, figures or maps.
    pub fn html(&self, title: &str) -> String {
        self.html_with(title, &Sources::default())
    }

    /// The same page, with the text of those source files that `sources` admits.
    pub fn html_with(&self, title: &str, sources: &Sources) -> String {
        let (plan, mut instructions) = (&self.plan, Instructions::default());
        let bare = self.study.is_none().then(|| Study::new(plan, Default::default(), &self.predicted));
        let study = self.study.as_ref().or(bare.as_ref()).expect("one of the two exists");
        let lanes = self.timelines().flat_map(|(kind, timeline)| lanes(plan, study, kind, timeline, &mut instructions));
        let (lanes, (memories, labels)) =
            (self.rank_lanes().into_iter().chain(lanes).collect(), maps(plan, study, &self.predicted));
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

    fn rank_lanes(&self) -> Vec<Lane> {
        let mut ranks = Vec::from_iter(self.peers.iter().map(|peer| (&peer.plan, &peer.timeline)));
        ranks.extend(self.report.communication.is_some().then_some((&self.plan, &self.predicted)));
        ranks.sort_by_key(|(plan, _)| plan.rank);
        ranks.into_iter().map(|(plan, timeline)| rank_lane(plan, timeline)).collect()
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
