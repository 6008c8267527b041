//! A profile as one self-contained page. The script gets everything as data, and shows names only as text.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::Profile;
use super::report::{Origin, has_work, summed};

impl Profile<'_> {
    /// A page with a timeline that zooms, the critical path, the roofline and a table by source line.
    pub fn html(&self, title: &str) -> String {
        let (plan, program) = (&self.plan, self.plan.program);
        let (mut texts, mut positions) = (Vec::new(), HashMap::new());
        let mut text_of = |task: u32| {
            let site = plan.tasks[task as usize].site;
            *positions.entry(site).or_insert_with(|| {
                texts.push(program.describe(site));
                texts.len() - 1
            })
        };
        let mut tracks = Vec::new();
        for (kind, timeline) in self.timelines() {
            let mut critical = vec![0; plan.tasks.len()];
            timeline.path.iter().for_each(|link| critical[link.task as usize] = 1);
            let mut used = Vec::from_iter(plan.tracks.iter().filter(|track| has_work(plan, &track.tasks)));
            used.sort_by_key(|track| (track.core, track.agent));
            for track in used {
                let slices = timeline.apart(track.tasks.iter().copied()).filter(|(_, slice)| !slice.is_empty());
                let slices =
                    slices.flat_map(|(task, it)| [it.start, it.end, text_of(task) as u64, critical[task as usize]]);
                let (name, slices) = (track.name(program), Vec::from_iter(slices));
                let full = (name == "PE")
                    .then(|| Vec::from_iter(timeline.unthrottled[track.core].iter().map(|it| [it.start, it.end])));
                tracks.push(json!({"group": format!("core {}, {kind}", track.core), "name": name, "slices": slices, "full": full}));
            }
        }
        let slices = plan.tracks.iter().flat_map(|track| self.predicted.apart(track.tasks.iter().copied()));
        let times = slices.map(|(task, slice)| (Origin::of(plan, task), (slice.end - slice.start) as f64));
        let mut report = json!(self.report);
        report["trace"] = Value::Null;
        let data = json!({
            "title": title,
            "headline": self.report.headline(),
            "confidence": self.report.confidence(),
            "report": report,
            "lines": summed(times, Origin::name, self.predicted.length),
            "tracks": tracks,
            "texts": texts,
        });
        let (page, script) = (include_str!("page.html"), include_str!("page.js"));
        format!("{page}<script>\nconst data = {};\n{script}</script>\n", data.to_string().replace('<', "\\u003c"))
    }
}
